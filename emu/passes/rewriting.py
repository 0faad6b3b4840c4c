"""What the passes share: what they know of the machine, and the walk over a program."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from emu.ir.builder import Builder
from emu.ir.operations import Repeat
from emu.ir.program import Program
from emu.ir.spreading import ON_ONE_CORE, Spreading
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.plan.cost_model import CostModel
from precision.formats import Rounding
from precision.matrix_engine import Engine
from precision.products.survey import Survey
from precision.products.units import MatrixUnit


class Estimate(Protocol):
    def __call__(self, statements: Sequence[Statement], is_rough: bool) -> float:
        """The cycles of lowered statements, alone on the machine. Rough ones are quicker to get."""


@dataclass(frozen=True)
class Target:
    """All that a pass may know of the machine and of the run. The defaults are the host's."""

    checks: bool = False  # A non-finite value stops the run.
    profiles: bool = False
    computes_values: bool = True
    name: str = "host"
    is_host: bool = True  # Only the host has f64, and BLAS.
    matrix_engine: Engine | None = None
    stencil_phases: int | None = None  # If linear stencils go on that engine; 0 for all it takes.
    units: Sequence[MatrixUnit] = ()  # For emulated products. The first is the default.
    has_library: bool = False  # Whether the vendor has routines for exp, log and the like.
    has_mixed_sums: bool = False  # Whether a core adds 16-bit terms to f32 in one instruction.
    may_be_square: bool = True  # False once the cores are known to be no square.
    spreading: Spreading = ON_ONE_CORE
    fast_math: bool = False  # Whether a pass may change bits.
    tree_costs: CostModel | None = None  # What decides a reduction's tree, if that is open.
    estimate: Estimate | None = None
    survey: Survey | None = None  # What the point of evaluation before this program gave.

    def uses_libraries(self, builder: Builder) -> bool:
        """Whether BLAS and SciPy may stand in for a machine's own order of operations."""
        return self.is_host and builder.arithmetic.rounding is Rounding.NEAREST_EVEN


Pass = Callable[[Program, Target], Program]
Rule = Callable[[Statement], Iterable[Statement]]
BlockRule = Callable[[Sequence[Statement], Collection[Variable]], Iterable[Statement]]


def rewrite(program: Program, rule: Rule) -> Program:
    """Replace each statement by what `rule` gives for it. A loop's body comes before the loop."""

    def block(statements: Iterable[Statement]) -> tuple[Statement, ...]:
        inner_first = (
            replace(statement, body=block(statement.body))
            if isinstance(statement, Repeat)
            else statement
            for statement in statements
        )
        return tuple(new for statement in inner_first for new in rule(statement))

    return replace(program, statements=block(program.statements))


def rewrite_blocks(program: Program, rule: BlockRule) -> Program:
    """Replace each loop's body, and then the whole program, by what `rule` gives for it.

    That is also told which variables are needed after the block.
    """

    def in_loops(statement: Statement) -> list[Statement]:
        if isinstance(statement, Repeat):
            return [replace(statement, body=tuple(rule(statement.body, statement.kept)))]
        return [statement]

    statements = rewrite(program, in_loops).statements
    return replace(program, statements=tuple(rule(statements, program.outputs)))


def builder_for(statement: Statement) -> Builder:
    """A builder for the statements that replace one. They keep its source line and arithmetic."""
    origin = statement.origin
    assert origin is not None
    return Builder(origin._replace(surroundings=origin.surroundings.without_rules()))
