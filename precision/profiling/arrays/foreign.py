"""Objects of other libraries, such as data frames and sparse matrices, and the floats in them."""

import gc
import sys
from collections import deque
from collections.abc import Callable
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from precision.profiling.arrays.tracked import Tracked

_MOST_MEMBERS = 500  # A search of one object stops after so many.
_NOT_DATA = (type, ModuleType, FunctionType, FrameType, str)


def is_foreign(kind: type, is_users: Callable[[str], bool]) -> bool:
    """Whether a class comes from a library, or inherits from one. NumPy's own arrays do not."""
    if kind in (np.ndarray, Tracked) or issubclass(kind, np.generic | np.dtype | np.ufunc | type):
        return False

    def is_librarys(base: type) -> bool:
        package = str(base.__module__).partition(".")[0]
        if package in sys.stdlib_module_names or package in ("__main__", "precision"):
            return False
        file = getattr(sys.modules.get(base.__module__), "__file__", None) or ""
        return not (file.endswith(".py") and is_users(file))

    return any(map(is_librarys, kind.__mro__))


def arrays_inside(holder: object) -> list[np.ndarray[Any, Any]]:
    """The arrays of floats that an object refers to, the nearest first, as plain views."""
    found, seen, waiting = [], set[int](), deque([holder])
    while waiting and len(seen) < _MOST_MEMBERS:
        member = waiting.popleft()
        if id(member) in seen or isinstance(member, _NOT_DATA):
            continue
        seen.add(id(member))
        if not isinstance(member, np.ndarray):
            waiting.extend(gc.get_referents(member)[:_MOST_MEMBERS])
        elif member.dtype.kind in "fc":
            found.append(np.asarray(member))
    return found


def hides_floats(holder: object) -> bool:
    """Whether a foreign object converts to numbers, or keeps floats."""
    if any(hasattr(type(holder), method) for method in ("__array__", "__float__")):
        return True
    members = [*gc.get_referents(holder), *getattr(holder, "__dict__", {}).values()]
    return any(isinstance(member, float) for member in members) or bool(arrays_inside(holder))
