"""Number formats, products on low-precision units, and the profiler. These names are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from precision.arrays import round
from precision.policy import Policy
from precision.products.matmul import matmul
from precision.products.methods import AccuracyWarning
from precision.products.units import MatrixUnit
from precision.profiling.findings import Profile
from precision.regions import region

if TYPE_CHECKING:
    from precision.profiling.functions import profile, search, significant_digits, sweep

__all__ = [
    "AccuracyWarning",
    "MatrixUnit",
    "Policy",
    "Profile",
    "matmul",
    "profile",
    "region",
    "round",
    "search",
    "significant_digits",
    "sweep",
]


def __getattr__(name: str) -> Any:
    """The profiler of NumPy code is imported when it is first used: every rank would pay for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("precision.profiling.functions"), name)
