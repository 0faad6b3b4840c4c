"""What every reader of arrays gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.labels import NO_LABELS, Labels

Index = tuple[slice | int, ...]


@dataclass(frozen=True)
class Store:
    """`read` gives unpacked values, in which missing ones are NaN or masked."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Index], NDArray[Any]]
    labels: Labels = NO_LABELS


@dataclass(frozen=True, kw_only=True)
class BinaryStore(Store):
    """`read_unmasked` takes only ranges, and is quicker as it leaves missing values as stored."""

    read_unmasked: Callable[[Index], NDArray[Any]]
    disk_bytes: float
    has_marks: bool = False  # Other than NaN, for missing values.
    slow_to_open: bool = False
    chunks: tuple[int, ...] = ()  # The shape of the pieces that are best read whole.
    headings: tuple[str, ...] = ()  # Of a matrix whose columns have strings as coordinates.
