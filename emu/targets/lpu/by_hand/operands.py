"""What a hand-written instruction is given: addresses, streams, units, types and numbers."""

import re
from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from emu.targets.lpu.chip import ACCUMULATORS, BANKS, EAST, PLANES, QUAD, WEST, Chip
from emu.targets.lpu.instructions import Flow, Kind, Unit
from waferio.errors import WaferbenchError, unknown_name

DType = np.dtype[Any]

_SIDES = {"east": EAST, "west": WEST}
_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32) for sign in ("", "u")]
_TYPES = {name: np.dtype(name) for name in _INTEGERS}
_TYPES |= {"f16": np.dtype(np.float16), "f32": np.dtype(np.float32)}


class Address(NamedTuple):
    """`offset` counts through both banks. A wide value takes the next slices too."""

    device: int
    quad: int
    byte: int
    offset: int


def checked_int(value: object, what: str, end: int, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) < end:
        raise WaferbenchError(
            f"{what} is {value!r}. Give a whole number from {least} to {end - 1}."
        )
    return int(value)


def array_of(values: Any) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:
        raise WaferbenchError("These rows differ in length. Give each as many lanes.") from None


def lane_map(given: Sequence[int], count: int, least: int) -> np.ndarray:
    if (shape := array_of(given).shape) != (count,):
        raise WaferbenchError(f"The map has the shape {shape}. Give it {count} lanes.")
    return np.array([checked_int(lane, "A lane of the map", count, least) for lane in given])


def side_named(name: object) -> int:
    if str(name).lower() not in _SIDES:
        raise unknown_name("hemisphere", str(name), _SIDES)
    return _SIDES[str(name).lower()]


def type_named(name: object) -> DType:
    if str(name).lower() not in _TYPES:
        raise unknown_name("type", str(name), _TYPES)
    return _TYPES[str(name).lower()]


def address_of(chip: Chip, devices: int, given: object, width: int, vectors: int) -> Address:
    """Check a user's address for so many consecutive vectors, and decode it."""
    if isinstance(given, str) or not isinstance(given, Sequence) or len(given) != 5:
        raise WaferbenchError(
            f"{given!r} is no address. Give [device, hemisphere, slice, bank, offset], such as "
            '[0, "west", 1, 0, 0].'
        )
    size = chip.parameters.slice_vectors.value // BANKS
    device = checked_int(given[0], "The device", devices)
    slice = checked_int(given[2], "The slice", chip.slices // 2)
    bank = checked_int(given[3], "The bank", BANKS)
    offset = size * bank + checked_int(given[4], "The offset", size)
    if slice % width or offset + vectors > BANKS * size:
        raise WaferbenchError(
            f"{vectors} vectors of {width}-byte values do not fit at {list(given)}. Start at a "
            f"slice that is a multiple of {width}, and end within its {BANKS * size} offsets."
        )
    return Address(device, *chip.place_of(side_named(given[1]), slice), offset)


def flow_named(chip: Chip, name: object, width: int, delay: int = 0, count: int = 1) -> Flow:
    """`SG4_1_eastward` is the group of four that starts at `S_4_eastward`."""
    parts = re.fullmatch(r"s(?:g(\d{1,2}))?_(\d{1,3})_(east|west)ward", str(name).lower())
    first = int(parts[1] or 1) * int(parts[2]) if parts else 0
    streams, group = chip.parameters.streams.value, max(QUAD, width)
    if parts is None or first % width or first + width > streams or parts[1] in ("0", "00"):
        raise WaferbenchError(
            f"{name!r} is no stream for {width}-byte values. Name the first of them, a multiple of "
            f"{width} below {streams}, as in S_{group}_eastward or SG{group}_1_westward."
        )
    return Flow(first, width, _SIDES[parts[3]], delay, count)


def by_bytes(first: Flow, count: int) -> tuple[Flow, ...]:
    """`count` flows of one byte each, from the stream of `first` on."""
    return tuple(first._replace(stream=first.stream + n, width=1) for n in range(count))


def planes_named(kind: Kind, hemisphere: str, plane: int, type: str) -> tuple[Unit, ...]:
    """The planes, or their weight buffers, that a type takes: one for each of its bytes."""
    dtype, side = type_named(type), side_named(hemisphere)
    if dtype not in (np.int8, np.float16):
        raise WaferbenchError(f"The MXM does not multiply {type}. Give it int8 or f16.")
    first = checked_int(plane, f"The plane for {type}", PLANES // dtype.itemsize)
    return tuple(Unit(kind, side, first + n) for n in range(dtype.itemsize))


def accumulator_named(chip: Chip, hemisphere: str, number: int, vectors: int) -> Unit:
    checked_int(vectors, "repeat", chip.parameters.accumulator_vectors.value + 1, 1)
    side = side_named(hemisphere)
    return Unit(Kind.ACCUMULATOR, side, checked_int(number, "The accumulator", ACCUMULATORS))
