"""What is known of libraries' functions. One that is not known is taken to compute."""

import builtins
import inspect
from typing import Any, NamedTuple

import numpy as np

from precision.profiling.arrays.compositions import MUTATIONS

_REPEATABLE = ("numpy", "scipy", "math", "builtins")
_WITH_EFFECTS = {"random", "stats", "io", "testing"}
_NUMERICAL = ("numpy", "scipy", "math", "cmath", "builtins")
_WITH_POINTERS = ("ctypes", "_cffi_backend")
_COMPILED = ("compiled", "numba", *_WITH_POINTERS)
_INPUT_AND_OUTPUT = """
    matplotlib mpl_toolkits seaborn plotly PIL imageio h5py netCDF4 zarr yaml tqdm rich click typer
    tyro tabulate loguru waferio
""".split()  # noqa: SIM905
# These functions of NumPy make, read or pick numbers, each with one rounding at most.
_SOURCES = """
    zeros ones empty ndarray eye identity tri indices arange linspace logspace geomspace fftfreq
    rfftfreq load loadtxt genfromtxt fromfile frombuffer fromiter fromstring memmap view max min
    amax amin nanmax nanmin median nanmedian round around choice permutation permuted finfo
""".split()  # noqa: SIM905
# These functions of pandas, xarray, sparse matrices and masked arrays only wrap or unwrap values.
_WRAPPERS = """
    DataFrame Series DataArray Dataset MaskedArray array copy head tail sel isel squeeze transpose
    dropna set_index reset_index rename concat close filled compressed item diags diags_array eye
    eye_array identity
""".split()  # noqa: SIM905
_PLOTS = """
    plot semilogx semilogy loglog scatter errorbar bar hist imshow matshow contour contourf pcolor
    pcolormesh quiver streamplot plot_surface plot_wireframe set_data set_ydata set_array
""".split()  # noqa: SIM905
_WRAPPER_PREFIXES = ("read_", "open_", "load", "to", "masked_", "csr_", "csc_", "coo_", "lil_")


class Callee(NamedTuple):
    """A library's function, by the parts of its module's name, and its own."""

    module: list[str]
    name: str

    @classmethod
    def of(cls, function: Any) -> "Callee":
        name = getattr(function, "__name__", type(function).__name__)
        if type(function).__name__ == "fortran":
            return cls(["compiled"], str(name).split()[-1])
        if isinstance(function, np.vectorize):
            return cls(["numpy"], "vectorize")
        if type(function).__module__.startswith("numba"):
            return cls(["numba"], str(name))
        return cls(module_of(function).split("."), str(name))

    @property
    def package(self) -> str:
        return self.module[0]

    @property
    def is_repeatable(self) -> bool:
        """Whether the function may be called a second time, on the shadows."""
        return self.package in _REPEATABLE and _WITH_EFFECTS.isdisjoint(self.module)

    @property
    def mutates(self) -> bool:
        return self.name in MUTATIONS or self.name.endswith(".at")

    @property
    def is_numerical(self) -> bool:
        """Whether the function computes only with its arguments, and so makes constants of them."""
        return self.package in _NUMERICAL

    @property
    def is_compiled(self) -> bool:
        return self.package in _COMPILED

    @property
    def takes_pointers(self) -> bool:
        return self.package in _WITH_POINTERS

    @property
    def is_input_or_output(self) -> bool:
        is_part = not {"io", "plot", "plotting", "testing"}.isdisjoint(self.module[1:2])
        is_known = self.package in ("numpy", "scipy", "pandas", "xarray")
        return self.package in _INPUT_AND_OUTPUT or (is_known and is_part)

    @property
    def does_no_arithmetic(self) -> bool:
        is_wrapper = self.name in _WRAPPERS or self.name.startswith(_WRAPPER_PREFIXES)
        if self.package in ("pandas", "xarray") or self.module[1:2] in (["sparse"], ["ma"]):
            is_known = self.package in ("pandas", "xarray", "scipy", "numpy")
            return is_known and is_wrapper and not self.name.endswith("__")
        return self.package == "numpy" and self.name in _SOURCES

    @property
    def saves_arrays(self) -> bool:
        if self.package in ("numpy", "scipy"):
            return self.name.startswith("save") or self.name == "tofile"
        return self.package in ("h5py", "netCDF4", "zarr", "waferio")

    @property
    def saves_its_object(self) -> bool:
        is_writer = self.name in ("to_csv", "to_hdf", "to_parquet", "to_netcdf", "to_zarr")
        return is_writer and self.package in ("pandas", "xarray")

    @property
    def plots_values(self) -> bool:
        return self.package in ("matplotlib", "mpl_toolkits") and self.name in _PLOTS

    @property
    def only_draws(self) -> bool:
        """Whether the floats that a plotting function returns are only its limits or its bins."""
        is_setting = self.name.startswith("set_") or self.name in ("xlim", "ylim", "axis")
        return self.plots_values or (self.package == "matplotlib" and is_setting)

    def __str__(self) -> str:
        public = ".".join(part for part in self.module if not part.startswith("_"))
        return f"{public}.{self.name}"


def module_of(function: Any) -> str:
    """The module of a function, or of a method's class."""
    owner = getattr(function, "__objclass__", getattr(function, "__self__", None))
    if owner is not None and not inspect.ismodule(owner):
        kind = owner if isinstance(owner, type) else type(owner)
        # A C class that names no module, such as SciPy's SuperLU, passes for a built-in one.
        is_stray = kind.__name__[0].isupper() and not hasattr(builtins, kind.__name__)
        return kind.__name__ if kind.__module__ == "builtins" and is_stray else kind.__module__
    is_plain = (
        inspect.isroutine(function)
        or isinstance(function, type)
        or type(function).__module__ == "numpy"
    ) and not type(function).__module__.startswith("numba")
    return str((is_plain and getattr(function, "__module__", None)) or type(function).__module__)
