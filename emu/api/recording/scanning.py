"""Recording a scan: a kernel that carries values from layer to layer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from emu.api import builtin_kernels
from emu.api.array import Array
from emu.api.nesting import leaves, shaped_like
from emu.api.recording.application import application, broadcast_shape, grid_of
from emu.api.recording.axes import checked_axis
from emu.api.recording.recorder import Recorder
from emu.ir.operations import Scan
from emu.ir.variable import Variable, upright_axes
from precision.kernel.graph import Op
from precision.kernel.trace import Kernel
from waferio.errors import WaferbenchError


def scan(
    recorder: Recorder,
    kernel: Kernel,
    initial: Any,
    arguments: Sequence[Any],
    axis: int,
    reverse: bool,
) -> Any:
    if not isinstance(kernel, Kernel):
        raise WaferbenchError("device.scan needs a kernel. Decorate it with @emu.kernel.")
    given = kernel.bind(initial, *arguments)
    count = sum(isinstance(each, Array) for each in leaves(initial))
    inputs = tuple(map(recorder.upright, given.arrays[count:]))
    shape = broadcast_shape(given, inputs, ())
    if not shape:
        raise WaferbenchError("device.scan has no axis to run along. Give the kernel an array.")
    axis = checked_axis(axis, len(shape))
    layers = [_first_layer(recorder, each, shape, axis) for each in leaves(initial)]

    # The kernel is traced as if what it carries filled the grid.
    starts = tuple(map(recorder.operand, layers))
    carried = tuple(replace(each, grid=grid_of(shape)) for each in starts)
    call = kernel.bind(shaped_like(initial, layers), *arguments)
    boundaries = max(inputs, key=lambda each: each.size).boundaries
    plain, traced = application(
        call, carried + inputs, (), boundaries, recorder.arithmetic, recorder.policy
    )
    _check(kernel, carried, plain.writes, any(n.op is Op.SHIFT for n in plain.graph.nodes))
    statement = Scan(
        plain.graph,
        starts + inputs,
        plain.numbers,
        plain.writes,
        plain.caller,
        axis=upright_axes(len(shape))[axis],
        reverse=bool(reverse),
    )
    return traced.package([recorder.handle(each) for each in recorder.emit(statement)])


def _first_layer(recorder: Recorder, value: Any, shape: tuple[int, ...], axis: int) -> Array:
    layer = (*shape[:axis], 1, *shape[axis + 1 :])
    format = {bool: "bool", int: "int32"}.get(type(value), recorder.arithmetic.format.name)
    if isinstance(value, Array):
        format = value.format
        if value.ndim and value.shape == shape[:axis] + shape[axis + 1 :]:
            value = value[(*[slice(None)] * axis, None)]
        if value.shape not in (layer, ()):
            raise WaferbenchError(
                f"An initial value of shape {value.shape} is no layer of {shape} along axis "
                f"{axis}. Give a number, or an array without that axis."
            )
    filled: Array = recorder.apply(builtin_kernels.full.bind(value, format), layer)
    return filled


def _check(
    kernel: Kernel, carried: Sequence[Variable], results: Sequence[Variable], has_offsets: bool
) -> None:
    before, after = ([each.format.name for each in side] for side in (carried, results))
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
