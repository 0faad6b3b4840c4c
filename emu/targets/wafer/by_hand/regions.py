"""Sets of cores, as users name them."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.targets.common.by_hand import mistake

Where = tuple[Any, Any] | None  # (x, y), each a number, a slice or a list. None is every core.
Cores = NDArray[Any]  # Counted row by row.


def is_int_in(value: object, least: int, most: int) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most


def core_numbers(at: Where, shape: tuple[int, int]) -> Cores:
    """The numbers of the cores, by row and column. As in NumPy, a number leaves its axis out."""
    size = f"{shape[1]}x{shape[0]}"
    try:
        x, y = (slice(None), slice(None)) if at is None else at
        rows, columns = _positions(y, shape[0]), _positions(x, shape[1])
    except (IndexError, TypeError, ValueError):
        raise mistake(
            f"at={at!r} is not among the {size} cores. Give (x, y), each a number, a slice or a "
            "list."
        ) from None
    if not (rows.size and columns.size):
        raise mistake(f"at={at!r} names none of the {size} cores. Change it, or skip the call.")
    return np.asarray(np.add.outer(rows * shape[1], columns))


def name_cores(numbers: Cores, columns: int) -> str:
    y, x = divmod(int(numbers.min()), columns)
    return f"core ({x}, {y})" + (f" and {numbers.size - 1:,} more" if numbers.size > 1 else "")


def _positions(choice: Any, count: int) -> NDArray[Any]:
    index: Any = choice if isinstance(choice, Integral | slice) else list(choice)
    return np.asarray(np.arange(count)[index])
