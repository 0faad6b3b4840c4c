"""NumPy's namespace, whose arrays compute on an emulated machine: `import emu.numpy as np`.

Under `python -m emu run` the options choose the machine. Elsewhere it is `host` in f64, or the
device of `with np.on(device)`.
"""

import sys as _sys
from collections.abc import Iterator as _Iterator
from contextlib import contextmanager as _contextmanager

import numpy as _numpy

import emu as _emu
from emu.numpy import functions as _functions  # noqa: F401  It registers them.
from emu.numpy.namespace import SUBMODULES as _SUBMODULES
from emu.numpy.namespace import Namespace as _Namespace
from emu.numpy.recording import Recording as _Recording

__all__ = list(_numpy.__all__)


@_contextmanager
def on(device: _emu.Device) -> _Iterator[None]:
    """Compute on this device, from the first arithmetic on an array. It has run by the end."""
    recording = _Recording(device)
    with recording.running():
        yield
        recording.run()


_sys.modules.update({f"{__name__}.{x}": _Namespace(f"{__name__}.{x}") for x in _SUBMODULES})
_sys.modules[__name__].__class__ = _Namespace
