"""Numba's machine code, kept on the disk where that is possible. A run never depends on it."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core.caching import FunctionCache, NullCache

F = TypeVar("F", bound=Callable[..., Any])


def cached_njit(function: F, **options: Any) -> F:
    """As `njit(cache=True)`, which fails on a disk that is full or read-only."""
    compiled = njit(**options)(function)
    try:
        compiled._cache = _DiskCache(function)  # type: ignore[no-untyped-call]
    except RuntimeError:  # Numba has no other word for it.
        compiled._cache = _NoCache()
    return cast(F, compiled)


class _DiskCache(FunctionCache):
    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]
        except OSError as error:
            # Numba writes the index first, which may now point to the code of older sources.
            with suppress(OSError):
                Path(self._cache_file._index_path).unlink()
            _note_once(str(error.strerror))


class _NoCache(NullCache):
    def save_overload(self, sig: Any, cres: Any) -> None:
        _note_once("No folder can be written")


@cache
def _note_once(cause: str) -> None:
    print(
        f"note: Compiled code cannot be kept ({cause}), so each run compiles it again. Set "
        "NUMBA_CACHE_DIR to a folder that you can write to.",
        file=sys.stderr,
    )
