"""Questions that take many runs: error against bits, the narrowest policy, significant digits."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from precision.formats import F64, float_format
from precision.policy import KINDS, Policy, Scope
from precision.profiling.arrays.results import members
from precision.profiling.findings import Escape, Line
from precision.profiling.subjects import Subject, Trial
from waferio.errors import WaferbenchError, unknown_name

DEFAULT_BITS = (5, 8, 11, 14, 17, 20, 24, 28, 32, 40, 48, 53)
EVERYTHING = "everything"

_MOST_DIGITS = 17.0


@dataclass(frozen=True)
class Search:
    """`error` is that of a fresh run under `policy`. `gain` is over the widest format."""

    policy: Policy
    formats: dict[str, str]  # By scope.
    error: float
    cost: float
    gain: float
    cost_unit: str
    trials: int
    escapes: Sequence[Escape] = ()  # These stay in f64, as declared, or cannot change the result.
    floats: bool = False  # Whether Python's floats were followed, as a profile of the policy must.


def sweep(subject: Subject, bits: Sequence[int], by: str) -> dict[str, dict[int, float]]:
    """By scope and significand bits, the error when that scope alone is cut, in f64's range."""
    if not bits or not all(isinstance(each, int) and 2 <= each <= F64.precision for each in bits):
        raise WaferbenchError(f"{list(bits)} are not significand bits. Give some from 2 to 53.")
    scopes = scopes_of(subject.lines(), by)

    def errors(policy: Callable[[str], Policy]) -> dict[int, float]:
        return {each: subject.trial(policy(f"e11m{each - 1}")).error for each in bits}

    def alone(scope: Scope, format: str) -> Policy:
        return policy_of(F64.name, {scope: format}, scopes)

    by_scope = {str(x): errors(partial(alone, x)) for x in scopes} if len(scopes) > 1 else {}
    return {EVERYTHING: errors(Policy)} | by_scope


