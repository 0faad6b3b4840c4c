"""A large matrix times a thin one. The large one stays where it is, and needs no room to move."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from emu.ir.split import Split
from emu.plan.bookkeeping import cell, flag, integer
from emu.plan.gathering import Panels, added_along
from emu.plan.loops import Loop
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.steps import (
    AnyStep,
    Buffer,
    Coordinate,
    Immediate,
    Place,
    Step,
    View,
    along,
    move,
)
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Op, Operation, Triple

_BATCH_POINTS = 768  # Of the thin matrix, on one core at a time.
_MOST_TERMS = 1 << 30


def batches(placement: Placement, left: Triple, columns: int) -> Split:
    """The thin matrix's columns go through the cores `largest` at a time."""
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

    @property
    def grid(self) -> Triple:
        """z counts the multiply-adds of a row of a tile, over all batches."""
        return along(self.arguments[0].grid, 0, _MOST_TERMS)

    def variant(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        """The core's part of the thin matrix."""
        return placement.role(self.arguments[1].grid, axis, tile)

    def relays(self, placement: Placement) -> tuple[int, int]:
        links = 3 * (placement.rows - 1) * self._batches(placement).parts
        return links, 2 * links

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        left, right, result = self.buffers(placement)
        (_, down, across), (_, height, depth), count = core.roles, core.tile, placement.rows
        assert isinstance(down.variant, AxisRole) and isinstance(across.variant, AxisRole)
        cut, own = self._batches(placement), across.variant.extent
        columns, batch = placement.split(2, cut.extent), cut.largest
        thin = right.view(HERE, (1, down.variant.extent, own)).transposed()
        total = result.view(HERE, (1, height, own)).transposed()
        arriving = Panels("batch", 2, columns, batch, thin)
        sums = Panels("sums", 2, columns, batch, total)
        terms = Buffer("terms", right.format, (1, batch, depth)).whole()
        is_diagonal, done = flag("is diagonal"), cell("done")
        factors = (
            left.view(HERE, (1, height, depth)).transposed().swapped(1).repeated(1, batch),
            terms.swapped(2).repeated(2, height),
            sums.panel.repeated(0, depth),
        )
        multiplying = Place(WITHIN_TILE, HERE, slide=(0, done), counted=(depth * batch, height, 1))
        joining = replace(multiplying, node=WITHIN_TILE + 1, counted=(batch, height, 1))
        body = (
            *arriving.gathering(across),
            _from_diagonal(terms, arriving.panel, is_diagonal),
            *added_along(1, down, count, terms),
            *sums.advancing(),
            move(sums.own, total),
            move(sums.panel, Immediate(result.format)),
            Step(self.operation, factors[2], factors, multiplying, by_rows=True),
            *added_along(2, across, count, sums.panel, replace(self.operation, op=Op.ADD), joining),
            move(total, sums.own),
            integer(Op.ADD, done, done, batch * left.shape[2]),
        )
        return [
            *arriving.opening(),
            *sums.opening(),
            integer(Op.EQUAL, is_diagonal, Coordinate(1), Coordinate(2)),
            integer(None, done, 0),
            move(total, Immediate(result.format)),
            Loop(cut.parts, body),
        ]

    def _batches(self, placement: Placement) -> Split:
        return batches(placement, self.arguments[0].grid, self.arguments[1].grid[2])


def _from_diagonal(terms: View, gathered: View, is_diagonal: View) -> Step:
    """Elsewhere the terms are zeros."""
    nothing = Immediate(terms.buffer.format, -0.0)
    if terms.shape != gathered.shape:
        return move(terms, nothing)
    everywhere = replace(is_diagonal, shape=terms.shape, strides=HERE)
    return Step(Operation(Op.WHERE, terms.buffer.format), terms, (everywhere, gathered, nothing))
