"""Blocked SUMMA, for matrices in DRAM.

A block of the result stays in each core's local memory, while narrow panels of the factors stream
through. Panels are shifted to the first core of their line, which loads each and multicasts it.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from emu.plan.channels import BACKWARD, Channel, Multicast
from emu.plan.loops import Loop
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.products import stacked_panels
from emu.plan.scalars import assign, bool_var, int_op, int_var, step_mod
from emu.plan.steps import AnyStep, Buffer, Immediate, View, Wait, along, move
from precision.kernel.graph import HERE, Op, Triple

_SUMS_SHARE = 1 / 2  # The fraction of local memory for the block of the result.
_PANELS_SHARE = 1 / 3  # The fraction for two panels of each factor.


class Blocking(NamedTuple):
    """A tile's number of blocks along y and along x, and the number and width of the panels."""

    down: int
    across: int
    panels: int
    width: int


def blocking(placement: Placement, grid: Triple, depth: int, bits: Triple, unit: int) -> Blocking:
    """Choose the blocking. `bits` are the element sizes of the two factors and of the result."""
    (_, height, width), room = placement.largest_tile(grid), 8 * placement.room
    most = max(1, int(_SUMS_SHARE * room / bits[2]))
    down = math.ceil(height / max(math.isqrt(most), most // width))
    rows = math.ceil(height / down)
    across = math.ceil(width / max(1, most // rows))
    layer = 2 * (rows * bits[0] + math.ceil(width / across) * bits[1])
    units = min(_PANELS_SHARE * room / layer / unit, math.ceil(depth / max(placement.cores) / unit))
    widths = range(unit * max(1, int(units)), unit * int(units / 2), -unit)

    def padded_depth(panel_width: int) -> int:
        return sum(-(-depth // (panel_width * n)) * panel_width * n for n in placement.cores[1:])

    # The less a core's panels exceed its share, the fewer cores it must fetch them from.
    terms = min(widths, key=padded_depth)
    return Blocking(down, across, math.ceil(depth / terms), terms)


def blocked_steps(
    sizes: Blocking,
    core: CoreRole,
    windows: Sequence[View],
    result: Buffer,
    multiply: Callable[[list[View], View, View], list[AnyStep]],
) -> list[AnyStep]:
    """One core's steps. `windows` hold its panels; each is fetched while the previous is used."""
    rows = _BlockIndex(1, core.tile[1], sizes.down)
    columns = _BlockIndex(2, core.tile[2], sizes.across)
    left = _PanelPipeline(2, core.roles[2], windows[0], rows, sizes.width)
    right = _PanelPipeline(1, core.roles[1], windows[1], columns, sizes.width)
    sums = Buffer("sums", result.format, (1, rows.size, columns.size), is_near=True).whole()
    corner, below, is_new = int_var("corner"), int_var("block below"), bool_var("is a new row")
    fetch = [*left.load(), *right.load(), *left.send(), *right.send()]
    update = multiply([sums], left.current, right.current)
    finish = [Wait(), *left.advance(), *right.advance()]
    block: tuple[AnyStep, ...] = (
        *left.setup(),
        *right.setup(),
        move(sums, Immediate(result.format)),
        *fetch,
        *finish,
        Loop(sizes.panels - 1, (*fetch, *update, *finish)),
        *update,
        int_op(Op.MULTIPLY, corner, rows.start, result.shape[2]),
        int_op(Op.ADD, corner, corner, columns.start),
        move(result.view(HERE, sums.shape).indexed(corner, 1), sums),
        *step_mod(columns.number, 1, sizes.across),
        int_op(Op.ADD, below, rows.number, 1),
        int_op(Op.EQUAL, is_new, columns.number, 0),
        int_op(Op.WHERE, rows.number, is_new, below, rows.number),
    )
    resets = [assign(rows.number, 0), assign(columns.number, 0)]
    return [*resets, Loop(sizes.down * sizes.across, block)]


class _BlockIndex:
    """The current block along one axis. The last overlaps its neighbour, so all have one size."""

    def __init__(self, axis: int, extent: int, count: int) -> None:
        self.size = math.ceil(extent / count)
        self.number, self.start = (int_var(f"{name} along {axis}") for name in ("block", "start"))
        self._extent = extent

    def locate(self) -> list[AnyStep]:
        return [
            int_op(Op.MULTIPLY, self.start, self.number, self.size),
            int_op(Op.MIN, self.start, self.start, self._extent - self.size),
        ]


class _PanelPipeline:
    """Double-buffered delivery of one factor's panels. `window` is the core's share of `axis`."""

    def __init__(
        self, axis: int, role: AxisRole, window: View, blocks: _BlockIndex, width: int
    ) -> None:
        self._axis, self._role, self._count = axis, role, window.shape[axis] // width
        self._blocks, other, format = blocks, 3 - axis, window.buffer.format
        shape = along(along(window.shape, axis, width), other, blocks.size)
        share = stacked_panels(window, axis, along(shape, 0, self._count))
        self._share = share.indexed(blocks.start, window.strides[other])
        self._queue = Buffer(f"queue {axis}", format, along(shape, 0, self._count + 1))
        self._slots = Buffer(f"slots {axis}", format, along(shape, 0, 2), is_near=True)
        self._head, self._tail, self._used, self._filled = (
            int_var(f"{name} {axis}") for name in ("head", "tail", "used", "filled")
        )
        self.current = self._panel(self._slots, self._used)

    def setup(self) -> list[AnyStep]:
        starts = {self._head: 0, self._tail: self._count, self._used: 0, self._filled: 1}
        fill = move(self._queue.view(HERE, self._share.shape), self._share)
        resets = [assign(variable, start) for variable, start in starts.items()]
        return [*self._blocks.locate(), fill, *resets]

    def load(self) -> list[AnyStep]:
        head = self._panel(self._queue, self._head)
        return [move(self._panel(self._slots, self._filled), head)] if self._role.first else []

    def send(self) -> list[AnyStep]:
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

    def advance(self) -> list[AnyStep]:
        return [
            assign(self._tail, self._head),
            *step_mod(self._head, 1, self._count + 1),
            assign(self._used, self._filled),
            int_op(Op.SUBTRACT, self._filled, 1, self._used),
        ]

    def _panel(self, buffer: Buffer, number: View) -> View:
        first = buffer.view(HERE, along(buffer.shape, 0, 1))
        return first.indexed(number, first.size)
