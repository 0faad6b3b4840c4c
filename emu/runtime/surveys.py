"""The point of evaluation before a product by Ozaki's schemes, where the host measures its factors.

This is the emulator's own work: it is no part of the program, and costs the machine nothing.
"""

import weakref
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emu.compile import prepare_for_host
from emu.ir.builder import Builder, Operand, variable_of
from emu.ir.callers import Origin, caller
from emu.ir.composites import SurveyFactors
from emu.ir.operations import Load, Repeat, Source, Store
from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.mpi.world import World
from emu.passes.multiplier import Multiplier
from emu.passes.multiword import as_number
from emu.passes.product_backend import ProductBackend
from emu.passes.rewriting import Target
from emu.passes.transposes import Transposer
from emu.targets.host.executor import Executor
from precision.environment import keeping_subnormals
from precision.formats import F32, Arithmetic
from precision.products.factors import Factors
from precision.products.survey import Survey, survey
from precision.products.units import MatrixUnit


def can_evaluate_ahead(statements: Sequence[Statement], wanted: Collection[Variable]) -> bool:
    """Whether the host can compute the `wanted` values alone, with no placement and no effect."""
    needed = set(wanted)
    for statement in reversed(statements):
        if _involves_the_host(statement):
            return False
        if needed.intersection(statement.writes):
            if any(inner.depends_on_placement for inner in walk([statement])):
                return False
            needed.update(statement.reads)
    return True


def reading_once(statement: Statement) -> Statement:
    """A load that remembers its slabs, so that it can run twice. Other statements are unchanged."""
    if isinstance(statement, Load) and statement.source:
        is_cached = isinstance(statement.source, _CachedSource)
        return (
            statement if is_cached else replace(statement, source=_CachedSource(statement.source))
        )
    return statement


@keeping_subnormals()
def evaluate_ahead(
    program: Program, world: World, ranks: Decomposition, seed: int, launches: int
) -> Executor:
    """An executor that holds the program's outputs. It has left out the stores."""
    statements = tuple(s for s in program.statements if not isinstance(s, Store))
    executor = Executor(world, ranks, None, seed, check=False)
    executor.launches = launches
    executor.run(prepare_for_host(replace(program, statements=statements), ranks, profiles=False))
    return executor


@keeping_subnormals()
def measure(
    point: SurveyFactors, words: Sequence[tuple[Variable, ...]], holder: Executor, target: Target
) -> Survey:
    """Survey the factors that `point` reads. `holder` has the values of each one's `words`."""
    builder = _EvaluatingBuilder(holder.copy_of([word for own in words for word in own]))
    numbers = [as_number(builder, *pair, target) for pair in zip(point.reads, words, strict=True)]
    factors = Factors.unpacked(numbers[: point.left_parts], numbers[point.left_parts :])
    return survey(_EvaluatingBackend(builder), factors)


class _EvaluatingBuilder(Builder):
    """Runs its statements when a value is asked for, and keeps those of the operands in use."""

    def __init__(self, executor: Executor) -> None:
        super().__init__(Origin(caller(), Arithmetic(F32)))
        self._executor, self._operands = executor, weakref.WeakSet[Operand]()

    def operand(self, variable: Variable) -> Operand:
        self._operands.add(operand := super().operand(variable))
        return operand

    def number(self, variable: Variable) -> float:
        slabs: list[NDArray[np.floating]] = []
        self.emit(Store((variable,), (), lambda rows, slab: slabs.append(slab)))
        statements, self.statements = tuple(self.statements), []
        self._executor.run(Program(statements, frozenset(map(variable_of, self._operands))))
        return float(self._executor.world.broadcast(slabs[0].item() if slabs else None))


class _EvaluatingBackend(ProductBackend):
    def __init__(self, builder: _EvaluatingBuilder) -> None:
        super().__init__(Multiplier(Transposer(builder, Target())), MatrixUnit(F32.name))
        self._evaluate = builder.number

    def number(self, matrix: Operand) -> float:
        return self._evaluate(variable_of(matrix))


class _CachedSource:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._slabs: dict[str, ArrayLike] = {}

    def __call__(self, box: tuple[slice, ...]) -> ArrayLike:
        if str(box) not in self._slabs:
            self._slabs[str(box)] = np.array(self._source(box), subok=True)
        return self._slabs[str(box)]


def _involves_the_host(statement: Statement) -> bool:
    if isinstance(statement, Load):
        return statement.prepare is not None
    inside = walk([statement]) if statement.nested else ()
    return any(s.is_transfer or (isinstance(s, Repeat) and s.stop is not None) for s in inside)
