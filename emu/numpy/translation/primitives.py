"""Each instruction of the tape as work on fields.

A primitive takes the `Fields`, its result's dtype, its operands and its attributes. An operand is a
`Field`, or a number that may be `Moving`. It raises `MustUnrollError` for one that may not move.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.numpy.tape.nodes import Window
from emu.numpy.translation import formulas
from emu.numpy.translation.counters import MustUnrollError, fixed
from emu.numpy.translation.fields import CONDITION, INDEX, DType, Field, Fields
from emu.numpy.translation.layouts import (
    MOST_OFFSET,
    Layout,
    Span,
    broadcast_shape,
    common_layout,
    in_order,
)
from emu.numpy.translation.terms import Position, Read, narrowed, shifted

Operands = Sequence[Any]

_LARGEST_INDEX = 2**31 - 1


def pointwise(
    fields: Fields, dtype: DType, operands: Operands, name: str, dtypes: tuple[DType, ...]
) -> Field:
    """The ufunc of this name, on operands that are cast to `dtypes`."""
    given = list(map(fields.converted, operands, dtypes))
    shape = broadcast_shape([field.layout for field in given])
    layout = common_layout([field.layout.broadcast_to(shape) for field in given])
    terms = [fields.aligned(field, layout) for field in given]
    own = np.result_type(*dtypes)
    term = fields.formula(formulas.BY_KIND[own.kind][name], terms, own, is_costly=True)
    return Field(fields.wrapped(term, dtype), layout, dtype)


def power(fields: Fields, dtype: DType, operands: Operands, exponent: float) -> Field:
    base = fields.converted(operands[0], dtype)
    term = fields.formula(formulas.fixed_power, (base.term,), dtype, exponent, is_costly=True)
    return base._replace(term=fields.wrapped(term, dtype))


def copy(fields: Fields, dtype: DType, operands: Operands) -> Field:
    return fields.converted(operands[0], dtype)


def full(fields: Fields, dtype: DType, operands: Operands) -> Field:
    """The first operand, broadcast to the shape that the others give."""
    field = fields.converted(operands[0], dtype)
    return field._replace(layout=field.layout.broadcast_to(tuple(operands[1:])))


def load(fields: Fields, dtype: DType, operands: Operands, place: int) -> Field:
    """Values from the host. Where they differ from pass to pass, the loop has fetched them."""
    source = operands[0]
    return source if isinstance(source, Field) else fields.uploaded(source.array, constant=True)


def assign(fields: Fields, dtype: DType, operands: Operands, window: Window) -> Field:
    """The first operand, with the second's values in a window. The window's numbers follow."""
    old, new, *numbers = operands
    layout = in_order(old.layout)
    before = Field(fields.aligned(old, layout), layout, dtype)
    region = layout.viewed(window, numbers)
    own = np.finfo(dtype).dtype if window.part else dtype
    term = narrowed(fields.aligned(fields.converted(new, own), region), region.bounds)
    if window.part:
        parts = {name: fields.part(before, name).term for name in ("real", "imag")}
        term = fields.formula(emu.Complex, (parts | {window.part: term}).values())
    cut = [
        n
        for n, pair in enumerate(zip(region.spans, layout.spans, strict=True))
        if _is_cut(region, layout, *pair)
    ]
    return fields.chosen(fields.inside(region, cut), before._replace(term=term), before.term)


def _is_cut(region: Layout, layout: Layout, part: Span, whole: Span) -> bool:
    return region.length(part) != layout.length(whole)


def roll(fields: Fields, dtype: DType, operands: Operands) -> Field:
    """The first operand, rolled along each axis as far as the others say."""
    field, *shifts = operands
    shape = tuple(map(fixed, field.shape))
    layout, device = Layout.exact(shape), fields.device
    term = fields.aligned(field, layout)
    for axis, (extent, shift) in enumerate(zip(shape, map(fixed, shifts), strict=True)):
        offset, last = (extent // 2 - shift) % extent - extent // 2, len(shape) - 1 - axis
        if abs(offset) > MOST_OFFSET // 2:
            array, before = fields.exact(Field(term, layout, dtype)), (slice(None),) * axis
            halves = [array[(*before, cut)] for cut in (slice(offset, None), slice(offset))]
            term = Read(device.concatenate(halves, axis))
        elif offset:
            if not _can_wrap(term, last):
                term = fields.computed(Field(term, layout, dtype)).term
            term = shifted(term, tuple(offset * (n == last) for n in range(len(shape))))
    return Field(term, layout, dtype)


def _can_wrap(term: object, last: int) -> bool:
    if not (isinstance(term, Read) and term.boundary == "periodic"):
        return False
    return abs(sum(term.offsets[last : last + 1])) <= MOST_OFFSET // 2


def reduce(
    fields: Fields, dtype: DType, operands: Operands, name: str, axes: tuple[int, ...]
) -> Field:
    """A "sum", "min" or "max" along axes, which the result keeps with one point."""
    field = _in_order(fields, fields.converted(operands[0], dtype))
    array, layout = _masked(fields, field, axes, _neutral(name, dtype)), field.layout
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(layout.shape))
    spans = tuple(Span(1) if axis in axes else span for axis, span in enumerate(layout.spans))
    is_total = all(span.extent == 1 for span in spans)

    def along_axes(part: emu.Array) -> emu.Array:
        join = getattr(fields.device, name)
        if is_total:
            return join(part) if part.ndim else part
        for axis in axes:
            part = join(part, axis, keepdims=True) if part.shape[axis] > 1 else part
        return part

    term = fields.wrapped(Read(_by_parts(along_axes, array)), dtype)
    return Field(term, Layout(shape, () if is_total else spans), dtype)


def _neutral(name: str, dtype: DType) -> float:
    if name == "sum" or dtype.kind == "b":
        return name == "min"
    return (np.inf if dtype.kind == "f" else _LARGEST_INDEX) * (1 if name == "min" else -1) - (
        name == "max"
    )


def _in_order(fields: Fields, field: Field) -> Field:
    layout = in_order(field.layout)
    return Field(fields.aligned(field, layout), layout, field.dtype)


def _masked(fields: Fields, field: Field, axes: Sequence[int], outside: float) -> Any:
    """A field whose spans are in order, as an array with a number beyond its ends along `axes`."""
    neutral = fields.converted(outside, field.dtype).term
    field = fields.chosen(fields.inside(field.layout, axes), field, neutral)
    return fields.in_layout(field, field.layout)


def _by_parts(function: Callable[[emu.Array], Any], array: Any) -> Any:
    return emu.Complex(*map(function, array)) if isinstance(array, emu.Complex) else function(array)


def places(fields: Fields, dtype: DType, operands: Operands, axis: int) -> Field:
    """Each of the operand's points' index along an axis."""
    layout = in_order(operands[0].layout)
    span = layout.spans[axis]
    pair = Position(axis - len(layout.spans)), fields.integer(span.start)
    return Field(fields.formula(_place, pair, INDEX, span.step), layout, dtype)


def _place(position: Any, start: Any, step: int) -> Any:
    return position - start if step == 1 else (position - start) // step


def matmul(fields: Fields, dtype: DType, operands: Operands) -> Field:
    """A product with at least one matrix. Terms beyond the ends of a slice are zeros."""
    left, right = (fields.converted(operand, dtype) for operand in operands)
    if max(len(left.shape), len(right.shape)) > 2:
        return fields.held(fields.exact(left) @ fields.exact(right), dtype)
    if left.shape[-1] != right.shape[0]:
        raise MustUnrollError
    own = in_order(left.layout).spans, in_order(right.layout).spans
    inner = own[0][-1] if len(own[0]) == 2 else own[1][0]
    rows, columns = own[0][:-1], own[1][1:]
    factors = []
    for field, spans, axis in ((left, (*rows, inner), len(rows)), (right, (inner, *columns), 0)):
        layout = Layout(field.shape, _numbered(spans))
        placed = Field(fields.aligned(field, layout), layout, dtype)
        factors.append(_masked(fields, placed, [axis], 0))
    layout = Layout((*left.shape[:-1], *right.shape[1:]), _numbered((*rows, *columns)))
    return Field(Read(factors[0] @ factors[1]), layout, dtype)


def _numbered(spans: Sequence[Span]) -> tuple[Span, ...]:
    return tuple(s if s.axis is None else s._replace(axis=axis) for axis, s in enumerate(spans))


def transform(
    fields: Fields, dtype: DType, operands: Operands, name: str, axes: tuple[int, ...], norm: str
) -> Field:
    """A Fourier transform. For `irfft`, the second operand is the length of the last axis."""
    length = {"length": fixed(operands[1])} if name == "irfft" else {}
    result = getattr(fields.device, name)(fields.exact(operands[0]), axes, norm, **length)
    return _in_format(fields, result, dtype)


def _in_format(fields: Fields, array: Any, dtype: DType) -> Field:
    format, first = fields.format_of(dtype), array.real if dtype.kind == "c" else array
    return fields.held(array if first.format == format else array.astype(format), dtype)


def reshape(fields: Fields, dtype: DType, operands: Operands) -> Field:
    return fields.held(fields.exact(operands[0]).reshape(tuple(map(fixed, operands[1:]))), dtype)


def _key(fields: Fields, pattern: Sequence[Any], indices: Iterator[Any]) -> tuple[Any, ...]:
    """In a pattern, "index" stands for the next operand, and a tuple for a slice."""

    def part(own: Any) -> Any:
        if own != "index":
            return slice(*own) if isinstance(own, tuple) else own
        index = next(indices)
        return fields.exact(index) if isinstance(index, Field) else fields.index(index)

    return tuple(map(part, pattern))


def gather(fields: Fields, dtype: DType, operands: Operands, *pattern: Any) -> Field:
    source, *indices = operands
    return fields.held(fields.exact(source)[_key(fields, pattern, iter(indices))], dtype)


def scatter(fields: Fields, dtype: DType, operands: Operands, how: str, *pattern: Any) -> Field:
    """`how` is "set", "add", "min" or "max"."""
    old, new, *indices = operands
    selection = fields.exact(old).at[_key(fields, pattern, iter(indices))]
    array = getattr(selection, how)(fields.exact(fields.converted(new, dtype)))
    field = fields.held(array, dtype)
    return field._replace(term=fields.wrapped(field.term, dtype))


def along_axis(fields: Fields, dtype: DType, operands: Operands, name: str, axis: int) -> Field:
    """The device's `sort`, `argsort` or `cumsum`."""
    array = fields.exact(operands[0])
    field = fields.held(_by_parts(partial(getattr(fields.device, name), axis=axis), array), dtype)
    return field._replace(term=fields.wrapped(field.term, dtype))


