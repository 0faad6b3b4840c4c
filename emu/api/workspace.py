"""A device's arrays: they are recorded as variables, and given values by a session."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from emu.api.complex import Complex
from emu.api.merged_axes import merging_source, splitting_sink
from emu.api.recording import kernels, products, stacks, updates
from emu.api.recording.recorder import Recorder
from emu.api.recording.shapes import Shape, checked_shape
from emu.ir.boundaries import Boundary, BoundarySpec, parse_boundaries
from emu.ir.callers import calling_line, script_line
from emu.ir.composites import Choices
from emu.ir.host_values import to_format
from emu.ir.operations import Load, Sink, Source, Store
from emu.ir.variable import ONLY_ON_ROOTS, Variable
from emu.report.summary import Fallback
from emu.runtime.experiment import Experiment
from emu.runtime.session import Session
from precision.arrays import real_array
from precision.formats import BOOL, F32, F32X2, F64, INT32, FloatFormat, Format, HeldBlock
from precision.kernel.builder import is_tracing
from precision.kernel.graph import Op
from precision.kernel.trace import Call, KernelArray, operator_arithmetic
from precision.policy import Setting
from waferio.errors import WaferbenchError

_NEAR_OFFSETS = range(-2, 3)


class Handle(KernelArray):
    """What a user holds of a variable. The variable's values are kept for as long as it lives."""

    def __init__(self, workspace: Workspace[Any], variable: Variable) -> None:
        self._workspace, self._variable = workspace, variable


A = TypeVar("A", bound=Handle)


