"""One core's requests in a gather or a scatter, and the loops that find the points they name."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from emu.plan.belts import repeated
from emu.plan.scalars import assign, bool_var, int_op, int_var
from emu.plan.steps import AnyStep, Buffer, Immediate, View, move, packed
from precision.formats import INT32, Format
from precision.kernel.graph import HERE, Op, Triple, triple

NUMBER, ADDRESS = int_var("request"), int_var("address")
IS_HIT = bool_var("is hit")
_POINT, _WRAPPED, _BASE = int_var("point"), int_var("wrapped"), int_var("base")
_HOLDS = bool_var("holds")


class Span(NamedTuple):
    """The points of an axis that are at hand: `length` of them from `first` on, cyclically."""

    first: View
    length: View | int


@dataclass(frozen=True)
class Requests:
    """A box of requests into an array of `grid`. Each names a `payload` of points.

    `indices` has the core's own tile of each. Any requests beyond that are padding.
    """

    grid: Triple
    indices: Mapping[int, View]
    shape: Triple
    payload: Triple

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def setup(self) -> list[AnyStep]:
        """List the indices, one for each request. Those of padding are out of range."""
        steps: list[AnyStep] = []
        for axis, own in self.indices.items():
            listed = self._listed(axis)
            if own.shape != self.shape:
                steps.append(move(listed, Immediate(INT32, self.grid[axis])))
            steps.append(move(listed.cropped(own.shape), own))
        return steps

    def slots(self, name: str, format: Format) -> "Slots":
        size = math.prod(self.payload)
        return Slots(Buffer(name, format, (1, 1, (self.count + 1) * size)), self)

    def locate(
        self,
        points: View,
        spans: Mapping[int, Span],
        serve: Sequence[AnyStep],
        unbounded: int | None = None,
    ) -> list[AnyStep]:
        """`serve` each request, given its `NUMBER` and the `ADDRESS` of its payload in `points`.

        Along the axes of `spans`, those hold only a part of the array, and `IS_HIT` says whether
        the request is in it. Along an `unbounded` axis, they are taken to hold everything.
        """
        if not (self.count and math.prod(self.payload)):
            return []
        body = [assign(ADDRESS, _BASE)]
        for axis in self.indices:
            index = replace(self._listed(axis), shape=(1, 1, 1)).indexed(NUMBER, 1)
            body += [assign(_POINT, index), *self._wrapped(axis)]
            if axis in spans:
                body.append(int_op(Op.SUBTRACT, _POINT, _POINT, spans[axis].first))
                is_first = axis == min(spans)
                body += self._wrapped(axis)
                body.append(
                    int_op(Op.LESS, IS_HIT if is_first else _HOLDS, _POINT, spans[axis].length)
                )
                body += [] if is_first else [int_op(Op.AND, IS_HIT, IS_HIT, _HOLDS)]
            if axis != unbounded:
                body += _clamped(_POINT, points.shape[axis] - 1)
            if points.strides[axis] != 1:
                body.append(int_op(Op.MULTIPLY, _POINT, _POINT, points.strides[axis]))
            body.append(int_op(Op.ADD, ADDRESS, ADDRESS, _POINT))
        body += [*serve, int_op(Op.ADD, NUMBER, NUMBER, 1)]
        for axis in (2, 1, 0):
            follows = axis not in self.indices and self.grid[axis] > 1 and self.shape[axis] > 1
            stride = points.strides[axis] * follows
            forth = [int_op(Op.ADD, _BASE, _BASE, stride)] if follows else []
            body = repeated(self.shape[axis], [*body, *forth])
            if follows:
                body.append(int_op(Op.SUBTRACT, _BASE, _BASE, stride * self.shape[axis]))
        return [assign(NUMBER, 0), assign(_BASE, 0), *body]

    def match(
        self, addresses: View, first: View, size: int, serve: Sequence[AnyStep]
    ) -> list[AnyStep]:
        """As `locate`, for `addresses` that are known. The core holds `size` from `first` on."""
        if not (self.count and size):
            return []
        body = [
            int_op(Op.SUBTRACT, _POINT, addresses.layers(2, 0, 1).indexed(NUMBER, 1), first),
            int_op(Op.MAX, ADDRESS, _POINT, 0),
            int_op(Op.MIN, ADDRESS, ADDRESS, size - 1),
            int_op(Op.EQUAL, IS_HIT, ADDRESS, _POINT),
            *serve,
            int_op(Op.ADD, NUMBER, NUMBER, 1),
        ]
        return [assign(NUMBER, 0), *repeated(self.count, body)]

    def named(self, points: View) -> View:
        """The payload at `ADDRESS`."""
        return points.cropped(self.payload).indexed(ADDRESS, 1)

    def _listed(self, axis: int) -> View:
        return Buffer(f"indices along {'zyx'[axis]}", INT32, self.shape).whole()

    def _wrapped(self, axis: int) -> list[AnyStep]:
        return [
            int_op(Op.LESS, _HOLDS, _POINT, 0),
            int_op(Op.ADD, _WRAPPED, _POINT, self.grid[axis]),
            int_op(Op.WHERE, _POINT, _HOLDS, _WRAPPED, _POINT),
        ]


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


Serve = Callable[[View, bool], list[AnyStep]]  # Of the named payload, and whether it may be a miss.


def _clamped(integer: View, last: int) -> list[AnyStep]:
    return [int_op(Op.MAX, integer, integer, 0), int_op(Op.MIN, integer, integer, last)]
