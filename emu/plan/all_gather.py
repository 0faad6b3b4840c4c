"""All-gather along a line of cores, by routes that never change.

Each core writes its part into a buffer of zeros. A chain sums the buffers, and its last core
multicasts the sum.
"""

from emu.ir.split import Split
from emu.plan.channels import Chain, Channel
from emu.plan.placement import AxisRole
from emu.plan.scalars import int_op, int_var, tile_start
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, Place, Step, View, along, move
from precision.formats import Arithmetic, FloatFormat
from precision.kernel.graph import HERE, Op, Operation


def all_reduce_sum(
    axis: int,
    role: AxisRole,
    count: int,
    view: View,
    addition: Operation | None = None,
    place: Place | None = None,
) -> list[AnyStep]:
    """Sum `view` along a line, in place. Without `addition`, all terms but one must be -0."""
    if role.alone:
        return []
    format = view.buffer.format
    assert isinstance(format, FloatFormat)
    chain = Channel(axis, Chain(count - 1))
    broadcast = Channel(axis, Chain(count - 1, broadcasts=True))
    addition = addition or Operation(Op.ADD, format, Arithmetic(format))
    if role.last:
        return [Step(addition, view, (chain, view), place), move(broadcast, view)]
    forward = move(chain, view) if role.first else Step(addition, chain, (chain, view), place)
    return [forward, move(view, broadcast)]


class PanelBuffer:
    """A buffer for one `panel` at a time: `width` layers of an array's `axis`, stored along y.

    `tile`, the core's own part, also has that axis along y. Its layers outside the panel are
    written to a margin.
    """

    def __init__(self, name: str, axis: int, split: Split, width: int, tile: View) -> None:
        self._axis, self._split, self._width, self._tile = axis, split, width, tile
        self._margin = split.largest if width < split.extent else 0
        layers = width + 2 * self._margin
        self._buffer = Buffer(name, tile.buffer.format, along(tile.shape, 1, layers))
        self._start, self._offset = int_var(f"start in {name}"), int_var(f"place in {name}")
        self.panel = self._buffer.whole().layers(1, self._margin, width)

    @property
    def own(self) -> View:
        """The position of the core's tile in the buffer, for the current panel."""
        tile = self._buffer.view(HERE, self._tile.shape)
        return tile.indexed(self._offset, self.panel.strides[1])

    def setup(self) -> list[AnyStep]:
        steps = tile_start(Coordinate(self._axis), self._split, self._start)
        return [*steps, int_op(Op.ADD, self._start, self._start, self._margin)]

    def advance(self) -> list[AnyStep]:
        """Move on to the next panel; after `setup`, to the first."""
        return [
            int_op(Op.MAX, self._offset, self._start, 0),
            int_op(Op.MIN, self._offset, self._offset, self._width + self._margin),
            int_op(Op.SUBTRACT, self._start, self._start, self._width),
        ]

    def gather(self, role: AxisRole) -> list[AnyStep]:
        return [
            *self.advance(),
            move(self.panel, Immediate(self.panel.buffer.format, -0.0)),
            move(self.own, self._tile),
            *all_reduce_sum(self._axis, role, self._split.parts, self.panel),
        ]
