"""Recording `device.repeat`, whose body is traced once."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from emu.api.recording.recorder import Recorder
from emu.ir.operations import Repeat
from emu.ir.variable import Variable
from precision.formats import BOOL, INT32, FloatFormat
from waferio.errors import WaferbenchError

State = tuple[Variable, ...]


def repeat(
    recorder: Recorder,
    count: int,
    start: int,
    initial: State,
    body: Callable[[Variable, State], State],
    until: Callable[[], Variable | None],
) -> State:
    """`body` takes the step and the state. `until` is called after it, for the stop condition."""
    _check_passes(count, start)
    step, carried = Variable.new((), INT32), tuple(map(replace, initial))
    with recorder.loop_body(step, *carried) as statements:
        returned = body(step, carried)
        if recorder.has_storage_rule and len(returned) == len(carried):
            returned = _in_formats_of(carried, returned, recorder)
        _check_shapes(carried, returned)
        stop = until()
    _check_loop(carried, returned, stop)
    loop = Repeat(
        tuple(map(replace, initial)),
        count=int(count),
        start=int(start),
        step=step,
        initial=initial,
        carried=carried,
        body=tuple(statements),
        returned=returned,
        stop=stop,
    )
    with recorder.call() as builder:
        return builder.emit(loop)


def _in_formats_of(carried: State, returned: State, recorder: Recorder) -> State:
    """The state keeps the formats that it came with, wherever a rule stores it in others."""
    with recorder.call() as builder:
        return tuple(
            builder.converted(new, old.format)
            if isinstance(old.format, FloatFormat) and isinstance(new.format, FloatFormat)
            else new
            for old, new in zip(carried, returned, strict=True)
        )


def _check_passes(count: int, start: int) -> None:
    whole = all(isinstance(n, Real) and n % 1 == 0 for n in (count, start))
    if not (whole and count >= 0 and start >= 0 and start + count <= INT32.largest):
        raise WaferbenchError(
            f"device.repeat got {count!r} passes from step {start!r}. Give whole numbers, "
            "from 0 to 2^31 - 1 in all."
        )


def check_body(body: Callable[..., Any]) -> None:
    try:
        inspect.signature(body).bind("step", "state")
    except TypeError:
        raise WaferbenchError(
            "The body of device.repeat is a function of (step, state), such as "
            "lambda step, t: heat(t, 0.2). Several arrays come as one tuple."
        ) from None


def _check_shapes(carried: Sequence[Variable], returned: Sequence[Variable]) -> None:
    before, after = ([(v.extents, v.format.name) for v in side] for side in (carried, returned))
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
