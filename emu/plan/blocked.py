"""SUMMA for matrices that lie in DRAM.

A block of the result stays in each core's own memory, while narrow panels of the factors pass by.
The panels queue up to the first core of their line, which loads each and multicasts it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from emu.plan.bookkeeping import cell, flag, integer, step_round
from emu.plan.channels import BACKWARD, Channel, Multicast
from emu.plan.loops import Loop
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.steps import AnyStep, Buffer, Immediate, View, Wait, along, move
from precision.kernel.graph import HERE, Op, Triple

_SUMS_SHARE = 1 / 2  # Of the room. Two panels of each factor take most of the rest.
_PANELS_SHARE = 1 / 3


class Blocking(NamedTuple):
    """How many blocks a tile has along y and along x; how many panels, and how wide."""

    down: int
    across: int
    panels: int
    width: int


def blocking(placement: Placement, grid: Triple, depth: int, bits: Triple, unit: int) -> Blocking:
    """`bits` are those of an element of each factor and of the result."""
    (_, height, width), room = placement.largest_tile(grid), 8 * placement.room
    most = max(1, int(_SUMS_SHARE * room / bits[2]))
    down = math.ceil(height / max(math.isqrt(most), most // width))
    rows = math.ceil(height / down)
    across = math.ceil(width / max(1, most // rows))
    layer = 2 * (rows * bits[0] + math.ceil(width / across) * bits[1])
    units = min(_PANELS_SHARE * room / layer / unit, math.ceil(depth / max(placement.cores) / unit))
    widths = range(unit * max(1, int(units)), unit * int(units / 2), -unit)
    # The less a core's panels exceed its share, the fewer cores it must fetch them from.
    terms = min(
        widths, key=lambda w: sum(-(-depth // (w * n)) * w * n for n in placement.cores[1:])
    )
    return Blocking(down, across, math.ceil(depth / terms), terms)


def by_blocks(
    plan: Blocking,
    core: CoreRole,
    windows: Sequence[View],
    result: Buffer,
    multiply: Callable[[list[View], View, View], list[AnyStep]],
) -> list[AnyStep]:
    """`windows` are the core's panels of each factor. Each is fetched while the last is used."""
    rows, columns = _Blocks(1, core.tile[1], plan.down), _Blocks(2, core.tile[2], plan.across)
    left = _Feed(2, core.roles[2], windows[0], rows, plan.width)
    right = _Feed(1, core.roles[1], windows[1], columns, plan.width)
    sums = Buffer("sums", result.format, (1, rows.size, columns.size), is_near=True).whole()
    corner, below, is_new = cell("corner"), cell("block below"), flag("is a new row")
    fetching = [*left.loading(), *right.loading(), *left.sending(), *right.sending()]
    multiplying = multiply([sums], left.current, right.current)
    closing = [Wait(), *left.advancing(), *right.advancing()]
    block: tuple[AnyStep, ...] = (
        *left.opening(),
        *right.opening(),
        move(sums, Immediate(result.format)),
        *fetching,
        *closing,
        Loop(plan.panels - 1, (*fetching, *multiplying, *closing)),
        *multiplying,
        integer(Op.MULTIPLY, corner, rows.start, result.shape[2]),
        integer(Op.ADD, corner, corner, columns.start),
        move(result.view(HERE, sums.shape).indexed(corner, 1), sums),
        *step_round(columns.number, 1, plan.across),
        integer(Op.ADD, below, rows.number, 1),
        integer(Op.EQUAL, is_new, columns.number, 0),
        integer(Op.WHERE, rows.number, is_new, below, rows.number),
    )
    starts = [integer(None, each.number, 0) for each in (rows, columns)]
    return [*starts, Loop(plan.down * plan.across, block)]


class _Blocks:
    """Those along one axis of a tile. The last is moved back to end with it, so all are alike."""

    def __init__(self, axis: int, extent: int, count: int) -> None:
        self.size = math.ceil(extent / count)
        self.number, self.start = (cell(f"{name} along {axis}") for name in ("block", "start"))
        self._extent = extent

    def locating(self) -> list[AnyStep]:
        return [
            integer(Op.MULTIPLY, self.start, self.number, self.size),
            integer(Op.MIN, self.start, self.start, self._extent - self.size),
        ]


class _Feed:
    """One factor's way to the engines. `window` is the core's share of the shared `axis`."""

    def __init__(
        self, axis: int, role: AxisRole, window: View, blocks: _Blocks, width: int
    ) -> None:
        self._axis, self._role, self._count = axis, role, window.shape[axis] // width
        self._blocks, other, format = blocks, 3 - axis, window.buffer.format
        shape = along(along(window.shape, axis, width), other, blocks.size)
        strides = along(window.strides, 0, width * window.strides[axis])
        share = replace(window, shape=along(shape, 0, self._count), strides=strides)
        self._share = share.indexed(blocks.start, window.strides[other])
        self._queue = Buffer(f"queue {axis}", format, along(shape, 0, self._count + 1))
        self._slots = Buffer(f"slots {axis}", format, along(shape, 0, 2), is_near=True)
        self._head, self._tail, self._used, self._filled = (
            cell(f"{name} {axis}") for name in ("head", "tail", "used", "filled")
        )
        self.current = self._panel(self._slots, self._used)

    def opening(self) -> list[AnyStep]:
        starts = {self._head: 0, self._tail: self._count, self._used: 0, self._filled: 1}
        filling = move(self._queue.view(HERE, self._share.shape), self._share)
        return [*self._blocks.locating(), filling, *(integer(None, *x) for x in starts.items())]

    def loading(self) -> list[AnyStep]:
        head = self._panel(self._queue, self._head)
        return [move(self._panel(self._slots, self._filled), head)] * self._role.first

    def sending(self) -> list[AnyStep]:
        role, slot = self._role, self._panel(self._slots, self._filled)
        queue, multicast = Channel(self._axis, BACKWARD), Channel(self._axis, Multicast(0))
        moves: list[tuple[View | Channel, View | Channel]] = []
        if not role.first:
            moves += [(queue, self._panel(self._queue, self._head)), (slot, multicast)]
        elif not role.alone:
            moves.append((multicast, slot))
        if not role.last:
            moves.append((self._panel(self._queue, self._tail), queue))
        return [move(target, source, background=True) for target, source in moves]

    def advancing(self) -> list[AnyStep]:
        return [
            integer(None, self._tail, self._head),
            *step_round(self._head, 1, self._count + 1),
            integer(None, self._used, self._filled),
            integer(Op.SUBTRACT, self._filled, 1, self._used),
        ]

    def _panel(self, of: Buffer, number: View) -> View:
        first = of.view(HERE, along(of.shape, 0, 1))
        return first.indexed(number, first.size)
