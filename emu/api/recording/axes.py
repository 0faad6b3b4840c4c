"""From the axes that users name to those of the grid."""

from dataclasses import replace
from numbers import Integral

from emu.ir.variable import Variable
from emu.plan.steps import along
from waferio.errors import WaferbenchError


def checked_axis(axis: object, ndim: int) -> int:
    if not (isinstance(axis, Integral) and -ndim <= int(axis) < ndim):
        raise WaferbenchError(f"Axis {axis!r} is not one of this array's {ndim}. Give one of them.")
    return int(axis) % ndim


def grid_axis(variable: Variable, axis: object) -> int:
    return variable.axes[checked_axis(axis, len(variable.axes))]


def resized(variable: Variable, axis: int, extent: int) -> Variable:
    return replace(variable, grid=along(variable.grid, axis, extent))


def without(variable: Variable, axis: int, keepdims: bool) -> Variable:
    axes = tuple(each for each in variable.axes if keepdims or each != axis)
    return replace(resized(variable, axis, 1), axes=axes)
