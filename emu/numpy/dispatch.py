"""Every NumPy call on our arrays comes here, and goes to the tape or to NumPy on the host."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from emu.numpy.estimates import require_values
from emu.numpy.recording import Recording
from emu.numpy.views import (
    NoPointsError,
    OutputError,
    UnsupportedError,
    View,
    adopted,
    as_kind,
    can_hold,
    new_view,
    on_host,
    peek,
)

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)

IMPLEMENTATIONS: dict[Function, Function] = {}
ARITHMETIC: set[Function] = set()  # Those that compute, and do not merely move or make values.
GEOMETRIC: set[Function] = set()  # Those that need no values, and so no device.
CREATING: set[Function] = set()  # Those that can make an array on the device from numbers alone.

_OUTPUT = (
    *("save", "savez", "savez_compressed", "savetxt", "array2string", "array_str", "array_repr"),
    *("tofile", "tobytes", "dump", "dumps", "tolist", "format_float_scientific"),
    *("format_float_positional",),
)
_SHAPED_BY_VALUES = (
    *("nonzero", "flatnonzero", "argwhere", "where", "unique", "extract", "compress"),
    *("trim_zeros", "getitem", "indexing by a mask"),
)
_CONTAINERS = (list, tuple)
_NO_FORM = UnsupportedError()
_REFUSALS = (TypeError, ValueError, IndexError, OverflowError)
_may_trap = False


def implements(*functions: Function, among: set[Function] | None = ARITHMETIC) -> Callable[[F], F]:
    """Register the device's form of NumPy's functions.

    It may leave odd arguments to NumPy by raising `UnsupportedError`, or by any error of its own
    about a type, a value or an index, as long as it has changed no array yet.
    """

    def register(implementation: F) -> F:
        IMPLEMENTATIONS.update(dict.fromkeys(functions, implementation))
        if among is not None:
            among.update(functions)
        return implementation

    return register


def call(function: Function, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if _may_trap and _is_trapped(function, arguments):
        return _fall_back(function, arguments, keywords, UnsupportedError("floating-point traps"))
    if keywords or not _reads_results(arguments):
        result = _without_device(function, arguments, keywords)
        if result is not NotImplemented:
            return result
    reason = _NO_FORM
    if (implementation := IMPLEMENTATIONS.get(function)) is not None:
        try:
            return implementation(*arguments, **keywords)
        except UnsupportedError as unsupported:
            reason = unsupported.with_traceback(None)
        except _REFUSALS:
            reason = UnsupportedError("these arguments")
    return _fall_back(function, arguments, keywords, reason)


def expect_traps() -> None:
    """From now on, look whether NumPy is set to raise at a floating-point fault."""
    global _may_trap
    _may_trap = True


def _is_trapped(function: Function, arguments: Sequence[Any]) -> bool:
    """Whether the script could catch a fault in this very call. No device stops there."""
    is_computed = not all(map(_is_input, arrays_in(arguments)))
    may_fault = function in ARITHMETIC or function in (np.astype, np.ndarray.astype)
    if not (may_fault and "raise" in np.geterr().values()):
        return False
    recording = Recording.active()
    return (is_computed or recording.has_begun) and recording.site().is_in_try


def _reads_results(arguments: Sequence[Any]) -> bool:
    """The common case: a call on the device's own results, of which none is a masked selection."""
    is_computed, kind = False, View.public[0]
    for argument in arguments:
        if type(argument) is kind:
            is_computed = is_computed or not argument._buffer.is_input
        elif isinstance(argument, View):
            return False
    return is_computed


