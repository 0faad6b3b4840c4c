"""Pass: do before a loop what none of its passes changes, be it a statement or part of a kernel."""

from dataclasses import replace
from functools import lru_cache

from emu.ir.operations import Apply, Repeat
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.passes.kernel_edits import split
from emu.passes.rewriting import Target, rewrite
from precision.formats import BOOL
from precision.kernel.builder import COMPARISONS
from precision.kernel.editing import position_axes, users_of
from precision.kernel.graph import TRANSCENDENTAL, Graph, Node, Op, needed_for
from precision.kernel.reach import Reach, reaches

_SLOW = TRANSCENDENTAL | {Op.DIVIDE, Op.SQRT}


def hoist_invariants(program: Program, target: Target) -> Program:
    return rewrite(program, _hoist)


def _hoist(loop: Statement) -> list[Statement]:
    if not isinstance(loop, Repeat) or loop.count < 2:
        return [loop]
    changing, before, body = {loop.step, *loop.carried}, list[Statement](), list[Statement]()
    for statement in loop.body:
        if not statement.is_pinned and changing.isdisjoint(statement.reads):
            before.append(statement)
            continue
        if isinstance(statement, Apply) and not statement.is_pinned:
            fixed = frozenset(n for n, v in enumerate(statement.reads) if v not in changing)
            if nodes := _invariant_values(statement.on_cores, fixed):
                early, statement = split(statement, nodes)
                before.append(early)
        changing.update(statement.writes)
        body.append(statement)
    return [*before, replace(loop, body=tuple(body))] if before else [loop]


@lru_cache(maxsize=256)
def _invariant_values(graph: Graph, fixed: frozenset[int]) -> list[Node]:
    """The values that are worth an array, given the `fixed` inputs.

    One that is read at an offset is not: beyond an edge, the array would not have its values. Nor
    is a test of one index, which the planner knows in advance.
    """
    invariant, tests, axes = set[Node](), set[Node](), position_axes(graph)
    for node in graph.nodes:
        if node.slot in fixed if node.op is Op.INPUT else invariant.issuperset(node.operands):
            invariant.add(node)
        is_test = node.op in COMPARISONS and len(axes.get(node, ())) == 1
        if is_test or (node.format == BOOL and node.operands and tests.issuperset(node.operands)):
            tests.add(node)
    users, boxes = users_of(graph), reaches(graph)[0]

    def is_worth_it(node: Node) -> bool:
        work = [x for x in needed_for([node], graph.nodes) if x.varying and x.operands]
        work = [x for x in work if x.op is not Op.SHIFT]
        is_slow = len(work) > 1 or any(x.op in _SLOW for x in work)
        return is_slow and tests.isdisjoint(work)

    return [
        node
        for node in graph.nodes
        if node in invariant and boxes.get(node) == Reach() and is_worth_it(node)
        if not invariant.issuperset(users[node])
    ]
