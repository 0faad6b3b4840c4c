"""Recording a kernel: at every point of a grid, or as a scan that goes from layer to layer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from emu.api.nesting import leaves, shaped_like
from emu.api.recording import indexing, reshaping
from emu.api.recording.shapes import checked_axis
from emu.ir.boundaries import Boundary
from emu.ir.builder import Builder, Operand, variable_of
from emu.ir.kernel_calls import broadcast_shape, trace_call
from emu.ir.operations import Scan
from emu.ir.variable import Variable
from precision.formats import Format
from precision.kernel.functions import cast
from precision.kernel.graph import Op
from precision.kernel.trace import Call, Kernel, LibraryKernel, Traced
from precision.kernel.value import Value
from waferio.errors import WaferbenchError

CAST = LibraryKernel(cast)


@LibraryKernel
def full(value: Value, format: str) -> Value:
    return cast(value, format)


def number(builder: Builder, value: float, format: Format) -> Variable:
    """A device scalar."""
    return apply(builder, full.bind(value, format.name), ())[0][0]


def apply(
    builder: Builder,
    call: Call,
    inputs: tuple[Variable, ...],
    shape: tuple[int, ...] = (),
    boundaries: tuple[Boundary, ...] | None = None,
) -> tuple[tuple[Variable, ...], Traced]:
    """`shape` broadcasts with the inputs. `boundaries`, if given, are those of every result."""
    if shape or boundaries:
        inputs = _in_standard_layout(builder, inputs)
    stack: tuple[int, ...] = ()
    if len(shape) > 3 or any(variable.stack for variable in inputs):
        whole = broadcast_shape(call, [variable.extents for variable in inputs], shape)
        inputs = tuple(reshaping.aligned(builder, variable, whole) for variable in inputs)
        stack, shape = whole[:-2], (math.prod(whole[:-2]), *whole[-2:])
    statement, traced = trace_call(call, inputs, builder.origin, shape, boundaries, stack)
    if call.kernel is CAST:
        statement = replace(statement, is_conversion=True)
    return builder.emit(statement), traced


def scan(
    builder: Builder,
    kernel: Kernel,
    initial: Any,
    arguments: Sequence[Any],
    axis: int,
    reverse: bool,
) -> tuple[tuple[Variable, ...], Traced]:
    """The arrays among `initial` and `arguments` are `Operand`s."""
    given = kernel.bind(initial, *arguments)
    count = sum(isinstance(value, Operand) for value in leaves(initial))
    inputs = _in_standard_layout(builder, tuple(map(variable_of, given.arrays[count:])))
    shape = broadcast_shape(given, [variable.extents for variable in inputs], ())
    if len(shape) > 3:
        raise WaferbenchError(f"device.scan takes up to three axes, not {shape}. Reshape first.")
    if not shape:
        raise WaferbenchError("device.scan has no axis to run along. Give the kernel an array.")
    axis = checked_axis(axis, len(shape))
    starts = tuple(_first_layer(builder, value, shape, axis) for value in leaves(initial))

    # The kernel is traced as if what it carries filled the grid.
    carried = tuple(Variable.new(shape, start.format, start.boundaries) for start in starts)
    call = kernel.bind(shaped_like(initial, map(builder.operand, starts)), *arguments)
    boundaries = max(inputs, key=lambda variable: variable.size).boundaries
    surroundings = builder.origin.surroundings._replace(is_carried=True)
    origin = builder.origin._replace(surroundings=surroundings)
    plain, traced = trace_call(call, carried + inputs, origin, (), boundaries)
    _check_scan(kernel, carried, plain.writes, any(n.op is Op.SHIFT for n in plain.graph.nodes))
    along, reads = carried[0].axes[axis], starts + inputs
    statement = Scan(
        reads, plain.writes, plain.graph, plain.numbers, axis=along, reverse=bool(reverse)
    )
    return builder.emit(statement), traced


def _in_standard_layout(builder: Builder, inputs: Sequence[Variable]) -> tuple[Variable, ...]:
    """Pin the operands' layout, for a call that states a shape or a boundary by the grid's axes."""
    pinned = {v: reshaping.permuted(builder, v, range(len(v.axes))) for v in dict.fromkeys(inputs)}
    return tuple(pinned[variable] for variable in inputs)


def _first_layer(builder: Builder, value: Any, shape: tuple[int, ...], axis: int) -> Variable:
    layer, inputs = (*shape[:axis], 1, *shape[axis + 1 :]), tuple[Variable, ...]()
    format = {bool: "bool", int: "int32"}.get(type(value), builder.arithmetic.format.name)
    if isinstance(value, Operand):
        start, format = variable_of(value), value.format
        if start.shape and start.shape == shape[:axis] + shape[axis + 1 :]:
            start = indexing.index(builder, start, (*[slice(None)] * axis, None))
        if start.shape not in (layer, ()):
            raise WaferbenchError(
                f"An initial value of shape {start.shape} is no layer of {shape} along axis "
                f"{axis}. Give a number, or an array without that axis."
            )
        inputs = (start,)
    return apply(builder, full.bind(value, format), inputs, layer)[0][0]


def _check_scan(
    kernel: Kernel, carried: Sequence[Variable], results: Sequence[Variable], has_offsets: bool
) -> None:
    before, after = ([variable.format.name for variable in side] for side in (carried, results))
    if before != after:
        raise WaferbenchError(
            f"Kernel {kernel.name} carries {before} but returns {after}. In a scan it must return "
            "what it carries; start from 0.0, not 0, for a float, or use emu.cast."
        )
    if has_offsets:
        raise WaferbenchError(
            f"Kernel {kernel.name} reads a neighbour, which a scan cannot. Carry the value along, "
            "or shift the array in a kernel before the scan."
        )
