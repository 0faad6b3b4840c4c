"""A large matrix times a thin one. The large one stays where it is, and needs no room to move."""

import math
from dataclasses import dataclass, replace

from emu.ir.split import Split
from emu.plan.all_gather import PanelBuffer, all_reduce_sum
from emu.plan.loops import Loop
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.scalars import assign, bool_var, int_op, int_var
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, Place, Step, View, along, move
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Op, Operation, Triple

_BATCH_POINTS = 768  # The most points of the thin matrix on one core at a time.
_MOST_TERMS = 1 << 30


def batches(placement: Placement, left: Triple, columns: int) -> Split:
    """Split the thin matrix's columns into batches, which are multiplied `largest` at a time."""
    most = max(1, _BATCH_POINTS // max(placement.largest_tile(left)))
    return Split(columns, math.ceil(columns / most))


@dataclass(frozen=True)
class StationaryRoutine(MovingRoutine):
    """A batch of columns is gathered along the rows, and the diagonal sends it down the columns.

    Each core multiplies it by its tile. A chain along each row adds those products up, in order.
    """

    operation: Operation
    arguments: tuple[TileLayout, ...]

    needs_square = True
    kind = "matrix products"

    @property
    def grid(self) -> Triple:
        """The left grid, with a z that counts a tile row's multiply-adds over all batches."""
        return along(self.arguments[0].grid, 0, _MOST_TERMS)

    def variant(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        """The core's role in the thin matrix."""
        return placement.role(self.arguments[1].grid, axis, tile)

    def relays(self, placement: Placement) -> tuple[int, int]:
        links = 3 * (placement.rows - 1) * self._batches(placement).parts
        return links, 2 * links

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        left, right, result = self.buffers(placement)
        (_, down, across), (_, height, depth), count = core.roles, core.tile, placement.rows
        assert isinstance(down.variant, AxisRole) and isinstance(across.variant, AxisRole)
        batching, own = self._batches(placement), across.variant.extent
        columns, batch = placement.split(2, batching.extent), batching.largest
        thin = right.view(HERE, (1, down.variant.extent, own)).transposed()
        total = result.view(HERE, (1, height, own)).transposed()
        gathered = PanelBuffer("batch", 2, columns, batch, thin)
        sums = PanelBuffer("sums", 2, columns, batch, total)
        terms = Buffer("terms", right.format, (1, batch, depth)).whole()
        is_diagonal, done = bool_var("is diagonal"), int_var("done")
        factors = (
            left.view(HERE, (1, height, depth)).transposed().swapped(1).repeated(1, batch),
            terms.swapped(2).repeated(2, height),
            sums.panel.repeated(0, depth),
        )
        place = Place(WITHIN_TILE, HERE, slide=(0, done), counted=(depth * batch, height, 1))
        sum_place = replace(place, node=WITHIN_TILE + 1, counted=(batch, height, 1))
        addition = replace(self.operation, op=Op.ADD)
        body = (
            *gathered.gather(across),
            _from_diagonal(terms, gathered.panel, is_diagonal),
            *all_reduce_sum(1, down, count, terms),
            *sums.advance(),
            move(sums.own, total),
            move(sums.panel, Immediate(result.format)),
            Step(self.operation, factors[2], factors, place, by_rows=True),
            *all_reduce_sum(2, across, count, sums.panel, addition, sum_place),
            move(total, sums.own),
            int_op(Op.ADD, done, done, batch * left.shape[2]),
        )
        return [
            *gathered.setup(),
            *sums.setup(),
            int_op(Op.EQUAL, is_diagonal, Coordinate(1), Coordinate(2)),
            assign(done, 0),
            move(total, Immediate(result.format)),
            Loop(batching.parts, body),
        ]

    def _batches(self, placement: Placement) -> Split:
        return batches(placement, self.arguments[0].grid, self.arguments[1].grid[2])


def _from_diagonal(terms: View, gathered: View, is_diagonal: View) -> Step:
    """Copy the gathered batch to `terms` on the diagonal cores, and zeros on the others."""
    zero = Immediate(terms.buffer.format, -0.0)
    if terms.shape != gathered.shape:
        return move(terms, zero)
    condition = is_diagonal.broadcast(terms.shape)
    return Step(Operation(Op.WHERE, terms.buffer.format), terms, (condition, gathered, zero))