def running(fields: Fields, dtype: DType, operands: Operands, name: str, axis: int) -> Field:
    """The `accumulate` of the ufunc multiply, minimum or maximum."""
    first = 1 if name == "multiply" else _neutral(name[:3], dtype)
    initial, array = fields.exact(fields.converted(first, dtype)), fields.exact(operands[0])
    return _in_format(fields, fields.device.scan(_RUNNING[name], initial, array, axis=axis), dtype)


def _running(function: Callable[..., Any]) -> Any:
    return emu.kernel(lambda total, term: emu.cast(function(total, term), term.node.format.name))


_RUNNING = {
    "multiply": _running(operator.mul),
    "minimum": _running(emu.minimum),
    "maximum": _running(emu.maximum),
}


def searchsorted(fields: Fields, dtype: DType, operands: Operands, side: Any) -> Field:
    table, values = map(fields.exact, operands)
    return fields.held(fields.device.searchsorted(table, values, side), dtype)


def require(
    fields: Fields, dtype: DType, operands: Operands, error: type[Exception], message: str
) -> Field:
    """Send a condition to the host, which raises an error if it is false."""
    line = fields.line

    def check(rows: slice, holds: NDArray[Any]) -> None:
        if not holds.all():
            failure: Any = error(f"{message} ({line})")
            failure.is_required = True  # It is the script's error, and no fault of the translation.
            raise failure

    fields.device.write(fields.exact(operands[0]), check)
    return fields.converted(True, CONDITION)


PRIMITIVES: dict[str, Callable[..., Field]] = {
    function.__name__: function
    for function in (
        *(pointwise, power, copy, full, load, assign, roll, reduce, places, matmul, transform),
        *(reshape, gather, scatter, along_axis, running, searchsorted, require),
    )
}
