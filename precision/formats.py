"""Number formats and arithmetics, as plain frozen records."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from waferio.errors import WaferbenchError, unknown_name


@dataclass(frozen=True)
class FloatFormat:
    """A binary floating-point format with subnormals, laid out as in IEEE 754.

    Without `has_infinity` the top binade holds numbers, except for one NaN (OCP's e4m3fn).
    """

    name: str
    exponent_bits: int
    fraction_bits: int
    has_infinity: bool = True

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.fraction_bits

    @property
    def precision(self) -> int:
        """Significant bits, the hidden one included."""
        return self.fraction_bits + 1

    @property
    def bias(self) -> int:
        return (1 << (self.exponent_bits - 1)) - 1

    @property
    def min_exponent(self) -> int:
        return 1 - self.bias

    @property
    def max_exponent(self) -> int:
        return self.bias if self.has_infinity else self.bias + 1

    @property
    def smallest_normal(self) -> float:
        return math.ldexp(1.0, self.min_exponent)

    @property
    def largest(self) -> float:
        steps_below_two = 1 if self.has_infinity else 2
        return math.ldexp(2 - steps_below_two * 2.0**-self.fraction_bits, self.max_exponent)

    @cached_property
    def carrier(self) -> np.dtype[Any]:
        """The NumPy type that holds this format's values on the host."""
        return np.dtype(np.float32 if F32.contains(self) else np.float64)

    def contains(self, other: "FloatFormat") -> bool:
        """Whether every value of `other` is a value of this format."""
        return other == self or (
            self.has_infinity
            and other.fraction_bits <= self.fraction_bits
            and other.max_exponent <= self.max_exponent
        )


@dataclass(frozen=True)
class PairFormat(FloatFormat):
    """The sum of two f32 words. Its precision is nominal: the gap between the words varies.

    Kernels are traced in it, and then rewritten for the words, so no engine meets it.
    """

    @property
    def bits(self) -> int:
        return 2 * F32.bits


@dataclass(frozen=True)
class IntegerFormat:
    """Two's-complement integers, or booleans when one bit wide."""

    name: str
    bits: int

    @property
    def largest(self) -> int:
        return (1 << (self.bits - 1)) - 1

    @cached_property
    def carrier(self) -> np.dtype[Any]:
        """The NumPy type that holds this format's values on the host."""
        return np.dtype(np.bool_ if self.bits == 1 else np.int32)


@dataclass(frozen=True)
class BlockFormat:
    """`size` elements share a power of two, which puts the largest in the top binade.

    An element is a small float from `least` to `largest`; with one exponent, it is fixed-point.
    """

    name: str
    size: int
    fraction_bits: int
    min_exponent: int
    max_exponent: int
    least: float
    largest: float
    flushes: bool = False  # Whether f32's subnormals count as zero.


@dataclass(frozen=True, kw_only=True)
class HeldBlock(FloatFormat):
    """The values of an array that was rounded in blocks, each with an exponent of its own.

    They can be moved and multiplied. Nothing is computed in this format.
    """

    block: BlockFormat

    @classmethod
    def of(cls, block: BlockFormat) -> "HeldBlock":
        return cls(block.name, F32.exponent_bits, block.fraction_bits, block=block)

    @property
    def stored_bits(self) -> float:
        """Those of an element, and its share of the block's exponent."""
        block = self.block
        own_exponent = (block.max_exponent - block.min_exponent + 1).bit_length()
        return 1 + own_exponent + block.fraction_bits + self.exponent_bits / block.size


Format = FloatFormat | IntegerFormat

F64 = FloatFormat("f64", 11, 52)
F32 = FloatFormat("f32", 8, 23)
TF32 = FloatFormat("tf32", 8, 10)
BF16 = FloatFormat("bf16", 8, 7)
F16 = FloatFormat("f16", 5, 10)
F32X2 = PairFormat("f32x2", 8, 47)
INT32 = IntegerFormat("int32", 32)
BOOL = IntegerFormat("bool", 1)

_FLOAT_FORMATS = (
    F64,
    F32,
    TF32,
    BF16,
    F16,
    FloatFormat("cb16", 6, 9),  # Cerebras does not publish the bias; IEEE's is assumed.
    FloatFormat("e4m3fn", 4, 3, has_infinity=False),
    FloatFormat("e5m2", 5, 2),
    F32X2,
)
_INTEGER_FORMATS = (INT32, IntegerFormat("int16", 16), IntegerFormat("int8", 8), BOOL)
_BLOCK_FORMATS = (
    # Tenstorrent's, as its host encodes them.
    BlockFormat("bfp8", 16, 6, 0, 0, -127 / 64, 127 / 64, flushes=True),
    BlockFormat("bfp4", 16, 2, 0, 0, -1.75, 1.75, flushes=True),
    BlockFormat("bfp2", 16, 0, 0, 0, -1.0, 1.0, flushes=True),
    # OCP Microscaling Formats, version 1.0.
    BlockFormat("mxfp8_e4m3", 32, 3, -6, 8, -448.0, 448.0),
    BlockFormat("mxfp8_e5m2", 32, 2, -14, 15, -57344.0, 57344.0),
    BlockFormat("mxfp6_e2m3", 32, 3, 0, 2, -7.5, 7.5),
    BlockFormat("mxfp6_e3m2", 32, 2, -2, 4, -28.0, 28.0),
    BlockFormat("mxfp4_e2m1", 32, 1, 0, 2, -6.0, 6.0),
    BlockFormat("mxint8", 32, 6, 0, 0, -2.0, 127 / 64),
)


def _spelling(name: str) -> str:
    return str(name).strip().lower()


def block_format(name: str) -> BlockFormat | None:
    """`mxfp8`, `mxfp6` and `mxfp4` are short for the first format whose name starts so."""
    spelling = re.sub(r"[-_]", "", _spelling(name))
    for known in _BLOCK_FORMATS:
        if spelling in (known.name.replace("_", ""), known.name.split("_")[0]):
            return known
    return None


def float_format(name: str) -> FloatFormat:
    """The floating-point format of this name, in any letter case. `e5m10` is `f16`."""
    spelling = _spelling(name)
    for known in _FLOAT_FORMATS:
        if spelling == known.name:
            return known
    widths = re.fullmatch(r"e(\d{1,3})m(\d{1,3})", spelling)
    if block := block_format(name):
        raise WaferbenchError(
            f"{block.name} is a block format, which holds the factors of a product and has no "
            "arithmetic of its own. Use it in apps.gemm, device.read or precision.round."
        )
    if spelling in (each.name for each in _INTEGER_FORMATS):
        raise WaferbenchError(
            f"{spelling} holds integers, and a floating-point format is needed here, such as f32."
        )
    if widths is None:
        names = ", ".join(known.name for known in _FLOAT_FORMATS)
        raise WaferbenchError(
            f"Unknown floating-point format {name!r}. Choose from {names}, or eXmY for X exponent "
            "and Y fraction bits."
        )
    exponent_bits, fraction_bits = int(widths[1]), int(widths[2])
    if not (2 <= exponent_bits <= 11 and 1 <= fraction_bits <= 52):
        raise WaferbenchError(
            f"Format {name} is out of range. Use 2 to 11 exponent bits and 1 to 52 fraction bits."
        )
    for known in _FLOAT_FORMATS:
        if known == FloatFormat(known.name, exponent_bits, fraction_bits):
            return known
    return FloatFormat(f"e{exponent_bits}m{fraction_bits}", exponent_bits, fraction_bits)


def storage_format(name: str) -> Format:
    """The format of this name, which may also be an integer format or `bool`."""
    for known in _INTEGER_FORMATS:
        if _spelling(name) == known.name:
            return known
    return float_format(name)


def any_format(name: str) -> Format | BlockFormat:
    if block := block_format(name):
        return block
    try:
        return storage_format(name)
    except WaferbenchError:
        if re.fullmatch(r"e\d+m\d+", _spelling(name)):
            raise
        known = (*_FLOAT_FORMATS, *_BLOCK_FORMATS, *_INTEGER_FORMATS)
        names = ", ".join(each.name for each in known if each != BOOL)
        raise WaferbenchError(
            f"Unknown format {name!r}. Choose from {names}, or eXmY for X exponent and Y fraction "
            "bits."
        ) from None


class Rounding(StrEnum):
    NEAREST_EVEN = "nearest-even"
    NEAREST_AWAY = "nearest-away"
    TOWARD_ZERO = "toward-zero"
    UP = "up"
    DOWN = "down"
    STOCHASTIC = "stochastic"


def rounding_mode(name: str) -> Rounding:
    """The rounding mode of this name, in any letter case."""
    try:
        return Rounding(_spelling(name).replace("_", "-"))
    except ValueError:
        raise unknown_name("rounding mode", str(name), [mode.value for mode in Rounding]) from None


@dataclass(frozen=True)
class Arithmetic:
    """How the exact result of one operation becomes a number.

    `flush` turns a result that is subnormal after rounding into a signed zero. `saturate` turns
    overflows and infinities into the largest finite number.
    """

    format: FloatFormat
    rounding: Rounding = Rounding.NEAREST_EVEN
    flush: bool = False
    saturate: bool = False
