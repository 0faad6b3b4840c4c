"""The backend through which splitting and Ozaki's schemes emit statements."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from emu.ir.builder import Operand, variable_of
from emu.ir.operations import IndexMap, Reduce
from emu.ir.trees import Tree
from emu.ir.variable import Variable
from emu.passes.multiplier import Multiplier
from precision.formats import F32, F64, float_format
from precision.kernel.functions import arithmetic, cast
from precision.kernel.graph import Op
from precision.kernel.value import Value
from precision.matrix_engine import Engine
from precision.products import wide
from precision.products.backend import EXACT_IN_A_WORD, word_kernel, words_for
from precision.products.units import MatrixUnit

_EXACT_IN_F64 = 1 << F64.precision


class ProductBackend:
    """A `precision.products.Backend` whose unit adds up in f32: by terms, or as a matrix engine."""

    def __init__(
        self, multiplier: Multiplier, unit: MatrixUnit, reduction: str = "two-phase"
    ) -> None:
        self._multiplier, self._builder = multiplier, multiplier.builder
        self._unit, self._tree = unit, Tree(reduction)
        self.holds = F32.name if unit.has_integers else unit.operands

    def largest(self, matrix: Operand, axis: int) -> Operand:
        return self._reduced(Op.MAX, matrix, axis)

    def total(self, matrix: Operand, axis: int) -> Operand:
        return self._reduced(Op.ADD, matrix, axis)

    def product(self, left: Operand, right: Operand) -> Operand:
        return self._product(left, right, F32.name, self._multiplier.engine)

    def rough_product(self, left: Operand, right: Operand, format: str) -> Operand:
        return self._product(left, right, format, None)

    def cuts_in_two(self, left: Variable, right: Variable, largest: int) -> bool:
        """Whether an exact product of these shapes, with entries up to `largest`, takes two."""
        left, right = (replace(v, format=float_format(self.holds)) for v in (left, right))
        is_beyond = self._unit.exact_up_to is not None and largest > self._unit.exact_up_to
        return is_beyond and self._multiplier.on_engine(left, right, F32) is not None

    def exact_sum(
        self, pairs: Sequence[tuple[Operand, Operand]], largest: int
    ) -> tuple[Operand, ...]:
        left, right = map(variable_of, pairs[0])
        depth = left.shape[1]
        count = range(words_for(len(pairs) * depth * largest**2))
        on_the_right = largest
        if self.cuts_in_two(left, right, largest):
            # The right entries get two digits, small enough to make up for the left ones' size.
            on_the_right = (self._unit.largest_whole + 1) ** 2 // 4 >> (largest.bit_length() - 1)
            base = 2.0 * on_the_right
            assert largest <= base * on_the_right
            pairs = [(a, digit) for a, b in pairs for digit in _two_digits(b, base, self.holds)]
        bits = ((bound - 1).bit_length() for bound in (largest, on_the_right))
        engine = self._multiplier.engine and self._multiplier.engine.exact_for(*bits)
        parts = (words for a, b in pairs for words in self._exact_parts(a, b, largest, engine))
        return reduce(lambda total, words: _added(total, words, count), parts)

    def _product(
        self, left: Operand, right: Operand, format: str, engine: Engine | None
    ) -> Operand:
        factors = variable_of(left), variable_of(right)
        multiplier = replace(self._multiplier, engine=engine)
        return self._builder.operand(multiplier.multiply(*factors, float_format(format)))

    def _exact_parts(
        self, left: Operand, right: Operand, largest: int, engine: Engine | None
    ) -> Iterator[tuple[Operand, ...]]:
        """The shared axis is cut wherever a sum might outgrow f32. The host has f64 for that."""
        depth, terms = left.shape[1], EXACT_IN_A_WORD // largest**2
        if depth <= terms:
            yield (self._product(left, right, F32.name, engine),)
        elif self._multiplier.moves.target.is_host and depth * largest**2 <= _EXACT_IN_F64:
            words = range(words_for(depth * largest**2))
            yield _in_words(self.rough_product(left, right, F64.name), words)
        else:
            length = -(-depth // -(-depth // terms))
            for first in range(0, depth, length):
                part = first, min(length, depth - first)
                factors = self._part(left, 2, *part), self._part(right, 1, *part)
                yield (self._product(*factors, F32.name, engine),)

    def _part(self, matrix: Operand, axis: int, first: int, count: int) -> Operand:
        points = IndexMap(first)
        return self._builder.operand(self._builder.sliced(variable_of(matrix), axis, count, points))

    def _reduced(self, op: Op, matrix: Operand, axis: int) -> Operand:
        builder, terms = self._builder, variable_of(matrix)
        operation, result = builder.operation(op, terms.format), terms.collapsed(1 + axis, True)
        builder.emit(Reduce((terms,), (result,), operation, 1 + axis, self._tree))
        return builder.operand(result)


@word_kernel
def _added(total: Sequence[Value], terms: Sequence[Value], count: range) -> tuple[Value, ...]:
    return tuple(wide.distilled(wide.accumulated(total, terms, len(count))))


@word_kernel
def _two_digits(number: Value, base: Value, format: str) -> tuple[Value, Value]:
    """Split a number into the nearest multiple of `base`, and the rest."""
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
