"""Other libraries' calls on our arrays. Plotting and saving are output, and all else is work."""

import dis
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import IOBase
from itertools import takewhile
from types import FrameType
from typing import Any

import numpy as np

from emu.numpy.dispatch import call
from emu.numpy.recording import Recording
from emu.numpy.tape.sites import is_users, outwards
from emu.numpy.views import View, on_host, peek

_OUTPUT = tuple(
    f"{name}."
    for name in (
        *("matplotlib", "mpl_toolkits", "seaborn", "plotly", "bokeh", "pyvista", "vtk", "pyevtk"),
        *("PIL", "imageio", "h5py", "netCDF4", "zarr", "meshio", "scipy.io", "numpy.testing"),
        *("json", "csv", "pickle", "logging", "tqdm", "rich", "tabulate", "numpy.lib._npyio_impl"),
    )
)
silenced: tuple[str, ...] = ()  # The functions of pyplot that do nothing, as in a trial.
_TABLES = ("pandas.", "xarray.")
_PROCESSES = ("multiprocessing.", "concurrent.futures.", "joblib.")
_HANDING_OVER = (
    *("map", "map_async", "imap", "imap_unordered", "starmap", "starmap_async"),
    *("apply", "apply_async", "submit", "start", "delayed"),
)
_PERCENT = next(
    bytes((own.opcode, own.arg or 0))
    for own in dis.get_instructions(lambda a, b: a % b)
    if own.argrepr == "%"
)


def _modules(frame: FrameType | None) -> Iterator[str]:
    """The module of each frame from this one out to the user's own code, with a dot after it."""
    frames = takewhile(lambda own: not is_users(own.f_code.co_filename), outwards(frame))
    return (f"{own.f_globals.get('__name__')}." for own in frames)


def caller(frame: FrameType) -> str:
    """The package that the user's code has called."""
    packages = [module.partition(".")[0] for module in _modules(frame)]
    return next((own for own in reversed(packages) if own != "emu"), "NumPy")


def is_saving_or_plotting(frame: FrameType) -> bool:
    return any(module.startswith(_OUTPUT) for module in _modules(frame))


def is_showing(frame: FrameType) -> bool:
    """Whether a caller wants a number only to put it out, as `"%f" % x` does."""
    instruction = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return instruction == _PERCENT or is_saving_or_plotting(frame)


def note_taken(array: View, package: str) -> None:
    """List a fall-back, if a library takes the device's values or works within the computation."""
    recording = Recording.active()
    is_work = not array._buffer.is_input or recording.is_timed(recording.site())
    if recording.has_begun and is_work and array.size > 1:
        recording.note_fallback(f"{package} took an array of shape {array.shape}")


def call_for(
    frame: FrameType, function: Callable[..., Any], arguments: Sequence[Any], keywords: Any
) -> Any:
    """A call of NumPy's own function on our arrays. A plotting library gets NumPy's answer."""
    if f"{frame.f_globals.get('__name__')}.".startswith(_OUTPUT) and "out" not in keywords:
        return _with_copies(function, *arguments, **keywords)
    return call(function, arguments, keywords)


def callee(function: Any) -> Any:
    """What a script calls in place of a function. Some libraries insist on NumPy's own arrays."""
    module = (
        getattr(function, "__module__", None)
        or type(getattr(function, "__self__", None)).__module__
    )
    name = getattr(function, "__name__", None)
    if module == "matplotlib.pyplot" and name in silenced:
        return lambda *arguments, **keywords: None
    if name == "write" and isinstance(getattr(function, "__self__", None), IOBase):
        return partial(_with_copies, function)
    if function is memoryview:
        return lambda x: np.asarray(x).data if isinstance(x, View) else memoryview(x)
    if f"{module}.".startswith(_PROCESSES) and name in _HANDING_OVER:
        Recording.active().note_fallback("Other processes took this line's work")
    if f"{module}.".startswith(_TABLES):
        return partial(_in_table, function, module.partition(".")[0])
    return partial(_with_copies, function) if f"{module}.".startswith(_OUTPUT) else function


def _in_table(function: Any, package: str, /, *arguments: Any, **keywords: Any) -> Any:
    """A table or a data set is output, unless it is worked on in a loop of the computation."""
    recording = Recording.active()
    is_saving = getattr(function, "__name__", "").startswith(("to_", "plot"))
    if recording.has_begun and not is_saving and recording.site().users_loops:
        recording.note_fallback(f"{package} took this line's work")
    return _with_copies(function, *arguments, **keywords)


def target(container: Any) -> Any:
    """What a script assigns items of in place of a container, such as a file's variable."""
    is_foreign = f"{type(container).__module__}.".startswith(_OUTPUT + _TABLES)
    return _Target(container) if is_foreign else container


class _Target:
    def __init__(self, container: Any) -> None:
        self._container = container

    def __getitem__(self, key: Any) -> Any:
        return self._container[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        _with_copies(operator.setitem, self._container, key, values)


def _with_copies(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    def plain(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(plain, value))
        if type(value) is dict:
            return {key: plain(member) for key, member in value.items()}
        if not isinstance(value, View):
            return value
        return peek(value)[()] if value._is_scalar else peek(value).copy()

    if getattr(function, "__name__", "") == "read_direct":  # h5py fills the array that it is given.
        return function(*(on_host(x) if isinstance(x, View) else x for x in arguments), **keywords)
    return function(*plain(arguments), **plain(keywords))
