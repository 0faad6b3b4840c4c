"""NumPy's functions on device arrays. They compute on the host, in no emulated time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from waferio.errors import WaferbenchError


def numpy_function(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """A function may sum an array up, as `mean` or `save` does, and the summary then names it.

    One that gives an array is refused: all that followed from it would leave the device unseen.
    """
    if function in (np.shape, np.ndim):
        return function(np.broadcast_to(0, arguments[0].shape))
    if function is np.iscomplexobj:
        return isinstance(arguments[0], tuple)
    named = {name: _on_host(value) for name, value in keywords.items()}
    result = function(*map(_on_host, arguments), **named)
    if isinstance(result, tuple | list) or np.ndim(result):
        raise WaferbenchError(
            f"{function.__module__}.{function.__name__} got a device array, and would work on the "
            "host, untimed. On the device, use a kernel (in which t[0, 1] is a neighbour, and "
            "emu.where chooses) or device.sum and the like. For the host, give it array.gather()."
        )
    return result


def _on_host(value: Any) -> Any:
    if hasattr(value, "gather"):
        return np.asarray(value)
    if isinstance(value, list | tuple):
        members = map(_on_host, value)
        return list(members) if isinstance(value, list) else tuple(members)
    return value
