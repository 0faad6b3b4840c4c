"""Withholding a verdict that would rest on work which the profiler did not see.

What a result depends on is found by probes: runs in f64 in which some values are disturbed.
"""

from collections.abc import Callable, Sequence

from precision.profiling.arrays.packages import followable
from precision.profiling.arrays.probes import Probe
from precision.profiling.findings import Escape
from waferio.errors import WaferbenchError

NOISES = (0.25, 1e-3, 1e-7, 1e-11)  # A probe that makes the program fail is tried more gently.

_DECLARE = 'put it under `with precision.region("wide", "f64"):` if it is to stay in f64'
_MOST_NAMED = 3


class NoVerdictError(WaferbenchError):
    """The profiler cannot tell what a narrow format would make of the result."""


class ScalarWorkError(NoVerdictError):
    """Only arithmetic on Python's floats is in the way, which can be followed."""


def require_no_influence(escapes: Sequence[Escape], changes: Callable[[Probe], bool]) -> None:
    """Refuse, if disturbing what any of these escapes computed `changes` the result."""

    def matter(group: Sequence[Escape]) -> bool:
        return changes(Probe(frozenset((escape.file, escape.line) for escape in group)))

    if not (escapes and matter(escapes)):
        return
    causes: list[Escape] = []
    for escape in escapes if len(escapes) > 1 else ():
        if len(causes) < _MOST_NAMED and matter([escape]):
            causes.append(escape)
    raise refusal(causes or escapes)


def refusal(causes: Sequence[Escape]) -> NoVerdictError:
    if all(escape.kind == "floats" for escape in causes):
        advice = "Give --floats (floats=True) to follow it"
    elif packages := followable(causes):
        advice = f"Give --follow {' '.join(packages)} (follow=) to look inside"
    else:
        advice = "Write it with NumPy's own arrays and operators"
    listed = "; ".join(map(str, causes[:_MOST_NAMED]))
    return NoVerdictError(
        f"No verdict: work that was not followed could change the result. {listed}. {advice}, or "
        f"{_DECLARE}, or judge only what does not depend on it (--result)."
    )


def unresponsive(names: Sequence[str], place: str) -> NoVerdictError:
    return NoVerdictError(
        f"No verdict: {_result(names)} does not respond to rounding. It stays the same "
        f"whatever the arithmetic at {place} and elsewhere gives. Return, print or keep in a "
        "global what that computes, and have --result or --error look at it."
    )


def beside_the_work(names: Sequence[str], place: str) -> NoVerdictError:
    return NoVerdictError(
        f"No verdict: most of the arithmetic, as at {place}, does not reach {_result(names)}. "
        "Save what that computes or keep it in a global, or name the result with --result."
    )


def _result(names: Sequence[str]) -> str:
    return "the judged result" + (f" ({', '.join(names[:_MOST_NAMED])})" if names else "")
