"""A matrix unit as a record, and products as it computes them."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision import arrays
from precision.counter_random import launch_key
from precision.formats import (
    BOOL,
    F32,
    F64,
    INT32,
    Arithmetic,
    BlockFormat,
    FloatFormat,
    IntegerFormat,
    PairFormat,
    Rounding,
    any_format,
    rounding_mode,
)
from precision.kernel.chains import Chains
from precision.kernel.graph import Op, Operation
from waferio.errors import WaferbenchError

Values = NDArray[Any]

_LARGEST_SLICE = 1 << (F32.precision // 2)  # The product of two must be exact in f32.
_TERMS_AT_ONCE = 256
_EXACT_INTEGER_TERMS = 1 << 22  # Of int16, in f64.


@dataclass(frozen=True)
class MatrixUnit:
    """It adds `terms` exact products and its running sum, and rounds that once to `accumulator`.

    Integer operands go into int32 sums, which wrap round. Others go into f32, unless it is given.
    If its products are not exact, those of whole numbers up to `exact_up_to` still are.
    """

    operands: str
    terms: int = 1
    accumulator: str = ""
    rounding: str = Rounding.NEAREST_EVEN.value
    exact_up_to: int | None = None

    def __post_init__(self) -> None:
        operands = any_format(self.operands)
        has_integers = isinstance(operands, IntegerFormat)
        is_wide = isinstance(operands, FloatFormat) and not F32.contains(operands)
        default = INT32 if has_integers else F64 if is_wide else F32
        sums = any_format(self.accumulator or default.name)
        rounding = rounding_mode(self.rounding)
        if not (isinstance(self.terms, Integral) and self.terms >= 1):
            raise WaferbenchError(f"A unit cannot fuse {self.terms!r} terms. Give 1 or more.")
        if has_integers:
            suits = sums == INT32 and operands not in (INT32, BOOL)
        else:
            suits = type(sums) is FloatFormat and not isinstance(operands, PairFormat)
        if not suits:
            raise WaferbenchError(
                f"No unit has {operands.name} operands and {sums.name} sums. Give int8 or int16 "
                "with int32, or else a floating-point or block format with floating-point sums."
            )
        for name, value in (
            ("operands", operands.name),
            ("accumulator", sums.name),
            ("rounding", rounding.value),
        ):
            object.__setattr__(self, name, value)
        if not (has_integers or self._is_a_chain) and (is_wide or not self._rounds_from_f64):
            raise WaferbenchError(
                f"Fused sums of {operands.name} into {sums.name} are not emulated. Give operands "
                "within f32, and sums of up to 50 fraction bits or f64 with nearest-even."
            )

    def __str__(self) -> str:
        return f"{self.operands} operands and {self.accumulator} sums"

    @property
    def has_integers(self) -> bool:
        return self.accumulator == INT32.name

    @property
    def largest_whole(self) -> int:
        """Products of whole numbers up to this are exact."""
        return min(self.largest_held, self.exact_up_to or self.largest_held)

    @property
    def largest_held(self) -> int:
        """Operands up to this are exact, each by itself. In a block format none is."""
        format = any_format(self.operands)
        if isinstance(format, BlockFormat):
            return 0
        return min(_whole_up_to(format), _LARGEST_SLICE)

    @property
    def capacity(self) -> int:
        """Sums of whole numbers are exact up to this."""
        format = any_format(self.accumulator)
        assert not isinstance(format, BlockFormat)
        return _whole_up_to(format)

    def multiply(self, left: Values, right: Values, seed: int = 0) -> NDArray[np.float64]:
        """Two real matrices, each rounded to nearest even; blocks run along the shared axis."""
        left, right = arrays.round(left, self.operands), arrays.round(right.T, self.operands).T
        if self.has_integers:
            return _wrapped_sums(left, right)
        rows, columns = len(left), right.shape[1]
        if self._is_a_chain:
            operation = Operation(Op.FMA, self._arithmetic.format, self._arithmetic)
            pitches = (rows * columns, columns, 1)
            chains = Chains(operation, (rows, columns), launch_key(seed, 0), 0, pitches)
            for first in range(0, len(right), _TERMS_AT_ONCE):
                terms = slice(first, first + _TERMS_AT_ONCE)
                chains.add([left[:, terms]], [right[terms]], first)
            return np.array(chains.sums[0], np.float64)

        from precision.products.fused import add_terms  # Numba: only its users pay for it.

        sums, by_column = np.zeros((rows, columns)), np.ascontiguousarray(right.T)
        for first in range(0, len(right), self.terms):
            last = min(first + self.terms, len(right))
            add_terms(sums, left, by_column, first, last, self._arithmetic.format != F64)
            sums = arrays.round_array(sums, self._arithmetic, launch_key(seed, first))
        return sums

    @property
    def _arithmetic(self) -> Arithmetic:
        format = any_format(self.accumulator)
        assert isinstance(format, FloatFormat)
        return Arithmetic(format, Rounding(self.rounding))

    @property
    def _is_a_chain(self) -> bool:
        """Whether each term is one fused multiply-add in the accumulator's format."""
        format = any_format(self.operands)
        is_held = isinstance(format, FloatFormat) and self._arithmetic.format.contains(format)
        return self.terms == 1 and is_held

    @property
    def _rounds_from_f64(self) -> bool:
        arithmetic = self._arithmetic
        return arithmetic == Arithmetic(F64) or arithmetic.format.precision + 2 <= F64.precision


def _whole_up_to(format: FloatFormat | IntegerFormat) -> int:
    if isinstance(format, IntegerFormat):
        return format.largest
    return int(min(2**format.precision, format.largest))


def _wrapped_sums(left: Values, right: Values) -> NDArray[np.float64]:
    if np.isnan(left).any() or np.isnan(right).any():
        raise WaferbenchError("An integer unit has no NaN. Replace those, or use another unit.")
    sums = np.zeros((len(left), right.shape[1]), np.int32)
    for first in range(0, len(right), _EXACT_INTEGER_TERMS):
        terms = slice(first, first + _EXACT_INTEGER_TERMS)
        sums += (left[:, terms] @ right[terms]).astype(np.int64).astype(np.int32)
    return sums.astype(np.float64)
