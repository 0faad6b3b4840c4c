"""The arithmetic that a program cannot do without, and its time at a machine's peak."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from emu.ir.operations import Accumulation, Repeat, Trips
from emu.ir.statement import Statement
from emu.plan.masks import TileMasks, profiles_of, volume
from emu.report.summary import Bound
from emu.targets.common.family import Family
from precision.kernel.editing import position_axes
from precision.kernel.graph import HERE, Graph, Op, Operation, Triple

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
    work, calls = Work(), Counter[tuple[Graph, Triple]]()
    for statement, times in executions(statements, trips):
        if statement.on_cores:
            calls[statement.on_cores, statement.writes[0].grid] += times
        elif isinstance(statement, Accumulation) and statement.flops:
            work[replace(statement.operation, op=Op.FMA)] += times * statement.flops // 2
    for (graph, grid), times in calls.items():
        work.update({operation: times * n for operation, n in _kernel_work(graph, grid).items()})
    return work


@lru_cache(maxsize=1024)
def _kernel_work(graph: Graph, grid: Triple) -> Work:
    """Each side of a choice by position counts only on its own points, where those are known.

    What depends on positions alone does not count: it could be computed once.
    """
    masks, everywhere = TileMasks(profiles_of(graph, grid)), math.prod(grid)
    known, positional, work = masks.known(graph), position_axes(graph), Work()
    points = Counter(dict.fromkeys(graph.outputs, everywhere))
    for node in reversed(graph.nodes):
        needed = [points[node]] * len(node.operands)
        if node.op is Op.WHERE and node.operands[0] in known:
            sides = map(volume, masks.cells(node.operands[0], (HERE, grid)))
            needed = [0, *(points[node] - (everywhere - side) for side in sides)]
        for operand, count in zip(node.operands, needed, strict=True):
            points[operand] = max(points[operand], count)
        if node.varying and node.operation.flops and node not in positional:
            work[node.operation] += points[node]
    return +work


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