def search(
    subject: Subject, tolerance: float, formats: Sequence[str] | None, by: str, margin: float
) -> Search:
    """From the narrowest format that does for all, groups of scopes go down a format at a time.

    A group that fails is halved, as in delta debugging. The search keeps to `tolerance / margin`.
    """
    require_tolerance(tolerance, margin)
    names, trials = ladder(formats or subject.formats), list[Trial]()

    def passes(policy: Policy, is_final: bool = False) -> bool:
        trials.append(subject.trial(policy, is_timed=is_final))
        return trials[-1].error <= (tolerance if is_final else tolerance / margin)

    if not passes(Policy(names[-1]), is_final=True):
        raise WaferbenchError(
            f"The error is {trials[0].error:.2g} even with everything in {names[-1]}. Give a "
            "larger tolerance, or a wider format."
        )
    base = next((each for each in names[:-1] if passes(Policy(each))), names[-1])
    scopes, chosen = scopes_of(subject.lines(), by), dict[Scope, str]()

    def lower(group: list[Scope], format: str) -> None:
        if passes(policy_of(base, chosen | dict.fromkeys(group, format), scopes)):
            chosen.update(dict.fromkeys(group, format))
        elif len(group) > 1:
            lower(group[: len(group) // 2], format)
            lower(group[len(group) // 2 :], format)

    for format in reversed(names[: names.index(base)]):
        lower(list(scopes), format)
    policy = Policy(**policy_of(base, chosen, scopes).content())
    if not passes(policy, is_final=True):
        raise unrepeatable(trials[-1].error)
    found, widest = trials[-1], trials[0]
    if found.cost > widest.cost:  # Its conversions, or extra steps, cost more than it saves.
        plain = {names[-1]: widest}
        for name in names[names.index(base) : -1]:
            if passes(Policy(name), is_final=True):
                plain[name] = trials[-1]
        base = min(plain, key=lambda name: plain[name].cost)
        found, chosen = plain[base], {}
        policy = Policy(**policy_of(base, chosen, scopes).content())
    by_scope = {str(scope): chosen.get(scope, base) for scope in scopes}
    gain = widest.cost / found.cost if found.cost else 1.0
    figures = found.error, found.cost, gain, subject.cost_unit, len(trials)
    return Search(policy, by_scope, *figures, subject.escapes, subject.follows_floats)


def require_tolerance(tolerance: float, margin: float) -> None:
    if not (0 < tolerance < math.inf and 1 <= margin < math.inf):
        raise WaferbenchError(
            f"A tolerance of {tolerance} with a margin of {margin} cannot be met. Give a positive "
            "tolerance, and a margin of 1 or more."
        )


def ladder(formats: Sequence[str]) -> list[str]:
    """The formats' own names, each once, from the narrowest."""
    ordered = sorted(map(float_format, formats), key=lambda x: (x.bits, x.precision))
    return [format.name for format in dict.fromkeys(ordered)]


def unrepeatable(error: float) -> WaferbenchError:
    return WaferbenchError(
        f"A fresh run of the policy that was found has an error of {error:.2g}. The "
        "program does not repeat itself: seed its random numbers."
    )


def significant_digits(subject: Subject, format: str, samples: int) -> Any:
    """Like the result: -log10 of its deviation over its mean, in runs that round stochastically."""
    if not (isinstance(samples, int) and samples >= 2):
        raise WaferbenchError(f"{samples!r} samples have no spread. Give 2 or more.")
    policy = Policy(format, "stochastic")
    results = [subject.trial(policy, seed).result for seed in range(samples)]
    if any(each is None for each in results):
        raise WaferbenchError(
            f"The program fails in {format}. Profile it to see why, or use a wider format."
        )
    return _digits(results, min(_MOST_DIGITS, float_format(format).precision * math.log10(2)))


def _digits(samples: list[Any], most: float) -> Any:
    first = samples[0]
    if isinstance(first, Mapping):
        return {key: _digits([each.get(key) for each in samples], most) for key in first}
    if not (isinstance(first, tuple | list) or hasattr(first, "__array__")) and members(first):
        named = [members(sample) or {} for sample in samples]
        return _digits([{k.lstrip("."): x for k, x in found.items()} for found in named], most)
    if isinstance(first, tuple) or (isinstance(first, list) and any(map(np.ndim, first))):
        return tuple(_digits(list(each), most) for each in zip(*samples, strict=True))
    if (
        len({np.shape(each) for each in samples}) > 1
        or np.asarray(samples).dtype.kind not in "fciub"
    ):
        return np.zeros(np.shape(first))[()]
    with np.errstate(all="ignore"):
        values = np.asarray(samples) * 1.0
        spread = values.std(0, ddof=1)
        digits = np.where(spread == 0, most, -np.log10(spread / np.abs(values.mean(0))))
    return np.clip(np.nan_to_num(digits, nan=0.0), 0, most)[()]


def scopes_of(lines: Sequence[Line], by: str) -> dict[Scope, str]:
    """Each with its line's text. They are in the source's order, so neighbours go together."""
    if by not in KINDS:
        raise unknown_name("kind of scope", str(by), KINDS)
    ordered = sorted((each for each in lines if each.operations), key=lambda x: (x.file, x.line))
    scopes = {scope: x.text for x in ordered for scope in _around(x) if scope.kind == by}
    if not scopes:
        raise WaferbenchError(
            f"No operation ran in any {by}. Mark regions with precision.region, or go by line."
        )
    return scopes


def _around(line: Line) -> list[Scope]:
    regions = (Scope("region", each) for each in line.regions)
    file = Scope("file", line.place.rpartition(":")[0])
    return [Scope("line", line.place), Scope("function", line.function), file, *regions]


def policy_of(
    base: str,
    chosen: Mapping[Scope, str],
    scopes: Mapping[Scope, str],
    storages: Mapping[Scope, str] | None = None,
) -> Policy:
    """The other scopes are named too, or those that a chosen one calls would follow it."""
    rules: dict[str, dict[str, Any]] = {}
    for scope, text in scopes.items():
        spec = {"format": chosen.get(scope, base)}
        if storages:
            spec["storage"] = storages[scope]
        if scope.kind == "line" and text:
            spec["text"] = text
        rules.setdefault(f"{scope.kind}s", {})[scope.name] = spec
    return Policy(base, **rules)  # type: ignore[arg-type]
