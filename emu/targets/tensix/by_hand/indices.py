"""Counts, indices and cores as users give them."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from emu.targets.common.by_hand import mistake
from waferio.errors import WaferbenchError

Coord = tuple[int, int]  # A core's column and row.
CoreRange = tuple[int | slice, int | slice]

EVERYWHERE: CoreRange = (slice(None), slice(None))


class NoSuchCallError(WaferbenchError, AttributeError):
    """An unknown call. It is an AttributeError too, so that `hasattr` still works."""


def checked_int(value: Any, what: str, least: int, most: int) -> int:
    if not (_is_whole(value) and least <= value <= most):
        raise mistake(f"{what} is {value!r}. Give a whole number from {least:,} to {most:,}.")
    return int(value)


def checked_range(key: Any, count: int, what: str) -> range:
    """The range of a number or a slice. Unlike in Python, nothing wraps round or is clipped."""
    if _is_whole(key) and 0 <= key < count:
        return range(key, key + 1)
    if isinstance(key, slice):
        ends = (end for end in (key.start, key.stop) if end is not None)
        has_step = key.step is None or (_is_whole(key.step) and key.step > 0)
        if has_step and all(_is_whole(end) and 0 <= end <= count for end in ends):
            return range(count)[key]
    raise mistake(
        f"{key!r} is not among the {what}. Give a number from 0 to {count - 1}, or a slice "
        "within them."
    )


def rectangle(at: Any, cores: tuple[int, int]) -> list[Coord]:
    """The cores that `at` names, row by row."""
    if not (isinstance(at, tuple) and len(at) == 2):
        raise mistake(f"at={at!r} names no cores. Give (x, y), each a number or a slice.")
    columns = checked_range(at[0], cores[0], "cores' columns")
    rows = checked_range(at[1], cores[1], "cores' rows")
    if columns.step > 1 or rows.step > 1:
        raise mistake(f"at={at!r} is no rectangle of cores. Leave out the step.")
    return [(x, y) for y in rows for x in columns]


def name_cores(coords: Sequence[Coord]) -> str:
    if len(coords) == 1:
        return f"core {coords[0]}"
    if len(coords) == 2:
        return f"cores {coords[0]} and {coords[1]}"
    return f"cores {coords[0]}, {coords[1]} and {len(coords) - 2} more"


def _is_whole(value: object) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
