"""A run's cycles by the user's source line."""

from collections import Counter
from functools import cache

from emu.ir.callers import is_ours
from emu.ir.operations import Trips
from emu.ir.statement import Statement
from emu.report.summary import LineCycles
from emu.runtime.work import executions
from emu.targets.common.compiled import Compiled
from emu.targets.common.family import Family
from emu.targets.common.measurement import apportion
from precision.kernel.graph import SourceLine

_MOVE = 0.1  # The weight of an operation that computes no float, beside one that does.


def cycles_by_line(
    compiled: Compiled, family: Family, trips: Trips, cycles: int
) -> list[LineCycles]:
    """Share out `cycles` by what each routine takes when it is timed alone, waits included.

    A kernel that was fused from several lines gives each its share of the operations.
    """
    plan, timer = compiled.plan, family.cost(compiled.core_programs, compiled.placement)[1]
    numbers = {routine: number for number, routine in enumerate(plan.routines)}
    times, weights = dict(executions(plan.statements, trips)), dict[SourceLine, float]()
    alone = cache(lambda number: timer((number,)).cycles)
    for call in plan.calls:
        if call.statement is not None and call.statement.line is not None:
            spent = times[call.statement] * alone(numbers[call.routine])
            shares = _shares(call.statement)
            for line, share in shares.items():
                weights[line] = weights.get(line, 0) + spent * share / sum(shares.values())
    found = Counter(apportion(cycles, weights) if weights else {})
    return [LineCycles(*line, own) for line, own in found.most_common() if own]


def _shares(statement: Statement) -> dict[SourceLine, float]:
    shares = dict[SourceLine, float]()
    for node in statement.on_cores.nodes if statement.on_cores else ():
        if node.operands and node.source.line and not is_ours(node.source.file):
            shares[node.source] = shares.get(node.source, 0) + (node.operation.flops or _MOVE)
    assert statement.line is not None
    return shares or {statement.line: 1}
