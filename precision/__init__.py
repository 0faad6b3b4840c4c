"""Number formats, correctly rounded arithmetic, and products on low-precision units."""

from precision.arrays import round
from precision.products.matmul import matmul
from precision.products.methods import AccuracyWarning
from precision.products.units import MatrixUnit

__all__ = ["AccuracyWarning", "MatrixUnit", "matmul", "round"]
