"""What is known of libraries' functions. One that is not known is taken to compute."""

import builtins
import inspect
import re
from typing import Any, NamedTuple

import numpy as np

from precision.profiling.arrays.compositions import COMPUTING_MODES, MOVES, MUTATIONS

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
_SCIPY_SOURCES = """
    fftfreq rfftfreq fftshift ifftshift toeplitz circulant hankel block_diag hilbert dft
""".split()  # noqa: SIM905
# These functions of pandas, xarray, sparse matrices and masked arrays only wrap or unwrap values.
_WRAPPERS = """
    DataFrame Series DataArray Dataset MaskedArray array copy head tail sel isel squeeze transpose
    dropna set_index reset_index rename concat close filled compressed item diags diags_array eye
    eye_array identity spdiags bmat block_array block_diag hstack vstack tril triu diagonal setdiag
    asformat astype reshape conj getrow getcol nonzero eliminate_zeros sort_indices issparse
    sum_duplicates
""".split()  # noqa: SIM905
_PLOTS = """
    plot semilogx semilogy loglog scatter errorbar bar hist imshow matshow contour contourf pcolor
    pcolormesh quiver streamplot plot_surface plot_wireframe set_data set_ydata set_array
""".split()  # noqa: SIM905
_WRAPPER_PREFIXES = (
    "read_",
    "open_",
    "load",
    "to",
    "masked_",
    "csr_",
    "csc_",
    "coo_",
    "lil_",
    "dia_",
    "dok_",
    "bsr_",
)

# The Python source of these modules is followed, but for the parts that come next.
_ENTERED = (
    *("pandas.", "xarray.", "numpy.ma.", "numpy.matrixlib.", "numpy.matrix.", "numpy.polynomial."),
    *("scipy.integrate._ivp.", "scipy.integrate._quadrature.", "scipy.sparse.linalg._isolve."),
    "scipy.sparse.linalg._interface.",
)
_BOOKKEEPING = (
    *("pandas.core.dtypes.", "pandas._config.", "pandas.compat.", "pandas.errors."),
    *("pandas.util._validators.", "pandas.util._exceptions.", "pandas.api.types."),
    *("xarray.core.options.", "xarray.core.dtypes.", "xarray.core.formatting", "xarray.util."),
    *(
        "numpy.errstate.",
        "numpy.dtype.",
        "numpy.finfo.",
        "scipy._lib._array_api",
        "scipy.sparse._sputils.",
    ),
)
_FILES = ("xarray.backends.", "xarray.coding.", "xarray.conventions.")
_FILE_FUNCTIONS = re.compile(
    r"(read|open|load)_.*|plot|hist|boxplot|info|"
    r"to_(csv|hdf|parquet|netcdf|zarr|pickle|json|excel|feather|string|latex|html|markdown|sql)"
)
# NumPy writes these in Python, on top of functions that are followed.
_ENTERED_FUNCTIONS = """
    average cov corrcoef cross tensordot kron fromfunction apply_along_axis nansum nanmean nanvar
    nanstd nanprod nancumsum nancumprod polyfit polyder polyint vander matrix_power multi_dot sinc
    angle unwrap ediff1d asmatrix bmat piecewise poly1d
""".split()  # noqa: SIM905
# These compare, count or describe.
_PREDICATES = """
    isnan isinf isfinite isclose allclose array_equal shape ndim size result_type iscomplexobj
    isscalar any all argsort argmin argmax nanargmin nanargmax searchsorted nonzero count_nonzero
    may_share_memory shares_memory can_cast fill setflags tobytes __new__ __setitem__ __getitem__
    __array_finalize__ __array_wrap__ __array__ __init__ wrap
""".split()  # noqa: SIM905
# The compiled functions of pandas that compute. Its others move, compare or convert.
_PANDAS_KERNELS = re.compile(
    r"pandas\._libs\.(window\.aggregations\.(?!roll_m(in|ax)$).*|algos\.(nancorr.*|diff_2d)|sparse\..*"
    r"|ops\..*binop|groupby\.group_(?!(min|max|nth|last|shift_indexer|any_all|fillna_indexer)$).*)"
)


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
    def key(self) -> str:
        """As in "scipy.linalg.solve", whichever inner module defines the function."""
        public = [part for part in self.module[:2] if not part.startswith("_")]
        return ".".join([*public, self.name])

    @property
    def path(self) -> str:
        return ".".join([*self.module, self.name, ""])

    @property
    def is_entered(self) -> bool:
        """Whether the function is followed through its Python source, if it has any."""
        if self.package == "numpy" and self.name in _ENTERED_FUNCTIONS:
            return True
        if self.key in ("scipy.signal.fftconvolve", "scipy.sparse.norm"):
            return True
        is_for_files = self.path.startswith(_FILES) or _FILE_FUNCTIONS.fullmatch(self.name)
        is_left = is_for_files or self.is_input_or_output or self.is_bookkeeping
        return self.path.startswith(_ENTERED) and not is_left

    @property
    def is_helper(self) -> bool:
        """Whether it is a private function of NumPy's or SciPy's, such as entered ones call."""
        is_private = self.name.startswith("_") and not self.name.endswith("__")
        is_shared = self.module[1:2] == ["_lib"] and not self.is_bookkeeping
        return self.package in ("numpy", "scipy") and (is_private or is_shared)

    @property
    def is_bookkeeping(self) -> bool:
        return self.path.startswith(_BOOKKEEPING)

    @property
    def is_driver(self) -> bool:
        """Whether it is of SciPy's integrators and optimisers, which exist only in f64."""
        return self.package == "scipy" and self.module[1:2] in (["integrate"], ["optimize"])

    def only_moves(self, arguments: Any, keywords: Any) -> bool:
        if self.name not in MOVES or self.package not in ("numpy", "builtins"):
            return False
        words = (word for word in (*arguments, *keywords.values()) if isinstance(word, str))
        return not any(word in COMPUTING_MODES for word in words)

    def is_exact(self, arguments: Any, keywords: Any) -> bool:
        """Whether a compiled function that a library's own code calls rounds nothing."""
        if self.package == "pandas":
            return self.module[1:2] == ["_libs"] and not _PANDAS_KERNELS.fullmatch(self.path[:-1])
        is_predicate = self.package == "numpy" and self.name in (*_PREDICATES, "view")
        return is_predicate or self.only_moves(arguments, keywords)

    @property
    def is_repeatable(self) -> bool:
        """Whether the function may be called a second time, on the shadows."""
        is_pure = self.package in _REPEATABLE and _WITH_EFFECTS.isdisjoint(self.module)
        return is_pure or self._is_pandas_take

    @property
    def mutates(self) -> bool:
        return self.name in MUTATIONS or self.name.endswith(".at") or self._is_pandas_take

    @property
    def _is_pandas_take(self) -> bool:
        return self.path.startswith("pandas._libs.algos.take_")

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
        is_scipys = self.package == "scipy" and self.name in _SCIPY_SOURCES
        return is_scipys or (self.package == "numpy" and self.name in _SOURCES)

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
        or type(function).__name__.endswith("cython_function")
    ) and not type(function).__module__.startswith("numba")
    return str((is_plain and getattr(function, "__module__", None)) or type(function).__module__)
