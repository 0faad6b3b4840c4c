"""The arithmetic that a program cannot do without, and its time at a machine's peak."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from emu.ir.operations import Accumulation, Repeat, Trips
from emu.ir.statement import Statement
from emu.report.summary import Bound
from emu.targets.common.family import Family
from precision.kernel.editing import position_axes
from precision.kernel.graph import Graph, Op, Operation

Work = Counter[Operation]  # How many elements each operation computes.


def executions(
    statements: Sequence[Statement], trips: Trips, times: int = 1
) -> Iterator[tuple[Statement, int]]:
    """Each statement, with how often it runs. A loop not in `trips` makes all its passes."""
    for statement in statements:
        yield statement, times
        if isinstance(statement, Repeat):
            passes = sum(trips.get(statement.step) or [times * statement.count])
            yield from executions(statement.body, trips, passes)


def work_of(statements: Sequence[Statement], trips: Trips) -> Work:
    """The floating-point operations. Those of a product or a transform count as multiply-adds."""
    work, points = Work(), Counter[Graph]()
    for statement, times in executions(statements, trips):
        if statement.on_cores:
            points[statement.on_cores] += times * statement.writes[0].size
        elif isinstance(statement, Accumulation) and statement.flops:
            work[replace(statement.operation, op=Op.FMA)] += times * statement.flops // 2
    for graph, count in points.items():
        work.update({operation: count * n for operation, n in work_at_a_point(graph).items()})
    return work


@lru_cache(maxsize=1024)
def work_at_a_point(graph: Graph) -> Work:
    """What every point needs: not what is for some positions only, or depends on those alone."""
    needed, positional = set(graph.outputs), position_axes(graph)
    for node in reversed(graph.nodes):
        if node in needed and not (node.op is Op.WHERE and node.operands[0] in positional):
            needed.update(node.operands)
    nodes = (node for node in graph.nodes if node in needed and node not in positional)
    return Work(node.operation for node in nodes if node.varying and node.operation.flops)


def cycles_by_unit(work: Mapping[Operation, int], family: Family) -> Counter[str]:
    """On one core, if each unit never waits."""
    cycles = Counter[str]()
    for operation, count in work.items():
        unit = "matrix unit" if operation.engine or operation.terms else "vector unit"
        cycles[unit] += math.floor(count / family.peak_rate(operation))
    return cycles


def bound_of(work: Work, family: Family, cores: int) -> Bound:
    """The units of a core may work side by side, so the busiest sets the bound."""
    ((unit, cycles),) = cycles_by_unit(work, family).most_common(1) or [("vector unit", 0)]
    return Bound(cycles // cores, f"the peak rate of the {unit}")
