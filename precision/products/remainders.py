"""Exact products of long whole numbers, by the Chinese remainder theorem, in f32 operations.

This is the heart of scheme II (Ozaki, Uchino and Imamura). The long numbers come as digits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from precision.kernel.functions import cast, floor, fma, where
from precision.kernel.value import Number, Value
from precision.products import wide
from precision.products.backend import Backend, Matrix, word_kernel
from precision.products.factors import Term
from precision.products.wide import ROUNDER, Wide

MODULI = (
    *(256, 255, 253, 251, 247, 241, 239, 233, 229, 227),
    *(223, 217, 211, 199, 197, 193, 191, 181, 179, 173),
)
LARGEST_RESIDUE = 128
DIGIT_BITS = 15  # Six digits, each times a residue, add up exactly in f32.

_LIMB_BITS = 13  # So do 21 limbs, each times a residue.
_CENTRING = 60  # The limbs are weighted from 2^-60 up, to stay in the range of f32.
_MODULI_AT_ONCE = 4  # Each pass over the digits makes this many residues.

Digits = Sequence[Matrix]  # The most significant comes first.


@dataclass(frozen=True)
class Moduli:
    count: int

    @property
    def each(self) -> Sequence[int]:
        return MODULI[: self.count]

    @cached_property
    def product(self) -> int:
        return math.prod(self.each)

    @property
    def reach(self) -> float:
        """Of the factors' norms. A little is left out, so that f32 can find the quotient."""
        return math.sqrt(self.product / 2) * (1 - 2.0**-12)


def multiply(
    backend: Backend,
    moduli: Moduli,
    sides: tuple[Sequence[Digits], Sequence[Digits]],
    outputs: Sequence[Sequence[Term]],
    width: int,
    exponent: int,
    words: int,
) -> list[Wide]:
    """Each part of the product, times 2^`exponent`. The sides have `width` bits in a digit."""
    sums: list[list[tuple[Matrix, ...]]] = [[] for _ in outputs]
    for first in range(0, moduli.count, _MODULI_AT_ONCE):
        group = moduli.each[first : first + _MODULI_AT_ONCE]
        # The left side takes the theorem's inverse factor, which saves a step at the end.
        factors = tuple(pow(moduli.product // each, -1, each) for each in group), (1,) * len(group)
        left, right = (
            [_residues(part, _tables(group, own, len(part), width), backend.holds) for part in side]
            for side, own in zip(sides, factors, strict=True)
        )
        for n in range(len(group)):
            for terms, found in zip(outputs, sums, strict=True):
                pairs = [(left[each.left][n], right[each.right][n]) for each in terms]
                found.append(backend.exact_sum(pairs, LARGEST_RESIDUE))
    return [_recombined(each, moduli, float(exponent), range(words)) for each in sums]


@lru_cache(maxsize=256)
def _tables(
    group: Sequence[int], factors: Sequence[int], count: int, width: int
) -> tuple[tuple[float, ...], ...]:
    """For each modulus: its negative, its inverse, and the residue of each digit's weight."""
    places = range(width * (count - 1), -1, -width)
    return tuple(
        (-float(modulus), 1 / modulus, *(float(_centred(factor << n, modulus)) for n in places))
        for modulus, factor in zip(group, factors, strict=True)
    )


def _centred(number: int, modulus: int) -> int:
    return (number + modulus // 2) % modulus - modulus // 2


def _limbs(number: int, count: int) -> list[int]:
    """The least significant comes first."""
    limbs = []
    for _ in range(count):
        limbs.append(_centred(number, 1 << _LIMB_BITS))
        number = (number - limbs[-1]) >> _LIMB_BITS
    return limbs


def _reduced(number: Value, negative: Number, inverse: Number) -> Value:
    """From -128 to 128, for a whole number up to 2^24."""
    return fma(fma(number, inverse, ROUNDER) - ROUNDER, negative, number)


def _dot(values: Sequence[Value], weights: Sequence[Number]) -> Value:
    total = values[0] * weights[0]
    for value, weight in zip(values[1:], weights[1:], strict=True):
        total = fma(value, weight, total)
    return total


@word_kernel
def _residues(
    digits: Sequence[Value], tables: Sequence[Sequence[Value]], format: str
) -> list[Value]:
    residues = []
    for negative, inverse, *weights in tables:
        residue = _reduced(_dot(digits, weights), negative, inverse)
        if format == "int8":
            residue = where(residue == LARGEST_RESIDUE, residue + negative, residue)
        residues.append(cast(residue, format))
    return residues


@word_kernel
def _recombined(
    sums: Sequence[Sequence[Value]], moduli: Moduli, exponent: Value, words: range
) -> Wide:
    """The sum of r P / p over the moduli p and their residues r, less the nearest multiple of P."""
    count = math.ceil((moduli.product.bit_length() + 2) / _LIMB_BITS)
    limbs: dict[int, Value] = {}

    def take_in(factor: Value, number: int) -> None:
        for place, limb in enumerate(_limbs(number, count)):
            if limb:
                weight = math.ldexp(limb, _LIMB_BITS * place - _CENTRING)
                limbs[place] = (
                    fma(factor, weight, limbs[place]) if place in limbs else factor * weight
                )

    quotient: Number = 0.0
    for (total, *rest), modulus in zip(sums, moduli.each, strict=True):
        if rest:
            total = fma(floor(total * (1 / modulus)), -modulus, total) + rest[0]
        residue = _reduced(total, -modulus, 1 / modulus)
        quotient = fma(residue, 1 / modulus, quotient)
        take_in(residue, moduli.product // modulus)
    assert isinstance(quotient, Value)
    take_in((quotient + ROUNDER) - ROUNDER, -moduli.product)
    # From the top, where the limbs cancel exactly.
    ordered = [limbs[place] for place in sorted(limbs, reverse=True)]
    result: Wide = wide.normalised(wide.accumulated([], ordered, len(words)), exponent + _CENTRING)
    return result
