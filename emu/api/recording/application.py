"""Applying a kernel to arrays: the shapes, formats and boundaries of its results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emu.api.complex import imaginary_parts
from emu.ir.boundaries import Boundary, Edge, common_boundary, require_holdable
from emu.ir.callers import calling_line, users_frames
from emu.ir.operations import Apply
from emu.ir.variable import Variable, upright_axes
from emu.plan.steps import UNIT
from precision import exact
from precision.formats import BOOL, INT32, Arithmetic, FloatFormat, Format
from precision.kernel.graph import ArrayType, Graph, Op, Signature, Triple, triple
from precision.kernel.reach import reaches
from precision.kernel.trace import Call, Traced
from precision.policy import Policy
from precision.regions import NO_SURROUNDINGS, Surroundings, choices, open_regions
from waferio.errors import WaferbenchError


def new_variable(
    shape: tuple[int, ...], format: Format, boundaries: tuple[Boundary, ...] = (Boundary(),) * 3
) -> Variable:
    return Variable(grid_of(shape), upright_axes(len(shape)), format, boundaries)


def application(
    call: Call,
    inputs: tuple[Variable, ...],
    shape: tuple[int, ...],
    boundaries: tuple[Boundary, ...] | None,
    arithmetic: Arithmetic,
    policy: Policy,
) -> tuple[Apply, Traced]:
    """`shape` broadcasts with the inputs. `boundaries`, if given, are those of every result.

    The inputs are upright, or else they `lie_alike`.
    """
    shape = broadcast_shape(call, inputs, shape)
    upright = new_variable(shape, BOOL)
    model = next((each for each in inputs if not each.is_upright), upright)
    grid, imaginary = model.grid, imaginary_parts(call.package(range(len(inputs))))
    reals = [variable for n, variable in enumerate(inputs) if n not in imaginary]
    default = boundaries or _common_boundaries(reals, grid)
    arrays = tuple(_array_type(each, grid) for each in inputs)
    periodic = tuple(each.edge is Edge.PERIODIC for each in default)
    traced = call.trace(Signature(arrays, len(shape), arithmetic, periodic, _surroundings(policy)))
    _check_arguments(call, traced.graph, inputs)
    count = len(traced.graph.outputs)
    results = imaginary_parts(traced.package(range(count)))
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
        replace(model, format=node.format, boundaries=own)
        for node, own in zip(traced.graph.outputs, state, strict=True)
    )
    return Apply(traced.graph, inputs, tuple(call.numbers), outputs, calling_line()), traced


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


def _surroundings(policy: Policy) -> Surroundings:
    if not (policy or open_regions()):
        return NO_SURROUNDINGS
    choice, *masked = choices(policy, list(users_frames()), policy.default)
    if masked:
        raise WaferbenchError(
            "A region with where= works inside a kernel only. Move it into the kernel."
        )
    return Surroundings(policy, choice.setting, choice.regions)


def grid_of(shape: tuple[int, ...]) -> Triple:
    return triple((*UNIT, *shape)[-3:])


def broadcast_shape(
    call: Call, inputs: Sequence[Variable], shape: tuple[int, ...]
) -> tuple[int, ...]:
    try:
        return tuple(np.broadcast_shapes(shape, *(variable.shape for variable in inputs)))
    except ValueError:
        shapes = ", ".join(str(each) for each in [shape] * bool(shape) + [v.shape for v in inputs])
        raise WaferbenchError(
            f"Kernel {call.kernel.name} got shapes that do not broadcast together: {shapes}."
        ) from None


def lie_alike(inputs: Sequence[Variable]) -> bool:
    """Whether a kernel that looks at no neighbour and no index can take them as they lie."""
    return len({(each.grid, each.axes) for each in inputs if each.axes}) == 1


def knows_its_place(graph: Graph) -> bool:
    return any(node.op in (Op.SHIFT, Op.INDEX, Op.RANDOM) for node in graph.nodes)


def _common_boundaries(inputs: Sequence[Variable], grid: Triple) -> tuple[Boundary, ...]:
    """Those of the arrays that fill the grid, or else of those that span each axis."""
    deciding = [each for each in inputs if each.grid == grid] or inputs
    return tuple(
        common_boundary([v.boundaries[a] for v in deciding if _spans(v, grid, a)]) for a in range(3)
    )


def _imaginary_boundaries(
    parts: Sequence[Variable], of_real: tuple[Boundary, ...], grid: Triple
) -> tuple[Boundary, ...]:
    """For a result's imaginary part: those of the inputs' imaginary `parts`, or else zero."""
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
