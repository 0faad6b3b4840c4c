"""Number formats, products on low-precision units, and the profiler. These names are public."""

from precision.arrays import round
from precision.policy import Policy
from precision.products.matmul import matmul
from precision.products.methods import AccuracyWarning
from precision.products.units import MatrixUnit
from precision.profiling.findings import Profile
from precision.profiling.functions import profile, search, significant_digits, sweep
from precision.regions import region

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
