"""Emitting gathers, and the kernels that compute their indices, on whole grids."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from emu.ir.builder import Builder
from emu.ir.composites import Reshape
from emu.ir.coordinates import Coordinate
from emu.ir.displacements import Displacement
from emu.ir.kernel_calls import trace_call
from emu.ir.lookups import Displacements, Gather
from emu.ir.operations import Apply
from emu.ir.statement import Statement
from emu.ir.trees import OpenTree, Tree
from emu.ir.variable import Variable
from emu.passes.rewriting import builder_for
from emu.plan.collectives import identity_of
from precision.formats import F32, F32X2, INT32, FloatFormat
from precision.kernel.functions import cast, index
from precision.kernel.graph import Operation, Triple, triple
from precision.kernel.trace import Kernel, LibraryKernel
from precision.kernel.value import Value, choose

_MOST_EVALUATED = 1 << 22  # A formula on more points is taken to move them anywhere.
_COPY = LibraryKernel(lambda values: values)


class Index(NamedTuple):
    """A formula, with the arrays that it reads. One that `is_bare` is its only array as it is."""

    formula: Coordinate
    arrays: tuple[Variable, ...] = ()
    is_bare: bool = False


@dataclass(frozen=True)
class Fixed:
    """An argument that a kernel is traced for, whatever its type."""

    value: Any


class Lookups:
    """Emits the statements that replace one. Machines differ in those, so none is counted."""

    def __init__(self, replaced: Statement) -> None:
        self.builder: Builder = builder_for(replaced)
        self._replaced = replaced

    def finish(self, *results: Variable) -> list[Statement]:
        """The statements, which write the replaced one's variables in place of `results`."""
        builder, names = self.builder, dict[Variable, Variable]()
        for result, wanted in zip(results, self._replaced.writes, strict=True):
            if not any(result in statement.writes for statement in builder.statements):
                (result,) = builder.emit(Apply.copy((result,), (replace(result),)))
            names[result] = wanted
        return [replace(new.renamed(names), is_uncounted=True) for new in builder.statements]

    def kernel(self, kernel: Kernel, grid: Triple, *arguments: Any) -> tuple[Variable, ...]:
        """Apply a kernel on a grid. Arguments that are not variables are compiled in."""
        builder, reads = self.builder, tuple(x for x in arguments if isinstance(x, Variable))
        bound = (builder.operand(x) if isinstance(x, Variable) else Fixed(x) for x in arguments)
        return builder.emit(trace_call(kernel.bind(*bound), reads, builder.origin, grid)[0])

    def reshaped(self, variable: Variable, like: Variable) -> Variable:
        """The variable's points in order, in the form of another."""
        result = replace(like, format=variable.format)
        return self.builder.emit(Reshape((variable,), (result,)))[0]

    def broadcast(self, variable: Variable, grid: Triple) -> Variable:
        return variable if variable.grid == grid else self.kernel(_COPY, grid, variable)[0]

    def without_padding(
        self, variable: Variable, grid: Triple, length: int, fill: float
    ) -> Variable:
        """With `fill` beyond the first `length` points of a grid."""
        if length == math.prod(grid):
            return variable
        return self.kernel(_unpadded, grid, variable, divmod(length, grid[2]), fill)[0]

    def indices(self, formulas: Mapping[int, Index], grid: Triple) -> dict[int, Variable]:
        """An array for each formula, on the part of the grid on which it varies."""
        found = {}
        for axis, (formula, arrays, is_bare) in formulas.items():
            if is_bare:
                found[axis] = self.builder.converted(arrays[0], INT32)
            else:
                own = triple(
                    map(max, formula.grid_within(grid), *(x.grid for x in arrays), (1, 1, 1))
                )
                (found[axis],) = self.kernel(_coordinate, own, formula, grid, *arrays)
        return found

    def gather(
        self,
        source: Variable,
        indices: Mapping[int, Variable],
        displacements: Displacements | None = None,
        count: int | None = None,
    ) -> Variable:
        if not indices:
            return source
        kept = (1 if axis in indices else n for axis, n in enumerate(source.grid))
        grid = triple(map(max, kept, *(variable.grid for variable in indices.values())))
        statement = Gather(
            (source, *(indices[axis] for axis in sorted(indices))),
            (Variable.new(grid, source.format),),
            axes=tuple(sorted(indices)),
            displacements=displacements,
            count=count if count is not None and count < math.prod(grid) else None,
            tree=OpenTree(Tree()),
        )
        return self.builder.emit(statement)[0]

    def rearranged(self, source: Variable, formulas: Mapping[int, Index], grid: Triple) -> Variable:
        """The points of a grid, from those of `source` that formulas without arrays name."""
        needed = without_identities(formulas, source.grid, grid)
        known = known_displacements(needed, source.grid, grid)
        return self.broadcast(self.gather(source, self.indices(needed, grid), known), grid)


def without_identities(
    formulas: Mapping[int, Index], held: Triple, grid: Triple
) -> dict[int, Index]:
    """Without the formulas for axes along which each point of a grid names its own place."""

    def is_identity(axis: int, formula: Coordinate) -> bool:
        line = triple(n if other == axis else 1 for other, n in enumerate(grid))
        if formula.arrays or formula.grid_within(grid) != line or line[axis] != held[axis]:
            return not formula.arrays and held[axis] == 1
        is_known = line[axis] <= _MOST_EVALUATED
        return is_known and np.array_equal(np.ravel(_evaluated(formula, grid)), range(line[axis]))

    return {axis: own for axis, own in formulas.items() if not is_identity(axis, own.formula)}


def known_displacements(
    formulas: Mapping[int, Index], held: Triple, grid: Triple
) -> Displacements | None:
    """How far the formulas reach, unless that depends on values."""
    if any(own.arrays for own in formulas.values()):
        return None
    found = [Displacement(), Displacement()]
    for axis in formulas.keys() - {0}:
        formula, extent = formulas[axis].formula, held[axis]
        own = triple(grid[n] if n == axis else k for n, k in enumerate(formula.grid_within(grid)))
        found[axis - 1] = Displacement(-(extent // 2), extent // 2)
        if math.prod(own) <= _MOST_EVALUATED:
            points, places = np.asarray(_evaluated(formula, grid)), _places(grid, axis)
            found[axis - 1] = Displacement.of(points, places, (extent, grid[axis]))
    return found[0], found[1]


def _places(grid: Triple, axis: int) -> Any:
    return np.arange(grid[axis]).reshape(-1, *[1] * (2 - axis))


def _evaluated(formula: Coordinate, grid: Triple) -> Any:
    return formula.at(lambda axis: _places(grid, axis), grid)


def neutral(operation: Operation, checks: bool) -> float:
    """Padding that changes no sum, minimum or maximum. Under `checks`, it must be finite."""
    blank, format = identity_of(operation).value, operation.format
    if (
        math.isinf(blank)
        and isinstance(format, FloatFormat)
        and (checks or not format.has_infinity)
    ):
        return math.copysign((F32 if format == F32X2 else format).largest, blank)
    return blank


def index_kernel(function: Any) -> Kernel:
    """A kernel that only computes indices or chooses values, and so needs no checks."""
    return LibraryKernel(function, minds_its_range=True)


@index_kernel
def _coordinate(formula: Fixed, grid: Fixed, *arrays: Value) -> Value:
    return cast(formula.value.at(index, grid.value, arrays), "int32")


@index_kernel
def _unpadded(values: Value, end: Fixed, fill: Fixed) -> Value:
    row, column = end.value
    return choose((index(1) < row) | ((index(1) == row) & (index(2) < column)), values, fill.value)
