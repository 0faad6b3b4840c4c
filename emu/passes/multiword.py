"""Pass: split arrays that take several f32 words a value into one array for each word.

f32x2 has a high and a low word. On a machine without f64, an f64 array has the words of its
significand and then an exponent. Such an array can be moved, converted, and multiplied by Ozaki's
schemes, which are expanded here because they compute on the words.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.boundaries import Boundary
from emu.ir.builder import Builder, variable_of
from emu.ir.composites import EmulatedMatmul
from emu.ir.host_values import to_format
from emu.ir.operations import Apply, KernelStatement, Load, Repeat, Source, Store, Swap
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.emulated_products import by_ozaki, multiplier_for
from emu.passes.rewriting import Target, builder_for, rewrite
from precision import pairs
from precision.arrays import real_array
from precision.formats import F32, F32X2, F64
from precision.kernel import double_single
from precision.kernel.graph import Op
from precision.products import on_host
from precision.products.wide import Wide, rounded_product
from waferio.errors import NonFiniteError, WaferbenchError

Values = NDArray[Any]
Words = tuple[Variable, ...]


def split_words(program: Program, target: Target) -> Program:
    splitter = _Splitter(program, target)
    split = rewrite(program, splitter.split)
    words = {whole: own for whole, own in splitter.words.items() if whole in program.outputs}
    outputs = program.outputs.difference(words).union(*words.values())
    return replace(split, outputs=outputs, words=words, methods=tuple(splitter.methods))


def is_emulated_f64(variable: Variable, target: Target) -> bool:
    return variable.format == F64 and not target.is_host


def as_number(builder: Builder, variable: Variable, words: Words, target: Target) -> Wide:
    """A variable's words, as the kernels of `precision.products` take them."""
    operands = tuple(map(builder.operand, words))
    return (
        Wide(operands[:-1], operands[-1]) if is_emulated_f64(variable, target) else Wide(operands)
    )


def require_f64_unused(statement: Statement, target: Target) -> None:
    """Refuse arithmetic in f64 on a machine that lacks it."""
    computed = (
        statement.writes if statement.converts_operands else statement.reads + statement.writes
    )
    if not any(is_emulated_f64(variable, target) for variable in computed):
        return
    only_holds = statement.is_transfer or statement.only_moves or _copies_f64(statement)
    is_ozaki = isinstance(statement, EmulatedMatmul) and statement.is_ozaki
    if not (only_holds or is_ozaki or isinstance(statement, Repeat)):
        raise WaferbenchError(
            f"{target.name} has no f64, so such an array can only be moved, or "
            "multiplied by Ozaki's schemes. Convert it to f32 or f32x2, or use --machine host."
        )


