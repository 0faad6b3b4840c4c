"""Matrix products: Cannon, SUMMA, and a matrix with a vector.

Each element of the result is one chain of fused multiply-adds. The shared axis is cut into panels
of one width; what the last ones lack is made up by zeros that change no sum. In f32x2, a
panel has a layer along z for each word. A matrix engine takes many terms at a time in place of one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from emu.plan.blocked import Blocking, blocking, by_blocks
from emu.plan.bookkeeping import cell, integer
from emu.plan.channels import BACKWARD, FORWARD, Channel, Multicast, Ring
from emu.plan.collectives import ReduceRoutine
from emu.plan.placement import Placement, Role, Site
from emu.plan.routines import Layout, MovingRoutine
from emu.plan.steps import (
    UNIT,
    AnyStep,
    Buffer,
    Coordinate,
    Immediate,
    Loop,
    Place,
    Step,
    View,
    Wait,
    along,
    move,
)
from emu.plan.windows import Cut, distances
from emu.plan.words import word_steps
from emu.split import Split
from precision.formats import BOOL, Rounding
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Op, Operation, Triple, triple

_SHARED_AXES = (2, 1)  # Of the left matrix, and of the right.
_ENGINE_TILE = 32


def panel_width(operation: Operation, depth: int, count: int) -> int:
    """For at most `count` panels. A matrix engine's are whole tiles, so that none cuts a step."""
    unit = _ENGINE_TILE if operation.engine else operation.terms or 1
    return unit * math.ceil(depth / (count * unit))


def idle_factor(operation: Operation) -> float:
    """The zero that, times +0, leaves the sign of every sum as it is."""
    return 0.0 if operation.arithmetic and operation.arithmetic.rounding is Rounding.DOWN else -0.0


@dataclass(frozen=True)
class _MatrixProduct(MovingRoutine):
    operation: Operation
    arguments: tuple[Layout, ...]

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

    def duty(self, placement: Placement, axis: int, tile: int) -> tuple[int, bool]:
        """The extent of the core's share of the shared axis, and its half of the line."""
        extent = placement.role((1, self.depth, self.depth), axis, tile).extent
        return extent, tile > placement.cores[axis] // 2

    def _cut(self, placement: Placement, side: int, width: int) -> Cut:
        count, fill = placement.cores[_SHARED_AXES[side]], (idle_factor(self.operation), 0.0)[side]
        return Cut(Split(self.depth, count), Split(count * width, count), width, fill=fill)

    def _held(self, site: Site, axis: int) -> Triple:
        """The shape of the core's tile of the factor that has the shared axis there."""
        duty = site.roles[axis].duty
        assert isinstance(duty, tuple)
        return along((1, *site.tile[1:]), axis, duty[0])

    def _panels(
        self, placement: Placement, site: Site, side: int, width: int, count: int, spare: int
    ) -> tuple[list[AnyStep], View]:
        """Steps that fill `count` panels of a matrix, and the first of those and the spare ones."""
        axis = _SHARED_AXES[side]
        words, whole = self.words, self._held(site, axis)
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

    def _total(self, placement: Placement, site: Site) -> tuple[list[AnyStep], list[View]]:
        buffers = self.buffers(placement)
        totals = [buffers[each].view(HERE, (1, *site.tile[1:])) for each in self.results]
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
        for axis, panel in zip(_SHARED_AXES, (left, right), strict=True):
            held = Buffer(f"panel along {axis}", panel.buffer.format, panel.shape).whole()
            steps.append(move(held, panel))
            spread = held.repeated(axis, totals[0].shape[axis]).indexed(term, held.strides[axis])
            factors.append([spread.layers(0, word, 1) for word in range(self.words)])
        body = (
            *word_steps(self.operation, totals, [*factors, totals]),
            integer(Op.ADD, term, term, 1),
        )
        return [*steps, integer(None, term, 0), Loop(left.shape[2], body)]


