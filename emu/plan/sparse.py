"""A sparse matrix times a dense one. Each row of cores holds the entries of its own rows.

A panel of the right factor is gathered along each column of cores. Each element of the result is
one chain of fused multiply-adds, in the order of the entries.
"""

from dataclasses import dataclass

from emu.ir.sparsity import MOST_SLOTS, Sparsity
from emu.plan.all_gather import PanelBuffer
from emu.plan.loops import Loop
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.scalars import assign, int_op, int_var
from emu.plan.steps import AnyStep, Buffer, Immediate, Place, Step, View, along, move
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Op, Operation, Triple


@dataclass(frozen=True)
class SparseProductRoutine(MovingRoutine):
    """The arguments are the tables of indices and of values, the right factor, and the result."""

    operation: Operation
    sparsity: Sparsity
    arguments: tuple[TileLayout, ...]

    kind = "sparse products"

    @property
    def name(self) -> str:
        return "sparse product"

    @property
    def grid(self) -> Triple:
        """The result's grid, with a z that counts the slots of a table."""
        return along(self.arguments[-1].grid, 0, MOST_SLOTS)

    def variant(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        """The core's role in the right factor."""
        return placement.role(self.arguments[2].grid, axis, tile)

    def relays(self, placement: Placement) -> tuple[int, int]:
        links = (placement.rows - 1) * self.sparsity.packing(placement.rows).panels
        return links, 2 * links

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        packing, (_, height, width) = self.sparsity.packing(placement.rows), core.tile
        indices, values, _, result = self.buffers(placement)
        setup, gather, panel = self._panel(placement, core)
        sums = Buffer("sums", result.format, (1, 1 + height, width)).whole()
        slot, index = int_var("slot"), int_var("place", 2)
        total = sums.layers(1, 0, 1).indexed(index.layers(2, 0, 1), sums.strides[1])
        terms = panel.layers(1, 0, 1).indexed(index.layers(2, 1, 1), panel.strides[1])
        value = values.whole().repeated(2, width).indexed(slot, 1)
        place = Place(WITHIN_TILE, HERE, slide=(0, slot))
        entry = (
            move(index, indices.whole().layers(2, 0, 2).indexed(slot, 2)),
            Step(self.operation, total, (value, terms, total), place),
            int_op(Op.ADD, slot, slot, 1),
        )
        return [
            *setup,
            move(sums, Immediate(result.format)),
            assign(slot, 0),
            Loop(packing.panels, (*gather, Loop(packing.longest, entry))),
            move(result.view(HERE, (1, height, width)), sums.layers(1, 1, height)),
        ]

    def _panel(
        self, placement: Placement, core: CoreRole
    ) -> tuple[list[AnyStep], list[AnyStep], View]:
        """The setup steps, the steps that gather the next panel, and the panel's view."""
        role, held = core.roles[1].variant, placement.split(1, self.sparsity.shape[1])
        assert isinstance(role, AxisRole)
        tile = self.buffers(placement)[2].view(HERE, (1, role.extent, core.tile[2]))
        if role.alone:
            return [], [], tile
        panels = PanelBuffer("panel", 1, held, self.sparsity.packing(placement.rows).width, tile)
        return panels.setup(), panels.gather(role), panels.panel
