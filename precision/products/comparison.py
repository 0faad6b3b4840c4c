"""Every method's error on one pair of matrices, against the number of products that it takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision.products.matmul import multiply, require_shapes
from precision.products.methods import MAX_BITS, Method
from precision.products.remainders import MODULI
from precision.products.splitting import SPLITTINGS
from precision.products.units import MatrixUnit
from waferio.errors import WaferbenchError

Values = NDArray[Any]

MAX_ENTRIES = 1 << 24
MAX_TERMS = 1 << 33

_NATIVE_UNITS = ("bf16", "f16", "tf32", "f32", "f64")
_OZAKI_UNITS = (("ozaki1", "int8"), ("ozaki1", "f16"), ("ozaki1", "bf16"), ("ozaki2", "int8"))
_MOST_FIXED_SLICES = 12


@dataclass(frozen=True)
class Point:
    """`count` is the slices or moduli, where those were fixed.

    `mean_error` is relative to each entry of the exact product that is not zero, and
    `largest_error` to |A||B|.
    """

    method: str
    unit: str
    count: int | None
    products: int
    mean_error: float
    largest_error: float


def phi_matrices(size: int, phi: float, seed: int) -> tuple[Values, Values]:
    """(U - 1/2) exp(phi N), with U uniform and N normal (Ootomo, Ozaki and Yokota, 2024)."""
    require_size((size, size), (size, size))
    rng = np.random.default_rng(seed)
    a, b = (rng.random((2, size, size)) - 0.5) * np.exp(phi * rng.standard_normal((2, size, size)))
    return a, b


def require_size(left: tuple[int, ...], right: tuple[int, ...]) -> None:
    require_shapes(left, right)
    rows, depth, columns = (1, *left)[-2], right[0], (*right, 1)[1]
    entries = max(rows * depth, depth * columns, rows * columns)
    if entries > MAX_ENTRIES or rows * depth * columns > MAX_TERMS:
        raise WaferbenchError(
            f"Shapes {left} and {right} are too large for the thousand products of a comparison. "
            "The limits are 2^24 entries in a matrix, and M K N of 2^33. Give a part of them."
        )


def compare(a: Values, b: Values) -> Iterator[Point]:
    """Errors are against the exact product, rounded to f64."""
    exact, _, _ = multiply(a, b, Method("ozaki2", MatrixUnit("int8"), bits=MAX_BITS))
    with np.errstate(over="ignore"):
        scale = np.abs(a) @ np.abs(b)
    if not (np.isfinite(scale).all() and exact.any()):
        raise WaferbenchError(
            "The product is all zeros, or |A||B| overflows f64, so it has no relative error. Scale "
            "the matrices, or give others."
        )
    for method in _methods():
        result, products, _ = multiply(a, b, method)
        with np.errstate(all="ignore"):
            errors = np.abs(result - exact)
            mean = np.mean(errors[exact != 0] / np.abs(exact[exact != 0]))
            largest = np.max(errors[scale != 0] / scale[scale != 0])
        unit = method.unit.operands
        yield Point(method.name, unit, method.count, products, float(mean), float(largest))


def _methods() -> Iterator[Method]:
    yield from (Method("native", MatrixUnit(each)) for each in _NATIVE_UNITS)
    yield from (Method(name, MatrixUnit(each.format)) for name, each in SPLITTINGS.items())
    for name, unit in _OZAKI_UNITS:
        most = len(MODULI) if name == "ozaki2" else _MOST_FIXED_SLICES
        yield from (Method(name, MatrixUnit(unit), count) for count in (*range(1, most + 1), None))
