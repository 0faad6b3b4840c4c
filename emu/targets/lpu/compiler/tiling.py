"""Tiling a step into boxes, each of which covers a few rows of its target."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from emu.plan.steps import UNIT, View, along
from emu.targets.lpu.memory import most_rows
from precision.kernel.graph import Triple, triple

_WASTE = 4  # An operand with so many times the target's rows is worth a box of another shape.


def boxes(whole: Triple, shape: Triple) -> Iterator[tuple[Triple, Triple]]:
    """The start and the shape of each box, when `whole` is tiled with boxes of `shape`."""
    for start in product(*map(range, (0, 0, 0), whole, shape)):
        rest = (n - first for n, first in zip(whole, start, strict=True))
        yield triple(start), triple(map(min, shape, rest))


def halves(start: Triple, shape: Triple, strides: Triple) -> Iterator[tuple[Triple, Triple]]:
    """The two halves of a box, cut across the axis with the longest stride."""
    axis = max((n for n in range(3) if shape[n] > 1), key=lambda n: abs(strides[n]))
    first = shape[axis] // 2
    yield start, along(shape, axis, first)
    yield along(start, axis, start[axis] + first), along(shape, axis, shape[axis] - first)


def is_wasteful(target: View, operand: View, lanes: int) -> bool:
    """Whether an operand takes many more rows than the target, in all or for one line of it."""
    axis = min(range(3), key=lambda n: (target.shape[n] == 1, abs(target.strides[n])))
    return any(
        most_rows(shape, operand.strides, lanes) > _WASTE * most_rows(shape, target.strides, lanes)
        for shape in (target.shape, along(UNIT, axis, target.shape[axis]))
    )


def box_count(whole: Triple, shape: Triple) -> int:
    return math.prod(-(-n // side) for n, side in zip(whole, shape, strict=True))


def part_of(view: View, start: Triple, shape: Triple) -> View:
    offset = view.offset + sum(map(int.__mul__, start, view.strides))
    return View(view.buffer, offset, shape, view.strides, view.index, view.pitch)


@lru_cache(maxsize=1 << 12)
def box_within(whole: Triple, strides: Triple, rows: int, lanes: int) -> Triple:
    """The largest box that covers at most so many rows, filled along the least stride first."""
    shape = UNIT
    for axis in sorted((n for n in range(3) if strides[n]), key=lambda n: abs(strides[n])):
        needs = lambda n: most_rows(along(shape, axis, n), strides, lanes)  # noqa: B023, E731
        count = bisect_right(range(1, whole[axis] + 1), rows, key=needs)
        if count < whole[axis]:
            unit = lanes if strides[axis] == 1 and count >= lanes else 1
            parts = math.ceil(whole[axis] / (count // unit * unit))
            return along(shape, axis, unit * math.ceil(whole[axis] / parts / unit))
        shape = along(shape, axis, count)
    return shape


def box_for(target: View, operands: list[View], rows: int, most: int, lanes: int) -> Triple:
    """A box of `rows` rows, or a squarer one of `most` if that suits a transposed operand."""
    whole, strides = target.shape, target.strides
    plain = box_within(whole, strides, rows, lanes)

    def work(shape: Triple) -> int:
        taken = sum(most_rows(shape, view.strides, lanes) for view in (target, *operands))
        return box_count(whole, shape) * taken

    shapes = [plain]
    for view in operands:
        is_long = most_rows(plain, view.strides, lanes) > _WASTE * rows
        if is_long and 1 in strides and 1 in view.strides:
            inner, across = strides.index(1), view.strides.index(1)
            square = along(UNIT, across, min(whole[across], most // 2))
            shapes.append(along(square, inner, min(whole[inner], lanes)))
    return min(shapes, key=work)
