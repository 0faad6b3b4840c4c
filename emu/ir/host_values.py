"""Rounding values from the host to the format of an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision.arrays import round_array
from precision.formats import BOOL, F32, F64, Arithmetic, FloatFormat, Format
from waferio.errors import NonFiniteError, WaferbenchError


def to_format(values: NDArray[Any], format: Format, check: bool) -> NDArray[Any]:
    """Round values to nearest even. With `check`, refuse any that are not finite then."""
    rounded = _rounded(values, format)
    if check and not np.isfinite(rounded).all():
        raise NonFiniteError(
            f"An array holds {float(values[~np.isfinite(rounded)].flat[0]):g}, which is not finite "
            f"in {format.name}. Scale the data, or use a wider format."
        )
    return rounded


def _rounded(values: NDArray[Any], format: Format) -> NDArray[Any]:
    if format == F32 and values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(np.float32, copy=False)
    if isinstance(format, FloatFormat):
        return values if format == F64 else round_array(values, Arithmetic(format))
    if format == BOOL:
        return np.asarray(values != 0)
    held = (values == np.floor(values)) & (values >= -format.largest - 1)
    held &= values <= format.largest
    if not held.all():
        raise WaferbenchError(
            f"An array holds {values[~held].flat[0]}, which is not an {format.name}. Use a wider "
            "format, or a floating-point one."
        )
    return values
