"""The operations that a device does on whole arrays, beside calls of kernels."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict, TypeVar, Unpack

import numpy as np

from emu.api import builtin_kernels, sparse
from emu.api.array import Array
from emu.api.complex import Complex, is_complex
from emu.api.nesting import leaves, map_leaves, shaped_like
from emu.api.recording import indexing, kernels, loops, reductions, reshaping, transforms
from emu.api.recording.shapes import Shape, checked_shape
from emu.api.workspace import Workspace
from emu.ir.boundaries import BoundarySpec, parse_boundaries
from emu.ir.composites import Choices
from emu.ir.host_values import to_format
from emu.ir.trees import tree_for
from emu.ir.variable import Variable
from precision.formats import F32, INT32, HeldBlock, IntegerFormat, storage_format
from precision.kernel.graph import Op
from precision.kernel.trace import Kernel, KernelArray
from precision.policy import Setting
from waferio.errors import WaferbenchError

T = TypeVar("T")
A = TypeVar("A", Array, Complex)
Axes = int | Sequence[int] | None


class Reduction(TypedDict, total=False):
    keepdims: bool
    algorithm: str | None  # chain, tree or two-phase. By default, the fastest.
    group: int | None  # The cores in each group of two-phase.
    everywhere: bool  # If false, the result is not broadcast, and only the host can read it.


class Operations:
    """The part of `Device` that computes."""

    _workspace: Workspace[Array]

    @property
    def format(self) -> str:
        """The default format of arrays and of arithmetic."""
        return self._workspace.recorder.arithmetic.format.name

    def _stored_as(self, format: str | None) -> str:
        """The format of a new array: as given, or else as its line's rule or the device says."""
        if format:
            return format
        storage = self._workspace.recorder.rule().storage
        return storage.name if storage else self.format

    def generate(
        self, kernel: Kernel, shape: Shape, *arguments: Any, boundary: BoundarySpec = "periodic"
    ) -> Any:
        """Apply a kernel on a grid of this shape. It needs no array among its arguments."""
        if not isinstance(kernel, Kernel):
            raise WaferbenchError("device.generate needs a kernel. Decorate it with @emu.kernel.")
        extents = checked_shape(shape)
        boundaries = parse_boundaries(boundary, len(extents))
        return self._workspace.apply(kernel.bind(*arguments), extents, boundaries)

    def full(
        self,
        shape: Shape,
        value: float,
        *,
        format: str | None = None,
        boundary: BoundarySpec = "periodic",
    ) -> Array:
        arguments = value, self._stored_as(format)
        if is_complex(value):
            raise WaferbenchError(f"full got {value}. Join two real arrays with emu.Complex.")
        stored = storage_format(arguments[1])
        if isinstance(stored, IntegerFormat) and not isinstance(value, Array):
            to_format(np.asarray(float(value)), stored, check=True)  # It refuses what will not fit.
        filled: Array = self.generate(kernels.full, shape, *arguments, boundary=boundary)
        return filled

    def zeros(
        self, shape: Shape, *, format: str | None = None, boundary: BoundarySpec = "periodic"
    ) -> Array:
        return self.full(shape, 0.0, format=format, boundary=boundary)

    def random(
        self, shape: Shape, *, format: str | None = None, boundary: BoundarySpec = "periodic"
    ) -> Array:
        """Uniform in [0, 1), made on the device from the seed."""
        name = self._stored_as(format)
        drawn: Array = self.generate(builtin_kernels.random, shape, name, boundary=boundary)
        return drawn

    def repeat(
        self,
        count: int,
        body: Callable[[Array, T], T],
        state: T,
        *,
        until: Callable[[T], Array] | None = None,
        start: int = 0,
        expected: Sequence[int] = (),
    ) -> T:
        """`state = body(step, state)` for `count` steps from `start`, or until a condition holds.

        The body is recorded once. The state is an array, a number, or tuples of them. An int
        stays an integer. An estimate takes the passes of each run of the loop from `expected`.
        """

        workspace, after = self._workspace, state

        def on_device(value: Any) -> Any:
            format = {bool: "bool", int: "int32"}.get(type(value))
            return self.full((), value, format=format) if isinstance(value, int | float) else value

        def trace_body(step: Variable, carried: loops.State) -> loops.State:
            nonlocal after
            if expected and not workspace.session.setup.computes_values:
                workspace.session.expected_trips[step] = list(expected)
            after = body(workspace.array(step), shaped_like(state, map(workspace.array, carried)))
            return tuple(map(workspace.operand, leaves(after)))

        def trace_condition() -> Variable | None:
            return workspace.operand(until(after)) if until else None

        loops.check_body(body)
        initial = tuple(map(workspace.operand, leaves(map_leaves(on_device, state))))
        ends = loops.repeat(workspace.recorder, count, start, initial, trace_body, trace_condition)
        result: T = shaped_like(state, map(workspace.array, ends))
        return result

    def sum(
        self,
        array: Array,
        axis: int | None = None,
        *,
        format: str | None = None,
        **how: Unpack[Reduction],
    ) -> Array:
        """Added up in `format`: by default the array's own, or int32 for any kind of integer."""
        return self._added_up(array, format, lambda terms: self._reduce(Op.ADD, terms, axis, **how))

    def min(self, array: Array, axis: int | None = None, **how: Unpack[Reduction]) -> Array:
        return self._reduce(Op.MIN, array, axis, **how)

    def max(self, array: Array, axis: int | None = None, **how: Unpack[Reduction]) -> Array:
        return self._reduce(Op.MAX, array, axis, **how)

    def argmin(self, array: Array, axis: int | None = None, **how: Unpack[Reduction]) -> Array:
        """The first index of the least value; without an axis, in the flattened array."""
        least = self.min(array, axis, **(how | Reduction(keepdims=True, everywhere=True)))
        return self.min(builtin_kernels.places_of(least, array, axis), axis, **how)

    def argmax(self, array: Array, axis: int | None = None, **how: Unpack[Reduction]) -> Array:
        most = self.max(array, axis, **(how | Reduction(keepdims=True, everywhere=True)))
        return self.min(builtin_kernels.places_of(most, array, axis), axis, **how)

    def take(
        self, array: Array, index: Any, axis: int | None = None, *, keepdims: bool = False
    ) -> Array:
        """As `numpy.take`. With one index, the cores that hold it broadcast it."""
        at = self._workspace.key(list(index) if isinstance(index, tuple) else index)
        return self._workspace.record(indexing.take, array, at, axis, keepdims)

    def take_along_axis(self, array: Array, indices: Array, axis: int = -1) -> Array:
        """As `numpy.take_along_axis`."""
        at = self._workspace.as_operand(indices, INT32)
        return self._workspace.record(indexing.take_along_axis, array, at, axis)

    def transpose(self, array: A, axes: Sequence[int] | None = None) -> A:
        """As `numpy.transpose`. The values cross the fabric."""
        if isinstance(array, Complex):
            return Complex(*(self.transpose(part, axes) for part in array))
        return self._workspace.record(reshaping.transpose, array, axes)

    def all_to_all(self, array: Array, axis: int) -> Array:
        """As `numpy.swapaxes(array, 0, axis)` on three axes, of which the first is in each core."""
        return self._workspace.record(reshaping.all_to_all, array, axis)

    def scan(
        self, kernel: Kernel, initial: Any, *arguments: Any, axis: int = 0, reverse: bool = False
    ) -> Any:
        """`carried = kernel(carried, *arguments)` on each layer along `axis`; gives all layers.

        What is carried is a number, an array without that axis, or a tuple of them.
        """
        if not isinstance(kernel, Kernel):
            raise WaferbenchError("device.scan needs a kernel. Decorate it with @emu.kernel.")
        workspace = self._workspace
        with workspace.recorder.call() as builder:

            def operand(value: Any) -> Any:
                is_array = isinstance(value, KernelArray)
                return builder.operand(workspace.operand(value)) if is_array else value

            initial, arguments = map_leaves(operand, (initial, arguments))
            results, traced = kernels.scan(builder, kernel, initial, arguments, axis, reverse)
        stored = workspace.stored(results, workspace.recorder.rule().storage)
        return traced.package(map(workspace.array, stored))

    def matmul(
        self,
        a: Array | Complex | sparse.Sparse,
        b: Array | Complex,
        *,
        transposed: bool = False,
        method: str = "native",
        accumulate: str | None = None,
        algorithm: str | None = None,
        group: int | None = None,
        unit: str | None = None,
        slices: int | None = None,
        moduli: int | None = None,
        bits: int | None = None,
        normwise: bool = False,
    ) -> Any:
        """`a @ b`, of stacks too. Each sum is kept in `accumulate`, as is the result.

        With `transposed`, it is `a.T @ b`. The algorithm is summa, cannon or stationary; with a
        vector, it and `group` are a reduction's. `method`, `unit`, `slices`, `moduli` and `bits`
        are those of `precision.matmul`. With `normwise`, Ozaki's count needs no values: each entry
        is accurate beside the norms of its row and its column.
        """
        choices = Choices(
            method, accumulate, algorithm, group, unit, slices, moduli, bits, normwise, transposed
        )
        if isinstance(a, sparse.Sparse):
            return sparse.multiply(self._workspace, a, b, choices, self._workspace.parts(b))
        return self._workspace.multiply(a, b, choices)

    def fft(self, array: Array | Complex, axes: Axes = None, norm: str = "backward") -> Complex:
        """As `numpy.fft.fftn`."""
        return self._transform(array, axes, norm)

    def ifft(self, array: Array | Complex, axes: Axes = None, norm: str = "backward") -> Complex:
        """As `numpy.fft.ifftn`."""
        return self._transform(array, axes, norm, inverse=True)

    def rfft(self, array: Array, axes: Axes = None, norm: str = "backward") -> Complex:
        """As `numpy.fft.rfftn`."""
        return self._transform(array, axes, norm, is_half=True)

    def irfft(
        self,
        array: Array | Complex,
        axes: Axes = None,
        norm: str = "backward",
        *,
        length: int | None = None,
    ) -> Array:
        """As `numpy.fft.irfftn`. `length` is that of the last axis; by default it is even."""
        real: Array = self._transformed(array, axes, norm, True, True, length)
        return real

    def _transformed(self, array: Array | Complex, *how: Any, **kind: Any) -> Any:
        parts = self._workspace.parts(array)

        def record(rule: Setting) -> Sequence[Variable]:
            with self._workspace.recorder.call(parts) as builder:
                return transforms.transform(builder, parts, *how, **kind)

        return self._workspace.governed(record, parts)

    def _transform(self, array: Array | Complex, axes: Axes, norm: str, **kind: bool) -> Complex:
        """A complex result, with the boundary of what was transformed."""
        result: Complex = self._transformed(array, axes, norm, **kind)
        boundary = transforms.fixed_boundary(self._workspace.parts(array))
        return result.with_boundary(boundary) if boundary else result

    def _added_up(self, array: Array, format: str | None, add: Callable[[Array], Array]) -> Array:
        """`add(terms)`, for terms in `format`, or the line's rule's, or else the array's own."""
        held = self._workspace.variable(array).format
        default = INT32 if isinstance(held, IntegerFormat) else held
        own = storage_format(format or (F32 if isinstance(held, HeldBlock) else default).name)

        def record(rule: Setting) -> Sequence[Variable]:
            name = (rule.format or own).name
            return [add(array if name == held.name else array.astype(name))._variable]

        has_format = bool(format) or isinstance(own, IntegerFormat)
        total: Array = self._workspace.governed(record, (), has_format=has_format, own=own)
        return total

    def _reduce(
        self,
        op: Op,
        array: Array,
        axis: int | None,
        keepdims: bool = False,
        algorithm: str | None = None,
        group: int | None = None,
        everywhere: bool = True,
    ) -> Array:
        how = keepdims, tree_for(algorithm, group, "chain"), everywhere
        return self._workspace.record(reductions.reduce, array, op, axis, *how)
