"""The ends of `solve_ivp`'s span, which are constants, beside output times that are rounded."""

import inspect
from typing import Any

import numpy as np

from precision.profiling.arrays.session import Session
from precision.profiling.arrays.tracked import Given, plain

_ROUNDINGS = 4  # A time such as `start + n * dt` has been through so many at most.


def with_rounded_span(session: Session, solve_ivp: Any, arguments: Any, keywords: Any) -> Given:
    """An end of `t_span` moves to the outermost of `t_eval`, if only rounding put that beyond it.

    SciPy would refuse the call, although in a narrow program both are the same number.
    """
    call = inspect.signature(solve_ivp).bind(*arguments, **keywords)
    times = call.arguments.get("t_eval")
    if times is None or not np.size(times):
        return arguments, keywords
    place = session.places()[-1]
    formats = filter(None, (getattr(times, "held", None), place.storage, place.arithmetic.format))
    slack = _ROUNDINGS * max(session.probe.noise, *(2.0**-x.precision for x in formats))
    span, first, last = list(call.arguments["t_span"]), np.min(plain(times)), np.max(plain(times))
    low, high = sorted(map(float, plain(span)))
    for number, end in enumerate(map(float, plain(span))):
        beyond = min(first, low) if end == low else max(last, high)
        if 0 < abs(beyond - end) <= slack * abs(end):
            span[number] = float(beyond)
    call.arguments["t_span"] = span
    return call.args, call.kwargs
