"""Putting an array together on every core of a line, by routes that never change.

Each core drops its part among zeros. A chain adds these up, and its last core multicasts the sum.
"""

from emu.ir.split import Split
from emu.plan.bookkeeping import cell, integer, start_of
from emu.plan.channels import Chain, Channel
from emu.plan.placement import AxisRole
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, Place, Step, View, along, move
from precision.formats import Arithmetic, FloatFormat
from precision.kernel.graph import HERE, Op, Operation


def added_along(
    axis: int,
    role: AxisRole,
    count: int,
    view: View,
    adding: Operation | None = None,
    place: Place | None = None,
) -> list[AnyStep]:
    """Every core's `view` becomes the sum of all. Without `adding`, all but one must be -0."""
    if role.alone:
        return []
    format = view.buffer.format
    assert isinstance(format, FloatFormat)
    chain, sharing = (Channel(axis, Chain(count - 1, answers)) for answers in (False, True))
    adding = adding or Operation(Op.ADD, format, Arithmetic(format))
    if role.last:
        return [Step(adding, view, (chain, view), place), move(sharing, view)]
    passing = move(chain, view) if role.first else Step(adding, chain, (chain, view), place)
    return [passing, move(view, sharing)]


class Panels:
    """An array's `axis`, `width` layers at a time, which lie along y in the `panel`.

    So do those of `tile`, the core's own part. What lies beyond the panel falls into a margin.
    """

    def __init__(self, name: str, axis: int, held: Split, width: int, tile: View) -> None:
        self._axis, self._held, self._width, self._tile = axis, held, width, tile
        self._margin = held.largest * (width < held.extent)
        layers = width + 2 * self._margin
        self._room = Buffer(name, tile.buffer.format, along(tile.shape, 1, layers))
        self._low, self._at = cell(f"start in {name}"), cell(f"place in {name}")
        self.panel = self._room.whole().layers(1, self._margin, width)

    @property
    def own(self) -> View:
        """Where the core's part lies, for the present panel."""
        return self._room.view(HERE, self._tile.shape).indexed(self._at, self.panel.strides[1])

    def opening(self) -> list[AnyStep]:
        steps = start_of(Coordinate(self._axis), self._held, self._low)
        return [*steps, integer(Op.ADD, self._low, self._low, self._margin)]

    def advancing(self) -> list[AnyStep]:
        """To the first panel, or to the next."""
        return [
            integer(Op.MAX, self._at, self._low, 0),
            integer(Op.MIN, self._at, self._at, self._width + self._margin),
            integer(Op.SUBTRACT, self._low, self._low, self._width),
        ]

    def gathering(self, role: AxisRole) -> list[AnyStep]:
        return [
            *self.advancing(),
            move(self.panel, Immediate(self.panel.buffer.format, -0.0)),
            move(self.own, self._tile),
            *added_along(self._axis, role, self._held.parts, self.panel),
        ]
