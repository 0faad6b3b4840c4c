"""Pass, for a profile: compute an f64 shadow beside each array, and measure the errors.

Every statement stays as it is, so values and faults are those of a plain run.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.callers import Caller, is_ours
from emu.ir.host_operations import Measure
from emu.ir.operations import Apply, Load, Repeat, Source
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.rewriting import builder_for
from precision.arrays import real_array
from precision.formats import FloatFormat
from precision.kernel import shadow
from precision.kernel.graph import Node, Op
from precision.profiling.ledger import Site


@dataclass(frozen=True)
class _RunningValue:
    """A loop's state that one line updates, as in a running sum, with only that line's errors."""

    slot: int
    output: int
    initial: Variable
    carried: Variable
    returned: Variable


def add_shadows(program: Program) -> Program:
    shadower = _Shadower(dict(program.shadows))
    statements = tuple(shadower.block(program.statements, {}))
    shadows = {variable: shadower.shadows_of(variable)[0] for variable in program.outputs}
    outputs = program.outputs | set(shadows.values())
    return replace(program, statements=statements, outputs=outputs, shadows=shadows)


class _Shadower:
    def __init__(self, shadows: dict[Variable, Variable]) -> None:
        self._shadows = shadows

    def shadows_of(self, *variables: Variable) -> tuple[Variable, ...]:
        for v in variables:
            if v not in self._shadows:
                self._shadows[v] = replace(v, format=shadow.shadow_format(v.format))
        return tuple(self._shadows[v] for v in variables)

    def block(
        self, statements: Sequence[Statement], running: Mapping[Statement, list[_RunningValue]]
    ) -> Iterator[Statement]:
        for statement in statements:
            if isinstance(statement, Load):
                writes = (*statement.writes, *self.shadows_of(*statement.writes))
                yield replace(statement, writes=writes, source=partial(_twice, statement.source))
            elif isinstance(statement, Repeat):
                yield self._loop(statement)
            elif isinstance(statement, Apply):
                yield from (self._beside_kernel(statement, running.get(statement, [])), statement)
            elif statement.is_transfer:
                yield statement
            else:
                yield from self._round(statement)

    def _round(self, statement: Statement) -> Iterator[Statement]:
        """An operation that rounds is measured as a whole: on its operands' shadows, rounded."""
        reads, writes = self.shadows_of(*statement.reads), self.shadows_of(*statement.writes)
        yield replace(statement.in_f64(), reads=reads, writes=writes, is_shadow=True)
        if not statement.rounds:
            yield statement
            return
        rounded, local = (tuple(map(replace, side)) for side in (statement.reads, statement.writes))
        for source, result in zip(reads, rounded, strict=True):
            yield Apply((source,), (result,), shadow.rounding_graph(result.format), is_shadow=True)
        yield from (replace(statement, reads=rounded, writes=local, is_shadow=True), statement)
        for planes in zip(statement.writes, writes, local, strict=True):
            if isinstance(planes[0].format, FloatFormat):
                yield _measure_whole(statement, planes)

    def _beside_kernel(self, statement: Apply, running: list[_RunningValue]) -> Measure:
        pairs = tuple((value.slot, value.output) for value in running)
        result = shadow.shadowed(statement.graph, pairs, statement.writes[0].size == 1)
        local = {value.slot: value.carried for value in running}
        planes = [(v, *self.shadows_of(v), local.get(n, v)) for n, v in enumerate(statement.reads)]
        reads = tuple(plane for own in planes for plane in own)
        writes = (*self.shadows_of(*statement.writes), *(value.returned for value in running))
        sites = tuple(_site(node, builder_for(statement).origin.caller) for node in result.sites)
        return Measure(reads, writes, result.graph, statement.numbers, sites=sites, is_shadow=True)

    def _loop(self, loop: Repeat) -> Repeat:
        self._shadows[loop.step] = loop.step
        running, twins = _running_values(loop), self.shadows_of
        body = tuple(self.block(loop.body, running))
        extra = [value for values in running.values() for value in values]
        return replace(
            loop,
            initial=(*loop.initial, *twins(*loop.initial), *(v.initial for v in extra)),
            carried=(*loop.carried, *twins(*loop.carried), *(v.carried for v in extra)),
            returned=(*loop.returned, *twins(*loop.returned), *(v.returned for v in extra)),
            writes=(*loop.writes, *twins(*loop.writes), *(replace(v.carried) for v in extra)),
            body=body,
        )


def _measure_whole(statement: Statement, planes: tuple[Variable, ...]) -> Measure:
    """`planes` are a result, its shadow, and what the operation gave for the rounded shadows."""
    result, caller = planes[0], builder_for(statement).origin.caller
    points = result.size * len(statement.writes)
    moved = sum(v.size * v.format.bits / 8 for v in statement.reads + statement.writes)
    nodes = statement.kernel.nodes if statement.kernel else ()
    formats = [node.format for node in nodes if node.operation.flops] or [result.format]
    format = Counter(formats).most_common(1)[0][0]  # A scan need not compute in what it carries.
    site = Site(*caller, statement.noun, format.name, statement.flops / points, moved / points)
    graph = shadow.measuring_graph(result.format)
    return Measure(planes, (replace(result),), graph, sites=(site,), is_shadow=True)


def _running_values(loop: Repeat) -> dict[Statement, list[_RunningValue]]:
    found: dict[Statement, list[_RunningValue]] = {}
    for initial, carried, returned in zip(loop.initial, loop.carried, loop.returned, strict=True):
        for inner in loop.body:
            if isinstance(inner, Apply) and returned in inner.writes and carried in inner.reads:
                slot, output = inner.reads.index(carried), inner.writes.index(returned)
                is_float = isinstance(carried.format, FloatFormat)
                if is_float and shadow.updates(inner.graph, slot, output):
                    value = _RunningValue(
                        slot, output, initial, replace(carried), replace(returned)
                    )
                    found.setdefault(inner, []).append(value)
    return found


def _site(node: Node, caller: Caller) -> Site:
    """An operator on arrays is a kernel of ours, and counts at the line that calls it."""
    assert node.operation.arithmetic is not None
    where = (
        (*caller[:3], node.regions)
        if is_ours(node.source.file)
        else (*node.source, node.function, node.regions)
    )
    format, flops = node.operation.arithmetic.format, node.operation.flops
    size = (len(node.operands) + 1) * format.bits / 8 if flops else 0
    return Site(
        *where, "store" if node.op is Op.CAST else node.op.name.lower(), format.name, flops, size
    )


def _twice(source: Source | None, box: tuple[slice, ...]) -> NDArray[Any]:
    assert source is not None
    return np.stack([real_array(source(box))] * 2)
