"""The numbers that a trial saves, writes as text, logs and plots. Any may be a script's result."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from precision.profiling.arrays.tracked import Followed, has_floats, leaves, plain

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.\d*(?:e[-+]?\d+)?|\d+e[-+]?\d+|nan\b|inf\b)", re.I)
_TIME_OF_DAY = re.compile(r"\d+:\d\d:\d\d\.\d+")


def numbers_in(text: str) -> list[float]:
    """The floats in a text. Whole numbers and times of day are left out."""
    return list(map(float, _NUMBER.findall(_TIME_OF_DAY.sub("", text))))


class Outputs:
    """Named by the line of the source. Of arrays, each line's last are kept."""

    def __init__(self) -> None:
        self.saved: dict[str, Any] = {}
        self._plotted: dict[str, Any] = {}
        self._rows = defaultdict[int, list[list[float]]](list)

    def save(self, line: int, arrays: list[Any]) -> None:
        self.saved |= _numbered(f"saved on line {line}", arrays)

    def plot(self, line: int, given: Any) -> None:
        self._plotted |= _numbered(f"plotted on line {line}", followed_arrays(given))

    def write(self, line: int, given: Any) -> None:
        """Take a row of numbers from the arguments of a call that writes text."""
        pieces = (str(leaf) for leaf in leaves(given) if isinstance(leaf, str | float | Followed))
        if row := numbers_in(" ".join(pieces)):
            self._rows[line].append(row)

    def shown(self) -> dict[str, Any]:
        """What was plotted, and each column of what was written."""
        found = dict(self._plotted)
        for line, rows in self._rows.items():
            is_table = len({len(row) for row in rows}) == 1
            columns = list(np.transpose(rows)) if is_table else [np.concatenate(rows)]
            found |= _numbered(f"written on line {line}", columns)
        return found


def followed_arrays(given: Any) -> list[Any]:
    """Copies of the followed floats among a call's arguments. The scalars make one array."""
    arrays = [np.array(plain(leaf)) for leaf in leaves(given) if has_floats(leaf, Followed)]
    scalars = [array for array in arrays if not array.ndim]
    return [array for array in arrays if array.ndim] + ([np.array(scalars)] if scalars else [])


def _numbered(name: str, arrays: list[Any]) -> dict[str, Any]:
    if len(arrays) == 1:
        return {name: arrays[0]}
    return {f"{name} ({number})": array for number, array in enumerate(arrays, 1)}
