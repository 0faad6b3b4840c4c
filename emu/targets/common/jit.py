"""How the engines are compiled by Numba."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event

from precision.numba_cache import cached_njit

F = TypeVar("F", bound=Callable[..., Any])

# The engines allocate nothing, so Numba's reference counts, which would take most of their time,
# are switched off.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_INNER: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}


def inlined(function: F) -> F:
    """Compile a part of an engine inline. A real call would copy every array of its state."""
    return cast(F, njit(forceinline=True, **_INNER)(function))


def entry_point(function: F) -> F:
    """Compile the function that Python calls, and cache its machine code on disk by its name.

    Numba notices changes in that function's file alone, so the name gets a digest of the folder.
    """
    folder = Path(function.__code__.co_filename).parent
    digest = zlib.crc32(b"".join(path.read_bytes() for path in sorted(folder.glob("*.py"))))
    function.__qualname__ += f"_{digest:x}"
    compiled = cached_njit(function, **_OPTIONS)
    event.register("numba:compile", _CompileNotice(compiled))
    return compiled


class _CompileNotice(event.Listener):
    """Says that an engine is being compiled, so that the wait does not look like a hang."""

    def __init__(self, compiled: object) -> None:
        self._compiled = compiled

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is self._compiled and sys.stderr.isatty():
            print("Compiling an engine, which is done once.", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass
