"""Integers that change from pass to pass, such as `i - 1` or the length of `a[k:]`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

import emu


class MustUnrollError(Exception):
    """A loop's body cannot be recorded once for all of its passes."""


@dataclass(frozen=True, eq=False)
class Counter:
    """A device's integer, from `least` to `most`: a loop's step, or an entry of a table."""

    array: emu.Array
    least: int
    most: int
    table: tuple[Sequence[int], Integer] | None = None  # Its entries, and the place among them.
    rank: int = field(default_factory=count().__next__)  # It orders sums alike on all ranks.


@dataclass(frozen=True)
class Moving:
    """A constant plus multiples of counters. Arithmetic gives an int where the counters cancel."""

    constant: int
    multiples: frozenset[tuple[Counter, int]]

    @classmethod
    def of(cls, counter: Counter) -> Moving:
        return cls(0, frozenset({(counter, 1)}))

    def __add__(self, other: Integer) -> Integer:
        if isinstance(other, int):
            return Moving(self.constant + other, self.multiples)
        factors = dict(self.multiples)
        for counter, factor in other.multiples:
            factors[counter] = factors.get(counter, 0) + factor
        left = frozenset(pair for pair in factors.items() if pair[1])
        constant = self.constant + other.constant
        return Moving(constant, left) if left else constant

    def __mul__(self, other: Integer) -> Integer:
        if isinstance(other, Moving):
            raise MustUnrollError
        multiples = frozenset((counter, factor * other) for counter, factor in self.multiples)
        return Moving(self.constant * other, multiples) if other else 0

    def __sub__(self, other: Integer) -> Integer:
        return self + other * -1

    def __rsub__(self, other: int) -> Integer:
        return self * -1 + other

    __radd__, __rmul__ = __add__, __mul__


Integer = int | Moving


def largest(number: Integer) -> int:
    if isinstance(number, int):
        return number
    ends = (max(factor * own.least, factor * own.most) for own, factor in number.multiples)
    return number.constant + sum(ends)


def trips(rounds: Integer, nest: Sequence[tuple[Counter, Integer]]) -> list[int]:
    """A loop's rounds each time that it runs. `nest` has the steps and rounds of those round it."""

    def value(number: Integer, steps: dict[Counter, int]) -> int:
        if isinstance(number, int):
            return number
        return number.constant + sum(n * entry(own, steps) for own, n in number.multiples)

    def entry(counter: Counter, steps: dict[Counter, int]) -> int:
        if counter.table is None:
            return steps.get(counter, counter.least)
        return counter.table[0][value(counter.table[1], steps)]

    runs: list[dict[Counter, int]] = [{}]
    for step, passes in nest:
        runs = [steps | {step: n} for steps in runs for n in range(value(passes, steps))]
    return [value(rounds, steps) for steps in runs]


def fixed(number: Integer) -> int:
    if isinstance(number, Moving):
        raise MustUnrollError
    return number
