"""Sets of cores, as users name them, and messages that point at a user's line."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.callers import calling_line
from waferio.errors import WaferbenchError

Where = tuple[Any, Any] | None  # (x, y), each a number, a slice or a list. None is every core.


def mistake(message: str, kind: type[WaferbenchError] = WaferbenchError) -> WaferbenchError:
    return kind(f"{calling_line()}: {message}")


def core_numbers(at: Where, shape: tuple[int, int]) -> NDArray[np.int64]:
    """By row and column, counted row by row. As in NumPy, a single number leaves its axis out."""
    try:
        x, y = (slice(None), slice(None)) if at is None else at
        rows, columns = (
            np.arange(count)[each if isinstance(each, Integral | slice) else list(each)]
            for count, each in zip(shape, (y, x), strict=True)
        )
    except (IndexError, TypeError, ValueError):
        raise mistake(
            f"at={at!r} is not among the {shape[1]}x{shape[0]} cores. Give (x, y), each a number, "
            "a slice or a list."
        ) from None
    return np.asarray(np.add.outer(rows * shape[1], columns))


def name_cores(numbers: NDArray[Any], columns: int) -> str:
    if not numbers.size:
        return "no core"
    y, x = divmod(int(numbers.min()), columns)
    return f"core ({x}, {y})" + (f" and {numbers.size - 1:,} more" if numbers.size > 1 else "")
