"""Counts, indices and cores as users give them."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from emu.targets.common.by_hand import mistake
from waferio.errors import WaferbenchError

Place = tuple[int, int]  # A core's column and row.
Where = tuple[int | slice, int | slice]


class NoSuchCallError(WaferbenchError, AttributeError):
    """One message for a script, and still what `hasattr` expects."""


def whole(value: Any, what: str, least: int, most: int) -> int:
    if not (_is_whole(value) and least <= value <= most):
        raise mistake(f"{what} is {value!r}. Give a whole number from {least:,} to {most:,}.")
    return int(value)


def chosen(key: Any, count: int, what: str) -> range:
    """A number or a slice. Unlike in Python, nothing counts from the end or is cut off at it."""
    if _is_whole(key) and 0 <= key < count:
        return range(key, key + 1)
    if isinstance(key, slice):
        ends = (each for each in (key.start, key.stop) if each is not None)
        has_step = key.step is None or (_is_whole(key.step) and key.step > 0)
        if has_step and all(_is_whole(each) and 0 <= each <= count for each in ends):
            return range(count)[key]
    raise mistake(
        f"{key!r} is not among the {what}. Give a number from 0 to {count - 1}, or a slice "
        "within them."
    )


def rectangle(at: Any, cores: tuple[int, int]) -> list[Place]:
    """Row by row."""
    if not (isinstance(at, tuple) and len(at) == 2):
        raise mistake(f"at={at!r} names no cores. Give (x, y), each a number or a slice.")
    columns = chosen(at[0], cores[0], "cores' columns")
    rows = chosen(at[1], cores[1], "cores' rows")
    if columns.step > 1 or rows.step > 1:
        raise mistake(f"at={at!r} is no rectangle of cores. Leave out the step.")
    return [(x, y) for y in rows for x in columns]


def name_cores(places: Sequence[Place]) -> str:
    if len(places) == 1:
        return f"core {places[0]}"
    if len(places) == 2:
        return f"cores {places[0]} and {places[1]}"
    return f"cores {places[0]}, {places[1]} and {len(places) - 2} more"


def _is_whole(value: object) -> bool:
    return type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
