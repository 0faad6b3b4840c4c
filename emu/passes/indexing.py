"""Pass: turn NumPy's indexing into gathers and scatters on the grid, and choose where they work.

A small table is copied to every core, where it is read at no distance. A few requests are made by
all cores together. A long vector is taken as spread. Anything else travels as its indices say.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from emu.ir.composites import FEW_REQUESTS, Order, Pick, Select, Update
from emu.ir.coordinates import Coordinate, Digit
from emu.ir.lookups import Overwrite, Scatter
from emu.ir.program import Program
from emu.ir.spreading import LONG, ON_ONE_CORE, spread_over
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes import sorts
from emu.passes.lookups import (
    Fixed,
    Index,
    Lookups,
    index_kernel,
    known_displacements,
    neutral,
    without_identities,
)
from emu.passes.rewriting import Target, rewrite
from precision.formats import INT32
from precision.kernel.functions import cast, index
from precision.kernel.graph import Op, Operation, Triple, triple
from precision.kernel.value import Value, choose

_SMALL_TABLE = 1024  # The most points that each core holds a copy of.
# More than `_VERY_FEW` requests are few only if each names one point, of so many times as many.
_VERY_FEW, _FEW_BESIDE = 64, 16

Indices = dict[int, Variable]


def expand_indexing(program: Program, target: Target) -> Program:
    """All but the indexing that suits any form of its vector, which waits until that is chosen."""

    def rule(statement: Statement) -> list[Statement]:
        if isinstance(statement, Select | Update) and not statement.suits_any_form:
            return _Indexer(statement, target).expand()
        return sorts.expand(statement, target) if isinstance(statement, Order) else [statement]

    return rewrite(program, rule)


def expand_other_indexing(program: Program, target: Target) -> Program:
    def rule(statement: Statement) -> list[Statement]:
        is_left = isinstance(statement, Select | Update)
        return (
            _Indexer(statement, replace(target, spreading=ON_ONE_CORE)).expand()
            if is_left
            else [statement]
        )

    return rewrite(program, rule)


class _Indexer(Lookups):
    """`array` and `selection` are the indexed array and its named points, as cores hold them."""

    def __init__(self, statement: Statement, target: Target) -> None:
        super().__init__(statement)
        assert isinstance(statement, Select | Update)
        self.statement, self.target = statement, target
        given, wanted = statement.reads[0], Variable.new(statement.shape, INT32)
        self.selection, self.count = self._spread(wanted), wanted.size
        given_arrays = statement.reads[len(statement.reads) - statement.array_count :]
        self.arrays = [self._beside_selection(array) for array in given_arrays]
        self.array = self._spread(given)
        is_small = (
            given.size <= min(_SMALL_TABLE, wanted.size)
            and given.grid[1:] != (1, 1)
            and not given.length
        )
        is_overwritten = isinstance(statement, Update) and statement.operation is None
        self.is_copied = is_small and not is_overwritten and self._crosses_cores()
        if self.is_copied:
            self.array = Variable.new((given.size, 1, 1), given.format)
        if self.array is not given:
            self.array = self.reshaped(given, self.array)

    def expand(self) -> list[Statement]:
        return (
            self._update(self.statement.operation)
            if isinstance(self.statement, Update)
            else self._select()
        )

    def _select(self) -> list[Statement]:
        grid, formulas = self.selection.grid, self._formulas()
        formulas = {axis: own for axis, own in formulas.items() if self.array.grid[axis] > 1}
        indices = self.indices(formulas, grid)
        known = known_displacements(formulas, self.array.grid, grid)
        if known is None and (requests := self._if_few(indices)):
            found = self.gather(self.array, self._along_z(indices, requests))
            numbers = self.indices({0: Index(Coordinate(0, (Digit.flat(requests),)))}, requests)
            found = self.gather(found, numbers, known_displacements({}, grid, grid))
        else:
            found = self.gather(self.array, indices, known, self.count)
        return self._finish(self.broadcast(found, grid))

    def _update(self, operation: Operation | None) -> list[Statement]:
        grid, formulas = self.selection.grid, self._formulas()
        indices = self.indices(formulas, grid)
        known = known_displacements(formulas, self.array.grid, grid)
        values = self._beside_selection(self.statement.reads[1])
        if requests := self._if_few(indices):
            indices, values = self._along_z(indices, requests), self._listed(values, requests)
            known = None
        count = self.count if self.count < self.selection.size else None
        reads = (self.array, values, *(indices[axis] for axis in sorted(indices)))
        common = {"axes": tuple(sorted(indices)), "displacements": known, "count": count}
        statement = Overwrite(reads, (replace(self.array),), **common)  # type: ignore[arg-type]
        if operation is not None:
            blank = neutral(operation, self.target.checks)
            values = self.without_padding(values, grid, self.count, blank)
            reads = (self.array, values, *reads[2:])
            scatter = Scatter(reads, statement.writes, operation, **common)  # type: ignore[arg-type]
            return self._finish(self.builder.emit(scatter)[0])
        if not self.target.is_host and _spanned(statement, (1, 2)):
            return self._finish(self._by_winners(statement))
        return self._finish(self.builder.emit(statement)[0])

    def _finish(self, result: Variable) -> list[Statement]:
        (wanted,) = self.statement.writes
        return self.finish(result if result.grid == wanted.grid else self.reshaped(result, wanted))

    def _spread(self, variable: Variable) -> Variable:
        is_long = len(variable.axes) == 1 and variable.size > LONG
        plane = self.target.spreading.plane(variable.size) if is_long else (1, 1)
        return spread_over(variable, plane) if plane[0] > 1 else variable

    def _beside_selection(self, variable: Variable) -> Variable:
        is_spread = self.selection.length and variable.size > 1
        return self.reshaped(variable, self._spread(variable)) if is_spread else variable

    def _crosses_cores(self) -> bool:
        """Whether values decide where requests go, and they are not all the same."""
        is_varied = any(array.grid[1:] != (1, 1) for array in self.arrays)
        return is_varied and not self.target.is_host

    def _formulas(self) -> dict[int, Index]:
        """For each axis of the array's grid: the place along it of each point of the selection."""
        extents, picks = self.statement.reads[0].extents, self.statement.picks
        merged = (
            len(extents)
            if self.array.length or self.array.grid[0] == self.array.size
            else len(extents) - 2
        )
        flat = self._merged(picks[: max(0, merged)], extents)
        if self.array.length:
            width = self.array.grid[2]
            parts = {
                1: replace(flat.formula, divisor=width),
                2: replace(flat.formula, modulus=width),
            }
            return {axis: Index(formula, flat.arrays) for axis, formula in parts.items()}
        formulas = {0: flat} if merged > 0 else {}
        for own in range(max(0, merged), len(extents)):
            formulas[own + 3 - len(extents)] = self._merged(picks[own : own + 1], extents[own:])
        return without_identities(formulas, self.array.grid, self.selection.grid)

    def _merged(self, picks: Sequence[Pick], extents: Sequence[int]) -> Index:
        """The row-major number of a point, among the first axes of an array."""
        formula, arrays = Coordinate(), list[Variable]()
        for pick, extent in zip(picks, extents, strict=False):
            own = Coordinate(pick.start)
            if pick.array is not None:
                own, arrays = Coordinate(arrays=((extent, 1),)), [*arrays, self.arrays[pick.array]]
            elif pick.axis is not None:
                digit = Digit.along(self.selection, pick.axis)
                if pick.is_inverse:
                    own = Coordinate(
                        0, (replace(digit, shift=-pick.start, repeats=pick.step, limit=extent),)
                    )
                else:
                    own = Coordinate(pick.start, (replace(digit, factor=pick.step),))
            formula = formula.scaled(extent) + own
        return Index(formula, tuple(arrays), is_bare=len(picks) == len(arrays) == 1)

    def _if_few(self, indices: Indices) -> Triple | None:
        """The grid of the requests, if every core had better go through all of them."""
        requests = triple(map(max, (1, 1, 1), (1, 1, 1), *(own.grid for own in indices.values())))
        held = self.array.grid
        has_payload_only = all(
            axis in indices or held[axis] == 1 or (axis and requests[axis] == 1)
            for axis in range(3)
        )
        count, size = math.prod(requests), self.array.size
        is_sparse = self.count == count <= FEW_REQUESTS and _FEW_BESIDE * count <= size
        is_few = is_sparse or (count <= _VERY_FEW and self.count <= size)
        return requests if is_few and has_payload_only and self._crosses_cores() else None

    def _along_z(self, indices: Indices, requests: Triple) -> Indices:
        grid = (math.prod(requests), 1, 1)
        return {
            axis: self.broadcast(self._listed(own, requests), grid) for axis, own in indices.items()
        }

    def _listed(self, variable: Variable, requests: Triple) -> Variable:
        """With what belongs to each request on a level of its own."""
        count = math.prod(requests)
        formulas = {
            axis: Index(
                Coordinate(0, (Digit.flat((count, 1, 1), math.prod(requests[axis + 1 :]), n),))
            )
            for axis, n in enumerate(requests)
            if n > 1 and variable.grid[axis] > 1
        }
        known = known_displacements({}, requests, requests)
        return self.gather(variable, self.indices(formulas, (count, 1, 1)), known)

    def _by_winners(self, overwrite: Overwrite) -> Variable:
        """Each point learns the number of the last request that names it, and fetches its value."""
        array, values, *indices = overwrite.reads
        requests, held = overwrite.requests, array.grid
        grid = triple(
            n if axis in overwrite.axes or requests[axis] > 1 else 1 for axis, n in enumerate(held)
        )
        (numbers,) = self.indices(
            {0: Index(Coordinate(0, (Digit.flat(requests),)))}, requests
        ).values()
        numbers = self.without_padding(
            numbers, requests, overwrite.count or math.prod(requests), -1
        )
        (nobody,) = self.kernel(_nobody, grid)
        (winners,) = self.builder.emit(
            Scatter(
                (nobody, numbers, *indices),
                (replace(nobody),),
                Operation(Op.MAX, INT32),
                axes=overwrite.axes,
                displacements=overwrite.displacements,
                count=overwrite.count,
            )
        )
        sources = {
            axis: self.kernel(_winners_place, grid, winners, axis, requests, grid[axis])[0]
            for axis in _spanned(overwrite, range(3))
            if values.grid[axis] > 1
        }
        return self.kernel(_overwritten, held, winners, self.gather(values, sources), array)[0]


def _spanned(overwrite: Overwrite, axes: Sequence[int]) -> list[int]:
    """Which of `axes` have several requests that may name the same point."""
    held, requests = overwrite.reads[0].grid, overwrite.requests
    return [n for n in axes if requests[n] > 1 and (n in overwrite.axes or held[n] == 1)]


@index_kernel
def _nobody() -> Value:
    return cast(-1, "int32")


@index_kernel
def _winners_place(winners: Value, axis: Fixed, requests: Fixed, extent: Fixed) -> Value:
    """A point that nothing names asks for the request nearest to it, which adds no traffic."""
    own, count = axis.value, requests.value[axis.value]
    place = winners // math.prod(requests.value[own + 1 :]) % count
    nearest = index(own) * max(1, count // extent.value) // math.ceil(extent.value / count)
    return choose(winners >= 0, place, nearest)


@index_kernel
def _overwritten(winners: Value, new: Value, old: Value) -> Value:
    return choose(winners >= 0, new, old)
