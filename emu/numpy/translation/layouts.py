"""Where an array's points lie in a grid that may be larger.

`u[1:-1]` stays in the grid of `u`, so that arithmetic on slices is a stencil, and `a[k:]` has one
grid for all k. The grid's other points hold values that mean nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from emu.numpy.tape.nodes import Window
from emu.numpy.translation.counters import Integer, Moving, MustUnrollError, largest
from emu.numpy.translation.terms import Offsets

MOST_OFFSET = 16  # Points that are farther apart are moved, since a halo would be too wide.
_MOST_ACROSS = 3  # The same for single rows, whose neighbours all other rows would fetch too.
_LEAST_STAGGERED = 8


class Span(NamedTuple):
    """One axis of the grid. The array's `axis` runs along it, or else it takes a single point."""

    extent: int
    start: Integer = 0
    step: int = 1
    axis: int | None = None


class Layout(NamedTuple):
    """Along an axis of the array that has no span, all its points are equal."""

    shape: tuple[Integer, ...]
    spans: tuple[Span, ...] = ()

    @classmethod
    def exact(cls, shape: Sequence[Integer]) -> "Layout":
        """The array fills the grid, or does so at its largest."""
        spans = (Span(largest(n), axis=axis) if n != 1 else Span(1) for axis, n in enumerate(shape))
        return cls(tuple(shape), tuple(spans))

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(span.extent for span in self.spans)

    @property
    def bounds(self) -> dict[int, tuple[int, int]]:
        """The least and the greatest index where they are fixed, by axis counted from the last."""
        found = {axis: self.ends(span) for axis, span in enumerate(self.spans, -len(self.spans))}
        return {
            n: (a, b) for n, (a, b) in found.items() if isinstance(a, int) and isinstance(b, int)
        }

    def ends(self, span: Span) -> tuple[Integer, Integer]:
        """The least and the greatest index of the array's points along a span."""
        last = span.start + span.step * (self.length(span) - 1)
        return (span.start, last) if span.step > 0 else (last, span.start)

    def length(self, span: Span) -> Integer:
        return 1 if span.axis is None else self.shape[span.axis]

    def fills(self, span: Span) -> bool:
        return (span.start, span.step, self.length(span)) == (0, 1, span.extent)

    def span_of(self, axis: int) -> Span | None:
        return next((span for span in self.spans if span.axis == axis), None)

    def broadcast_to(self, shape: tuple[Integer, ...]) -> "Layout":
        added = len(shape) - len(self.shape)
        if any(own not in (1, whole) for own, whole in zip(self.shape, shape[added:], strict=True)):
            raise MustUnrollError
        spans = (s if s.axis is None else s._replace(axis=s.axis + added) for s in self.spans)
        return Layout(shape, tuple(spans))

    def viewed(self, window: Window, numbers: Sequence[Integer]) -> "Layout":
        starts, shape = numbers[: window.rank], tuple(numbers[window.rank :])
        spans = []
        for span in self.spans:
            if span.axis is not None:
                start = span.start + span.step * starts[span.axis]
                axis = window.axes.index(span.axis) if span.axis in window.axes else None
                if axis is None or shape[axis] == 1:
                    span = Span(span.extent, start)
                else:
                    span = Span(span.extent, start, span.step * window.steps[axis], axis)
            spans.append(span)
        return Layout(shape, tuple(spans))

    def offsets_from(self, target: "Layout") -> Offsets | None:
        """How far its points are from those of a layout of its shape, if they are neighbours."""
        if len(self.spans) > len(target.spans):
            return None
        offsets = [0] * len(target.spans)
        for place, pair in enumerate(zip(self.spans[::-1], target.spans[::-1], strict=False)):
            if pair[0].extent > 1:
                if (offset := offset_between(*pair)) is None:
                    return None
                offsets[place] = offset
        return tuple(offsets)


def offset_between(own: Span, target: Span) -> int | None:
    if (own.extent, own.step, own.axis) != (target.extent, target.step, target.axis):
        return None
    offset = own.start - target.start
    most = min(_MOST_ACROSS if own.axis is None else MOST_OFFSET, own.extent // 2)
    return None if isinstance(offset, Moving) or abs(offset) > most else offset


def broadcast_shape(layouts: Sequence[Layout]) -> tuple[Integer, ...]:
    rank = max(len(layout.shape) for layout in layouts)
    shapes = [(1,) * (rank - len(layout.shape)) + layout.shape for layout in layouts]
    return tuple(next((n for n in lengths if n != 1), 1) for lengths in zip(*shapes, strict=True))


def common_layout(layouts: Sequence[Layout]) -> Layout:
    """A layout for a result of operands of one shape, which moves few of their points."""
    ranked = sorted(layouts, key=lambda own: (-_spanned(own), -len(own.spans)))
    if all(layout.offsets_from(ranked[0]) is not None for layout in layouts):
        return ranked[0]
    shape, spans = ranked[0].shape, []
    for axis, length in enumerate(shape):
        own = (_worth_keeping(s, length) for layout in ranked if (s := layout.span_of(axis)))
        spans.append(max(own, key=lambda span: span.extent, default=Span(1)))
    return Layout(shape, tuple(spans))


def in_order(layout: Layout) -> Layout:
    """A layout with a span for each axis in turn, and no other."""
    own = (layout.span_of(axis) for axis in range(len(layout.shape)))
    spans = (
        _worth_keeping(span, length) if span else exact
        for span, length, exact in zip(own, *Layout.exact(layout.shape), strict=True)
    )
    return Layout(layout.shape, tuple(spans))


def shared_grids(shapes: Sequence[tuple[Integer, ...]]) -> list[Any]:
    """A layout for each fixed shape, else None. Those of a staggered grid get one grid."""
    known = [shape for shape in shapes if all(isinstance(n, int) for n in shape)]

    def layout(shape: Any) -> Layout:
        exact = Layout.exact(shape)
        near = [own for own in known if len(own) == len(shape) and all(map(_are_near, own, shape))]
        extents = map(max, zip(*near, strict=True))
        return exact._replace(
            spans=tuple(s._replace(extent=n) for s, n in zip(exact.spans, extents, strict=True))
        )

    return [layout(shape) if shape in known else None for shape in shapes]


def _are_near(first: Any, second: Any) -> bool:
    return bool(
        first == second or (abs(first - second) <= 2 and min(first, second) >= _LEAST_STAGGERED)
    )


def _spanned(layout: Layout) -> int:
    return sum(span.axis is not None for span in layout.spans)


def _worth_keeping(span: Span, length: Integer) -> Span:
    """A span whose length changes, or that covers most of its axis, stays. Any other is cut out."""
    if isinstance(length, Moving):
        return span
    is_most = span.step == 1 and span.extent - length <= min(MOST_OFFSET, length)
    return span if is_most else Span(length, axis=span.axis)
