"""Finding the installed packages that the user wants followed."""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec

from precision.profiling.findings import Escape
from waferio.errors import WaferbenchError

_COMPILED = ("mpi4py", "h5py", "netCDF4", "pyarrow")  # Their Python source does no arithmetic.
_KNOWN = ("numpy", "scipy", "pandas", "xarray", "numba", "precision", "emu", "waferio")


def followable(escapes: Iterable[Escape]) -> list[str]:
    """The packages in which these escapes are, and that can be followed if they are named."""
    names = []
    for name in sorted({x.function.partition(".")[0] for x in escapes if not x.is_declared}):
        with suppress(WaferbenchError):
            package_paths(name)
            names.append(name)
    return [name for name in names if name not in _COMPILED]


def _spec_of(name: str) -> ModuleSpec | None:
    return getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)


def package_paths(name: str) -> list[str]:
    """What the paths of a package's source files start with. Nothing is imported."""
    top, *inner = parts = str(name).split(".")
    if top in _KNOWN or top in sys.stdlib_module_names:
        raise WaferbenchError(
            f"{name} is followed as far as it can be without being named. Leave it out of --follow."
        )
    spec = _spec_of(top) if all(map(str.isidentifier, parts)) and top != "__main__" else None
    for part in inner:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if spec is None:
        raise WaferbenchError(
            f"No package {name!r} is installed. Give --follow the name that `import` takes."
        )
    if spec.submodule_search_locations:
        return [folder + os.sep for folder in spec.submodule_search_locations]
    if not str(spec.origin).endswith(".py"):
        raise WaferbenchError(
            f"{name} is compiled, and only Python source can be followed. Leave it out of --follow."
        )
    return [str(spec.origin)]
