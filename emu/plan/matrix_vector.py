"""A matrix times a vector, as a reduction whose tiles are multiplied first."""

from dataclasses import dataclass

from emu.plan.collectives import ReduceRoutine
from emu.plan.placement import CoreRole, Placement
from emu.plan.steps import AnyStep, Immediate, Place, Step, View, along, move
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Operation, Triple


@dataclass(frozen=True)
class MatrixVectorRoutine(ReduceRoutine):
    """The vector lies along `axis`. Each core multiplies its tile, and the line all-reduces."""

    multiply: Operation

    @property
    def grid(self) -> Triple:
        """The matrix's grid, with a z that counts the multiply-adds within a tile."""
        matrix = self.arguments[0].grid
        return along(matrix, 0, matrix[self.axis])

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        return super().steps(placement, core.with_depth(1))

    def _reduce_tile(
        self, placement: Placement, core: CoreRole, total: View
    ) -> tuple[list[AnyStep], View]:
        matrix, vector, _ = self.buffers(placement)
        axis, depth = self.axis, core.tile[self.axis]
        spans = tuple(other == axis for other in range(3))
        views = [matrix.view(HERE, core.tile), vector.view(HERE, core.tile, spans)]
        views.append(total.repeated(axis, depth))
        if axis == 2:  # The core's vectors run along the result.
            views = [view.transposed() for view in views]
        place = Place(WITHIN_TILE, HERE, counted=along(total.shape, 0, depth))
        return [
            move(total, Immediate(total.buffer.format)),
            Step(self.multiply, views[2], tuple(views), place, by_rows=True),
        ], total
