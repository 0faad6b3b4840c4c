"""One core's requests in a gather or a scatter, and the loops that find the points they name.

Addresses are computed for a batch of requests at a time, as vectors. Each point then takes a step.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from emu.plan.belts import repeated
from emu.plan.scalars import assign, bool_var, int_op, int_var
from emu.plan.steps import AnyStep, Buffer, Immediate, View, move, packed
from precision.formats import INT32, Format
from precision.kernel.graph import HERE, Op, Triple, triple

Serve = Callable[[View, View], list[AnyStep]]  # Of a request's payload, and the number of its slot.

_UNROLLED = 4
_FIRST = int_var("first of batch")


class Span(NamedTuple):
    """The points of an axis that are at hand: `length` of them from `first` on, cyclically."""

    first: View
    length: View | int


@dataclass(frozen=True)
class Requests:
    """A box of requests into an array of `grid`. Each names a `payload` of points.

    `indices` has the core's own tile of each. Any requests beyond that are padding. A batch has up
    to so many requests as there are `lanes`. One that is not served has the spare slot.
    """

    grid: Triple
    indices: Mapping[int, View]
    shape: Triple
    payload: Triple
    lanes: int

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def has_padding(self) -> bool:
        return self._room > self.count

    def setup(self) -> list[AnyStep]:
        """List each request's place along each axis. That of padding is out of range."""
        steps, at = list[AnyStep](), int_var("place")
        for axis in self._axes:
            listed, own = self._list(axis), self.indices.get(axis)
            box = View(listed.buffer, 0, self.shape, packed(self.shape))
            if self.has_padding or (own and own.shape != self.shape):
                steps.append(move(listed, Immediate(INT32, self.grid[axis])))
            if own:
                steps.append(move(box.cropped(own.shape), own))
                continue
            layer = box.layers(axis, 0, 1).indexed(at, box.strides[axis])
            numbering = [move(layer, at.broadcast(layer.shape)), int_op(Op.ADD, at, at, 1)]
            steps += [assign(at, 0), *repeated(self.shape[axis], numbering)]
        return steps

    def slots(self, name: str, format: Format) -> "Slots":
        size = math.prod(self.payload)
        return Slots(Buffer(name, format, (1, 1, (self.count + 1) * size)), self)

    def serve(self, points: View, spans: Mapping[int, Span], serve: Serve) -> list[AnyStep]:
        """Along the axes of `spans`, the `points` are only a part of the array."""
        steps = self._addressing(points, spans, None)
        return self._in_batches([*steps, *self._each(points, bool(spans), serve)], points.size)

    @property
    def addresses(self) -> View:
        return int_var("addresses", self._room)

    def note_addresses(self, points: View, spans: Mapping[int, Span], axis: int) -> list[AnyStep]:
        """Fill `addresses` as if the `points` were whole along an axis. A miss gets -1."""
        steps, address = self._addressing(points, spans, axis), self._var("address")
        if spans:
            steps.append(int_op(Op.WHERE, address, self._hits, address, -1))
        return self._in_batches([*steps, move(self._batch(self.addresses), address)], 1)

    def serve_noted(self, points: View, first: View, serve: Serve) -> list[AnyStep]:
        """Serve the `addresses` that are among the `points`, which start at `first`."""
        point, address = self._var("point"), self._var("address")
        last = points.size - 1 - points.cropped(self.payload).ends[1]
        steps = [
            move(point, self._batch(self.addresses)),
            int_op(Op.SUBTRACT, point, point, first.broadcast(point.shape)),
            int_op(Op.MAX, address, point, 0),
            int_op(Op.MIN, address, address, last),
            int_op(Op.EQUAL, self._hits, address, point),
        ]
        return self._in_batches([*steps, *self._each(points, True, serve)], points.size)

    @cached_property
    def _width(self) -> int:
        width = math.ceil(self.count / math.ceil(self.count / self.lanes)) if self.count else 1
        return width if width <= _UNROLLED else _UNROLLED * math.ceil(width / _UNROLLED)

    @property
    def _room(self) -> int:
        return self._width * math.ceil(self.count / self._width)

    @property
    def _axes(self) -> list[int]:
        """The axes of an address: those with indices, or where requests name their own places."""
        return [n for n in range(3) if n in self.indices or min(self.grid[n], self.shape[n]) > 1]

    @property
    def _hits(self) -> View:
        return bool_var("is hit", self._width)

    def _var(self, name: str) -> View:
        return int_var(name, self._width)

    def _list(self, axis: int) -> View:
        return int_var(f"places along {'zyx'[axis]}", self._room)

    def _batch(self, listed: View) -> View:
        batch = listed.layers(2, 0, self._width)
        return batch.indexed(_FIRST, 1) if self._room > self._width else batch

    def _in_batches(self, body: list[AnyStep], points: int) -> list[AnyStep]:
        if not (self.count and points and math.prod(self.payload)):
            return []
        numbers, width = self._var("numbers"), self._width
        steps = [assign(_FIRST, 0), assign(numbers.layers(2, 0, 1), 0)]
        for done in (1 << bit for bit in range((width - 1).bit_length())):
            later, earlier = (numbers.layers(2, at, min(done, width - done)) for at in (done, 0))
            steps.append(int_op(Op.ADD, later, earlier, done))
        if self._room > width:
            body = [*body, *(int_op(Op.ADD, own, own, width) for own in (_FIRST, numbers))]
        return steps + repeated(self._room // width, body)

    def _addressing(
        self, points: View, spans: Mapping[int, Span], whole: int | None
    ) -> list[AnyStep]:
        steps, address = list[AnyStep](), self._var("address")
        for axis in self._axes:
            point = address if axis == self._axes[0] else self._var("point")
            steps.append(move(point, self._batch(self._list(axis))))
            steps += self._wrapped(point, axis) if axis in self.indices else []
            if axis in spans:
                steps += self._within(point, axis, spans[axis], axis == min(spans))
            if axis != whole:
                steps.append(int_op(Op.MAX, point, point, 0))
                steps.append(int_op(Op.MIN, point, point, points.shape[axis] - 1))
            if points.strides[axis] != 1:
                steps.append(int_op(Op.MULTIPLY, point, point, points.strides[axis]))
            if point != address:
                steps.append(int_op(Op.ADD, address, address, point))
        return steps

    def _within(self, point: View, axis: int, span: Span, is_first: bool) -> list[AnyStep]:
        holds = self._hits if is_first else bool_var("holds", self._width)
        length = span.length if isinstance(span.length, int) else span.length.broadcast(point.shape)
        steps = [
            int_op(Op.SUBTRACT, point, point, span.first.broadcast(point.shape)),
            *self._wrapped(point, axis),
            int_op(Op.LESS, holds, point, length),
        ]
        return steps if is_first else [*steps, int_op(Op.AND, self._hits, self._hits, holds)]

    def _wrapped(self, point: View, axis: int) -> list[AnyStep]:
        is_negative, wrapped = bool_var("is negative", self._width), self._var("wrapped")
        return [
            int_op(Op.LESS, is_negative, point, 0),
            int_op(Op.ADD, wrapped, point, self.grid[axis]),
            int_op(Op.WHERE, point, is_negative, wrapped, point),
        ]

    def _each(self, points: View, may_miss: bool, serve: Serve) -> list[AnyStep]:
        steps, addresses, slots = list[AnyStep](), self._var("address"), self._var("numbers")
        if self.has_padding:
            steps.append(int_op(Op.MIN, self._var("slots"), slots, self.count))
            slots = self._var("slots")
        if may_miss:
            steps.append(int_op(Op.WHERE, self._var("slots"), self._hits, slots, self.count))
            slots = self._var("slots")

        def served(addresses: View, slots: View) -> list[AnyStep]:
            pairs = ((own.layers(2, n, 1) for own in (addresses, slots)) for n in range(slots.size))
            payload = points.cropped(self.payload)
            return [step for at, slot in pairs for step in serve(payload.indexed(at, 1), slot)]

        if self._width <= _UNROLLED:
            return steps + served(addresses, slots)
        lane, few = int_var("lane"), [int_var(f"next {name}", _UNROLLED) for name in ("at", "slot")]
        body: list[AnyStep] = [
            move(own, whole.layers(2, 0, _UNROLLED).indexed(lane, 1))
            for own, whole in zip(few, (addresses, slots), strict=True)
        ]
        body += [*served(*few), int_op(Op.ADD, lane, lane, _UNROLLED)]
        return [*steps, assign(lane, 0), *repeated(self._width // _UNROLLED, body)]


@dataclass(frozen=True)
class Slots:
    """A payload for each request in turn, and a last one that is thrown away."""

    buffer: Buffer
    requests: Requests

    @property
    def _size(self) -> int:
        return math.prod(self.requests.payload)

    @property
    def used(self) -> View:
        return self.buffer.view(HERE, (1, 1, self.requests.count * self._size))

    @property
    def spare(self) -> View:
        return self.buffer.view((0, 0, self.used.size), (1, 1, self._size))

    def at(self, number: View) -> View:
        payload = self.requests.payload
        return View(self.buffer, 0, payload, packed(payload)).indexed(number, self._size)

    def as_tile(self, shape: Triple) -> View:
        """Each payload at the place of its request."""
        shape_of, payload = self.requests.shape, self.requests.payload
        strides = (
            packed(payload)[axis] if payload[axis] > 1 else packed(shape_of)[axis] * self._size
            for axis in range(3)
        )
        return View(self.buffer, 0, shape, triple(strides))
