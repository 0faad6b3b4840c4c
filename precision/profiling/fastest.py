"""The search for the policy that a machine runs fastest, over arithmetic and storage.

Narrower is not always faster there, since conversions take cycles. So every candidate is timed,
the plain formats first, and the answer is the cheapest one that is accurate enough.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple, Protocol

from precision.formats import float_format
from precision.policy import Policy, Scope
from precision.profiling import tuning
from precision.profiling.subjects import Subject, Trial
from waferio.errors import WaferbenchError

_INCOMPARABLE = (
    "Its result is not finite, or has other shapes than in f64. If that is as it should be, as for "
    "a solver's history, choose what counts with --error."
)


class MachineSubject(Subject, Protocol):
    @property
    def has_cycles(self) -> bool:
        """False on the host, where nothing is timed."""

    def require(self, formats: Sequence[str]) -> None:
        """Refuse a format that the machine lacks."""

    def timed(self, policy: Policy) -> Trial | WaferbenchError:
        """A run on the machine itself, or why that stopped."""


@dataclass(frozen=True)
class Timing:
    """One run of a search. One that failed has a `failure`, and neither error nor cost."""

    formats: tuple[str, ...]  # All that its policy names: one, if it is plain.
    storage: str
    error: float | None
    cost: float | None
    is_accurate: bool
    failure: str | None = None

    @property
    def price(self) -> float:
        """The cost, which is infinite for a run that failed."""
        return math.inf if self.cost is None else self.cost


@dataclass(frozen=True, kw_only=True)
class FastestSearch(tuning.Search):
    storage: str  # That of the arrays, but for the results of the scopes in `storages`.
    storages: dict[str, str]
    timings: list[Timing]

    def remarks(self) -> list[str]:
        """Sentences on the storage, and on what each plain format gave."""
        apart = "".join(f"; those of {scope} in {own}" for scope, own in self.storages.items())
        plain = (timing for timing in self.timings if len(timing.formats) == 1)
        return [f"Arrays are stored in {self.storage}{apart}."] + [
            f"Plain {timing.storage} fails. {timing.failure}"
            if timing.failure
            else f"Plain {timing.storage} takes {timing.cost:,.0f} {self.cost_unit}, with an "
            f"error of {timing.error:.2g}."
            for timing in plain
        ]


class _Candidate(NamedTuple):
    """Scopes compute in `wide`, but for the `narrowed`. Arrays are held in `storage`.

    Of the two formats, the results of the scopes that are `stored_apart` are held in the other.
    """

    narrow: str
    wide: str
    storage: str
    narrowed: frozenset[Scope] = frozenset()
    stored_apart: frozenset[Scope] = frozenset()

    @classmethod
    def plain(cls, format: str) -> "_Candidate":
        return cls(format, format, format)

    @property
    def is_plain(self) -> bool:
        return self.narrow == self.wide

    def format_of(self, scope: Scope) -> str:
        return self.narrow if scope in self.narrowed else self.wide

    def storage_of(self, scope: Scope) -> str:
        other = self.narrow if self.storage == self.wide else self.wide
        return other if scope in self.stored_apart else self.storage

    def narrowing(self, group: Sequence[Scope]) -> "_Candidate":
        return self._replace(narrowed=self.narrowed.union(group))

    def widening(self, group: Sequence[Scope]) -> "_Candidate":
        return self._replace(narrowed=self.narrowed.difference(group))

    def storing_as_computed(self, group: Sequence[Scope]) -> "_Candidate":
        differing = {scope for scope in group if self.format_of(scope) != self.storage}
        return self._replace(stored_apart=self.stored_apart.difference(group) | differing)


_Move = Callable[[_Candidate, Sequence[Scope]], _Candidate]


def search(
    subject: MachineSubject, tolerance: float, formats: Sequence[str] | None, by: str, margin: float
) -> FastestSearch:
    """A plain format must meet `tolerance`. A mix, which is fitted, keeps the margin too."""
    tuning.require_tolerance(tolerance, margin)
    ladder = tuning.ladder(formats or subject.formats)
    subject.require(ladder)
    if not subject.has_cycles:
        return _narrowest(subject, tolerance, ladder, by, margin)
    runs = _Runs(subject, tolerance, margin, by)
    plain = {name: runs.timing(_Candidate.plain(name)) for name in ladder}
    with_margin = (name for name in ladder if runs.has_margin(plain[name]))
    wide = min(with_margin, key=lambda name: plain[name].price, default=ladder[-1])
    for narrow in ladder:
        is_settled = runs.cheapest() == _Candidate.plain(narrow) or _is_outdone(narrow, plain)
        if float_format(narrow).bits < float_format(wide).bits and not is_settled:
            _mix(runs, narrow, wide)
    if (best := runs.cheapest()) is None:
        widest = plain[ladder[-1]]
        raise WaferbenchError(
            f"The program fails even with everything in {ladder[-1]}. {widest.failure}"
            if widest.error is None
            else f"The error is {widest.error:.2g} even with everything in {ladder[-1]}. Give a "
            "larger tolerance, or a wider format."
        )
    return runs.verdict(best, [timing.cost for timing in plain.values() if timing.cost])


def _is_outdone(name: str, plain: Mapping[str, Timing]) -> bool:
    """Whether a format of as many bits, and more digits, is at least as fast and as accurate."""
    format, own = float_format(name), plain[name]
    return any(
        other.bits == format.bits
        and other.precision > format.precision
        and timing.error is not None
        and timing.error <= (math.inf if own.error is None else own.error)
        and timing.price <= own.price
        for other, timing in zip(map(float_format, plain), plain.values(), strict=True)
    )


def _mix(runs: "_Runs", narrow: str, wide: str) -> None:
    """In each storage, narrow what the error allows, and then undo what does not pay."""
    scopes = list(runs.scopes)
    for storage in (narrow, wide):
        start = _Candidate(narrow, wide, storage)
        if not runs.timing(start).is_accurate:
            start = start.storing_as_computed(scopes)  # Only inputs and loops' states are narrow.
        if not runs.timing(start).is_accurate:
            continue
        narrowest = _by_halves(runs, start, scopes, _Candidate.narrowing, only_if_cheaper=False)
        best = runs.cheapest()  # It may be one that was met on the way to the narrowest.
        is_on_the_way = best and (best.narrow, best.wide, best.storage) == (narrow, wide, storage)
        _trim(runs, best if best and is_on_the_way else narrowest)


def _trim(runs: "_Runs", candidate: _Candidate) -> None:
    """Look for conversions to save: by storing results as computed, and by widening scopes."""
    for move in (_Candidate.storing_as_computed, _Candidate.widening):
        candidate = _by_halves(runs, candidate, list(runs.scopes), move, only_if_cheaper=True)


def _by_halves(
    runs: "_Runs", present: _Candidate, group: Sequence[Scope], move: _Move, only_if_cheaper: bool
) -> _Candidate:
    """Make a move on a group of scopes, or else on each of its halves, as in delta debugging."""
    moved = move(present, group)
    before, after = runs.timing(present), runs.timing(moved)
    if after.is_accurate and not only_if_cheaper:
        return moved
    if after.is_accurate and after.price < before.price:
        for scope in group:  # Some of the group may lose by it, while the whole gains.
            present = moved if len(group) == 1 else _by_halves(runs, present, [scope], move, True)
        return min(moved, present, key=lambda candidate: runs.timing(candidate).price)
    if len(group) == 1 or (after.error, after.cost) == (before.error, before.cost):
        return present
    for half in (group[: len(group) // 2], group[len(group) // 2 :]):
        present = _by_halves(runs, present, half, move, only_if_cheaper)
    return present


@dataclass
class _Runs:
    """The candidates that have been timed. None is run twice, but for the answer."""

    subject: MachineSubject
    tolerance: float
    margin: float
    by: str
    timings: dict[_Candidate, Timing] = field(default_factory=dict)

    @cached_property
    def scopes(self) -> dict[Scope, str]:
        return tuning.scopes_of(self.subject.lines(), self.by)

    def has_margin(self, timing: Timing) -> bool:
        return timing.error is not None and timing.error <= self.tolerance / self.margin

    def timing(self, candidate: _Candidate) -> Timing:
        if (
            not (candidate.narrowed or candidate.stored_apart)
            and candidate.storage == candidate.wide
        ):
            candidate = _Candidate.plain(candidate.wide)
        if candidate not in self.timings:
            self.timings[candidate] = self._run(candidate)
        return self.timings[candidate]

    def cheapest(self) -> _Candidate | None:
        """Of equally fast ones, a plain format comes first, and then the more accurate."""
        ranks = {
            candidate: (timing.cost, not candidate.is_plain, timing.error)
            for candidate, timing in self.timings.items()
            if timing.is_accurate
        }
        return min(ranks, key=ranks.__getitem__, default=None)

    def verdict(self, best: _Candidate, plain_costs: Sequence[float]) -> FastestSearch:
        """`plain_costs` are those of the plain formats that ran, from the narrowest."""
        fresh = self._run(best)
        if fresh.error is None or fresh.cost is None or not fresh.error <= self.tolerance:
            raise tuning.unrepeatable(math.inf if fresh.error is None else fresh.error)
        return FastestSearch(
            Policy(**self._policy(best).content()),
            {str(scope): best.format_of(scope) for scope in self.scopes},
            fresh.error,
            fresh.cost,
            plain_costs[-1] / fresh.cost if plain_costs and fresh.cost else 1.0,
            self.subject.cost_unit,
            len(self.timings) + 1,
            storage=best.storage,
            storages={str(x): best.storage_of(x) for x in self.scopes if x in best.stored_apart},
            timings=list(self.timings.values()),
        )

    def _run(self, candidate: _Candidate) -> Timing:
        formats = tuple(dict.fromkeys((candidate.narrow, candidate.wide)))
        timing = partial(Timing, formats, candidate.storage)
        trial = self.subject.timed(self._policy(candidate))
        if isinstance(trial, WaferbenchError):
            return timing(None, None, False, str(trial))
        if not math.isfinite(trial.error):
            return timing(None, None, False, _INCOMPARABLE)
        allowed = self.tolerance / (1 if candidate.is_plain else self.margin)
        return timing(trial.error, trial.cost, trial.error <= allowed)

    def _policy(self, candidate: _Candidate) -> Policy:
        if candidate.is_plain:
            return Policy(candidate.wide)
        formats = {scope: candidate.format_of(scope) for scope in self.scopes}
        storages: Mapping[Scope, str] = (
            {scope: candidate.storage_of(scope) for scope in self.scopes}
            if candidate.stored_apart
            else {}
        )
        rules = tuning.policy_of(candidate.wide, formats, self.scopes, storages).content()
        return Policy(**rules, storage=candidate.storage)


def _narrowest(
    subject: Subject, tolerance: float, ladder: Sequence[str], by: str, margin: float
) -> FastestSearch:
    """Without cycles to compare: the narrowest arithmetic, and then the narrowest storage."""
    found = tuning.search(subject, tolerance, ladder, by, margin)
    rules = found.policy.content()
    storage = rules["format"]
    for narrower in ladder[: ladder.index(storage)]:
        policy, found = Policy(**rules, storage=narrower), replace(found, trials=found.trials + 1)
        if (error := subject.trial(policy, is_timed=True).error) <= tolerance / margin:
            found, storage = replace(found, policy=policy, error=error), narrower
            break
    return FastestSearch(**vars(found), storage=storage, storages={}, timings=[])
