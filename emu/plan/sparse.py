"""A sparse matrix times a dense one. Each row of cores holds the entries of its own rows.

A panel of the right factor is gathered along each column of cores. Each element of the result is
one chain of fused multiply-adds, in the order of the entries.
"""

from __future__ import annotations

from dataclasses import dataclass

from emu.ir.sparsity import MOST_SLOTS, Sparsity
from emu.plan.bookkeeping import cell, integer
from emu.plan.gathering import Panels
from emu.plan.loops import Loop
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.steps import AnyStep, Buffer, Immediate, Place, Step, View, along, move
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Op, Operation, Triple


@dataclass(frozen=True)
class SparseProductRoutine(MovingRoutine):
    """The arguments are the tables of places and of values, the right factor, and the result."""

    operation: Operation
    sparsity: Sparsity
    arguments: tuple[TileLayout, ...]

    @property
    def name(self) -> str:
        return "sparse product"

    @property
    def grid(self) -> Triple:
        """z counts the slots of a table."""
        return along(self.arguments[-1].grid, 0, MOST_SLOTS)

    def variant(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        """The core's part of the right factor."""
        return placement.role(self.arguments[2].grid, axis, tile)

    def relays(self, placement: Placement) -> tuple[int, int]:
        links = (placement.rows - 1) * self.sparsity.packing(placement.rows).panels
        return links, 2 * links

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        packing, (_, height, width) = self.sparsity.packing(placement.rows), core.tile
        places, values, _, result = self.buffers(placement)
        opening, gathering, panel = self._panel(placement, core)
        sums = Buffer("sums", result.format, (1, 1 + height, width)).whole()
        slot, place = cell("slot"), cell("place", 2)
        total, terms = (
            each.layers(1, 0, 1).indexed(place.layers(2, n, 1), each.strides[1])
            for n, each in enumerate((sums, panel))
        )
        value = values.whole().repeated(2, width).indexed(slot, 1)
        at = Place(WITHIN_TILE, HERE, slide=(0, slot))
        entry = (
            move(place, places.whole().layers(2, 0, 2).indexed(slot, 2)),
            Step(self.operation, total, (value, terms, total), at),
            integer(Op.ADD, slot, slot, 1),
        )
        return [
            *opening,
            move(sums, Immediate(result.format)),
            integer(None, slot, 0),
            Loop(packing.panels, (*gathering, Loop(packing.longest, entry))),
            move(result.view(HERE, (1, height, width)), sums.layers(1, 1, height)),
        ]

    def _panel(
        self, placement: Placement, core: CoreRole
    ) -> tuple[list[AnyStep], list[AnyStep], View]:
        """The steps before the first panel, those that fetch the next, and where that then is."""
        role, held = core.roles[1].variant, placement.split(1, self.sparsity.shape[1])
        assert isinstance(role, AxisRole)
        tile = self.buffers(placement)[2].view(HERE, (1, role.extent, core.tile[2]))
        if role.alone:
            return [], [], tile
        panels = Panels("panel", 1, held, self.sparsity.packing(placement.rows).width, tile)
        return panels.opening(), panels.gathering(role), panels.panel
