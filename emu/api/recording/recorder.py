"""Turning calls on a device into statements of a program."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.api.array import CAST, Array
from emu.api.complex import Complex
from emu.api.recording import loops
from emu.api.recording.application import application, knows_its_place, lie_alike, new_variable
from emu.api.recording.arranger import Arranger
from emu.api.recording.words import CANNOT_PROFILE, Words
from emu.ir.boundaries import Boundary, BoundarySpec, parse_boundaries
from emu.ir.callers import caller, script_line
from emu.ir.operations import Apply, Load, Sink, Source, Statement, Store
from emu.ir.variable import Variable, upright_axes
from emu.report.summary import Fallback
from emu.runtime.experiment import Experiment
from emu.runtime.session import Runner
from precision.formats import F32, F32X2, Arithmetic, FloatFormat, Format, Rounding
from precision.kernel.builder import is_tracing
from precision.kernel.graph import Op, Operation, Triple
from precision.kernel.linear import on_matrix_engine
from precision.kernel.trace import Call, Kernel, operator_arithmetic
from precision.matrix_engine import Engine
from precision.policy import NO_POLICY, Policy
from precision.products import wide
from waferio.errors import WaferbenchError

MAX_EXTENT = 2**31 - 1
MAX_POINTS = 2**48


def checked_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    extents = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    whole = all(isinstance(each, Integral) and 1 <= int(each) <= MAX_EXTENT for each in extents)
    if not whole or len(extents) > 3 or math.prod(map(int, extents)) > MAX_POINTS:
        raise WaferbenchError(
            f"Shape {shape} is not allowed. Give up to three whole numbers from 1 to 2^31 - 1, "
            "with at most 2^48 points in all."
        )
    return tuple(map(int, extents))


class Recorder:
    def __init__(
        self, runner: Runner, arithmetic: Arithmetic, policy: Policy | None = None
    ) -> None:
        self.runner, self.arithmetic, self.policy = runner, arithmetic, policy or NO_POLICY
        self._handles: weakref.WeakValueDictionary[Variable, Array] = weakref.WeakValueDictionary()
        self.words = Words(runner.family, runner.checks)
        self.experiment: Experiment | None = None
        self.scopes = loops.Scopes()
        self.last_element: object = None  # Of which array, and on which line, one was last taken.
        self._has_linear_stencils = False

    @property
    def arranger(self) -> Arranger:
        return Arranger(self.emit, self.runner.may_be_square)

    @property
    def uses_libraries(self) -> bool:
        """Whether BLAS and SciPy may stand in for the machine's own order of operations."""
        return self.runner.family is None and self.arithmetic.rounding is Rounding.NEAREST_EVEN

    @property
    def matrix_engine(self) -> Engine | None:
        return None if self.runner.family is None else self.runner.family.matrix_engine

    def operation(self, op: Op, format: Format) -> Operation:
        """In that format, and rounded as the device rounds."""
        rule = replace(self.arithmetic, format=format) if isinstance(format, FloatFormat) else None
        return Operation(op, format, rule)

    @contextmanager
    def operating_on(self, *arrays: object) -> Iterator[None]:
        """Record a product or a transform in the arithmetic that an operator would take."""
        device, formats = self.arithmetic, [x.format for array in arrays for x in self.parts(array)]
        self.arithmetic = operator_arithmetic(device, formats)
        try:
            yield
        finally:
            self.arithmetic = device

    def assumptions(self) -> list[str]:
        """What a run's summary should say about how it was recorded."""
        family = self.runner.family
        if family is None or family.stencil_phases is None or self._has_linear_stencils:
            return []
        return ["No kernel is a linear stencil, so none runs on the matrix engine."]

    def variable(self, array: object) -> Variable:
        if isinstance(array, Complex):
            raise WaferbenchError("This operation takes real arrays. Give it .real and .imag.")
        if not isinstance(array, Array):
            raise WaferbenchError(
                f"A device array is needed here, not a value of type {type(array).__name__}. Make "
                "one with device.array."
            )
        if array._recorder is not self:
            raise WaferbenchError("Arrays of two devices cannot be mixed. Copy one by gather().")
        if array._variable in self.scopes.ended:
            raise WaferbenchError(
                "An array made inside device.repeat is used outside it. Return it in the state."
            )
        if self.words.of(array._variable)[0] in self.runner.dropped:
            raise WaferbenchError("This array is of work that did not fit. Make it again.")
        return array._variable

    def operand(self, array: object) -> Variable:
        """The variable of an array that cores compute with."""
        variable = self.variable(array)
        if any(variable.roots):
            raise WaferbenchError(
                "A result with everywhere=False is on one core of each line, so only the host can "
                "read it. Leave out everywhere=False to compute with it."
            )
        return variable

    def parts(self, array: object) -> list[Variable]:
        """A real array as one operand, and a complex array as two."""
        parts = [self.operand(each) for each in (array if isinstance(array, Complex) else [array])]
        if parts[0].shape != parts[-1].shape:
            raise WaferbenchError(
                f"The parts of a complex array have shapes {parts[0].shape} and {parts[-1].shape}. "
                "Give them one."
            )
        return parts

    def load(
        self,
        source: Source,
        shape: int | Sequence[int],
        format: Format,
        boundary: BoundarySpec,
        prepare: Callable[[], None] | None = None,
    ) -> Array:
        shape = checked_shape(shape)
        variable = new_variable(shape, format, parse_boundaries(boundary, len(shape)))
        return self._record(Load((variable,), source, prepare))[0]

    def constant(self, source: Source, grid: Triple, format: Format) -> Variable:
        """A table that is loaded once, before any loop that is being recorded."""
        variable = new_variable(grid, format)
        self.runner.add(*self.words.rewritten(Load((variable,), source)))
        return variable

    def store(self, arrays: Sequence[Array], sink: Sink, margin: int) -> Store:
        variables = tuple(map(self.variable, arrays))
        if len({each.shape for each in variables}) != 1:
            shapes = [each.shape for each in variables]
            raise WaferbenchError(f"Arrays written together must have one shape, not {shapes}.")
        if len({each.axes for each in variables}) > 1:
            variables = tuple(map(self.upright, arrays))
        return Store(variables, sink, margin)

    def upright(self, array: object) -> Variable:
        return self.arranger.upright(self.operand(array))

    def write(self, arrays: Sequence[Array], sink: Sink, margin: int) -> None:
        if self.experiment is not None:
            sink = self.experiment.watching(sink, len(arrays))
        self._record(self.store(arrays, sink, margin))

    def gather(self, array: Array) -> NDArray[Any]:
        variable = self.variable(array)
        self.require_values("gather() or item()")
        slabs: list[NDArray[Any]] = []
        self.write([array], lambda rows, slab: slabs.append(slab), 0)
        self.run()
        if self.experiment is not None:
            self.experiment.note_gather()
        if not self.runner.computes_values:  # The blank run of a comparison.
            return np.zeros(variable.shape, array.dtype)
        whole = np.concatenate([slab.reshape(-1) for slab in slabs]) if slabs else None
        values: NDArray[Any] = self.runner.world.broadcast(whole)
        return values.reshape(variable.shape)

    def note_fallback(self, what: str) -> None:
        """Have the summary say that the user's present line took work to the host, unasked."""
        self.runner.fallbacks.append(Fallback(*script_line(), what))

    def require_values(self, what: str) -> None:
        if self.runner.options.estimate:
            raise WaferbenchError(
                f"An estimate computes no values, so {what} has none to give. Leave out "
                "--estimate, or skip this call when device.options.estimate is set."
            )
        self.require_top_level(what)

    def run(self) -> None:
        self.require_top_level("run() or report()")
        self.runner.run(self._wanted())

    @property
    def has_values(self) -> bool:
        """Whether what has been recorded could run now."""
        return not (
            self.scopes.innermost or not self.runner.computes_values or self.runner.is_skipping
        )

    def aside(self, variables: Sequence[Variable]) -> Recorder:
        """One for the emulator's own calculations, in which these variables' words have values."""
        words = self.words.of(*variables)
        runner = self.runner.aside(words, self._wanted() | set(words))
        return Recorder(runner, Arithmetic(F32))

    def trim(self) -> None:
        """Free what is no longer wanted, as the timer is about to need memory of its own."""
        if self.runner.executor is not None:
            self.runner.executor.keep_only(self._wanted())

    def _wanted(self) -> set[Variable]:
        return set(self.words.of(*self._handles))

    def apply(
        self,
        call: Call,
        shape: tuple[int, ...] = (),
        boundaries: tuple[Boundary, ...] | None = None,
    ) -> Any:
        inputs = tuple(map(self.operand, call.arrays))
        if not shape and not boundaries and lie_alike(inputs):
            statement, traced = application(
                call, inputs, shape, boundaries, self.arithmetic, self.policy
            )
            if statement.writes[0].is_upright or not knows_its_place(traced.graph):
                return traced.package(self._record(self._on_its_engine(statement)))
        arranged = {each: self.arranger.upright(each) for each in dict.fromkeys(inputs)}
        inputs = tuple(arranged[each] for each in inputs)
        statement, traced = application(
            call, inputs, shape, boundaries, self.arithmetic, self.policy
        )
        return traced.package(self._record(self._on_its_engine(statement)))

    def _on_its_engine(self, statement: Apply) -> Apply:
        family = self.runner.family
        if family is None or family.stencil_phases is None:
            return statement
        graph = on_matrix_engine(statement.graph, family.stencil_phases)
        if graph is statement.graph:
            return statement
        if self.runner.options.profile:
            raise WaferbenchError(
                f"A profile cannot follow kernel {graph.name} onto the matrix engine, which does "
                "all its lines at once. Leave out --profile or linear_stencils=matrix."
            )
        self._has_linear_stencils = True
        return replace(statement, graph=graph)

    def apply_on_grid(
        self, kernel: Kernel, *arguments: Variable | str | float
    ) -> tuple[Variable, ...]:
        """A kernel of one point, whatever axes users see. The results lie as the first does."""
        variables = tuple(each for each in arguments if isinstance(each, Variable))
        call = kernel.bind(*(Array(self, x) if isinstance(x, Variable) else x for x in arguments))
        whole = tuple(replace(each, axes=upright_axes(3)) for each in variables)
        statement, _ = application(
            call, whole, (), variables[0].boundaries, self.arithmetic, self.policy
        )
        writes = tuple(replace(each, axes=variables[0].axes) for each in statement.writes)
        return self.emit(replace(statement, reads=variables, writes=writes))

    def converted(self, variable: Variable, format: Format) -> Variable:
        """In that format, and lying as it does."""
        if variable.format == format:
            return variable
        if self.words.holds_f64(variable):
            *words, exponent = map(self.handle, self.words.of(variable))
            number = wide.Wide(tuple(words), exponent)
            return self.variable(wide.rounded_product(number, format.name, F32X2.name))
        return self.apply_on_grid(CAST, variable, format.name)[0]

    def repeat(
        self,
        count: int,
        body: Callable[[Array, Any], Any],
        state: Any,
        until: Callable[[Any], Array] | None,
        start: int,
    ) -> Any:
        return loops.repeat(self, count, body, state, until, start)

    def emit(self, statement: Statement) -> tuple[Variable, ...]:
        if is_tracing():
            raise WaferbenchError("A kernel cannot call the device. Do that before or after it.")
        rewritten = self.words.rewritten(statement)
        if self.runner.options.profile:
            if rewritten[0] is not statement:
                raise WaferbenchError(CANNOT_PROFILE.format("f32x2"))
            self.runner.callers[statement] = caller()
        if body := self.scopes.innermost:
            body.statements.extend(rewritten)
            body.variables.extend(statement.writes)
        else:
            self.runner.add(*rewritten)
        return statement.writes

    def _record(self, statement: Statement) -> list[Array]:
        return [self.handle(variable) for variable in self.emit(statement)]

    def handle(self, variable: Variable) -> Array:
        """There is one for each variable, whose values are kept for as long as it lives."""
        array = self._handles.get(variable)
        if array is None:
            array = self._handles[variable] = Array(self, variable)
        return array

    def require_top_level(self, what: str) -> None:
        if is_tracing():
            raise WaferbenchError("A kernel cannot read a device array. Pass it as an argument.")
        if self.scopes.innermost:
            raise WaferbenchError(
                f"The body of device.repeat is recorded once, before it has values, so {what} "
                "cannot be used in it, nor `if` on an array. Use until=, emu.where or device.write."
            )
