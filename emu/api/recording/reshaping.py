"""Recording what gives an array other axes: reshapes, transposes and broadcasts."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral

import numpy as np

from emu.api.recording.shapes import Shape, checked_axis, checked_shape
from emu.ir.boundaries import Boundary
from emu.ir.builder import Builder
from emu.ir.composites import Permute, Pick, Reshape, Select
from emu.ir.operations import Take
from emu.ir.variable import Variable
from precision.formats import F32, INT32, HeldBlock
from waferio.errors import WaferbenchError


def reshape(builder: Builder, variable: Variable, shape: Shape) -> Variable:
    """To a shape as users give it."""
    return reshaped(builder, variable, _completed(shape, variable))


def reshaped(builder: Builder, variable: Variable, extents: tuple[int, ...]) -> Variable:
    old = variable.extents
    if extents == old:
        return variable
    if not variable.stack and (dropped := _dropped_axes(old, extents)):
        for axis in dropped:  # What is left stays where it lies.
            variable = layer(builder, variable, axis - len(old), 0, keepdims=False)
        return variable
    return in_order(builder, variable, extents)


def in_order(builder: Builder, variable: Variable, shape: tuple[int, ...]) -> Variable:
    """The points row by row, in any shape. If that has more, the rest are padding."""
    require_numbered(variable.extents)
    variable = movable(builder, variable)
    result = Variable.new(shape, variable.format, boundaries_like(variable, len(shape)))
    return builder.emit(Reshape((variable,), (result,)))[0]


def transpose(builder: Builder, variable: Variable, axes: Sequence[int] | None) -> Variable:
    ndim = len(variable.extents)
    given = range(ndim)[::-1] if axes is None else np.atleast_1d(axes).tolist()
    order = [checked_axis(axis, ndim) for axis in given]
    if sorted(order) != list(range(ndim)):
        raise WaferbenchError(f"Axes {axes} do not reorder {ndim} axes. Name each of them once.")
    if not variable.stack:
        return permuted(builder, variable, order)
    shape = tuple(variable.extents[axis] for axis in order)
    return selected(builder, variable, shape, tuple(Pick(order.index(n)) for n in range(ndim)))


def all_to_all(builder: Builder, variable: Variable, axis: int) -> Variable:
    shape = variable.extents
    other = checked_axis(axis, len(shape))
    if len(shape) != 3 or not other or 1 in (shape[0], shape[other]):
        raise WaferbenchError(
            f"all_to_all got shape {shape} and axis {axis}. It exchanges the first of three axes "
            "with axis 1 or 2, and both must be longer than 1."
        )
    return permuted(builder, variable, (1, 0, 2) if other == 1 else (2, 1, 0))


def permuted(builder: Builder, variable: Variable, order: Iterable[int | None]) -> Variable:
    """The array with the axes of its grid in `order`, where None is a new axis."""
    order = tuple(order)
    return builder.emit(Permute((variable,), (variable.permuted(order),), order))[0]


def layer(builder: Builder, variable: Variable, axis: int, at: int, keepdims: bool) -> Variable:
    result = variable.collapsed(variable.axes[axis], keepdims).standard()
    return builder.emit(Take((variable,), (result,), variable.axes[axis], at))[0]


def selected(
    builder: Builder,
    variable: Variable,
    shape: tuple[int, ...],
    picks: tuple[Pick, ...],
    arrays: tuple[Variable, ...] = (),
) -> Variable:
    require_numbered(shape)
    variable, ndim = movable(builder, variable), len(shape)
    stays = all(pick.axis == axis for axis, pick in enumerate(picks[-2:], ndim - len(picks[-2:])))
    boundaries = variable.boundaries if stays else boundaries_like(variable, ndim)
    result = Variable.new(shape, variable.format, boundaries)
    return builder.emit(Select((variable, *arrays), (result,), shape, picks))[0]


def broadcast_to(builder: Builder, variable: Variable, shape: tuple[int, ...]) -> Variable:
    own = enumerate(variable.extents, len(shape) - len(variable.extents))
    picks = tuple(Pick(axis if n == shape[axis] else None) for axis, n in own)
    return selected(builder, variable, shape, picks)


def aligned(builder: Builder, variable: Variable, shape: tuple[int, ...]) -> Variable:
    """The array, such that its grid broadcasts to that of `shape`: with all of a stack, or none."""
    if len(shape) <= 3 or variable.grid[0] in (1, math.prod(shape[:-2])):
        return variable
    return broadcast_to(builder, variable, (*shape[:-2], *variable.grid[1:]))


def movable(builder: Builder, variable: Variable) -> Variable:
    """Points of a block format share an exponent, so they are moved in f32."""
    is_held = isinstance(variable.format, HeldBlock)
    return builder.converted(variable, F32) if is_held else variable


def boundaries_like(variable: Variable, ndim: int) -> tuple[Boundary, ...]:
    """For an array with other axes: the boundary that all the old ones have, or else periodic."""
    own = {variable.boundaries[axis] for axis in variable.axes}
    common = own.pop() if len(own) == 1 else Boundary()
    return (Boundary(),) * (3 - ndim) + (common,) * min(3, ndim)


def require_numbered(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > INT32.largest // 2:
        raise WaferbenchError(
            f"Shape {shape} has too many points to be numbered in int32. Reshapes, lookups and "
            "sorts take up to 2^30; work on parts of it."
        )


def _completed(shape: Shape, variable: Variable) -> tuple[int, ...]:
    """The shape, with an extent in place of any -1."""
    given = list(shape) if isinstance(shape, Sequence) else [shape]
    open_axes = [axis for axis, n in enumerate(given) if isinstance(n, Integral) and n == -1]
    for axis in open_axes[:1]:
        given[axis] = max(
            1, variable.size // math.prod(checked_shape(given[:axis] + given[axis + 1 :]))
        )
    extents = checked_shape(given)
    if math.prod(extents) != variable.size:
        raise WaferbenchError(
            f"An array of shape {variable.extents} cannot be reshaped to {shape}. Give a shape "
            f"with {variable.size:,} points."
        )
    return extents


def _dropped_axes(old: tuple[int, ...], new: tuple[int, ...]) -> list[int]:
    """The axes of one point without which `old` is `new`, if there are such."""
    dropped, rest = [], list(new)
    for axis, extent in enumerate(old):
        if rest[:1] == [extent]:
            rest.pop(0)
        else:
            dropped.append(axis)
    return [] if rest else dropped
