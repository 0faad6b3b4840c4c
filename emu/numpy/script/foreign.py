"""NumPy's own arrays, which other libraries give a script. They become ours, or are listed."""

import sys
from typing import Any

import numpy as np

from emu.numpy import libraries
from emu.numpy.recording import Recording
from emu.numpy.scopes import Loops
from emu.numpy.views import View, adopted, can_hold

_FEW_POINTS = 16  # Work on so few is not worth a line in the summary.
_MOST_MEMBERS = 256  # Of a container that is searched for arrays.
_ALONE = (lambda value: sys.getrefcount(value))(np.empty(1))  # The count for a fresh result.


def own(value: Any) -> Any:
    """What a script assigns to a name in place of a value, so that work on its arrays is seen."""
    is_fresh = sys.getrefcount(value) <= _ALONE
    if isinstance(value, np.ndarray):
        return _own_array(value, is_fresh)
    if is_fresh and type(value) in (tuple, list, dict) and len(value) <= _MOST_MEMBERS:
        keys = list(value) if type(value) is dict else range(len(value))
        if any(isinstance(value[key], np.ndarray) for key in keys):
            members = {key: _own_member(value, key) for key in keys}
            return members if type(value) is dict else type(value)(members.values())
    return value


def _own_member(container: Any, key: Any) -> Any:
    is_fresh = sys.getrefcount(container[key]) <= _ALONE
    member = container[key]
    return _own_array(member, is_fresh) if isinstance(member, np.ndarray) else member


def _own_array(value: Any, is_fresh: bool) -> Any:
    is_shared = not is_fresh or (value.base is not None and sys.getrefcount(value.base) > _ALONE)
    is_masked = isinstance(value, np.ma.MaskedArray)
    if is_masked and is_fresh and value.size > _FEW_POINTS and not value.mask.any():
        value = value.data  # As netCDF4 gives them.
    if not can_hold(value):
        return _listed(value)
    if not (is_shared and value.flags.writeable):
        return adopted(value)
    if not value.flags.forc:
        return _listed(value)
    array = adopted(value, keeps_order=True)
    array._buffer.is_held = True
    return array


def target(container: Any) -> Any:
    """What a script assigns items of in place of a container."""
    if isinstance(container, View):
        return container
    return _listed(container) if isinstance(container, np.ndarray) else libraries.target(container)


def _listed(value: Any) -> Any:
    """An array that stays NumPy's. Its use in a loop of the computation is a fall-back."""
    recording = Recording.active()
    is_set_up = isinstance(recording.scope, Loops) and not recording.has_begun
    is_numeric = value.dtype.kind in "fcV" and value.size > _FEW_POINTS
    if is_numeric and not is_set_up and recording.site().users_loops:
        kind = "structured array" if value.dtype.kind == "V" else type(value).__name__
        recording.note_fallback(f"Another library's {kind} left this line's work")
    return value
