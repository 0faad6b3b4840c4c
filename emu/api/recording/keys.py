"""NumPy's rules for an index: which points it names, and in what shape."""

from dataclasses import dataclass
from itertools import groupby
from numbers import Integral
from typing import Any

import numpy as np

from emu.api.recording.shapes import MAX_AXES
from emu.ir.variable import Variable
from precision.formats import BOOL, IntegerFormat
from waferio.errors import WaferbenchError

Part = range | Variable  # What an index says about one axis. An integer is a range of one point.


@dataclass(frozen=True)
class Key:
    """An index, spelt out: a part for each axis of the array, and NumPy's `shape` of the selection.

    `owners` has the array's axis for each of the selection's: None for a new one, and `ARRAYS` for
    those that the index arrays span together.
    """

    parts: tuple[Part, ...]
    shape: tuple[int, ...]
    owners: tuple[int | None, ...]

    @property
    def is_static(self) -> bool:
        return all(isinstance(part, range) for part in self.parts)

    @property
    def has_arrays(self) -> bool:
        return ARRAYS in self.owners

    @property
    def kept_owners(self) -> list[int]:
        """As `owners`, with axes of one point that keep the others where the array has them."""
        count, spanned = len(self.parts), [ARRAYS] * self.owners.count(ARRAYS)
        if not spanned:
            return list(range(count))
        long = [
            axis for axis, part in enumerate(self.parts) if isinstance(part, range) and part[1:]
        ]
        if not long:
            return spanned
        last = max(
            n for n, part in enumerate(self.parts) if isinstance(part, Variable) and part.axes
        )
        before = [axis for axis in self.owners[: self.owners.index(ARRAYS)] if axis in long]
        if before == [axis for axis in long if axis < last]:
            return [*range(last), *spanned, *range(last + 1, count)]
        return [*spanned, *range(count)]

    def kept(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """A shape with the selection's axes, as one with those of `kept_owners`."""
        spanned = (n for n, owner in zip(shape, self.owners, strict=True) if owner == ARRAYS)
        extents = dict(zip(self.owners, shape, strict=True))
        return tuple(
            next(spanned) if own == ARRAYS else extents.get(own, 1) for own in self.kept_owners
        )


ARRAYS = -1


def parse_key(key: Any, extents: tuple[int, ...]) -> Key:
    """The device's arrays in `key` are variables."""
    given = list(key) if isinstance(key, tuple) else [key]
    for part in given:
        check_part(part)
    spare = len(extents) - sum(part is not None and part is not ... for part in given)
    if spare < 0 or sum(part is ... for part in given) > 1:
        raise WaferbenchError(f"The index is too long for shape {extents}. Give one for each axis.")
    given = given if any(part is ... for part in given) else [*given, ...]
    parts, axes = list[Part](), list[tuple[int | None, int]]()
    spanned, first = _spanned([part for part in given if isinstance(part, Variable)]), None
    for part in given:
        if _is_advanced(part):
            first = len(axes) if first is None else first
            at = part if isinstance(part, Variable) else checked_index(part, extents[len(parts)])
            parts.append(at if isinstance(at, Variable) else range(at, at + 1))
        elif part is None:
            axes.append((None, 1))
        else:
            for cut in [slice(None)] * spare if part is ... else [part]:
                points = _points(cut, extents[len(parts)])
                axes.append((len(parts), len(points)))
                parts.append(points)
    are_apart = sum(is_so for is_so, _ in groupby(given, _is_advanced)) > 1
    first = 0 if are_apart or first is None else first
    axes[first:first] = [(ARRAYS, extent) for extent in spanned]
    if len(axes) > MAX_AXES:
        raise WaferbenchError(f"The index makes more than {MAX_AXES} axes. Reshape to fewer first.")
    return Key(tuple(parts), tuple(n for _, n in axes), tuple(owner for owner, _ in axes))


def checked_index(index: object, size: int) -> int:
    if not (isinstance(index, Integral) and -size <= int(index) < size):
        raise WaferbenchError(f"Index {index!r} is not one of {size}. Give one below that.")
    return int(index) % size


def _is_advanced(part: object) -> bool:
    return isinstance(part, Variable | Integral)


def _is_whole(number: object) -> bool:
    return isinstance(number, Integral) and not isinstance(number, bool)


def check_part(part: object) -> None:
    if isinstance(part, slice):
        if not all(end is None or _is_whole(end) for end in (part.start, part.stop, part.step)):
            raise WaferbenchError(
                "The ends of a slice are Python's integers, since they decide a shape. For n "
                "points from a device's integer k on, index by k + device.arange(n)."
            )
    elif isinstance(part, Variable) and part.format == BOOL:
        raise WaferbenchError(
            "A mask cannot be an index, since its values would decide a shape. Use emu.where in a "
            "kernel, or array.at[mask].set(number)."
        )
    elif isinstance(part, Variable) and not isinstance(part.format, IntegerFormat):
        raise WaferbenchError(
            f"An index array holds integers, not {part.format.name}. Make it with "
            'format="int32", or convert it with astype("int32").'
        )
    elif not (part is None or part is ... or _is_whole(part) or isinstance(part, Variable)):
        raise WaferbenchError(
            f"A device array cannot be indexed by a {type(part).__name__}. It takes integers, "
            "slices, ..., None, and arrays of integers."
        )


def _spanned(arrays: list[Variable]) -> tuple[int, ...]:
    shapes = [array.extents for array in arrays]
    try:
        return tuple(np.broadcast_shapes(*shapes))
    except ValueError:
        raise WaferbenchError(
            f"Index arrays of shapes {shapes} do not broadcast together."
        ) from None


def _points(part: slice, extent: int) -> range:
    points = range(0) if part.step == 0 else range(extent)[part]
    if not points:
        raise WaferbenchError(f"{part} picks none of {extent} points. An array needs at least one.")
    return points if points[1:] else range(points[0], points[0] + 1)
