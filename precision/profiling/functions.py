"""The profiler's public functions, for a function of NumPy arrays."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from precision.arrays import checked_seed
from precision.policy import Policy
from precision.profiling import tuning
from precision.profiling.arrays.runs import Outcome, run_function
from precision.profiling.arrays.session import Manner
from precision.profiling.arrays.tracked import leaves
from precision.profiling.findings import Profile
from precision.profiling.subjects import ArraySubject, ErrorMeasure, following_scalar_work
from precision.profiling.tuning import DEFAULT_BITS, Search
from waferio.errors import WaferbenchError, unknown_name

Function = Callable[..., Any]
Packages = str | Sequence[str]

MODES = ("shadow", "op")


def profile(
    function: Function,
    *arrays: Any,
    format: str | None = None,
    rounding: str | None = None,
    storage: str | None = None,
    policy: Policy | str | Path | None = None,
    mode: str = "shadow",
    seed: int = 0,
    floats: bool = False,
    follow: Packages = (),
) -> Profile:
    """Call `function` on copies of `arrays`, with each of NumPy's operations rounded to `format`.

    That is f16 by default, or else what `policy` says, which may be a file. In the mode "op" there
    are no shadows, and so no errors by line, and it is quicker. With `floats`, arithmetic on
    Python's floats is followed too. `follow` names installed packages to profile like your code.
    """
    if mode not in MODES:
        raise unknown_name("mode", str(mode), MODES)
    chosen = policy_from(policy, format, rounding, storage)
    follows_floats = _has_only_floats(function, arrays) or floats
    manner = Manner(
        chosen, checked_seed(seed), mode == "shadow", follows_floats, packages=_names(follow)
    )
    return run_function(function, arrays, manner).profile


def sweep(
    function: Function,
    *arrays: Any,
    bits: Sequence[int] = DEFAULT_BITS,
    by: str = "function",
    error: ErrorMeasure | None = None,
    floats: bool = False,
    follow: Packages = (),
) -> dict[str, dict[int, float]]:
    """The error with so many significand bits: in "everything", and in each scope alone.

    `by` is function, region or line. `error(result, reference)` is by default the largest error
    over the largest magnitude.
    """
    return tuning.sweep(_subject(function, arrays, floats, follow, error), list(bits), by)


def search(
    function: Function,
    *arrays: Any,
    tolerance: float,
    formats: Sequence[str] | None = None,
    by: str = "line",
    error: ErrorMeasure | None = None,
    cost: Callable[[Profile], float] | None = None,
    margin: float = 2.0,
    floats: bool = False,
    follow: Packages = (),
) -> Search:
    """The narrowest of `formats` for each scope that keeps the error under `tolerance / margin`."""
    subject = _subject(function, arrays, floats, follow, error, cost)
    return tuning.search(subject, tolerance, formats, by, margin)


def significant_digits(
    function: Function,
    *arrays: Any,
    format: str = "f32",
    samples: int = 10,
    floats: bool = False,
    follow: Packages = (),
) -> Any:
    """The decimal digits of each number in the result that stochastic rounding leaves alone."""
    return tuning.significant_digits(_subject(function, arrays, floats, follow), format, samples)


def policy_from(
    policy: Policy | str | Path | None,
    format: str | None,
    rounding: str | None,
    storage: str | None,
) -> Policy:
    """What is given beside a policy replaces its defaults."""
    if not isinstance(policy, Policy | str | Path | None):
        raise WaferbenchError(f"{policy!r} is no policy. Give a precision.Policy, or its file.")
    if policy is None:
        return Policy(format or "f16", rounding, storage)
    content = (policy if isinstance(policy, Policy) else Policy.load(policy)).content()
    given: dict[str, Any] = {"format": format, "rounding": rounding, "storage": storage}
    return Policy(**content | {key: value for key, value in given.items() if value})


def _subject(
    function: Function, arrays: Sequence[Any], floats: bool, follow: Packages, *measures: Any
) -> ArraySubject:
    follows_floats = _has_only_floats(function, arrays) or floats

    def run(manner: Manner) -> Outcome:
        return run_function(function, arrays, replace(manner, packages=_names(follow)))

    return following_scalar_work(
        lambda chosen: ArraySubject(run, chosen, *measures), follows_floats
    )


def _names(packages: Packages) -> tuple[str, ...]:
    return (packages,) if isinstance(packages, str) else tuple(packages)


def _has_only_floats(function: Function, arguments: Sequence[Any]) -> bool:
    if not callable(function):
        raise WaferbenchError(
            f"{function!r} cannot be called. Give a function, and then its arguments."
        )
    given = leaves(list(arguments))
    has_arrays = any(isinstance(each, np.ndarray) for each in given)
    return not has_arrays and any(isinstance(each, float) for each in given)
