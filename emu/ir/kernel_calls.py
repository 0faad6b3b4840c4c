"""A call of a kernel as an `Apply`: the shapes, formats and boundaries of its results."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from emu.ir.boundaries import Boundary, Edge, common_boundary, require_holdable
from emu.ir.callers import Origin
from emu.ir.operations import Apply
from emu.ir.variable import Variable
from precision import exact
from precision.formats import BOOL, INT32, FloatFormat
from precision.kernel.graph import ArrayType, Graph, Signature, Triple
from precision.kernel.reach import reaches
from precision.kernel.trace import Call, Traced
from waferio.errors import WaferbenchError


class ComplexParts(NamedTuple):
    """A complex value among a kernel's arguments or results."""

    real: Any
    imag: Any


def trace_call(
    call: Call,
    inputs: tuple[Variable, ...],
    origin: Origin,
    shape: tuple[int, ...] = (),
    boundaries: tuple[Boundary, ...] | None = None,
    stack: tuple[int, ...] = (),
) -> tuple[Apply, Traced]:
    """Trace the kernel on `inputs`, which all have the standard layout or all have one other.

    `shape` broadcasts with the inputs. `boundaries`, if given, are those of every result.
    With a `stack`, the kernel sees z as those axes.
    """
    shape = broadcast_shape(call, [variable.shape for variable in inputs], shape)
    model = next((v for v in inputs if not v.is_standard), None) or Variable.new(shape, BOOL)
    grid, imaginary = model.grid, _imaginary_parts(call.package(range(len(inputs))))
    reals = [variable for n, variable in enumerate(inputs) if n not in imaginary]
    default = boundaries or _common_boundaries(reals, grid)
    arrays = tuple(_array_type(variable, grid) for variable in inputs)
    periodic = tuple(boundary.edge is Edge.PERIODIC for boundary in default)
    around = origin.surroundings
    signature = Signature(arrays, len(shape), origin.arithmetic, periodic, around, stack=stack)
    traced = call.trace(signature)
    _check_arguments(call, traced.graph, inputs)
    count = len(traced.graph.outputs)
    results = _imaginary_parts(traced.package(range(count)))
    are_imaginary = [n in results for n in range(count)]
    filling = [n for n, variable in enumerate(inputs) if variable.grid == grid]
    # A kernel that returns as many arrays as it takes advances a state: each keeps its own.
    is_state = (
        [n in imaginary for n in filling] == are_imaginary if results else len(filling) == count
    )
    if not boundaries and is_state:
        state = [inputs[n].boundaries for n in filling]
    else:
        parts = [] if boundaries else [inputs[n] for n in sorted(imaginary)]
        of_imaginary = _imaginary_boundaries(parts, default, grid)
        state = [of_imaginary if is_imaginary else default for is_imaginary in are_imaginary]
    outputs = tuple(
        replace(model, format=node.format, boundaries=own, stack=stack)
        for node, own in zip(traced.graph.outputs, state, strict=True)
    )
    return Apply(inputs, outputs, traced.graph, tuple(call.numbers), origin=origin), traced


def _array_type(variable: Variable, grid: Triple) -> ArrayType:
    spans = tuple(_spans(variable, grid, axis) for axis in range(3))
    return ArrayType(variable.format, len(variable.axes), spans, _beyond_format(variable))


def _beyond_format(variable: Variable) -> float | None:
    """The least magnitude among the fixed boundaries that are not finite in the array's format."""
    if not isinstance(format := variable.format, FloatFormat):
        return None
    values = (boundary.value for boundary in variable.boundaries if boundary.value)
    return min(
        (abs(x) for x in values if not math.isfinite(exact.literal(x, format))), default=None
    )


def _spans(variable: Variable, grid: Triple, axis: int) -> bool:
    return axis in variable.axes and variable.grid[axis] == grid[axis]


def broadcast_shape(
    call: Call, shapes: Sequence[tuple[int, ...]], shape: tuple[int, ...]
) -> tuple[int, ...]:
    try:
        return tuple(np.broadcast_shapes(shape, *shapes))
    except ValueError:
        listed = ", ".join(map(str, [shape, *shapes] if shape else shapes))
        raise WaferbenchError(
            f"Kernel {call.kernel.name} got shapes that do not broadcast together: {listed}."
        ) from None


def _imaginary_parts(grouped: Any) -> set[int]:
    """Among arrays' numbers, grouped as a kernel's arguments are: those of imaginary parts."""
    if isinstance(grouped, ComplexParts):
        return {grouped.imag} if isinstance(grouped.imag, int) else set()
    members = grouped if isinstance(grouped, tuple | list) else ()
    return {part for member in members for part in _imaginary_parts(member)}


def _common_boundaries(inputs: Sequence[Variable], grid: Triple) -> tuple[Boundary, ...]:
    """The boundaries of the arrays that fill the grid, or else of those that span each axis."""
    deciding = [variable for variable in inputs if variable.grid == grid] or inputs
    return tuple(
        common_boundary([v.boundaries[a] for v in deciding if _spans(v, grid, a)]) for a in range(3)
    )


def _imaginary_boundaries(
    parts: Sequence[Variable], of_real: tuple[Boundary, ...], grid: Triple
) -> tuple[Boundary, ...]:
    """The boundaries of a result's imaginary part: those of the inputs' `parts`, or else zero."""
    if not any(part.grid == grid for part in parts):
        return tuple(boundary.imaginary for boundary in of_real)
    shared = zip(_common_boundaries(parts, grid), of_real, strict=True)
    return tuple(replace(own, disputed=own.disputed or real.disputed) for own, real in shared)


def _check_arguments(call: Call, graph: Graph, inputs: Sequence[Variable]) -> None:
    for variable, halo in zip(inputs, reaches(graph)[1], strict=True):
        widths = zip(variable.boundaries, halo.before, halo.after, strict=True)
        crossed = [boundary for boundary, before, after in widths if before or after]
        if any(boundary.disputed for boundary in crossed):
            raise WaferbenchError(
                f"Kernel {graph.name} reads beyond the edge of an array that was computed from "
                "arrays with different boundaries. Give those the same, or use with_boundary."
            )
        for boundary in crossed:
            require_holdable(boundary, variable.format, f"Kernel {graph.name}")
    for node in graph.parameters:
        if node.format == INT32 and abs(call.numbers[node.slot]) > INT32.largest:
            raise WaferbenchError(
                f"Kernel {graph.name} got {call.numbers[node.slot]}, which is beyond int32. Pass "
                "it as a float."
            )
