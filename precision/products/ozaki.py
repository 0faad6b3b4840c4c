"""Ozaki's schemes: lines are scaled and cut into whole numbers, which a unit multiplies exactly.

Scheme I (Ootomo, Ozaki and Yokota, 2024) multiplies the slices themselves, and scheme II their
residues. All that the unit does not do is f32 arithmetic, so every backend gives the same bits.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from precision.formats import F32
from precision.kernel.functions import cast, floor, fma, maximum, minimum, where
from precision.kernel.graph import Op
from precision.kernel.value import Value, operate
from precision.pairs import fast_two_sum
from precision.products import remainders, wide
from precision.products.backend import Backend, Matrix, word_kernel
from precision.products.factors import Factors, Side, Term, by_parts
from precision.products.remainders import Digits, Moduli
from precision.products.schemes import Scheme, norm_safety
from precision.products.wide import ROUNDER, Wide, is_finite, power_of_two

Slices = list[list[Digits]]  # For each slice, the digits of each part.

# A digit's last place, against the significand: beyond these it is zero, or nothing is left.
_LOWEST_PLACE, _HIGHEST_PLACE = -90.0, 10.0
_LEAST_SQUARED = -60.0


def multiply(backend: Backend, factors: Factors, scheme: Scheme, all_finite: bool) -> list[Wide]:
    """The parts of the product."""
    specials = [] if all_finite else _non_finite_parts(backend, factors)
    factors = factors if all_finite else factors.finite()
    sides = [factors.left, factors.right]
    places = [_last_places(backend, side, scheme, factors.length) for side in sides]
    outputs = factors.outputs
    if any(term.is_negative for terms in outputs for term in terms):
        real, imaginary = sides[0].parts
        negative = imaginary._replace(words=wide.negated(imaginary))
        sides[0] = replace(sides[0], parts=(real, imaginary, negative))
        outputs = [[Term(2, x.right) if x.is_negative else x for x in terms] for terms in outputs]
    holds = F32.name if scheme.moduli else backend.holds
    left, right = (
        _sliced(*each, scheme, holds) for each in zip(sides, places, scheme.counts, strict=True)
    )
    del sides
    sums = _sums(backend, scheme, left, right, outputs)
    totals = next(sums)
    for parts in sums:
        pairs = zip(totals, parts, strict=True)
        totals = [wide.add(total, part, range(scheme.words)) for total, part in pairs]
    totals = [each._replace(exponent=_unscaled(each.exponent, *places)) for each in totals]
    return list(map(_overlaid, totals, specials)) if specials else totals


def _last_places(backend: Backend, side: Side, scheme: Scheme, length: int) -> Matrix:
    """For each line, the exponent of its first slice's last place."""
    fraction, exponent = math.frexp(scheme.largest)
    if scheme.by_norms:
        top = side.top(backend)
        squares = side.total(backend, [_squares(x.words[0], x.exponent, top) for x in side.parts])
        most = 4.001 * length * len(side.parts)
        return _by_norms(squares, top, norm_safety(length), most, fraction**-2, float(exponent))
    heights = [_height(x.words[0], x.exponent, 2 * fraction, exponent - 1.0) for x in side.parts]
    return side.largest(backend, heights)


def _sliced(side: Side, places: Matrix, count: int, scheme: Scheme, format: str) -> Slices:
    rests, slices = list(side.parts), []
    for number in range(count):
        first = float(scheme.width * (scheme.digits - 1) - scheme.step * number)
        how = float(scheme.width), range(scheme.digits), format, number < count - 1
        peeled = [_peeled(rest, places, first, *how) for rest in rests]
        slices.append([digits for digits, _ in peeled])
        rests = [rest._replace(words=x[1]) for rest, x in zip(rests, peeled, strict=True)]
    return slices


def _sums(
    backend: Backend, scheme: Scheme, left: Slices, right: Slices, outputs: Sequence[Sequence[Term]]
) -> Iterator[list[Wide]]:
    """Terms of each part of the product, the least significant first."""
    for level in reversed(range(scheme.slices)):
        meeting = [(left[p], right[q]) for p, q in scheme.meeting(level)]
        exponent = -scheme.step * level
        if scheme.moduli:
            how = outputs, scheme.width, exponent, scheme.words
            yield from (
                remainders.multiply(backend, Moduli(scheme.moduli), x, *how) for x in meeting
            )
        elif meeting:
            pairs = (
                [(a[term.left][0], b[term.right][0]) for a, b in meeting for term in terms]
                for terms in outputs
            )
            sums = (backend.exact_sum(each, int(scheme.largest)) for each in pairs)
            yield [wide.normalised(each, float(exponent)) for each in sums]


def _non_finite_parts(backend: Backend, factors: Factors) -> list[Matrix]:
    """With each finite entry as its sign, a product is not finite just where IEEE's is not."""
    left, right = (
        [_signs(part.words[0], backend.holds) for part in side.parts]
        for side in (factors.left, factors.right)
    )
    return by_parts(lambda a, b: backend.rough_product(a, b, F32.name), left, right)


@word_kernel
def _squares(word: Value, exponent: Value, top: Value) -> Value:
    size = word * power_of_two(maximum(exponent - top, _LEAST_SQUARED))
    return size * size


@word_kernel
def _by_norms(
    squares: Value, top: Value, safety: Value, most: Value, factor: Value, exponent: Value
) -> Value:
    bound = minimum(maximum(squares, 1.0) * safety, most) * factor
    return top + floor(operate(Op.EXPONENT, bound) * 0.5) + 1.0 - exponent


@word_kernel
def _height(word: Value, exponent: Value, limit: Value, bits: Value) -> Value:
    return where(abs(word) > limit, exponent + 1.0, exponent) - bits


@word_kernel
def _peeled(
    number: Wide,
    places: Value,
    first: Value,
    width: Value,
    count: range,
    format: str,
    goes_on: bool,
) -> tuple[list[Value], tuple[Value, ...] | None]:
    """Digits, each rounded to nearest, and the words that are left. Every step is exact."""
    words, place, digits = list(number.words), places + first - number.exponent, []
    for _ in count:
        bounded = minimum(maximum(place, _LOWEST_PLACE), _HIGHEST_PLACE)
        digit = fma(words[0], power_of_two(-bounded), ROUNDER) - ROUNDER
        words[0] = fma(-digit, power_of_two(bounded), words[0])
        for n in range(len(words) - 1):
            words[n], words[n + 1] = fast_two_sum(words[n], words[n + 1])
        digits.append(cast(digit, format))
        place = place - width
    return digits, tuple(words) if goes_on else None


@word_kernel
def _unscaled(exponent: Value, rows: Value, columns: Value) -> Value:
    return maximum(exponent + rows + columns, wide.EXPONENT_OF_ZERO)


@word_kernel
def _signs(word: Value, format: str) -> Value:
    sign = where(is_finite(word), where(word > 0.0, 1.0, where(word < 0.0, -1.0, 0.0)), word)
    return sign if format.startswith("int") else cast(sign, format)


@word_kernel
def _overlaid(number: Wide, special: Value) -> Wide:
    keeps = is_finite(special)
    first, *others = number.words
    words = (where(keeps, first, special), *(where(keeps, word, 0.0) for word in others))
    return Wide(words, where(keeps, number.exponent, wide.EXPONENT_OF_ZERO))
