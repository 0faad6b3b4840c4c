"""Pass: spread long vectors over the rows of cores too, and those that meet a sparse matrix.

Vectors that kernels and loops connect have one form. They are spread unless that would take more
reshapes than it saves, as when they also meet a dense matrix.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.boundaries import Edge
from emu.ir.composites import Indexing, Matmul, Reshape, Update
from emu.ir.lookups import CheckIndex
from emu.ir.operations import Apply, Load, Reduce, Repeat, Sink, Source, Store, Take
from emu.ir.program import Program
from emu.ir.spreading import LONG, ON_ONE_CORE, Plane, Spreading, spread_over
from emu.ir.statement import Statement, walk
from emu.ir.trees import ALGORITHMS, tree_for
from emu.ir.variable import Variable
from emu.passes.lookups import Lookups, neutral
from emu.passes.rewriting import Target, builder_for
from emu.passes.spread_kernels import on_rows
from precision.formats import HeldBlock
from precision.kernel.functions import arithmetic
from precision.kernel.graph import Op
from precision.kernel.trace import LibraryKernel
from precision.kernel.value import Value
from waferio.errors import WaferbenchError

_LOOP_WEIGHT = 16  # A reshape in a loop counts as so many outside it.


def spread_vectors(program: Program, target: Target) -> Program:
    if target.spreading == ON_ONE_CORE or not _has_work(program):
        return program
    spreader = _Spreader(program, _Groups(program, target.spreading), target)
    statements = tuple(spreader.block(program.statements))
    spread = {v: form for v in program.outputs if (form := spreader.form_of(v)) is not v}
    outputs = program.outputs.difference(spread).union(spread.values())
    return replace(program, statements=statements, outputs=outputs, spread=spread)


def _has_work(program: Program) -> bool:
    return bool(program.spread) or any(
        isinstance(statement, Reshape) or any(map(_is_long, statement.writes))
        for statement in walk(program.statements)
    )


def _is_vector(variable: Variable) -> bool:
    return (
        len(variable.axes) == 1 and variable.size > 1 and not isinstance(variable.format, HeldBlock)
    )


def _is_long(variable: Variable) -> bool:
    return _is_vector(variable) and variable.size > LONG


@LibraryKernel
def _times(a: Value, b: Value, format: str) -> Value:
    with arithmetic(format):
        return a * b


def _takes_any_form(statement: Statement) -> bool:
    if isinstance(statement, Apply):
        arrays = (variable for variable in statement.reads if variable.size > 1)
        return all(map(_is_vector, (*statement.writes, *arrays)))
    if isinstance(statement, Matmul):  # As a sum of products, whose rounding must draw no bits.
        is_plain = statement.choices.algorithm in (None, *ALGORITHMS)
        is_drawn = builder_for(statement).arithmetic.rounding == "stochastic"
        return is_plain and not is_drawn and all(map(_is_long, statement.reads))
    if isinstance(statement, Store):
        return not statement.margin
    if isinstance(statement, Reduce | Take):
        return _is_vector(statement.reads[0]) and not any(statement.writes[0].roots)
    return isinstance(statement, Load | Repeat | Reshape | CheckIndex | Indexing)


def _suits(statement: Statement, plane: Plane) -> bool:
    """A stencil finds its neighbours on the next row only if there is no padding and no mirror."""
    reach = (
        max((abs(node.offset[2]) for node in statement.kernel.nodes), default=0)
        if statement.kernel
        else 0
    )
    edges = {v.boundaries[2].edge for v in statement.reads if v.size > 1}
    is_exact = math.prod(plane) == statement.writes[0].size
    return not reach or (is_exact and reach < plane[1] and edges <= {Edge.PERIODIC, Edge.FIXED})


class _Groups:
    """The connected vectors, and the plane of each group that is spread."""

    def __init__(self, program: Program, spreading: Spreading) -> None:
        self._leaders: dict[Variable, Variable] = {}
        self._uses: list[tuple[Variable, Statement, int]] = []
        self._survey(program.statements, 1)
        self.made = {v for s in walk(program.statements) if not s.is_free for v in _defined(s)}
        votes, kernels = defaultdict[Variable, Counter[Plane | None]](Counter), defaultdict(list)
        for vector, statement, weight in self._uses:
            own = votes[self.leader(vector)]
            if vector not in self.made:
                own[program.spread[vector].grid[1:] if vector in program.spread else None] += 1
            if isinstance(statement, Reshape):
                own.update(dict.fromkeys(_planes_of(statement), weight))
            elif not _takes_any_form(statement):
                own[None] += weight
            elif statement.kernel:
                kernels[self.leader(vector)].append((statement, weight))
        self._planes: dict[Variable, Plane] = {}
        for leader, own in votes.items():
            against, (plane, wanted) = own.pop(None, 0), (own.most_common(1) or [(None, 0)])[0]
            plane = plane or spreading.plane(leader.size)
            against += sum(
                weight for kernel, weight in kernels[leader] if not _suits(kernel, plane)
            )
            if plane[0] > 1 and (wanted > against or (leader.size > LONG and not against)):
                self._planes[leader] = plane

    def leader(self, vector: Variable) -> Variable:
        while (next_up := self._leaders.get(vector, vector)) is not vector:
            self._leaders[vector] = self._leaders.get(next_up, next_up)
            vector = next_up
        return vector

    def plane(self, vector: Variable) -> Plane | None:
        return self._planes.get(self.leader(vector))

    def _survey(self, statements: Sequence[Statement], weight: int) -> None:
        for statement in statements:
            touched: Iterable[Variable] = (*statement.reads, *statement.writes)
            if isinstance(statement, Repeat):
                self._survey(statement.body, weight * _LOOP_WEIGHT)
                touched = (*statement.initial, *statement.writes)
                state = statement.initial, statement.carried, statement.returned, statement.writes
                for alike in zip(*state, strict=True):
                    self._join(list(filter(_is_vector, alike)))
            vectors = list(filter(_is_vector, touched))
            if isinstance(statement, Update):
                self._join(list(filter(_is_vector, (statement.reads[0], *statement.writes))))
            is_copy = isinstance(statement, Reshape) and len(vectors) == 2
            if is_copy or (isinstance(statement, Apply | Matmul) and _takes_any_form(statement)):
                self._join(vectors)
            self._uses += ((vector, statement, weight) for vector in vectors)

    def _join(self, vectors: Sequence[Variable]) -> None:
        for vector in vectors[1:]:
            self._leaders[self.leader(vector)] = self.leader(vectors[0])


def _defined(statement: Statement) -> tuple[Variable, ...]:
    return statement.writes + (statement.carried if isinstance(statement, Repeat) else ())


def _planes_of(reshape: Reshape) -> Iterator[Plane]:
    """The grid of a matrix that a vector becomes or comes from, unless it is long and thin."""
    for variable in (*reshape.reads, *reshape.writes):
        levels, rows, columns = variable.grid
        is_thin = max(rows, columns) > 16 * min(rows, columns)
        if levels == 1 and rows > 1 and (variable.length or not is_thin):
            yield rows, columns


class _Spreader:
    def __init__(self, program: Program, groups: _Groups, target: Target) -> None:
        self._forms, self._groups, self._target = dict(program.spread), groups, target

    def form_of(self, variable: Variable) -> Variable:
        """The variable that holds a recorded one."""
        if variable not in self._forms and variable in self._groups.made and _is_vector(variable):
            plane = self._groups.plane(variable)
            self._forms[variable] = spread_over(variable, plane) if plane else variable
        return self._forms.get(variable, variable)

    def block(self, statements: Iterable[Statement]) -> Iterator[Statement]:
        for statement in statements:
            reads, writes = (
                tuple(map(self.form_of, own)) for own in (statement.reads, statement.writes)
            )
            if isinstance(statement, Repeat):
                yield from self._loop(statement)
            elif (reads, writes) == (statement.reads, statement.writes):
                yield statement
            elif isinstance(statement, Reshape):
                yield replace(statement, reads=reads, writes=writes)
            else:
                yield from self._statement(statement, reads, writes)

    def _statement(
        self, recorded: Statement, reads: tuple[Variable, ...], writes: tuple[Variable, ...]
    ) -> list[Statement]:
        lookups = Lookups(recorded)
        model = (writes if isinstance(recorded, Apply | Load | Update) else reads or writes)[0]
        plane = model.grid[1:] if model.length and _takes_any_form(recorded) else None
        plane = plane if plane and (not recorded.kernel or _suits(recorded, plane)) else None
        reads = tuple(
            self._in_form(lookups, variable, plane)
            for variable in recorded.reads[: 1 if isinstance(recorded, Indexing) else None]
        )
        results = writes if plane else recorded.writes
        if isinstance(recorded, Indexing):  # Only the indexed vector may be spread.
            reads = (reads[0], *(self._in_form(lookups, v, None) for v in recorded.reads[1:]))
            results = results if isinstance(recorded, Update) else recorded.writes
        statement = replace(recorded, reads=reads, writes=results)
        if plane:
            statement = self._on_plane(statement, lookups, model)
        before = [replace(own, is_uncounted=True) for own in lookups.builder.statements]
        after = [
            Reshape((result,), (form,), origin=recorded.origin, is_uncounted=True)
            for result, form in zip(results, writes, strict=True)
            if result is not form
        ]
        return [*before, statement, *after]

    def _on_plane(self, statement: Statement, lookups: Lookups, model: Variable) -> Statement:
        """A statement on vectors, for its spread operands. `lookups` takes any that come before."""
        grid, length = model.grid, model.length
        match statement:
            case Apply():
                return replace(statement, graph=on_rows(statement.graph, grid[1:], length))
            case Load(source=source) if source:
                return replace(statement, source=partial(_read_rows, source, grid[2], length))
            case Store(sink=sink) if sink:
                return replace(statement, sink=partial(_write_rows, sink, grid[2], length))
            case CheckIndex((indices,)):
                return replace(
                    statement, reads=(lookups.without_padding(indices, grid, length, 0),)
                )
            case Take((vector,), index=at):
                row = lookups.builder.emit(
                    Take((vector,), (vector.collapsed(1, False),), 1, at // grid[2])
                )
                return replace(statement, reads=row, index=at % grid[2])
            case Matmul((left, right), (total,)):
                builder, how = lookups.builder, statement.choices
                products = builder.apply(_times, left, right, total.format.name)
                tree = tree_for(how.algorithm, how.group, "two-phase")
                add = builder.operation(Op.ADD, total.format)
                summed = Reduce(products, (total,), add, 2, tree, origin=statement.origin)
                return self._on_plane(summed, lookups, model)
            case Reduce((vector,), operation=operation):
                blank = neutral(operation, self._target.checks)
                terms = lookups.without_padding(vector, grid, length, blank)
                row = (vector.collapsed(1, False),)
                terms = lookups.builder.with_axes(terms, (1, 2))
                lookups.builder.emit(replace(statement, reads=(terms,), writes=row, axis=1))
                return replace(statement, reads=row)
        return statement

    def _loop(self, loop: Repeat) -> Iterator[Statement]:
        carried = tuple(map(self.form_of, loop.carried))
        before, last = Lookups(loop), Lookups(loop)
        initial, returned = (
            tuple(
                self._in_form(lookups, v, own.grid[1:] if own.length else None)
                for v, own in zip(given, carried, strict=True)
            )
            for lookups, given in ((before, loop.initial), (last, loop.returned))
        )
        yield from (replace(own, is_uncounted=True) for own in before.builder.statements)
        body = (
            *self.block(loop.body),
            *(replace(x, is_uncounted=True) for x in last.builder.statements),
        )
        writes = tuple(map(self.form_of, loop.writes))
        yield replace(
            loop, initial=initial, carried=carried, body=body, returned=returned, writes=writes
        )

    def _in_form(self, lookups: Lookups, recorded: Variable, plane: Plane | None) -> Variable:
        """A variable's values on a plane, or else in the form in which it was recorded."""
        form = self.form_of(recorded)
        wanted = spread_over(recorded, plane) if plane and _is_vector(recorded) else recorded
        return form if form.grid == wanted.grid else lookups.reshaped(form, wanted)


def _read_rows(source: Source, width: int, length: int, box: tuple[slice, ...]) -> NDArray[Any]:
    """The padding repeats the last point."""
    rows, columns = box
    first = min(rows.start * width, length - 1)
    wanted = slice(first, min(rows.stop * width, length))
    values = np.asarray(source((wanted,)))
    if values.shape != (wanted.stop - first,):
        raise WaferbenchError(
            f"A source gave shape {values.shape} for a slab of {(wanted.stop - first,)}."
        )
    padding = np.repeat(values[-1:], (rows.stop - rows.start) * width - len(values))
    return np.concatenate([values, padding]).reshape(-1, width)[:, columns]


def _write_rows(sink: Sink, width: int, length: int, rows: slice, *slabs: NDArray[Any]) -> None:
    first, end = rows.start * width, min(rows.stop * width, length)
    if first < end:
        sink(slice(first, end), *(slab.reshape(-1)[: end - first] for slab in slabs))
