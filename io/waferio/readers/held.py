"""Arrays whose library reads them only whole. Each rank holds the last few that it has loaded."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from waferio.files import parsing, state_of
from waferio.readers.store import Box, Variable

Loader = Callable[[Path, str], Any]  # It gives a NumPy array, or a sparse one of SciPy's.


def held_variable(
    load: Loader,
    path: Path,
    name: str,
    shape: tuple[int, ...] | None = None,
    dtype: np.dtype[Any] | None = None,
) -> Variable:
    """Without both a `shape` and a `dtype`, the array is loaded now."""
    whole = partial(_whole, load, path, name)
    if shape is None or dtype is None:
        shape, dtype = whole().shape, whole().dtype
    return Variable(shape, dtype, partial(_read, whole), load=whole)


def _whole(load: Loader, path: Path, name: str) -> Any:
    return _loaded(load, path, name, state_of(path))


@lru_cache(maxsize=2)
def _loaded(load: Loader, path: Path, name: str, state: object) -> Any:
    with parsing(path):
        array = load(path, name)
        return array.tocsr() if hasattr(array, "tocsr") else array


def _read(whole: Callable[[], Any], box: Box) -> NDArray[Any]:
    part = whole()[box]
    return np.array(part.toarray() if hasattr(part, "toarray") else part)