def _without_device(function: Function, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """The result of set-up, or of work on a masked selection; else NotImplemented."""
    arrays = arrays_in((*arguments, *keywords.values()))
    if lazy := [array for array in arrays if getattr(array, "_is_lazy", False)]:
        with suppress(UnsupportedError, *_REFUSALS):
            return lazy[0]._try(function, arguments, keywords)
        return NotImplemented
    if function in GEOMETRIC or not all(map(_is_input, arrays)):
        return NotImplemented
    if not (arrays or function in CREATING):
        return _in_numpy(function, arguments, keywords, is_input=True)
    recording = Recording.active()
    if recording.takes_inputs(computes(function) and any(array.size > 1 for array in arrays)):
        return NotImplemented
    result = _in_numpy(function, arguments, keywords, is_input=True)
    recording.note_set_up(function, (*arguments, *keywords.values()), result)
    return result


def computes(function: Function) -> bool:
    """Whether a function does arithmetic. One that the device lacks is taken to."""
    return function in ARITHMETIC or function not in IMPLEMENTATIONS


def _is_input(array: Any) -> bool:
    return not isinstance(array, View) or array._buffer.is_input


def arrays_in(values: Sequence[Any]) -> list[Any]:
    """Ours and NumPy's, in lists and tuples too."""
    found = []
    for value in values:
        if isinstance(value, View) or type(value) is np.ndarray:
            found.append(value)
        elif isinstance(value, _CONTAINERS):
            found += arrays_in(value)
    return found


def _fall_back(
    function: Function,
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    reason: UnsupportedError,
) -> Any:
    recording, name = Recording.active(), getattr(function, "__name__", "function")
    arrays = arrays_in((*arguments, *keywords.values()))
    is_input = all(map(_is_input, arrays))
    if isinstance(reason, NoPointsError) and not any(x.size for x in arrays):
        return _in_numpy(function, arguments, keywords, is_input=True)
    if name in _SHAPED_BY_VALUES and not is_input:
        require_values("the shape of an array")
    result = _in_numpy(function, arguments, keywords, is_input)
    module = getattr(function, "__module__", None) or ""
    is_output = name in _OUTPUT or module.startswith("numpy.testing")
    if arrays and not is_output and recording.has_begun and not isinstance(reason, OutputError):
        cause = f", which the device lacks for {reason}," if reason.args else ""
        recording.note_fallback(f"NumPy's {name}{cause} took its operands")
    return result


def _in_numpy(
    function: Function, arguments: Sequence[Any], keywords: dict[str, Any], is_input: bool
) -> Any:
    """Call NumPy on the arrays' memory. Its arrays come back as ours, and its views as views."""
    given: list[tuple[View, Any]] = []

    def plain(value: Any) -> Any:
        if isinstance(value, View):
            if value._is_scalar or not value.size:
                return peek(value)[()]
            given.append((value, on_host(value)))
            return given[-1][1]
        if value is View.public[0]:
            return np.ndarray
        return _mapped(plain, value) if isinstance(value, _CONTAINERS) else value

    def ours(value: Any) -> Any:
        is_made_up = Recording.active().is_estimate and not is_input
        if is_made_up and isinstance(value, np.number | np.bool_):
            return as_kind(ours(np.array(value)), True)
        if not can_hold(value):
            return _mapped(ours, value) if isinstance(value, _CONTAINERS) else value
        for view, memory in given:
            if value is memory:
                return view
        shared = next((pair for pair in given if np.may_share_memory(value, pair[1])), None)
        if shared and value.dtype == shared[0]._buffer.dtype == shared[1].dtype:
            return new_view(shared[0]._buffer, shared[0]._geometry.of_view(value, shared[1]))
        is_by_columns = function is np.asfortranarray or keywords.get("order") == "F"
        array = adopted(value, keeps_order=is_by_columns or bool(shared))
        array._buffer.is_input = is_input
        if shared:  # Two dtypes on one memory, as only the host can have them.
            array._buffer.is_held = shared[0]._buffer.is_held = True
        return array

    result = function(*map(plain, arguments), **{key: plain(x) for key, x in keywords.items()})
    Recording.active().host_calls += bool(given) or not isinstance(function, np.ufunc)
    for view, _ in given if not is_input else ():  # It may have been given the device's values.
        if any(view is own for own in (*arguments[:1], keywords.get("out"))):
            view._buffer.is_input = False
    return ours(result)


def _mapped(function: Function, values: Any) -> Any:
    members = list(map(function, values))
    return type(values)._make(members) if hasattr(values, "_make") else type(values)(members)
