"""The backend through which splitting and Ozaki's schemes are recorded on a device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING

from emu.api.recording import reductions
from emu.api.recording.matrices import Multiplier
from emu.ir.trees import Tree
from emu.ir.variable import Variable
from precision.formats import F32, F64, float_format
from precision.kernel.functions import arithmetic, cast
from precision.kernel.graph import Op
from precision.kernel.value import Value
from precision.matrix_engine import Engine
from precision.products import wide
from precision.products.backend import EXACT_IN_A_WORD, word_kernel, words_for
from precision.products.units import MatrixUnit

if TYPE_CHECKING:
    from emu.api.array import Array

_EXACT_IN_F64 = 1 << F64.precision


class DeviceBackend:
    """Every unit of a device so far adds up in f32: a term at a time, or as a matrix engine."""

    def __init__(
        self, multiplier: Multiplier, unit: MatrixUnit, reduction: str = "two-phase"
    ) -> None:
        self._multiplier, self._recorder = multiplier, multiplier.recorder
        self._unit, self._tree = unit, Tree(reduction)
        self.holds = F32.name if unit.has_integers else unit.operands

    def largest(self, matrix: Array, axis: int) -> Array:
        return self._reduced(Op.MAX, matrix, axis)

    def total(self, matrix: Array, axis: int) -> Array:
        return self._reduced(Op.ADD, matrix, axis)

    def number(self, matrix: Array) -> float:
        return float(matrix)

    def product(self, left: Array, right: Array) -> Array:
        return self._product(left, right, F32.name, self._multiplier.engine)

    def rough_product(self, left: Array, right: Array, format: str) -> Array:
        return self._product(left, right, format, None)

    def cuts_in_two(self, left: Variable, right: Variable, largest: int) -> bool:
        """Whether an exact product of these shapes, with entries up to `largest`, takes two."""
        left, right = (replace(each, format=float_format(self.holds)) for each in (left, right))
        is_beyond = self._unit.exact_up_to is not None and largest > self._unit.exact_up_to
        return is_beyond and self._multiplier.on_engine(left, right, F32) is not None

    def exact_sum(self, pairs: Sequence[tuple[Array, Array]], largest: int) -> tuple[Array, ...]:
        left, right = map(self._recorder.operand, pairs[0])
        depth = left.shape[1]
        count = range(words_for(len(pairs) * depth * largest**2))
        on_the_right = largest
        if self.cuts_in_two(left, right, largest):
            # The right entries get two digits, small enough to make up for the left ones' size.
            on_the_right = (self._unit.largest_whole + 1) ** 2 // 4 >> (largest.bit_length() - 1)
            base = 2.0 * on_the_right
            assert largest <= base * on_the_right
            pairs = [(a, digit) for a, b in pairs for digit in _two_digits(b, base, self.holds)]
        bits = ((each - 1).bit_length() for each in (largest, on_the_right))
        engine = self._multiplier.engine and self._multiplier.engine.exact_for(*bits)
        parts = (words for a, b in pairs for words in self._exact_parts(a, b, largest, engine))
        return reduce(lambda total, words: _added(total, words, count), parts)

    def _product(self, left: Array, right: Array, format: str, engine: Engine | None) -> Array:
        factors = self._recorder.operand(left), self._recorder.operand(right)
        multiplier = replace(self._multiplier, engine=engine)
        return self._recorder.handle(multiplier.multiply(*factors, float_format(format)))

    def _exact_parts(
        self, left: Array, right: Array, largest: int, engine: Engine | None
    ) -> Iterator[tuple[Array, ...]]:
        """The shared axis is cut wherever a sum might outgrow f32. The host has f64 for that."""
        depth, terms = left.shape[1], EXACT_IN_A_WORD // largest**2
        if depth <= terms:
            yield (self._product(left, right, F32.name, engine),)
        elif self._recorder.runner.family is None and depth * largest**2 <= _EXACT_IN_F64:
            words = range(words_for(depth * largest**2))
            yield _in_words(self.rough_product(left, right, F64.name), words)
        else:
            length = -(-depth // -(-depth // terms))
            for first in range(0, depth, length):
                part = slice(first, first + length)
                yield (self._product(left[:, part], right[part], F32.name, engine),)

    def _reduced(self, op: Op, matrix: Array, axis: int) -> Array:
        recorder, tree = self._recorder, self._tree
        terms = recorder.operand(matrix)
        return recorder.handle(reductions.reduce(recorder, op, terms, axis, True, tree, True))


@word_kernel
def _added(total: Sequence[Value], terms: Sequence[Value], count: range) -> tuple[Value, ...]:
    return tuple(wide.distilled(wide.accumulated(total, terms, len(count))))


@word_kernel
def _two_digits(number: Value, base: Value, format: str) -> tuple[Value, Value]:
    """The nearest multiple of `base`, and what is left."""
    rounder = base * wide.ROUNDER
    high = (number + rounder) - rounder
    return cast(high, format), cast(number - high, format)


@word_kernel
def _in_words(rest: Value, count: range) -> tuple[Value, ...]:
    words = []
    with arithmetic(F64.name):
        for _ in count:
            words.append(cast(rest, F32.name))
            rest = rest - words[-1]
    return tuple(words)