class Workspace(Generic[A]):
    """`fallbacks` and `host_work` are the summary's: what left the device, unasked and asked."""

    def __init__(self, array_type: type[A], session: Session, experiment: Experiment | None):
        setup = session.setup
        self.session, self.experiment = session, experiment
        self.recorder = Recorder(setup.arithmetic, setup.policy, session.check, session.add)
        self.fallbacks: dict[Fallback, None] = {}
        self.host_work: list[str] = []
        self._array_type = array_type
        self._arrays = weakref.WeakValueDictionary[Variable, A]()
        self._last_element: object = None  # The array and line where an element was last taken.

    @property
    def live(self) -> frozenset[Variable]:
        """The variables that the user still holds."""
        return frozenset(self._arrays)

    def array(self, variable: Variable) -> A:
        array = self._arrays.get(variable)
        if array is None:
            array = self._arrays[variable] = self._array_type(self, variable)
        return array

    def joined(self, parts: Sequence[Variable]) -> Any:
        """One variable as an array, and two as a `Complex`."""
        return Complex(*map(self.array, parts)) if len(parts) == 2 else self.array(parts[0])

    def variable(self, array: object) -> Variable:
        if isinstance(array, Complex):
            raise WaferbenchError("This operation takes real arrays. Give it .real and .imag.")
        if not isinstance(array, Handle):
            raise WaferbenchError(
                f"A device array is needed here, not a value of type {type(array).__name__}. Make "
                "one with device.array."
            )
        self.require_own(array._workspace)
        if array._variable in self.recorder.out_of_scope:
            raise WaferbenchError(
                "An array made inside device.repeat is used outside it. Return it in the state."
            )
        if array._variable in self.session.dropped:
            raise WaferbenchError(
                "This array is of work that did not fit, or was refused. Make it again."
            )
        return array._variable

    def require_own(self, workspace: Workspace[Any]) -> None:
        if workspace is not self:
            raise WaferbenchError("Arrays of two devices cannot be mixed. Copy one by gather().")

    def as_operand(self, values: object, format: Format) -> Variable:
        """A device array as it is. A number or a host's array goes to the device, in `format`."""
        if isinstance(values, Handle | Complex):
            return self.operand(values)
        held = real_array(values).copy()  # type: ignore[arg-type]
        format = F32 if isinstance(format, HeldBlock) else format
        to_format(held, format, check=self.session.setup.checks)
        if not held.ndim:
            with self.recorder.call() as builder:
                return kernels.number(builder, held.item(), format)
        variable = Variable.new(checked_shape(held.shape), format)
        source = merging_source(held.__getitem__, variable)
        with self.recorder.call() as builder:
            return builder.emit(Load((), (variable,), source, is_constant=True))[0]

    def key(self, key: Any) -> Any:
        """An index, with a variable for each of its arrays."""
        if isinstance(key, tuple):
            return tuple(self.key(list(part) if isinstance(part, tuple) else part) for part in key)
        if isinstance(key, list | range | np.ndarray):
            held = real_array(key)
            if held.dtype.kind == "f":
                raise WaferbenchError("An index array holds integers, and at least one.")
            return self.as_operand(held, BOOL if held.dtype == bool else INT32)
        return self.operand(key) if isinstance(key, Handle) else key

    def update(self, array: object, key: Any, values: object, op: Op | None) -> A:
        format = self.operand(array).format
        new, at = self.as_operand(values, format), self.key(key)
        is_sum = op is Op.ADD and isinstance(format, FloatFormat)
        with self.recorder.one_operation(has_format=not is_sum) as rule:
            return self.record(updates.update, array, at, new, op, rule.format)

    def operand(self, array: object) -> Variable:
        """The variable of an array that cores compute with."""
        variable = self.variable(array)
        if any(variable.roots):
            raise WaferbenchError(ONLY_ON_ROOTS)
        return variable

    def parts(self, array: object) -> list[Variable]:
        """A real array as one operand, and a complex array as two."""
        parts = list(map(self.operand, array if isinstance(array, Complex) else [array]))
        if parts[0].extents != parts[-1].extents:
            raise WaferbenchError(
                f"The parts of a complex array have shapes {parts[0].extents} and "
                f"{parts[-1].extents}. Give them one."
            )
        return parts

    def record(self, function: Callable[..., Variable], array: object, *arguments: Any) -> A:
        """Record `function(builder, variable, *arguments)`, an operation on one array."""
        variable = self.operand(array)
        with self.recorder.call() as builder:
            return self.array(function(builder, variable, *arguments))

    def apply(
        self,
        call: Call,
        shape: tuple[int, ...] = (),
        boundaries: tuple[Boundary, ...] | None = None,
    ) -> Any:
        inputs = tuple(map(self.operand, call.arrays))
        with self.recorder.call() as builder:
            results, traced = kernels.apply(builder, call, inputs, shape, boundaries)
        self.recorder.has_storage_rule |= traced.has_storage_rule
        return traced.package(map(self.array, results))

    def stored(self, results: Sequence[Variable], format: Format | None) -> Sequence[Variable]:
        """Floats are converted to `format`, if there is one, unless only the host can read them."""
        if format is None:
            return results
        with self.recorder.call() as builder:
            return [
                builder.converted(result, format)
                if isinstance(result.format, FloatFormat) and not any(result.roots)
                else result
                for result in results
            ]

    def governed(
        self,
        record: Callable[[Setting], Sequence[Variable]],
        operands: Sequence[Variable],
        *,
        has_format: bool = False,
        own: Format | None = None,
    ) -> Any:
        """Record a sum, a product or a transform under its line's rule, which `record` is given.

        The result is stored as the rule says, or else as it would be without one: in its `own`
        format, which is by default that of an operator on the `operands`.
        """
        with self.recorder.one_operation(has_format) as rule:
            results = record(rule)
        formats = [operand.format for operand in operands]
        own = own or operator_arithmetic(self.recorder.arithmetic, formats).format
        return self.joined(self.stored(results, rule.storage or (rule.format and own)))

    def multiply(self, a: object, b: object, choices: Choices) -> Any:
        """Splitting and Ozaki's schemes have an arithmetic of their own, which no rule changes."""
        left, right = self.parts(a), self.parts(b)
        if not choices.is_native:
            return self.joined(self._product(left, right, choices))
        return self.governed(
            lambda rule: self._product(left, right, choices),
            (*left, *right),
            has_format=bool(choices.accumulate),
        )

    def _product(
        self, left: products.Parts, right: products.Parts, choices: Choices
    ) -> products.Parts:
        is_plain = choices.is_native and not choices.accumulate
        widest = F32X2 if self.session.setup.family else F64
        is_stacked = max(len(left[0].axes), len(right[0].axes)) > 2 and not choices.transposed

        def product(left: products.Parts, right: products.Parts) -> products.Parts:
            can_survey = not (is_stacked or self.recorder.is_in_loop or self.session.is_replaying)
            with self.recorder.call((*left, *right) if is_plain else ()) as builder:
                return products.multiply(builder, left, right, choices, widest, can_survey)

        if is_stacked:
            return stacks.multiply(self.recorder, left, right, product, choices == Choices())
        return product(left, right)

    def load(
        self,
        source: Source,
        shape: Shape,
        format: Format,
        boundary: BoundarySpec,
        prepare: Callable[[], None] | None = None,
        is_constant: bool = False,
    ) -> A:
        extents = checked_shape(shape)
        variable = Variable.new(extents, format, parse_boundaries(boundary, len(extents)))
        with self.recorder.call() as builder:
            builder.emit(
                Load((), (variable,), merging_source(source, variable), prepare, is_constant)
            )
        return self.array(variable)

    def write(
        self, arrays: Sequence[A], sink: Sink, margin: int = 0, is_checkpoint: bool = False
    ) -> None:
        variables = tuple(map(self.variable, arrays))
        if len({variable.extents for variable in variables}) != 1:
            shapes = [variable.extents for variable in variables]
            raise WaferbenchError(f"Arrays written together must have one shape, not {shapes}.")
        if self.experiment is not None and not is_checkpoint:
            sink = self.experiment.watching(sink, len(arrays))
        sink = splitting_sink(sink, variables[0], margin)
        with self.recorder.call() as builder:
            builder.emit(Store(variables, (), sink, margin, is_checkpoint=is_checkpoint))

    def gather(self, array: A) -> NDArray[Any]:
        variable, setup = self.variable(array), self.session.setup
        self.require_values("gather() or item()")
        slabs: list[NDArray[Any]] = []
        self.write([array], lambda rows, slab: slabs.append(slab))
        self.run()
        if self.experiment is not None:
            self.experiment.note_gather()
        if not setup.computes_values:  # The blank run of a comparison.
            return np.zeros(variable.extents, variable.format.carrier)
        whole = np.concatenate([slab.reshape(-1) for slab in slabs]) if slabs else None
        values: NDArray[Any] = setup.world.broadcast(whole)
        return values.reshape(variable.extents)

    def run(self) -> None:
        self.require_top_level("run() or report()")
        self.session.run(self.live)

    def note_fallback(self, what: str) -> None:
        """Have the summary say that the user's present line took work to the host, unasked."""
        self.fallbacks[Fallback(*script_line(), what)] = None

    def warn_of_offset(self, variable: Variable, key: Any) -> None:
        """A stencil that lacks its decorator is a valid program too, with another answer.

        It shows as elements next to the origin, taken in a loop or twice on a line.
        """
        parts = key if isinstance(key, tuple) else (key,)
        is_near = all(isinstance(part, Integral) and int(part) in _NEAR_OFFSETS for part in parts)
        if not (is_near and any(parts) and len(parts) == len(variable.axes)):
            return
        earlier, self._last_element = self._last_element, (id(variable), calling_line())
        is_suspect = self.recorder.is_in_loop or earlier == self._last_element
        is_root = self.session.setup.world.rank == 0
        if is_suspect and min(variable.shape) > len(_NEAR_OFFSETS) and is_root:
            warnings.warn(
                "Outside a kernel an index picks one element, as in NumPy. If it means a "
                "neighbour, decorate this function with @emu.kernel; if not, device.take says so.",
                stacklevel=3,
            )

    def require_values(self, what: str) -> None:
        if self.session.setup.options.estimate:
            raise WaferbenchError(
                f"An estimate computes no values, so {what} has none to give. Leave out "
                "--estimate, or skip this call when device.options.estimate is set."
            )
        self.require_top_level(what)

    def require_top_level(self, what: str) -> None:
        if is_tracing():
            raise WaferbenchError("A kernel cannot read a device array. Pass it as an argument.")
        if self.recorder.is_in_loop:
            raise WaferbenchError(
                f"The body of device.repeat is recorded once, before it has values, so {what} "
                "cannot be used in it, nor `if` on an array. Use until=, emu.where or device.write."
            )
