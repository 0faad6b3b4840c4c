"""What Cannon's product and SUMMA share.

Each element of the result is one chain of fused multiply-adds. The shared axis is cut into panels
of one width; what the last ones lack is made up by zeros that change no sum. In f32x2, a
panel has a layer along z for each word. A matrix engine takes many terms at a time in place of one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from emu.ir.split import Split
from emu.plan.bookkeeping import cell, integer
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.steps import AnyStep, Buffer, Immediate, Place, Step, View, along, move
from emu.plan.windows import Cut
from emu.plan.words import word_steps
from precision.formats import Rounding
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Op, Operation, Triple

SHARED_AXES = (2, 1)  # Of the left matrix, and of the right.
ENGINE_TILE = 32


def panel_width(operation: Operation, depth: int, count: int) -> int:
    """For at most `count` panels. A matrix engine's are whole tiles, so that none cuts a step."""
    unit = ENGINE_TILE if operation.engine else operation.terms or 1
    return unit * math.ceil(depth / (count * unit))


def idle_factor(operation: Operation) -> float:
    """The zero that, times +0, leaves the sign of every sum as it is."""
    return 0.0 if operation.arithmetic and operation.arithmetic.rounding is Rounding.DOWN else -0.0


@dataclass(frozen=True)
class MatrixProduct(MovingRoutine):
    operation: Operation
    arguments: tuple[TileLayout, ...]

    @property
    def words(self) -> int:
        return len(self.arguments) // 3

    @property
    def results(self) -> Sequence[int]:
        return range(2 * self.words, 3 * self.words)

    @property
    def depth(self) -> int:
        return self.arguments[0].grid[2]

    @property
    def grid(self) -> Triple:
        """z counts an element's multiply-adds, those of padding too."""
        return along(self.arguments[-1].grid, 0, 2 * self.depth)

    def variant(self, placement: Placement, axis: int, tile: int) -> tuple[int, bool]:
        """The extent of the core's share of the shared axis, and its half of the line."""
        extent = placement.role((1, self.depth, self.depth), axis, tile).extent
        return extent, tile > placement.cores[axis] // 2

    def _cut(self, placement: Placement, side: int, width: int) -> Cut:
        count, fill = placement.cores[SHARED_AXES[side]], (idle_factor(self.operation), 0.0)[side]
        return Cut(Split(self.depth, count), Split(count * width, count), width, fill=fill)

    def _held(self, core: CoreRole, axis: int) -> Triple:
        """The shape of the core's tile of the factor that has the shared axis there."""
        variant = core.roles[axis].variant
        assert isinstance(variant, tuple)
        return along((1, *core.tile[1:]), axis, variant[0])

    def _panels(
        self, placement: Placement, core: CoreRole, side: int, width: int, count: int, spare: int
    ) -> tuple[list[AnyStep], View]:
        """Steps that fill `count` panels of a matrix, and the first of those and the spare ones."""
        axis = SHARED_AXES[side]
        words, whole = self.words, self._held(core, axis)
        shape, cut = along(whole, axis, width), self._cut(placement, side, count * width)
        buffers = self.buffers(placement)[side * words :][:words]
        layers = words * (count + spare)
        panels = Buffer(f"panels {side}", buffers[0].format, along(shape, 0, layers))
        steps: list[AnyStep] = []
        for word, buffer in enumerate(buffers):
            cutting, window = cut.steps(axis, buffer.view(HERE, whole), f"side {side}")
            filled = panels.view((word, 0, 0), shape).every(0, words, count)
            strides = along(window.strides, 0, width * window.strides[axis])
            steps += [*cutting, move(filled, replace(window, shape=filled.shape, strides=strides))]
        return steps, panels.view(HERE, along(shape, 0, words))

    def _total(self, placement: Placement, core: CoreRole) -> tuple[list[AnyStep], list[View]]:
        buffers = self.buffers(placement)
        totals = [buffers[each].view(HERE, (1, *core.tile[1:])) for each in self.results]
        clearing = [move(total, Immediate(total.buffer.format)) for total in totals]
        return [*clearing, integer(None, cell("done"), 0)], totals

    def _multiply(self, totals: list[View], left: View, right: View) -> list[AnyStep]:
        """For each k, a row of the right panel is added to each row, times one number."""
        if len(totals) > 1:
            return self._multiply_words(totals, left, right)
        (total,), width, done = totals, left.shape[2], cell("done")
        running = total.repeated(0, width)
        factors = (
            left.swapped(2).repeated(2, total.shape[2]),
            right.swapped(1).repeated(1, total.shape[1]),
        )
        place = Place(WITHIN_TILE, HERE, slide=(0, done))
        return [
            Step(self.operation, running, (*factors, running), place, by_rows=True),
            integer(Op.ADD, done, done, width),
        ]

    def _multiply_words(self, totals: list[View], left: View, right: View) -> list[AnyStep]:
        """A view takes one index, so the panels are first copied out of their slots."""
        term, steps, factors = cell("term"), [], []
        for axis, panel in zip(SHARED_AXES, (left, right), strict=True):
            held = Buffer(f"panel along {axis}", panel.buffer.format, panel.shape).whole()
            steps.append(move(held, panel))
            spread = held.repeated(axis, totals[0].shape[axis]).indexed(term, held.strides[axis])
            factors.append([spread.layers(0, word, 1) for word in range(self.words)])
        body = (
            *word_steps(self.operation, totals, [*factors, totals]),
            integer(Op.ADD, term, term, 1),
        )
        return [*steps, integer(None, term, 0), Loop(left.shape[2], body)]
