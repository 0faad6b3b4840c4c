"""NumPy's functions on device arrays. They compute on the host, in no emulated time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from waferio.errors import WaferbenchError

_REFLECTIONS = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
}


def numpy_function(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """A function may sum an array up, as `mean` or `save` does, and the summary then names it.

    One that gives an array is refused: all that followed from it would leave the device unseen.
    """
    if function in (np.shape, np.ndim, np.size):
        return function(np.broadcast_to(0, arguments[0].shape), *arguments[1:], **keywords)
    if function is np.iscomplexobj:
        return hasattr(arguments[0], "imag")
    named = {name: _on_host(value) for name, value in keywords.items()}
    result = function(*map(_on_host, arguments), **named)
    if isinstance(result, tuple | list) or np.ndim(result):
        raise _refusal(f"{function.__module__}.{function.__name__}")
    return result


def numpy_ufunc(
    array: Any, ufunc: np.ufunc, method: str, inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Only an operator with a NumPy value on its left is taken, by the array's reflected one."""
    reflected = getattr(type(array), _REFLECTIONS.get(ufunc, ""), None)
    if reflected is None or method != "__call__" or keywords or inputs[-1] is not array:
        raise _refusal(f"numpy.{ufunc.__name__}")
    left = inputs[0]
    is_scalar = isinstance(left, np.generic | np.ndarray) and not left.ndim
    return reflected(array, left.item() if is_scalar else left)


def _refusal(name: str) -> WaferbenchError:
    return WaferbenchError(
        f"{name} got a device array, and would work on the host, untimed. On the device, use a "
        "kernel (in which t[0, 1] is a neighbour, and emu.where chooses) or device.sum and the "
        "like. For the host, give it array.gather()."
    )


def _on_host(value: Any) -> Any:
    if hasattr(value, "gather"):
        return np.asarray(value)
    if isinstance(value, list | tuple):
        members = map(_on_host, value)
        return list(members) if isinstance(value, list) else tuple(members)
    return value
