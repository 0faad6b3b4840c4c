"""The processor's floating-point mode.

Loading a library that was linked with -ffast-math, as Devito's operators are, makes the whole
thread flush subnormals. Every emulated format would then round wrongly, without a sign.
"""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_DEFAULT_ENVIRONMENT = ctypes.c_void_p(-1)  # FE_DFL_ENV in glibc.
_ENVIRONMENT_BYTES = 64


@contextmanager
def keeping_subnormals() -> Iterator[None]:
    if sys.float_info.min / 2 > 0 or sys.platform != "linux":
        yield
        return
    library, saved = ctypes.CDLL("libm.so.6"), ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    library.fegetenv(saved)
    library.fesetenv(_DEFAULT_ENVIRONMENT)
    try:
        yield
    finally:
        library.fesetenv(saved)
