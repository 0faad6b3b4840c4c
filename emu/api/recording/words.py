"""Arrays that take several f32 words a value, and statements rewritten for those words.

That is f32x2, and f64 on a machine that lacks it. There f64 can be moved, and multiplied by
Ozaki's schemes, but no kernel can compute with it. The runner sees words only.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.boundaries import Boundary
from emu.ir.host_values import to_format
from emu.ir.operations import Apply, Load, Rearrangement, Source, Statement, Store, Swap
from emu.ir.variable import Variable
from emu.plan.tasks import copy_graph
from emu.targets.common.family import Family
from precision import pairs
from precision.arrays import real_array
from precision.formats import F32, F32X2, F64
from precision.kernel import double_single
from precision.kernel.graph import Op
from precision.products import on_host
from waferio.errors import NonFiniteError, WaferbenchError

Values = NDArray[Any]

CANNOT_PROFILE = (
    "A profile cannot follow {}, which computes its own rounding errors on purpose. Leave out "
    "--profile, or profile a plain format and method."
)


class Words:
    """With `checks`, values that the words cannot hold stop the run."""

    def __init__(self, family: Family | None, checks: bool) -> None:
        self._family, self._checks = family, checks
        self._words: weakref.WeakKeyDictionary[Variable, tuple[Variable, ...]]
        self._words = weakref.WeakKeyDictionary()

    def holds_f64(self, variable: Variable) -> bool:
        """Whether it is a significand in several words, and then an exponent."""
        return variable.format == F64 and self._family is not None

    def of(self, *variables: Variable) -> tuple[Variable, ...]:
        return tuple(word for each in variables for word in self._of(each))

    def assign(self, variable: Variable, words: Iterable[Variable]) -> None:
        self._words[variable] = tuple(words)

    def rewritten(self, statement: Statement) -> Sequence[Statement]:
        """A loop is recorded in words already."""
        variables = (*statement.reads, *statement.writes)
        if isinstance(statement, Apply) and double_single.has_pairs(statement.graph):
            graph, numbers = statement.graph, double_single.numbers_in_words(statement.numbers)
            statement = replace(statement, graph=double_single.in_words(graph), numbers=numbers)
        if not any(each.format == F32X2 or self.holds_f64(each) for each in variables):
            return [statement]
        if isinstance(statement, Load) and statement.source:
            source = partial(_split, statement.source, statement.writes[0], self._checks)
            return [replace(statement, writes=self.of(*statement.writes), source=source)]
        if isinstance(statement, Store):
            return [self._stored(statement, pairs.join)]
        if isinstance(statement, Rearrangement) or _only_copies(statement):
            return self._moved(statement)
        if self._family is not None and any(map(self.holds_f64, variables)):
            raise WaferbenchError(
                f"{self._family.name} has no f64, so such an array can only be moved, or "
                "multiplied by Ozaki's schemes. Convert it to f32 or f32x2, or use --machine host."
            )
        ends: dict[str, Any] = {
            "reads": self.of(*statement.reads),
            "writes": self.of(*statement.writes),
        }
        return [replace(statement, **ends)]

    def saved(self, statement: Store) -> Store:
        """As `rewritten`, but f32x2 reaches the sink as records of both words."""
        return self._stored(statement, _as_records)

    def _stored(self, statement: Store, of_pair: Callable[..., Values]) -> Store:
        joiners: list[Callable[..., Values]] = [
            self._as_f64 if self.holds_f64(x) else of_pair if x.format == F32X2 else np.asarray
            for x in statement.reads
        ]
        counts, whole_sink = [len(self.of(each)) for each in statement.reads], statement.sink
        assert whole_sink is not None

        def sink(rows: slice, *slabs: Values) -> None:
            words = iter(slabs)
            whole_sink(rows, *(f(*islice(words, n)) for f, n in zip(joiners, counts, strict=True)))

        return replace(statement, reads=self.of(*statement.reads), sink=sink)

    def _of(self, variable: Variable) -> tuple[Variable, ...]:
        if variable.format == F32X2 and variable not in self._words:
            edges = (tuple(_word_at_edge(x, n) for x in variable.boundaries) for n in range(2))
            self.assign(variable, (replace(variable, format=F32, boundaries=x) for x in edges))
        if self.holds_f64(variable) and variable not in self._words:
            self.assign(variable, (replace(variable, format=F32) for _ in range(on_host.F64_WORDS)))
        return self._words.get(variable, (variable,))

    def _moved(self, statement: Any) -> list[Statement]:
        for source, target in zip(statement.reads, statement.writes, strict=True):
            if self.holds_f64(source):
                self.assign(target, (replace(target, format=F32) for _ in self.of(source)))
        reads, writes = self.of(*statement.reads), self.of(*statement.writes)
        if isinstance(statement, Apply):
            graph = copy_graph(tuple(each.format for each in reads))
            return [replace(statement, graph=graph, reads=reads, writes=writes)]
        if isinstance(statement, Swap):
            return [replace(statement, reads=reads, writes=writes)]
        return [
            replace(statement, reads=(a,), writes=(b,)) for a, b in zip(reads, writes, strict=True)
        ]

    def _as_f64(self, *words: Values) -> Values:
        values = on_host.f64_of_words(words)
        if self._checks and not np.isfinite(values).all():
            raise NonFiniteError("Non-finite values: a product overflows f64. Scale the matrices.")
        return values


def _only_copies(statement: Statement) -> bool:
    """An f64 array, as when it is shown with other axes."""
    if type(statement) is not Apply or len(statement.reads) != 1 or len(statement.writes) != 1:
        return False
    is_alike = statement.reads[0].grid == statement.writes[0].grid
    return is_alike and all(x.op is Op.INPUT and x.format == F64 for x in statement.graph.nodes)


def _word_at_edge(boundary: Boundary, word: int) -> Boundary:
    return replace(boundary, value=float(pairs.split(boundary.value)[word]))


def _split(source: Source, variable: Variable, checks: bool, box: tuple[slice, ...]) -> Values:
    given: Any = source(box)
    if getattr(given, "dtype", None) == pairs.PAIR_DTYPE:
        return np.stack([given["high"], given["low"]])
    values = real_array(given)
    if variable.format == F64:
        return np.stack(on_host.f64_words(to_format(values, F64, checks)))
    high, low = pairs.split(values)
    return np.stack([np.where(np.isfinite(high), high, values), low])  # A refusal names the value.


def _as_records(high: Values, low: Values) -> Values:
    records = np.empty(high.shape, pairs.PAIR_DTYPE)
    records["high"], records["low"] = high, low
    return records
