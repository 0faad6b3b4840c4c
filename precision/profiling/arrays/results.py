"""Finding the numbers of a result, which may lie in containers and in the user's objects."""

import math
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from precision.profiling.arrays.holders import is_labelled
from precision.profiling.arrays.routines.sparse import is_sparse
from precision.profiling.arrays.tracked import Followed, holds_floats, plain

_DEEPEST = 6
_MOST_SPARSE_ENTRIES = 2**22  # Zeros included. A larger matrix is no result.


def members(value: Any) -> dict[str, Any] | None:
    """The items of a container or the attributes of an object, by what follows its name."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": member for key, member in value.items()}
    if isinstance(value, list | tuple | deque):
        return {f"[{number}]": member for number, member in enumerate(value)}
    if isinstance(value, np.ndarray | np.generic | float | type | ModuleType):
        return None
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    names = [*getattr(value, "__dict__", ()), *slots]
    found = {f".{x}": getattr(value, x, None) for x in names if not str(x).startswith("__")}
    return found or None


def floats_in(names: dict[str, Any], is_foreign: Callable[[Any], bool]) -> dict[str, Any]:
    """A namespace's arrays and followed numbers, by names like `u`, `out['var']` and `model.u`."""
    entered: set[int] = set()

    def walk(name: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Followed | np.ndarray):
            if value.dtype.names:  # type: ignore[union-attr]
                for field in value.dtype.names:  # type: ignore[union-attr]
                    yield from walk(f"{name}[{field!r}]", plain(value)[field], depth)
            elif holds_floats(value):
                yield (
                    name,
                    np.asarray(np.ma.filled(plain(value), 0)) if is_foreign(value) else value,
                )
        elif is_labelled(value):
            yield from _labelled(name, value)
        elif is_sparse(value) and math.prod(value.shape) <= _MOST_SPARSE_ENTRIES:
            yield from walk(name, value.toarray(), depth)
        elif _is_series(value):
            yield name, np.array(plain(list(value)))
        elif depth and id(value) not in entered and _is_users_data(value, is_foreign):
            entered.add(id(value))
            for suffix, member in (members(value) or {}).items():
                yield from walk(name + suffix, member, depth - 1)

    public = ((name, value) for name, value in names.items() if not name.startswith("__"))
    return dict(found for name, value in public for found in walk(name, value, _DEEPEST))


def _labelled(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A frame's columns and a data set's variables are results of their own."""
    if type(value).__name__ in ("DataFrame", "Dataset"):
        for key, column in value.items():
            yield from _labelled(f"{name}[{key!r}]", column)
    elif getattr(getattr(value, "dtype", None), "kind", "") in ("f", "c"):
        yield name, np.asarray(value)


def _is_series(value: Any) -> bool:
    """Whether a value is a list of numbers, such as a history, which is judged as one array."""
    return (
        isinstance(value, list | deque)
        and all(isinstance(member, float | int) for member in value)
        and any(isinstance(member, Followed) for member in value)
    )


def _is_users_data(value: Any, is_foreign: Callable[[Any], bool]) -> bool:
    if isinstance(value, dict | list | tuple | deque | SimpleNamespace):
        return True
    package = str(type(value).__module__).partition(".")[0]
    return not (is_foreign(value) or package in sys.stdlib_module_names or package == "precision")
