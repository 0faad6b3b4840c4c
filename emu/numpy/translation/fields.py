"""Arrays as formulas on grids, and the device's work that stores them or moves their points."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu
from emu.numpy.tape.nodes import Window
from emu.numpy.tape.sites import Line
from emu.numpy.translation import formulas
from emu.numpy.translation.counters import Integer, Moving, fixed
from emu.numpy.translation.layouts import Layout, Span, offset_between
from emu.numpy.translation.terms import (
    Formula,
    Number,
    Position,
    Read,
    Stored,
    Term,
    kernel_for,
    leaves,
    shifted,
)
from precision.formats import float_format

DType = np.dtype[Any]
INDEX: DType = np.dtype(np.int64)
CONDITION: DType = np.dtype(bool)

_MOST_BROADCAST = 2  # Layers along each axis of the cores.


class Field(NamedTuple):
    term: Term
    layout: Layout
    dtype: DType

    @property
    def shape(self) -> tuple[Integer, ...]:
        return self.layout.shape


class Fields:
    """Records on one device. `line` is the user's line that is being translated.

    Grids have a fixed `boundary`, which needs no route round the machine, until one must wrap.
    With `widens`, every float takes the device's format, also one whose dtype is narrower.
    """

    def __init__(self, device: emu.Device, widens: bool = False, integers: str = "int32") -> None:
        self.device, self.boundary, self.line = device, "fixed", Line("", 1, "")
        self._widens, self._broadcast = widens, defaultdict[int, set[tuple[int, int]]](set)
        self.integers = integers
        self.format_of = cache(self._format_of)

    def _format_of(self, dtype: DType) -> str:
        if dtype.kind not in "fc":
            return "bool" if dtype.kind == "b" else self.integers
        own, name = self.device.format, f"f{min(64, np.finfo(dtype).bits)}"
        is_narrower = float_format(own).contains(float_format(name)) and self.device.has(name)
        return name if is_narrower and not self._widens else own

    def formula(
        self,
        function: Callable[..., Any],
        operands: Iterable[Term],
        dtype: DType = INDEX,
        *attributes: Hashable,
        is_costly: bool = False,
    ) -> Term:
        """In the arithmetic of `dtype`."""
        format = self.format_of(dtype)
        arithmetic = format if dtype.kind in "fc" and format != self.device.format else None
        return Formula(function, tuple(operands), self.line, attributes, arithmetic, is_costly)

    def uploaded(self, values: NDArray[Any], constant: bool = False) -> Field:
        if not values.ndim:
            return self.converted(values.item(), values.dtype)
        how: dict[str, Any] = {"format": self.format_of(values.dtype), "boundary": self.boundary}
        if constant or values.dtype.kind == "c":
            array = self.device.array(values, constant=constant, **how)
        else:
            array = self.device.read(values.__getitem__, values.shape, **how)
        return self.held(array, values.dtype, self.boundary)

    def held(self, array: Stored, dtype: DType, boundary: str | None = None) -> Field:
        return Field(Read(array, boundary), Layout.exact(array.shape), dtype)

    def integer(self, number: Integer) -> Term:
        if isinstance(number, int):
            return Number(number, "int32")
        parts: list[Term] = [Number(number.constant, "int32")] if number.constant else []
        for counter, factor in sorted(number.multiples, key=lambda pair: pair[0].rank):
            part: Term = Read(counter.array)
            if factor != 1:
                part = self.formula(operator.mul, (part, Number(factor, "int32")))
            parts.append(part)
        return reduce(lambda *pair: self.formula(operator.add, pair), parts)

    def converted(self, operand: Field | Moving | complex, dtype: DType) -> Field:
        """A field or a number, as NumPy casts it."""
        format = self.format_of(dtype)
        if isinstance(operand, Moving):
            operand = Field(self.integer(operand), Layout(()), INDEX)
        if not isinstance(operand, Field):
            number: Any = {"b": bool, "f": float, "c": complex}.get(dtype.kind, int)(operand)
            if dtype.kind != "c":
                return Field(
                    Number(number + 0 if format == "bool" else number, format), Layout(()), dtype
                )
            parts = Number(number.real, format), Number(number.imag, format)
            return Field(self.formula(emu.Complex, parts), Layout(()), dtype)
        term, is_complex = operand.term, dtype.kind == "c"
        if (self.format_of(operand.dtype), operand.dtype.kind == "c") != (format, is_complex):
            within = operand.dtype if dtype.kind == "b" else dtype
            term = self.formula(formulas.convert, (term,), within, format, is_complex)
        if not np.can_cast(operand.dtype, dtype):
            term = self.wrapped(term, dtype)
        return Field(term, operand.layout, dtype)

    def wrapped(self, term: Term, dtype: DType) -> Term:
        """The result of int32 arithmetic, as an integer of fewer bits holds it."""
        if dtype.kind not in "iu" or dtype.itemsize >= 4:
            return term
        return self.formula(formulas.wrap, (term,), dtype, 8 * dtype.itemsize, dtype.kind == "i")

    def part(self, field: Field, name: str) -> Field:
        """The "real" or "imag" part of complex values."""
        dtype, term = np.finfo(field.dtype).dtype, field.term
        if isinstance(term, Read):
            term = Read(getattr(term.array, name), term.boundary, term.offsets)
        else:
            term = self.formula(getattr, (term,), dtype, name)
        return Field(term, field.layout, dtype)

    def viewed(self, field: Field, window: Window, numbers: Sequence[Integer]) -> Field:
        """A view for reading. A row at a moving index is looked up, and all else stays in place."""
        field = self.part(field, window.part) if window.part else field
        layout = field.layout.viewed(window, numbers)
        moving = [span.axis is None and isinstance(span.start, Moving) for span in layout.spans]
        if not any(moving):
            return field._replace(layout=layout)
        field = self.stored(field)
        layout = field.layout.viewed(window, numbers)
        array, spans = _array_of(field), list(layout.spans)
        others = any(span.axis is not None for span in spans)
        taken = [n for n, span in enumerate(spans) if moving[n] or not others]
        key: list[Any] = [slice(None)] * len(spans)
        for n in taken:
            key[n], spans[n] = self.index(spans[n].start), Span(1)
        array = array[tuple(key)]
        if others:
            array = array[tuple(None if n in taken else slice(None) for n in range(len(spans)))]
        return Field(Read(array), Layout(layout.shape, tuple(spans) if others else ()), field.dtype)

    def index(self, number: Integer) -> Any:
        if isinstance(number, int):
            return number
        return self.exact(self.converted(number, INDEX))

    def inside(self, layout: Layout, spans: Iterable[int] | None = None) -> Term | None:
        """The test for a point to be the array's, along these spans; None if all are."""
        tests = []
        for place in range(len(layout.spans)) if spans is None else spans:
            span = layout.spans[place]
            position, length = Position(place - len(layout.spans)), layout.length(span)
            low, high = layout.ends(span)
            bounds = [(operator.ge, low)] if low != 0 else []
            bounds += [(operator.le, high)] if high != span.extent - 1 else []
            for test, bound in [(operator.eq, low)] if bounds and length == 1 else bounds:
                tests.append(self.formula(test, (position, self.integer(bound))))
            if abs(span.step) > 1:
                pair = position, self.integer(span.start)
                tests.append(self.formula(_is_on_step, pair, INDEX, abs(span.step)))
        return reduce(lambda *pair: self.formula(operator.and_, pair), tests) if tests else None

    def chosen(self, condition: Term | None, field: Field, otherwise: Term) -> Field:
        if condition is None:
            return field
        is_tested = any(isinstance(leaf, Read) for leaf in leaves(condition))
        operands = condition, field.term, otherwise
        term = self.formula(formulas.choose, operands, field.dtype, is_costly=is_tested)
        return field._replace(term=term)

    def stored(self, field: Field) -> Field:
        """The same values, in an array of the device that has the layout's grid."""
        term = field.term
        if (
            isinstance(term, Read)
            and not any(term.offsets)
            and term.array.shape == field.layout.grid
        ):
            return field
        field = _centred(field)
        is_fixed = len(field.layout.bounds) == len(field.layout.spans)
        if term.is_costly and (is_fixed or field.dtype.kind in "iu"):
            steady = [n for n, span in enumerate(field.layout.spans) if span.step == 1]
            zero = self.converted(0, field.dtype).term
            field = self.chosen(self.inside(field.layout, steady), field, zero)
        return self.computed(field)

    def computed(self, field: Field) -> Field:
        """One kernel, for every point of the grid."""
        name = f"line_{self.line.number}"
        kernel, arguments = kernel_for(field.term, name)
        array = self.device.generate(kernel, field.layout.grid, *arguments, boundary=self.boundary)
        return field._replace(term=Read(array, self.boundary))

    def exact(self, field: Field) -> Any:
        """A device array of just the field's points, for an operation that is no kernel."""
        layout = Layout.exact(tuple(map(fixed, field.shape)))
        return self.in_layout(field, layout)

    def in_layout(self, field: Field, layout: Layout) -> Any:
        placed = Field(self.aligned(field, layout), layout, field.dtype)
        term = placed.term
        if isinstance(term, Read) and not any(term.offsets) and term.array.shape == layout.grid:
            return term.array
        return _array_of(self.computed(placed))

    def aligned(self, field: Field, layout: Layout) -> Term:
        """The field's term for the points of another layout, to whose shape it broadcasts."""
        field = field._replace(layout=field.layout.broadcast_to(layout.shape))
        offsets = field.layout.offsets_from(layout)
        if offsets is None:
            field = self._moved(self.stored(field), layout)
            offsets = field.layout.offsets_from(layout)
        assert offsets is not None
        return shifted(field.term, offsets)

    def _moved(self, field: Field, target: Layout) -> Field:
        """Move the points of a stored field to the target's, or next to them."""
        array, layout = _array_of(field), field.layout
        spans: list[Span] = [Span(1)] * len(target.spans)
        places, padded = list[int](), dict[int, slice]()
        for span in layout.spans:
            before = (slice(None),) * len(places)
            if span.axis is None:
                last = len(array.shape) - len(before)
                array = array[(*before, self._layer(span, last), ...)]
                continue
            place = next(n for n, own in enumerate(target.spans) if own.axis == span.axis)
            wanted, length = target.spans[place], layout.length(span)
            places.append(place)
            spans[place] = wanted
            if offset_between(span, wanted) is not None:
                spans[place] = span
            elif any(isinstance(n, Moving) for n in (span.start, wanted.start, length)):
                array = array[(*before, self._sources(span, wanted))]
            else:
                array = array[(*before, _slice(span, fixed(length)))]
                if not target.fills(wanted):
                    padded[place] = _slice(wanted, fixed(length))
        if places != sorted(places):
            array = self.device.transpose(array, np.argsort(places).tolist())
        if places:
            kept = range(min(places), len(spans))
            array = array[tuple(slice(None) if n in places else None for n in kept)]
        moved = Layout(target.shape, tuple(spans[len(spans) - len(array.shape) :]))
        if padded:
            blank = self.computed(self.converted(0, field.dtype)._replace(layout=moved))
            array = _array_of(blank).at[tuple(padded.get(n, slice(None)) for n in kept)].set(array)
        return Field(Read(array), moved, field.dtype)

    def _layer(self, span: Span, last: int) -> Any:
        """The index of a span's one point, on the axis that is so far from the end.

        A wafer spends a colour on each core that broadcasts, so only a few layers are taken so.
        The others are looked up, by a device's integer.
        """
        start, known = fixed(span.start), self._broadcast[last]
        if last <= 2 and span.extent > 1 and self.device.has_cores:
            place = (start, span.extent) if start else (0, 0)
            if place not in known and len(known) >= _MOST_BROADCAST:
                return self.exact(self.converted(start, INDEX))
            known.add(place)
        return start

    def _sources(self, span: Span, wanted: Span) -> Any:
        """For each point of the wanted span's axis, the index of its value along the other."""
        operands = Position(-1), self.integer(wanted.start), self.integer(span.start)
        term = self.formula(_source, operands, INDEX, wanted.step, span.step, span.extent)
        return self.exact(Field(term, Layout.exact((wanted.extent,)), INDEX))


