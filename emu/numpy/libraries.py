"""Other libraries' calls on our arrays. Plotting and saving are output, and all else is work."""

import dis
from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from types import FrameType
from typing import Any

from emu.numpy.dispatch import call
from emu.numpy.recording import Recording
from emu.numpy.tape.sites import is_users, outwards
from emu.numpy.views import View, peek

_OUTPUT = tuple(
    f"{name}."
    for name in (
        *("matplotlib", "mpl_toolkits", "seaborn", "plotly", "bokeh", "pyvista", "vtk", "pyevtk"),
        *("PIL", "imageio", "h5py", "netCDF4", "zarr", "meshio", "scipy.io", "numpy.testing"),
        *("json", "csv", "pickle", "logging", "tqdm", "rich", "tabulate", "numpy.lib._npyio_impl"),
    )
)
_PERCENT = [name for name, _ in dis._nb_ops].index("NB_REMAINDER")  # type: ignore[attr-defined]


def _modules(frame: FrameType | None) -> Iterator[str]:
    """Those of the frames between one and the user's own code."""
    frames = takewhile(lambda own: not is_users(own.f_code.co_filename), outwards(frame))
    return (f"{own.f_globals.get('__name__')}." for own in frames)


def _instruction(frame: FrameType) -> tuple[str, int]:
    opcode, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return dis.opname[opcode], argument


def is_saving_or_plotting(frame: FrameType) -> bool:
    """Whether a caller only puts values out. `variable[:] = u` is how netCDF4 takes them."""
    is_store = is_users(frame.f_code.co_filename) and _instruction(frame)[0].startswith("STORE_S")
    return is_store or any(module.startswith(_OUTPUT) for module in _modules(frame))


def is_showing(frame: FrameType) -> bool:
    """Whether a caller wants a number only to put it out, as `"%f" % x` does."""
    return _instruction(frame) == ("BINARY_OP", _PERCENT) or is_saving_or_plotting(frame)


def note_taken(array: View, frame: FrameType) -> None:
    """List a fall-back, if a library takes the device's values or works within the computation."""
    recording = Recording.active()
    if recording.has_begun and (not array._buffer.is_input or recording.is_timed(recording.site())):
        packages = [module.partition(".")[0] for module in _modules(frame)]
        name = next((own for own in reversed(packages) if own != "emu"), "NumPy")
        if array.size > 1:
            recording.note_fallback(f"{name} took an array of shape {array.shape}")


def call_for(
    frame: FrameType, function: Callable[..., Any], arguments: Sequence[Any], keywords: Any
) -> Any:
    """A call of NumPy's own function on our arrays. A plotting library gets NumPy's answer."""
    if not f"{frame.f_globals.get('__name__')}.".startswith(_OUTPUT) or "out" in keywords:
        return call(function, arguments, keywords)

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(plain, value))
        return peek(value).copy() if isinstance(value, View) else value

    return function(*plain(arguments), **{key: plain(x) for key, x in keywords.items()})
