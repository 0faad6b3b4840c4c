"""Applying a kernel to arrays: the shapes, formats and boundaries of its results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emu.boundaries import Boundary, Edge, common_boundary
from emu.callers import calling_line, users_frames
from emu.plan.steps import UNIT
from emu.program import Apply, Variable, upright_axes
from precision.formats import BOOL, INT32, Arithmetic, Format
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
    grid, default = model.grid, boundaries or _common_boundaries(inputs, model.grid)
    arrays = tuple(_array_type(each, grid) for each in inputs)
    periodic = tuple(each.edge is Edge.PERIODIC for each in default)
    traced = call.trace(Signature(arrays, len(shape), arithmetic, periodic, _surroundings(policy)))
    _check_arguments(call, traced.graph, inputs)
    # A kernel that returns as many arrays as it takes advances a state: each keeps its own.
    state = [each.boundaries for each in inputs if each.grid == grid]
    if boundaries or len(state) != len(traced.graph.outputs):
        state = [default] * len(traced.graph.outputs)
    outputs = tuple(
        replace(model, format=node.format, boundaries=own)
        for node, own in zip(traced.graph.outputs, state, strict=True)
    )
    return Apply(traced.graph, inputs, tuple(call.numbers), outputs, calling_line()), traced


def _array_type(variable: Variable, grid: Triple) -> ArrayType:
    spans = tuple(_spans(variable, grid, axis) for axis in range(3))
    return ArrayType(variable.format, len(variable.axes), spans)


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


def _check_arguments(call: Call, graph: Graph, inputs: Sequence[Variable]) -> None:
    for variable, halo in zip(inputs, reaches(graph)[1], strict=True):
        widths = zip(variable.boundaries, halo.before, halo.after, strict=True)
        if any(boundary.disputed and (before or after) for boundary, before, after in widths):
            raise WaferbenchError(
                f"Kernel {graph.name} reads beyond the edge of an array that was computed from "
                "arrays with different boundaries. Give those the same, or use with_boundary."
            )
    for node in graph.parameters:
        if node.format == INT32 and abs(call.numbers[node.slot]) > INT32.largest:
            raise WaferbenchError(
                f"Kernel {graph.name} got {call.numbers[node.slot]}, which is beyond int32. Pass "
                "it as a float."
            )