class _Splitter:
    def __init__(self, program: Program, target: Target) -> None:
        self._target, self.words = target, dict(program.words)
        self.methods = list(program.methods)

    def words_of(self, *variables: Variable) -> Words:
        for variable in variables:
            if variable in self.words:
                continue
            if variable.format == F32X2:
                edges = (tuple(_word_at_edge(b, n) for b in variable.boundaries) for n in range(2))
                self.words[variable] = tuple(
                    replace(variable, format=F32, boundaries=own) for own in edges
                )
            elif is_emulated_f64(variable, self._target):
                self.words[variable] = _f32_words(variable, on_host.F64_WORDS)
        return tuple(word for v in variables for word in self.words.get(v, (v,)))

    def split(self, statement: Statement) -> Iterable[Statement]:
        target = self._target
        if isinstance(statement, Repeat):
            return [self._loop(statement)]
        if isinstance(statement, EmulatedMatmul):
            return self._split_all(self._ozaki(statement))
        reads_f64 = any(is_emulated_f64(variable, target) for variable in statement.reads)
        if reads_f64 and statement.converts_operands:
            return self._split_all(self._conversion(statement))
        if isinstance(statement, KernelStatement) and double_single.has_pairs(statement.graph):
            graph, numbers = statement.graph, double_single.numbers_in_words(statement.numbers)
            statement = replace(statement, graph=double_single.in_words(graph), numbers=numbers)
        variables = statement.reads + statement.writes
        if not any(v.format == F32X2 or is_emulated_f64(v, target) for v in variables):
            return [statement]
        if statement.only_moves or _copies_f64(statement):
            return self._moved(statement)
        require_f64_unused(statement, target)
        if isinstance(statement, Load) and statement.source:
            source = partial(_split_values, statement.source, statement.writes[0], target.checks)
            statement = replace(statement, source=source)
        elif isinstance(statement, Store):
            statement = replace(statement, sink=self._joining_sink(statement))
        reads, writes = self.words_of(*statement.reads), self.words_of(*statement.writes)
        return [replace(statement, reads=reads, writes=writes)]

    def _split_all(self, statements: Iterable[Statement]) -> Iterator[Statement]:
        return (new for statement in statements for new in self.split(statement))

    def _loop(self, loop: Repeat) -> Repeat:
        parts = loop.initial, loop.carried, loop.returned, loop.writes
        initial, carried, returned, writes = (self.words_of(*part) for part in parts)
        if not len(initial) == len(carried) == len(returned):
            raise WaferbenchError(
                f"{loop.line}: a product with one term, or of over 53 bits, is held in more words "
                "than a loop's f64 state has. "
                'Give it accumulate="f32x2", and start from that format.'
            )
        return replace(loop, initial=initial, carried=carried, returned=returned, writes=writes)

    def _ozaki(self, product: EmulatedMatmul) -> list[Statement]:
        multiplier = multiplier_for(product, self._target)
        builder, wanted = multiplier.builder, product.writes
        numbers = [self._number(builder, factor) for factor in product.reads]
        totals, figures = by_ozaki(multiplier, product, numbers)
        self.methods.append((product.line, figures))
        parts = [self._rounded(builder, *pair) for pair in zip(totals, wanted, strict=True)]
        return builder.finish([builder.with_axes(part, wanted[0].axes) for part in parts], wanted)

    def _rounded(self, builder: Builder, total: Wide, wanted: Variable) -> Variable:
        """A product's total, as a matrix in the format of the `wanted` result."""
        if not is_emulated_f64(wanted, self._target):
            through = F64 if self._target.is_host else F32X2
            return variable_of(rounded_product(total, wanted.format.name, through.name))
        matrix = wanted if wanted.axes == (1, 2) else replace(wanted, axes=(1, 2))
        self.words[matrix] = tuple(map(variable_of, (*total.words, total.exponent)))
        return matrix

    def _conversion(self, statement: Statement) -> list[Statement]:
        """From f64 in words, to the format of what the statement writes."""
        builder, (source,), (result,) = builder_for(statement), statement.reads, statement.writes
        if result.format == F64:
            self.words[result] = self.words_of(source)
            return []
        rounded = rounded_product(self._number(builder, source), result.format.name, F32X2.name)
        return builder.finish([variable_of(rounded)], [result])

    def _number(self, builder: Builder, variable: Variable) -> Wide:
        return as_number(builder, variable, self.words_of(variable), self._target)

    def _moved(self, statement: Statement) -> list[Statement]:
        for source, result in zip(statement.reads, statement.writes, strict=False):
            if is_emulated_f64(source, self._target):
                self.words[result] = _f32_words(result, len(self.words_of(source)))
        reads, writes = self.words_of(*statement.reads), self.words_of(*statement.writes)
        if isinstance(statement, Apply):
            return [replace(Apply.copy(reads, writes), origin=statement.origin)]
        if isinstance(statement, Swap):  # It alone moves several arrays at once.
            return [replace(statement, reads=reads, writes=writes)]
        # Indices have one word, which serves for all.
        operands = zip(*map(cycle, map(self.words_of, statement.reads)), strict=False)
        words = zip(operands, writes, strict=False)
        return [replace(statement, reads=own, writes=(write,)) for own, write in words]

    def _joining_sink(self, store: Store) -> Callable[..., None]:
        """A sink of words, which gives whole values to the store's own."""
        of_pair = _as_records if store.is_checkpoint else pairs.join  # Records lose no bit.
        joiners: list[Callable[..., Values]] = [
            partial(_as_f64, self._target.checks)
            if is_emulated_f64(v, self._target)
            else of_pair
            if v.format == F32X2
            else np.asarray
            for v in store.reads
        ]
        counts, whole_sink = [len(self.words_of(v)) for v in store.reads], store.sink
        assert whole_sink is not None

        def sink(rows: slice, *slabs: Values) -> None:
            words = iter(slabs)
            whole_sink(rows, *(f(*islice(words, n)) for f, n in zip(joiners, counts, strict=True)))

        return sink


def _f32_words(variable: Variable, count: int) -> Words:
    return tuple(replace(variable, format=F32) for _ in range(count))


def _copies_f64(statement: Statement) -> bool:
    if not isinstance(statement, Apply) or len(statement.reads) != 1 or len(statement.writes) != 1:
        return False
    is_alike = statement.reads[0].grid == statement.writes[0].grid
    return is_alike and all(n.op is Op.INPUT and n.format == F64 for n in statement.graph.nodes)


def _word_at_edge(boundary: Boundary, word: int) -> Boundary:
    return replace(boundary, value=float(pairs.split(boundary.value)[word]))


def _split_values(
    source: Source, variable: Variable, checks: bool, box: tuple[slice, ...]
) -> Values:
    given: Any = source(box)
    if getattr(given, "dtype", None) == pairs.PAIR_DTYPE:
        return np.stack([given["high"], given["low"]])
    values = real_array(given)
    if variable.format == F64:
        return np.stack(on_host.f64_words(to_format(values, F64, checks)))
    high, low = pairs.split(values)
    return np.stack([np.where(np.isfinite(high), high, values), low])  # A refusal names the value.


def _as_f64(checks: bool, *words: Values) -> Values:
    values = on_host.f64_of_words(words)
    if checks and not np.isfinite(values).all():
        raise NonFiniteError("Non-finite values: a product overflows f64. Scale the matrices.")
    return values


def _as_records(high: Values, low: Values) -> Values:
    records = np.empty(high.shape, pairs.PAIR_DTYPE)
    records["high"], records["low"] = high, low
    return records