@dataclass(frozen=True)
class CannonRoutine(_MatrixProduct):
    """Core (r, c) starts with panel r + c, and both matrices move on by a core at each step.

    Before that, each line is skewed the shorter way round.
    """

    needs_square = True

    def rings(self, placement: Placement) -> Sequence[int]:
        return (1, 2)

    def steps(self, placement: Placement, site: Site) -> list[AnyStep]:
        count = placement.rows
        width = panel_width(self.operation, self.depth, count)
        steps, total = self._total(placement, site)
        here, there = cell("here", 2), cell("there", 2)
        held, arriving = [], []
        for side in range(2):
            filling, panel = self._panels(placement, site, side, width, 1, 1)
            steps += filling
            held.append(panel.indexed(here.layers(2, side, 1), panel.size))
            arriving.append(panel.indexed(there.layers(2, side, 1), panel.size))

        def shift(ways: Sequence[Ring]) -> list[AnyStep]:
            channels = [Channel(*each) for each in zip(_SHARED_AXES, ways, strict=True)]
            return [
                integer(Op.SUBTRACT, there, 1, here),
                *(move(a, b, background=True) for a, b in zip(channels, held, strict=True)),
                *(move(a, b, background=True) for a, b in zip(arriving, channels, strict=True)),
            ]

        steps.append(integer(None, here, 0))
        multiply = self._multiply(total, *held)
        if count == 1:
            return steps + multiply
        left, moves = cell("moves left", 2), Buffer("moves", BOOL, (1, 1, 2)).whole()
        is_far = [role.duty[1] for role in site.roles[1:]]  # type: ignore[index]
        for side, far in enumerate(is_far):
            own, line = left.layers(2, side, 1), Coordinate(1 + side)
            steps.append(
                integer(Op.SUBTRACT, own, count, line) if far else integer(None, own, line)
            )
        skew = (
            *shift([FORWARD if far else BACKWARD for far in is_far]),
            integer(Op.LESS, moves, 0, left),
            integer(Op.SUBTRACT, left, left, 1),
            Wait(),
            integer(Op.WHERE, here, moves, there, here),
        )
        step = (*shift([BACKWARD] * 2), *multiply, Wait(), integer(None, here, there))
        return [*steps, Loop(count // 2, skew), Loop(count - 1, step), *multiply]


@dataclass(frozen=True)
class SummaRoutine(_MatrixProduct):
    """Panels are multicast along the rows and the columns in order, each while the last is used.

    Routes do not change: the first core of each line multicasts, and the panels queue up to it.
    """

    def rings(self, placement: Placement) -> Sequence[int]:
        width = self._width(placement)
        cuts = [self._cut(placement, n, width * self._queued(placement, n)) for n in range(2)]
        return [axis for axis, cut in zip(_SHARED_AXES, cuts, strict=True) if any(distances(cut))]

    def relays(self, placement: Placement) -> tuple[int, int]:
        return 0, self.reach(placement)

    def reach(self, placement: Placement) -> int:
        return max(placement.cores) - 1

    def steps(self, placement: Placement, site: Site) -> list[AnyStep]:
        if plan := self._blocking(placement):
            return self._by_blocks(plan, placement, site)
        width = self._width(placement)
        steps, total = self._total(placement, site)
        if placement.cores == UNIT and self.words == 1:
            buffers, shapes = self.buffers(placement), (self._held(site, x) for x in _SHARED_AXES)
            return steps + self._multiply(total, *map(Buffer.view, buffers, (HERE, HERE), shapes))
        queues = []
        for side, axis in enumerate(_SHARED_AXES):
            count = self._queued(placement, side)
            filling, panel = self._panels(placement, site, side, width, count, _Queue.SPARE)
            queues.append(_Queue(axis, site.roles[axis], panel, count))
            steps += filling + queues[-1].opening()
        sending = [step for each in queues for step in each.sending()]
        closing = [Wait(), *(step for each in queues for step in each.advancing())]
        multiply = self._multiply(total, *(each.current for each in queues))
        steps += sending + closing
        if rest := math.ceil(self.depth / width) - 1:
            steps.append(Loop(rest, (*sending, *multiply, *closing)))
        return steps + multiply

    def _blocking(self, placement: Placement) -> Blocking | None:
        """Random bits follow a tile's own order, and f32x2 has a loop of its own."""
        if not placement.spills or self.words > 1 or self.operation.draws:
            return None
        bits = triple(32 if each.format.bits > 16 else 16 for each in self.arguments)
        unit = _ENGINE_TILE if self.operation.engine else 1
        return blocking(placement, self.arguments[-1].grid, self.depth, bits, unit)

    def _by_blocks(self, plan: Blocking, placement: Placement, site: Site) -> list[AnyStep]:
        steps, windows, buffers = [integer(None, cell("done"), 0)], [], self.buffers(placement)
        for side, axis in enumerate(_SHARED_AXES):
            cut = self._cut(placement, side, plan.width * self._queued(placement, side))
            held = buffers[side].view(HERE, self._held(site, axis))
            cutting, window = cut.steps(axis, held, f"side {side}")
            steps += cutting
            windows.append(window)
        return steps + by_blocks(plan, site, windows, buffers[-1], self._multiply)

    def _width(self, placement: Placement) -> int:
        if plan := self._blocking(placement):
            return plan.width
        return panel_width(self.operation, self.depth, max(placement.cores))

    def _queued(self, placement: Placement, side: int) -> int:
        panels = math.ceil(self.depth / self._width(placement))
        return math.ceil(panels / placement.cores[_SHARED_AXES[side]])


class _Queue:
    """A core's panels of one matrix, and two that the multicast fills in turn.

    `order` lists the queue's slots: those that wait, one that is being filled, and the one in use.
    Then come the multicast's: the one being filled, and the one in use.
    """

    SPARE = 4

    def __init__(self, axis: int, role: Role, panel: View, count: int) -> None:
        self.axis, self.role, self.panel, self.count = axis, role, panel, count
        self.order, self.old = (
            cell(f"{name} {axis}", count + self.SPARE) for name in ("order", "old")
        )
        self.current = self._slot(count + (1 if role.first else 3))

    def opening(self) -> list[AnyStep]:
        number, words = cell("number"), self.panel.shape[0]
        spare = self.panel.layers(0, words * self.count, words * self.SPARE)
        numbering = (
            move(self.order.layers(2, 0, 1).indexed(number, 1), number),
            integer(Op.ADD, number, number, 1),
        )
        return [
            move(spare, Immediate(spare.buffer.format)),
            integer(None, number, 0),
            Loop(self.order.size, numbering),
        ]

    def sending(self) -> list[AnyStep]:
        role, head = self.role, self._slot(0)
        queue, multicast = Channel(self.axis, BACKWARD), Channel(self.axis, Multicast(0))
        moves: list[tuple[View | Channel, View | Channel]] = []
        if not role.alone:
            moves.append((multicast if role.first else queue, head))
        if not role.last:
            moves.append((self._slot(self.count), queue))
        if not role.first:
            moves.append((self._slot(self.count + 2), multicast))
        return [move(target, source, background=True) for target, source in moves]

    def advancing(self) -> list[AnyStep]:
        order, old, last = self.order, self.old, self.count + 1
        return [
            move(old, order),
            move(order.layers(2, 0, last + 2), old.layers(2, 1, last + 2)),
            move(order.layers(2, last, 1).every(2, 2, 2), old.every(2, last + 1, 2)),
        ]

    def _slot(self, place: int) -> View:
        return self.panel.indexed(self.order.layers(2, place, 1), self.panel.size)


@dataclass(frozen=True)
class MatrixVectorRoutine(ReduceRoutine):
    """The vector lies along `axis`. Each core multiplies its tile, and the line all-reduces."""

    multiply: Operation

    @property
    def grid(self) -> Triple:
        """z counts the multiply-adds within a tile."""
        matrix = self.arguments[0].grid
        return along(matrix, 0, matrix[self.axis])

    def steps(self, placement: Placement, site: Site) -> list[AnyStep]:
        return super().steps(placement, Site((replace(site.roles[0], extent=1), *site.roles[1:])))

    def _within_tile(
        self, placement: Placement, site: Site, total: View
    ) -> tuple[list[AnyStep], View]:
        matrix, vector, _ = self.buffers(placement)
        axis, depth = self.axis, site.tile[self.axis]
        spans = tuple(each == axis for each in range(3))
        views = [matrix.view(HERE, site.tile), vector.view(HERE, site.tile, spans)]
        views.append(total.repeated(axis, depth))
        if axis == 2:  # The core's vectors run along the result.
            views = [each.transposed() for each in views]
        place = Place(WITHIN_TILE, HERE, counted=along(total.shape, 0, depth))
        return [
            move(total, Immediate(total.buffer.format)),
            Step(self.multiply, views[2], tuple(views), place, by_rows=True),
        ], total
