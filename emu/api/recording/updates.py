"""Recording `array.at[index]`: a kernel that chooses by position for slices, and else a scatter."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import dropwhile
from operator import and_
from typing import Any

from emu.api.recording import indexing, kernels
from emu.api.recording.keys import Key, parse_key
from emu.api.recording.reshaping import aligned, movable, require_numbered, reshaped
from emu.ir.builder import Builder
from emu.ir.composites import Pick, Update
from emu.ir.variable import Variable
from precision.formats import BOOL, F32X2, FloatFormat, Format, Rounding
from precision.kernel.functions import arithmetic, cast, index
from precision.kernel.graph import Op, Operation
from precision.kernel.trace import Kernel, LibraryKernel
from precision.kernel.value import Value, choose, operate
from waferio.errors import WaferbenchError


def update(
    builder: Builder,
    array: Variable,
    given: Any,
    values: Variable,
    op: Op | None,
    format: FloatFormat | None = None,
) -> Variable:
    """Without an `op`, the values replace those in the selection.

    With a `format`, they are joined in that, and the points outside the selection keep their bits.
    """
    array = movable(builder, array)
    if op and isinstance(values.format, FloatFormat) > isinstance(array.format, FloatFormat):
        raise WaferbenchError(
            f"An array of {array.format.name} cannot take up values of {values.format.name}. "
            "Convert one of them with astype."
        )
    values = builder.converted(values, array.format)
    if isinstance(given, Variable) and given.format == BOOL:
        if values.size > 1 or given.extents != array.extents:
            raise WaferbenchError(
                "A mask must have the array's shape, and takes one number. Otherwise, use "
                "emu.where in a kernel."
            )
        return _merged(
            builder, array, reshaped(builder, values, ()), _Region((), op, format), given
        )
    key = parse_key(given, array.extents)
    values = _beside(builder, values, key)
    if key.is_static:
        return _in_slices(builder, array, values, key, op, format)
    shape, picks, arrays = indexing.picks_of(builder, array, key)

    def scatter(into: Variable, new: Variable, how: Op | None) -> Variable:
        return scattered(builder, (into, aligned(builder, new, shape), *arrays), shape, picks, how)

    if format is None or format == array.format:
        return scatter(array, values, op)
    nowhere, _ = kernels.apply(builder, kernels.full.bind(False, BOOL.name), (), array.extents)
    selected = scatter(nowhere[0], kernels.number(builder, True, BOOL), None)
    terms = _merged_by(builder, _selected_in, format.name, array, selected)
    joined = scatter(terms, builder.converted(values, format), op)
    return _merged(
        builder, array, builder.converted(joined, array.format), _Region((), None), selected
    )


def scattered(
    builder: Builder,
    reads: tuple[Variable, ...],
    shape: tuple[int, ...],
    picks: tuple[Pick, ...],
    op: Op | None,
) -> Variable:
    require_numbered(shape)
    operation = op and _joining(builder, op, reads[0].format)
    return builder.emit(Update(reads, (replace(reads[0]),), shape, picks, operation))[0]


def _joining(builder: Builder, op: Op, format: Format) -> Operation:
    if format == F32X2:
        raise WaferbenchError(
            "Values in f32x2 cannot be joined at indices, or along a leading axis of more than "
            "three. Convert them to f32."
        )
    if format == BOOL:
        return Operation(Op.AND if op is Op.MIN else Op.OR, BOOL)
    operation = builder.operation(op, format)
    if operation.arithmetic and operation.arithmetic.rounding is Rounding.STOCHASTIC:
        return replace(
            operation, arithmetic=replace(operation.arithmetic, rounding=Rounding.NEAREST_EVEN)
        )
    return operation


def _beside(builder: Builder, values: Variable, key: Key) -> Variable:
    """The values, with the axes that the selection keeps."""
    extents = (1,) * len(key.shape) + values.extents
    extra, own = extents[: len(values.extents)], extents[len(values.extents) :]
    if set(extra) - {1} or any(
        n not in (1, whole) for n, whole in zip(own, key.shape, strict=True)
    ):
        raise WaferbenchError(
            f"Values of shape {values.extents} do not broadcast to the selection's {key.shape}."
        )
    return reshaped(builder, values, tuple(dropwhile(lambda n: n == 1, key.kept(own))))


@dataclass(frozen=True)
class _Region:
    """The points along each axis that is cut, and what joins their values."""

    spans: tuple[tuple[int, int, range], ...]  # An axis, its extent, and its points in order.
    op: Op | None
    format: FloatFormat | None = None  # That of `op`, if not the array's.


def _in_slices(
    builder: Builder,
    array: Variable,
    values: Variable,
    key: Key,
    op: Op | None,
    format: FloatFormat | None,
) -> Variable:
    ndim, spans = len(key.parts), []
    for axis, (part, extent) in enumerate(zip(key.parts, array.extents, strict=True)):
        assert isinstance(part, range)
        points, last = part[:: 1 if part.step > 0 else -1], axis - ndim
        if len(points) < extent:
            spans.append((axis, extent, points))
        if len(values.extents) < -last or values.extents[last] == 1:
            continue
        if part.step < 0:
            values = indexing.index(
                builder, values, (..., slice(None, None, -1), *[slice(None)] * (-1 - last))
            )
        if len(points) < extent:
            values = indexing.stretched(builder, values, last, extent, points)
    return _merged(builder, array, values, _Region(tuple(spans), op, format))


def _merged(
    builder: Builder, array: Variable, values: Variable, region: _Region, *mask: Variable
) -> Variable:
    return _merged_by(builder, _update, region, array, values, *mask)


def _merged_by(builder: Builder, kernel: Kernel, how: _Region | str, *reads: Variable) -> Variable:
    call = kernel.bind(how, *map(builder.operand, reads))
    return kernels.apply(builder, call, reads, boundaries=reads[0].boundaries)[0][0]


@LibraryKernel
def _selected_in(format: str, old: Value, is_selected: Value) -> Value:
    """The other points are zeros, since they need not fit the format."""
    return choose(is_selected, cast(old, format), cast(0.0, format))


@LibraryKernel
def _update(region: _Region, old: Value, new: Value, *masks: Value) -> Value:
    format, conditions = old.node.format, list(masks)
    for axis, extent, points in region.spans:
        place = index(axis)
        conditions += [place >= points[0]] if points[0] else []
        conditions += [place <= points[-1]] if points[-1] + points.step < extent else []
        if points.step > 1:
            rest = place & points.step - 1 if points.step.bit_count() == 1 else place % points.step
            conditions.append(rest == points[0] % points.step)
    if region.op:
        joining = region.format or format
        with arithmetic(joining.name if isinstance(joining, FloatFormat) else None):
            new = cast(operate(region.op, old, new), format.name)
    return choose(reduce(and_, conditions), new, old) if conditions else new
