"""The parts that Cannon's algorithm and SUMMA share.

Each element of the result is one chain of fused multiply-adds. The shared axis is cut into panels
of one width; the last ones are padded with zeros that change no sum. In f32x2, a panel has a layer
along z for each word. A matrix engine takes many terms at a time in place of one.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from emu.ir.split import Split
from emu.plan.double_single import word_steps
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.redistribution import Redistribution
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.scalars import assign, int_op, int_var
from emu.plan.steps import AnyStep, Buffer, Immediate, Place, Step, View, along, move
from precision.formats import Rounding
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Op, Operation, Triple

SHARED_AXES = (2, 1)  # The contracted axis of the left matrix (side 0), and of the right (side 1).
ENGINE_TILE = 32


def panel_width(operation: Operation, depth: int, count: int) -> int:
    """The width that gives at most `count` panels, in whole tiles or steps of a matrix engine."""
    unit = ENGINE_TILE if operation.engine else operation.terms or 1
    return unit * math.ceil(depth / (count * unit))


def _padding_zero(operation: Operation) -> float:
    """The zero that, times +0, leaves the sign of every sum as it is."""
    return 0.0 if operation.arithmetic and operation.arithmetic.rounding is Rounding.DOWN else -0.0


def stacked_panels(window: View, axis: int, shape: Triple) -> View:
    """View a window as panels that are `shape[axis]` wide, one on each layer along z."""
    strides = along(window.strides, 0, shape[axis] * window.strides[axis])
    return replace(window, shape=shape, strides=strides)


@dataclass(frozen=True)
class MatrixProduct(MovingRoutine):
    operation: Operation
    arguments: tuple[TileLayout, ...]

    kind = "matrix products"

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
        """The result's grid, with a z that counts an element's multiply-adds, padding included."""
        return along(self.arguments[-1].grid, 0, 2 * self.depth)

    def variant(self, placement: Placement, axis: int, tile: int) -> tuple[int, bool]:
        """The core's extent of the shared axis, and whether it is in the far half of its line."""
        extent = placement.role((1, self.depth, self.depth), axis, tile).extent
        return extent, tile > placement.cores[axis] // 2

    def _redistribution(self, placement: Placement, side: int, width: int) -> Redistribution:
        count = placement.cores[SHARED_AXES[side]]
        fill = _padding_zero(self.operation) if side == 0 else 0.0
        held, wanted = Split(self.depth, count), Split(count * width, count)
        return Redistribution(held, wanted, width, fill=fill)

    def _factor_tile(self, core: CoreRole, axis: int) -> Triple:
        """The shape of the core's tile of the factor whose shared axis is `axis`."""
        variant = core.roles[axis].variant
        assert isinstance(variant, tuple)
        return along((1, *core.tile[1:]), axis, variant[0])

    def _fill_panels(
        self, placement: Placement, core: CoreRole, side: int, width: int, count: int, spare: int
    ) -> tuple[list[AnyStep], View]:
        """The steps that fill `count` panels, and the first panel. `spare` slots follow them."""
        axis = SHARED_AXES[side]
        words, whole = self.words, self._factor_tile(core, axis)
        shape = along(whole, axis, width)
        redistribution = self._redistribution(placement, side, count * width)
        buffers = self.buffers(placement)[side * words :][:words]
        layers = words * (count + spare)
        panels = Buffer(f"panels {side}", buffers[0].format, along(shape, 0, layers))
        steps: list[AnyStep] = []
        for word, buffer in enumerate(buffers):
            fetch, window = redistribution.steps(axis, buffer.view(HERE, whole), f"side {side}")
            filled = panels.view((word, 0, 0), shape).strided(0, words, count)
            steps += [*fetch, move(filled, stacked_panels(window, axis, filled.shape))]
        return steps, panels.view(HERE, along(shape, 0, words))

    def _init_sums(self, placement: Placement, core: CoreRole) -> tuple[list[AnyStep], list[View]]:
        buffers = self.buffers(placement)
        totals = [buffers[n].view(HERE, (1, *core.tile[1:])) for n in self.results]
        clearing = [move(total, Immediate(total.buffer.format)) for total in totals]
        return [*clearing, assign(int_var("done"), 0)], totals

    def multiply(self, totals: list[View], left: View, right: View) -> list[AnyStep]:
        """Add the product of two panels to `totals`, as one rank-1 update for each k."""
        if len(totals) > 1:
            return self._multiply_words(totals, left, right)
        (total,), width, done = totals, left.shape[2], int_var("done")
        running = total.repeated(0, width)
        factors = (
            left.swapped(2).repeated(2, total.shape[2]),
            right.swapped(1).repeated(1, total.shape[1]),
        )
        place = Place(WITHIN_TILE, HERE, slide=(0, done))
        return [
            Step(self.operation, running, (*factors, running), place, by_rows=True),
            int_op(Op.ADD, done, done, width),
        ]

    def _multiply_words(self, totals: list[View], left: View, right: View) -> list[AnyStep]:
        """Multiply f32x2 panels. They are first copied out of their slots: a view has one index."""
        term, steps, factors = int_var("term"), [], []
        for axis, panel in zip(SHARED_AXES, (left, right), strict=True):
            held = Buffer(f"panel along {axis}", panel.buffer.format, panel.shape).whole()
            steps.append(move(held, panel))
            spread = held.repeated(axis, totals[0].shape[axis]).indexed(term, held.strides[axis])
            factors.append([spread.layers(0, word, 1) for word in range(self.words)])
        body = (
            *word_steps(self.operation, totals, [*factors, totals]),
            int_op(Op.ADD, term, term, 1),
        )
        return [*steps, assign(term, 0), Loop(left.shape[2], body)]
