"""Recording `device.repeat`, whose body is traced once."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from emu.api.array import Array
from emu.api.nesting import leaves, shaped_like
from emu.api.recording.application import new_variable
from emu.ir.callers import calling_line
from emu.ir.operations import Repeat, Statement
from emu.ir.variable import Variable
from precision.formats import BOOL, INT32
from waferio.errors import WaferbenchError

if TYPE_CHECKING:
    from emu.api.recording.recorder import Recorder

MAX_LOOP_DEPTH = 16


class Body(NamedTuple):
    """Of a loop: its statements, in words, and the variables that were made in it."""

    statements: list[Statement]
    variables: list[Variable]


class Scopes:
    """The bodies that are being recorded, and the variables of those that have `ended`."""

    def __init__(self) -> None:
        self._open: list[Body] = []
        self.ended: weakref.WeakSet[Variable] = weakref.WeakSet()

    @property
    def innermost(self) -> Body | None:
        return self._open[-1] if self._open else None

    @contextmanager
    def opened(self) -> Iterator[Body]:
        if len(self._open) >= MAX_LOOP_DEPTH:
            raise WaferbenchError(f"device.repeat nests up to {MAX_LOOP_DEPTH} deep. Merge loops.")
        self._open.append(Body([], []))
        try:
            yield self._open[-1]
        finally:
            self._open.pop()


def repeat(
    recorder: Recorder,
    count: int,
    body: Callable[[Array, Any], Any],
    state: Any,
    until: Callable[[Any], Array] | None,
    start: int,
) -> Any:
    _check_passes(count, start)
    _check_body(body)
    initial = tuple(map(recorder.operand, leaves(state)))
    carried = tuple(replace(each) for each in initial)
    step = new_variable((), INT32)
    with recorder.scopes.opened() as (statements, made):
        after = body(recorder.handle(step), shaped_like(state, map(recorder.handle, carried)))
        returned = tuple(map(recorder.operand, leaves(after)))
        _check_shapes(carried, returned)
        pairs = zip(returned, carried, strict=True)
        returned = tuple(recorder.arranger.along(new, old.axes) for new, old in pairs)
        stop = recorder.operand(until(after)) if until else None
    _check_loop(carried, returned, stop)
    results = tuple(replace(each) for each in initial)
    recorder.scopes.ended.update([step, *carried, *made])
    firsts, held, lasts, ends = (
        recorder.words.of(*x) for x in (initial, carried, returned, results)
    )
    if len(lasts) != len(held):
        raise WaferbenchError(
            "A product with one term, or of over 53 bits, is held in more words than a loop's "
            'f64 state has. Give it accumulate="f32x2", and start from that format.'
        )
    passes = int(count), int(start)
    recorder.emit(
        Repeat(*passes, step, firsts, held, statements, lasts, stop, ends, calling_line())
    )
    if outer := recorder.scopes.innermost:
        outer.variables.extend(results)
    return shaped_like(state, map(recorder.handle, results))


def _check_passes(count: int, start: int) -> None:
    whole = all(isinstance(each, Real) and each % 1 == 0 for each in (count, start))
    if not (whole and count >= 0 and start >= 0 and start + count <= INT32.largest):
        raise WaferbenchError(
            f"device.repeat got {count!r} passes from step {start!r}. Give whole numbers, "
            "from 0 to 2^31 - 1 in all."
        )


def _check_body(body: Callable[..., Any]) -> None:
    try:
        inspect.signature(body).bind("step", "state")
    except TypeError:
        raise WaferbenchError(
            "The body of device.repeat is a function of (step, state), such as "
            "lambda step, t: heat(t, 0.2). Several arrays come as one tuple."
        ) from None


def _check_shapes(carried: Sequence[Variable], returned: Sequence[Variable]) -> None:
    before, after = ([(v.shape, v.format.name) for v in each] for each in (carried, returned))
    if before != after:
        raise WaferbenchError(
            f"The body of device.repeat takes {before} but returns {after}. It must return the "
            "same shapes and formats; emu.cast or astype changes a format."
        )


def _check_loop(
    carried: Sequence[Variable], returned: Sequence[Variable], stop: Variable | None
) -> None:
    for old, new in zip(carried, returned, strict=True):
        pairs = [(old.boundaries[axis], new.boundaries[axis]) for axis in old.axes]
        if any(a != b and not (a.disputed or b.disputed) for a, b in pairs):
            raise WaferbenchError(
                "The body of device.repeat returns an array with another boundary than it took. "
                "Give the initial state that boundary, or use with_boundary."
            )
    if stop is not None and (stop.size != 1 or stop.format != BOOL):
        raise WaferbenchError(
            f"until= gave {stop.format.name} of shape {stop.shape}. It must give one condition, "
            "such as device.max(change) < tolerance."
        )
