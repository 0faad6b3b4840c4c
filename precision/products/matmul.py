"""`precision.matmul`: any method, on NumPy's arrays."""

import logging
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from precision.arrays import checked_seed, number_array
from precision.environment import keeping_subnormals
from precision.formats import F64
from precision.products import ozaki, splitting, wide
from precision.products.factors import Factors, by_parts
from precision.products.methods import (
    OZAKI,
    AccuracyWarning,
    Method,
    checked_method,
    method_name,
)
from precision.products.on_host import HostBackend, HostMatrix
from precision.products.schemes import choose
from precision.products.splitting import SPLITTINGS
from precision.products.survey import survey
from precision.products.units import MatrixUnit
from precision.products.wide import Wide
from waferio.errors import WaferbenchError

Values = NDArray[Any]
Parts = Sequence[HostMatrix]

_MANY_PRODUCTS = 100
_log = logging.getLogger("precision")


def matmul(
    a: ArrayLike,
    b: ArrayLike,
    method: str = "ozaki2",
    *,
    unit: MatrixUnit | str | None = None,
    slices: int | None = None,
    moduli: int | None = None,
    bits: int | None = None,
    seed: int = 0,
) -> Values:
    """`a @ b` of matrices or vectors on a low-precision unit, as float64 or complex128.

    `unit` is a record, or the format of its operands. Ozaki's schemes take as many slices or moduli
    as these factors need for `bits` bits, by default 53; a fixed count that is too small warns.
    """
    name = method_name(method)
    chosen = checked_method(name, partial(host_unit, name, unit), slices, moduli, bits)
    a, b = number_array(a), number_array(b)
    result, _, warning = multiply(a, b, chosen, checked_seed(seed))
    if name in SPLITTINGS:
        _require_in_range(name, a, b, result)
    if warning:
        warnings.warn(warning, AccuracyWarning, stacklevel=2)
    return result


def _require_in_range(method: str, a: Values, b: Values, result: Values) -> None:
    """Splitting gives NaN for an entry that it cannot hold, which finite lines never do else."""
    are_finite = np.logical_and.outer(np.isfinite(a).all(-1), np.isfinite(b).all(0))
    if count := np.count_nonzero(np.isnan(result) & are_finite):
        rule = SPLITTINGS[method]
        raise WaferbenchError(
            f"{method} would lose {count:,} of the product's entries. They rest on entries of a "
            f"factor that are under 2^-{rule.top - rule.least} of the largest in their row or "
            "column. Use ozaki2, which holds any range."
        )


def host_unit(method: str, given: MatrixUnit | str | None, needed: str | None) -> MatrixUnit:
    if isinstance(given, MatrixUnit):
        return given
    return MatrixUnit(given or needed or ("int8" if method in OZAKI else F64.name))


def require_shapes(left: tuple[int, ...], right: tuple[int, ...]) -> None:
    if not {len(left), len(right)} <= {1, 2} or left[-1] != right[0]:
        raise WaferbenchError(
            f"Shapes {left} and {right} cannot be multiplied. Give matrices or vectors, with the "
            "last axis of the first as long as the first axis of the second."
        )


@keeping_subnormals()
def multiply(a: Values, b: Values, method: Method, seed: int = 0) -> tuple[Values, int, str | None]:
    """The result, how many real products each pair of parts took, and any warning."""
    require_shapes(a.shape, b.shape)
    is_complex = np.iscomplexobj(a) or np.iscomplexobj(b)
    result = np.zeros(a.shape[:-1] + b.shape[1:], np.complex128 if is_complex else np.float64)
    if not (a.size and b.size):
        return result, 0, None
    left, right = _parts(a.reshape(-1, len(b))), _parts(b.reshape(len(b), -1))
    backend, products, warning = HostBackend(method.unit, seed), 1, None
    if method.name in OZAKI:
        factors = Factors.unpacked(*([Wide((x,)) for x in side] for side in (left, right)))
        del left, right
        found = survey(backend, factors)
        scheme, warning = choose(method, found)
        if scheme.moduli and scheme.slices > 1:
            _log.log(
                logging.WARNING if scheme.products > _MANY_PRODUCTS else logging.INFO,
                "The exponents span more than 20 moduli hold, so they are cut into %d bands, which "
                "take %d products. Fewer could spoil any entry, the largest too. If the columns of "
                "A and the rows of B are in different units, scale them to like sizes first.",
                scheme.slices,
                scheme.products,
            )
        totals = ozaki.multiply(backend, factors, scheme, found.is_finite)
        parts, products = [wide.rounded_product(each, F64.name) for each in totals], scheme.products
    elif method.name in SPLITTINGS:
        rule = SPLITTINGS[method.name]
        parts, products = splitting.multiply(backend, rule, left, right, F64.name), len(rule.pairs)
    else:
        parts = by_parts(backend.product, left, right)
    for target, part in zip(
        (result.real, result.imag) if is_complex else [result], parts, strict=True
    ):
        target[...] = part.values.reshape(result.shape)
    return result, products, warning


def _parts(matrix: Values) -> Parts:
    parts = (matrix.real, matrix.imag) if np.iscomplexobj(matrix) else (matrix,)
    with np.errstate(over="ignore"):
        return [HostMatrix.of(each, F64) for each in parts]
