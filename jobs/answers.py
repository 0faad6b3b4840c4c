"""The error of one run's answer against another's, from their folders."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jobs.orders import ANSWER_FILE
from waferio.files import explaining
from waferio.outputs import read_outputs

# Directions have no fixed sign, and equally good bits or meshes may differ.
_NOT_UNIQUE = ("components", "projection", "bits", "samples", "history", "level")


class Part(NamedTuple):
    values: NDArray[Any]
    is_field: bool = False


def read_answer(folder: Path) -> list[Part]:
    if (path := folder / ANSWER_FILE).exists():
        with explaining("read", path), np.load(path) as arrays:
            return [Part(each.astype(np.float64)) for each in arrays.values()]
    return [Part(x.values, x.is_field) for x in read_outputs(folder) if x.name not in _NOT_UNIQUE]


def error_of(answer: list[Part], reference: list[Part]) -> float | None:
    """The worst array's largest error, over its size. None if they cannot be compared."""
    if [each.values.shape for each in answer] != [each.values.shape for each in reference]:
        return None
    sizes = list(map(_size, reference))
    errors = [
        float(np.abs(found.values - wanted.values).max()) / (size or max(sizes) or 1.0)
        for found, wanted, size in zip(answer, reference, sizes, strict=True)
    ]
    return max(errors) if all(map(math.isfinite, errors)) else None


def _size(part: Part) -> float:
    """A field's is its signal: its largest distance from its mean, unless it is uniform."""
    is_varied = part.is_field and np.ptp(part.values) > 0
    return float(np.abs(part.values - (part.values.mean() if is_varied else 0)).max())
