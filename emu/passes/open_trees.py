"""Pass: let the machine's costs decide each reduction tree that the user left open.

The number of cores is not known yet, so a tree is given the means to choose once it is.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from emu.ir.lookups import Gather
from emu.ir.operations import Reduce, VectorProduct
from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.ir.trees import AnyTree, OpenTree
from emu.passes.rewriting import Target, rewrite
from emu.plan.collectives import disjoint_join
from emu.plan.steps import along
from emu.plan.tree_choice import TreeChooser

S = TypeVar("S", bound=Statement)

_WITH_TREES = Reduce | VectorProduct | Gather


def choose_trees(program: Program, target: Target) -> Program:
    return rewrite(program, lambda statement: [with_chooser(statement, target)])


def with_chooser(statement: S, target: Target, everywhere: bool = True) -> S:
    """The statement, with a chooser in its open tree. Without costs, the usual tree stays."""
    if not isinstance(statement, _WITH_TREES):
        return statement
    if not isinstance(statement.tree, OpenTree) or statement.tree.choose:
        return statement
    usual, grid = statement.tree.usual, statement.reads[0].grid
    if isinstance(statement, Gather):
        axis = max(statement.shared_axes, key=grid.__getitem__, default=0)
        grid = along(statement.writes[0].grid, axis, grid[axis])
        joining = disjoint_join(statement.writes[0].format)[0]
    else:
        axis = statement.axis
        joining = statement.operation if isinstance(statement, Reduce) else statement.addition
    tree: AnyTree = usual
    if target.tree_costs is not None and axis and grid[axis] > 1:
        chooser = TreeChooser(
            target.tree_costs, joining, axis, grid, everywhere, usual, isinstance(statement, Gather)
        )
        tree = OpenTree(usual, chooser)
    return replace(statement, tree=tree)


def with_usual_trees(statement: Statement) -> Statement:
    """The statement with the usual tree in each open all-reduce, or itself if it has none."""

    def rule(inner: Statement) -> list[Statement]:
        if isinstance(inner, _WITH_TREES) and isinstance(inner.tree, OpenTree):
            return [replace(inner, tree=inner.tree.usual) if _is_open(inner) else inner]
        return [inner]

    if not has_open_trees([statement]):
        return statement
    return rewrite(Program((statement,)), rule).statements[0]


def has_open_trees(statements: Iterable[Statement]) -> bool:
    return any(map(_is_open, walk(statements)))


def _is_open(statement: Statement) -> bool:
    """Whether it is an all-reduce with an open tree. Another's result names the tree's root."""
    return (
        isinstance(statement, _WITH_TREES)
        and isinstance(statement.tree, OpenTree)
        and (isinstance(statement, Gather) or statement.writes[0].roots[statement.axis] is None)
    )