def _array_of(field: Field) -> Any:
    assert isinstance(field.term, Read)
    return field.term.array


def _slice(span: Span, length: int) -> slice:
    stop = fixed(span.start) + span.step * length
    return slice(span.start, stop if stop >= 0 else None, span.step)


def _centred(field: Field) -> Field:
    """The same values, placed amid the points that they are computed from: the halo is thinnest."""
    layout, spans = field.layout, list(field.layout.spans)
    reads = [leaf for leaf in leaves(field.term) if isinstance(leaf, Read)]
    back = [0] * len(spans)
    for last, span in enumerate(layout.spans[::-1]):
        spanning = (x for x in reads if x.array.shape[::-1][last : last + 1] > (1,))
        offsets = [sum(read.offsets[last : last + 1]) for read in spanning] or [0]
        middle = int((min(offsets) + max(offsets)) / 2)
        ends = layout.ends(span)
        if all(isinstance(end, int) and 0 <= end + middle < span.extent for end in ends):
            back[last], spans[-1 - last] = -middle, span._replace(start=span.start + middle)
    return Field(shifted(field.term, tuple(back)), Layout(layout.shape, tuple(spans)), field.dtype)


def _is_on_step(position: Any, start: Any, step: int) -> Any:
    distance = position - start
    return (distance & step - 1 if step.bit_count() == 1 else distance % step) == 0


def _source(position: Any, first: Any, start: Any, apart: int, step: int, extent: int) -> Any:
    number = position - first if apart == 1 else (position - first) // apart
    return emu.minimum(emu.maximum(start + number * step, 0), extent - 1)
