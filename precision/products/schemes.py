"""Choosing how many slices or moduli a product takes, from a bound on what they cut off."""

import math
from dataclasses import dataclass, replace

from precision.products.methods import Method
from precision.products.remainders import DIGIT_BITS, MODULI, Moduli
from precision.products.survey import Survey

_ROUNDING = 0.51  # What a digit leaves, in units of its last place.
# DGEMM's error is bounded by k roundings, but is usually far less. A scheme's usual error is below
# that if its bound is so many times the root of k (measured on the phi family).
_AIMS = {"ozaki1": 2.0, "ozaki2": 0.25}
_LONGEST_EXACT_SUM = 4096  # Longer sums are cut into parts, and the slices get no narrower.


@dataclass(frozen=True)
class Scheme:
    """Each side is cut into `counts` slices, and those whose numbers add up to under `slices` meet.

    A slice has `digits` digits of `width` bits, and the first slice is at most `largest`. Scheme I
    has one digit in a slice, and no `moduli`. Scheme II mostly has one slice, scaled by the norms;
    if it has more, they are its bands of exponents.
    """

    slices: int
    counts: tuple[int, int]
    width: int
    largest: float
    digits: int = 1
    moduli: int = 0
    by_norms: bool = False
    words: int = 3  # Of the running sums.

    @property
    def step(self) -> int:
        """The bits from one slice to the next."""
        return self.digits * self.width

    @property
    def products(self) -> int:
        """Of real matrices."""
        return max(1, self.moduli) * sum(len(self.meeting(each)) for each in range(self.slices))

    def meeting(self, level: int) -> list[tuple[int, int]]:
        """The pairs of slices whose numbers add up to `level`."""
        left, right = self.counts
        return [(p, level - p) for p in range(max(0, level - right + 1), min(level + 1, left))]


def choose(method: Method, survey: Survey) -> tuple[Scheme, str | None]:
    """Also a warning, if the method has a fixed count that is too small for these factors."""
    allowed = (survey.length - 1) * 2.0**-method.bits
    best = _fewest(method, survey, allowed)
    scheme, warning = best, None
    if method.count is not None:
        scheme = _fixed(method, survey.length, method.count)
        if (error := _error(scheme, survey)) > allowed:
            warning = _too_few(method, error, best)
    # With one term there is no room for any error before the last rounding.
    needs_more = survey.length == 1 or method.bits > 53
    return replace(scheme, words=5) if needs_more else scheme, warning


def norm_safety(length: int) -> float:
    """The most by which a sum of squares in f32 can be off."""
    return math.exp(min((length + 16) * 2.0**-23, 50))


def _fixed(method: Method, length: int, count: int) -> Scheme:
    if method.name == "ozaki2":
        return _one_slice(Moduli(count), length)
    largest = method.unit.largest_whole
    if not method.unit.has_integers:
        room = method.unit.capacity // min(length, _LONGEST_EXACT_SUM)
        largest = 1 << (min(largest, max(2, math.isqrt(room))).bit_length() - 1)
    return Scheme(count, (count, count), largest.bit_length(), largest)


def _one_slice(moduli: Moduli, length: int) -> Scheme:
    """Rounding the entries adds to a line's norm, but at most doubles it."""
    largest = max(moduli.reach - _ROUNDING * math.sqrt(length), moduli.reach / 2.01)
    digits = math.ceil((math.log2(largest) + 1.1) / DIGIT_BITS)
    return Scheme(1, (1, 1), DIGIT_BITS, largest, digits, moduli.count, by_norms=True)


def _fewest(method: Method, survey: Survey, allowed: float) -> Scheme:
    """Scheme II turns to bands only if all its moduli miss what is `allowed`, not just its aim."""
    aim = allowed * _AIMS[method.name] / (math.sqrt(survey.length) + 1)
    if method.name == "ozaki1":
        return _sliced_enough(_fixed(method, survey.length, 1), survey, aim)
    every = [Moduli(count) for count in range(1, len(MODULI) + 1)]
    for scheme in (_one_slice(each, survey.length) for each in every):
        if _error(scheme, survey) <= (allowed if scheme.moduli == len(MODULI) else aim):
            return scheme
    banded = []
    for moduli in every[len(every) // 2 :]:
        bits = math.floor(math.log2(moduli.reach / math.sqrt(survey.length) / (2 * _ROUNDING))) + 1
        digits = math.ceil(bits / DIGIT_BITS)
        width = bits // digits
        scheme = Scheme(1, (1, 1), width, 2.0 ** (digits * width - 1), digits, moduli.count)
        banded.append(_sliced_enough(scheme, survey, aim))
    return min(banded, key=lambda each: each.products)


def _sliced_enough(scheme: Scheme, survey: Survey, allowed: float) -> Scheme:
    left, right = _exact_counts(scheme, survey)
    while _error(scheme, survey) > allowed:
        slices = scheme.slices + 1
        scheme = replace(scheme, slices=slices, counts=(min(slices, left), min(slices, right)))
    return scheme


def _exact_counts(scheme: Scheme, survey: Survey) -> list[int]:
    first = math.floor(math.log2(scheme.largest))
    return [1 + max(0, math.ceil((depth - first) / scheme.step)) for depth in survey.depths]


def _error(scheme: Scheme, survey: Survey) -> float:
    """A bound on what the scheme cuts off, as a share of |A||B|."""
    last_place, root = 2 / scheme.largest, math.sqrt(survey.length)
    if scheme.by_norms:
        last_place *= min(norm_safety(survey.length), 2 * root)
        if math.log2(last_place * root) + max(survey.depths) <= 0:
            return 0.0
        cut = _ROUNDING * last_place
        return survey.by_norms * cut * (1 + survey.length * cut)
    if scheme.slices >= sum(_exact_counts(scheme, survey)) - 1 or not survey.by_largest:
        return 0.0
    # Each slice of one side misses the part of the other that lies beyond the last level.
    missed = 2 + last_place + (scheme.slices - 1) * _ROUNDING * last_place * 2**scheme.step
    bound = survey.by_largest * _ROUNDING * last_place * missed
    return max(math.ldexp(bound, -scheme.step * (scheme.slices - 1)), math.ulp(0.0))


def _too_few(method: Method, error: float, best: Scheme) -> str:
    what = "moduli" if best.moduli else "slices"
    needed = f"{best.moduli or best.slices} {what}"
    if best.moduli and not best.by_norms:
        needed += f" on each of {best.slices} bands of exponents"
    size = f"reach {error:.1g} of" if error < 1 else "be as large as"
    return (
        f"These matrices have too few {what} at {method.count}: an error may {size} |A||B|. Leave "
        f"out the count, and {needed} are taken."
    )
