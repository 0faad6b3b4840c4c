"""Making statements, for the recorder and for the passes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from emu.ir.callers import Origin
from emu.ir.kernel_calls import trace_call
from emu.ir.operations import Apply, IndexMap, Load, Slice, Source
from emu.ir.statement import Statement
from emu.ir.variable import Variable, standard_axes
from precision.formats import F32X2, FloatFormat, Format
from precision.kernel.functions import cast
from precision.kernel.graph import Op, Operation, Triple
from precision.kernel.trace import Call, Kernel, KernelArray, LibraryKernel

_CAST = LibraryKernel(cast)


class Operand(KernelArray):
    """A variable as a kernel's argument. Calling a kernel on it emits an `Apply`."""

    def __init__(self, builder: Builder, variable: Variable) -> None:
        self._builder, self._variable = builder, variable

    @property
    def shape(self) -> tuple[int, ...]:
        return self._variable.shape

    @property
    def format(self) -> str:
        return self._variable.format.name

    def _launch(self, call: Call) -> Any:
        builder, inputs = self._builder, tuple(array._variable for array in call.arrays)
        statement, traced = trace_call(call, inputs, builder.origin)
        return traced.package(map(builder.operand, builder.emit(statement)))


def variable_of(operand: Operand) -> Variable:
    return operand._variable


class Builder:
    """Collects `statements`. They all have one `origin`, whose arithmetic they compute in."""

    def __init__(self, origin: Origin) -> None:
        self.statements: list[Statement] = []
        self.origin, self.arithmetic = origin, origin.arithmetic

    def emit(self, statement: Statement) -> tuple[Variable, ...]:
        """Append a statement, and return its results."""
        is_marked = statement.origin is self.origin
        self.statements.append(statement if is_marked else replace(statement, origin=self.origin))
        return statement.writes

    def operand(self, variable: Variable) -> Operand:
        return Operand(self, variable)

    def operation(self, op: Op, format: Format) -> Operation:
        """A scalar operation in `format`, rounded as the device rounds."""
        rule = replace(self.arithmetic, format=format) if isinstance(format, FloatFormat) else None
        return Operation(op, format, rule)

    def apply(
        self, kernel: Kernel, *arguments: Variable | str | float, is_conversion: bool = False
    ) -> tuple[Variable, ...]:
        """Apply a kernel of one point to whole grids. The results lie as the first variable does.

        The variables broadcast by their grids, whatever their layouts.
        """
        reads = tuple(value for value in arguments if isinstance(value, Variable))
        bound = (Operand(self, v) if isinstance(v, Variable) else v for v in arguments)
        whole = tuple(replace(variable, axes=standard_axes(3)) for variable in reads)
        statement, _ = trace_call(kernel.bind(*bound), whole, self.origin, (), reads[0].boundaries)
        writes = tuple(
            replace(v, axes=reads[0].axes, stack=reads[0].stack) for v in statement.writes
        )
        return self.emit(
            replace(statement, reads=reads, writes=writes, is_conversion=is_conversion)
        )

    def converted(self, variable: Variable, format: Format) -> Variable:
        if variable.format == format:
            return variable
        return self.apply(_CAST, variable, format.name, is_conversion=True)[0]

    def within(self, factor: Variable, format: FloatFormat) -> Variable:
        """A factor may be narrower than the sum that it goes into. A wider one is converted."""
        held = factor.format
        if isinstance(held, FloatFormat) and format.contains(held) and F32X2 not in (held, format):
            return factor
        return self.converted(factor, format)

    def sliced(self, variable: Variable, axis: int, extent: int, index_map: IndexMap) -> Variable:
        if extent == variable.grid[axis] and index_map == IndexMap():
            return variable
        return self.emit(Slice((variable,), (variable.resized(axis, extent),), axis, index_map))[0]

    def with_axes(self, variable: Variable, axes: tuple[int, ...]) -> Variable:
        """The same grid of points, seen with other `axes`. It is a copy, in place if it can be."""
        if axes == variable.axes:
            return variable
        return self.emit(Apply.copy((variable,), (replace(variable, axes=axes),)))[0]

    def constant(self, source: Source, grid: Triple, format: Format) -> Variable:
        return self.emit(Load((), (Variable.new(grid, format),), source, is_constant=True))[0]

    def finish(self, results: Sequence[Variable], wanted: Sequence[Variable]) -> list[Statement]:
        """The statements, changed to write the `wanted` variables in place of `results`."""
        names: dict[Variable, Variable] = {}
        for result, variable in zip(results, wanted, strict=True):
            if result is variable:
                continue
            result = self.converted(result, variable.format)
            if result in names or not any(result in s.writes for s in reversed(self.statements)):
                (result,) = self.emit(Apply.copy((result,), (replace(result),)))
            names[result] = variable
        assert all((new.grid, new.axes) == (old.grid, old.axes) for old, new in names.items())
        return [
            statement.renamed(names)
            if names.keys() & {*statement.reads, *statement.writes}
            else statement
            for statement in self.statements
        ]
