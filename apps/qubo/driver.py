"""The host's part of a search: restarts, local search, and evolution of the best.

An agent learns only from those before it, so more agents can only add to what is found.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apps.qubo import local_search
from apps.qubo.bifurcation import Launch
from apps.qubo.ising import Ising, Spins
from apps.qubo.options import Settings

_NOISE = 0.1
_INHERITED = 0.9  # How far towards its parent's wall a child starts.
_PACES = (0.7, 1.0)
# A child's pump starts part of the way up, so that it does not forget, and rises only by the span.
_DETUNINGS, _SPAN = (0.45, 0.8), 0.3
_STARTS = ("afresh", "own best", "own best", "leader")  # Each agent takes these in turn.
_LAST_DIGITS = 1e-14  # By which a value may miss a target that was typed in decimal.
_MOST_MOVES, _LOOKS = 500, 100_000  # Each move of a tabu search looks at every spin.
_CLOSE = 1e-9


@dataclass(frozen=True)
class Found:
    spins: Spins
    energy: float


class Driver:
    """`best` has the exact `value`. `unaided` is the best value of the machine's own restarts."""

    def __init__(self, ising: Ising, settings: Settings, seed: int) -> None:
        couplings = ising.couplings
        self._graph = local_search.Graph(
            couplings.indptr.astype(np.uint64),
            couplings.indices.astype(np.uint32),
            couplings.data,
            ising.fields,
        )
        self._ising, self._settings, self._seed, agents = ising, settings, seed, settings.agents
        self._moves = (
            min(_MOST_MOVES, _LOOKS // ising.size) if settings.moves is None else settings.moves
        )
        span = np.abs(couplings.data).sum() + np.abs(ising.fields).sum()
        self._slack = 0.0 if ising.is_whole else _CLOSE * span
        self._sense = -1 if ising.terms.maximize else 1
        nothing = Found(np.ones(ising.size, np.int8), math.inf)
        self.own = [nothing] * agents
        self._leaders = [nothing] * agents  # For each agent, the best of all up to it.
        self.best, self.value, self._unaided = nothing, self._sense * math.inf, nothing
        self.history: list[float] = []
        local_search.polish(self._graph, nothing.spins.copy(), 0, 1)  # Compile, before any clock.
        self._crossed(self._found(nothing.spins), nothing)

    @property
    def unaided(self) -> float:
        return self._ising.value(self._unaided.spins)

    @property
    def is_done(self) -> bool:
        target = self._settings.target
        if target is None:
            return False
        slack = 0.0 if self._ising.is_whole else _LAST_DIGITS * abs(target)
        return self._sense * (self.value - target) <= slack

    def launch(self) -> Launch:
        size, agents = self._ising.size, len(self.own)
        draws = self._random(0).random((agents, 2 * size + 2), np.float32)
        positions, momenta = np.split(_NOISE * (2 * draws[:, 2:] - 1), 2, axis=1)
        detunings = np.interp(draws[:, 1], (0, 1), _DETUNINGS)
        ends = np.maximum(0, detunings - _SPAN)
        for agent, role in enumerate(map(self._role, range(agents))):
            parents = self._leaders if role == "leader" else self.own
            if role == "afresh":
                detunings[agent], ends[agent] = 1.0, 0.0
            else:
                positions[agent] += _INHERITED * parents[agent].spins
        return Launch(
            positions.T, momenta.T, np.interp(draws[:, 0], (0, 1), _PACES), detunings, ends
        )

    def evolve(self, are_up: NDArray[Any], must_stop: Callable[[], object]) -> None:
        """Take in the signs with which a round has ended. In haste, they are only scored."""
        seeds = self._random(1).integers(1, 2**31 - 1, len(self.own))
        for agent, column in enumerate(are_up.T):
            spins = np.where(column, 1, -1).astype(np.int8)
            if agent and (self.is_done or must_stop()):
                raw = self._found(spins)
                self.own[agent] = _better(raw, self.own[agent])
                self._consider(raw)
            else:
                raw = self._breed(agent, spins, int(seeds[agent]))
            if self._role(agent) == "afresh":
                self._unaided = _better(raw, self._unaided)
        self.history.append(self.value)

    def _breed(self, agent: int, raw: Spins, seed: int) -> Found:
        """Polish the spins, and cross them with the best. It returns them as they came."""
        spins = raw.copy()
        before, after = local_search.polish(self._graph, spins, self._moves, seed)
        child = Found(spins, after)
        if self._role(agent) != "leader":
            child = self.own[agent] = self._crossed(child, self.own[agent])
        leader = _better(self._leaders[max(0, agent - 1)], self._leaders[agent])
        self._leaders[agent] = self._crossed(child, leader)
        self._consider(self._leaders[agent])
        return Found(raw, before)

    def _consider(self, found: Found) -> None:
        """An energy in f64 may be a little off, so the exact value decides."""
        if found is not self.best and found.energy < self.best.energy + self._slack:
            value = self._ising.value(found.spins)
            if self._sense * value < self._sense * self.value:
                self.best, self.value = found, value

    def _crossed(self, child: Found, other: Found) -> Found:
        spins = child.spins.copy()
        has_changed = local_search.cross(self._graph, spins, other.spins)
        return _better(self._found(spins) if has_changed else child, other)

    def _found(self, spins: Spins) -> Found:
        return Found(spins, local_search.energy(self._graph, spins))

    def _role(self, agent: int) -> str:
        return _STARTS[(agent + len(self.history)) % len(_STARTS)] if self.history else "afresh"

    def _random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, len(self.history), stream])


def _better(newer: Found, older: Found) -> Found:
    """Of equals the newer, so that the search drifts along a plateau."""
    return newer if newer.energy <= older.energy else older
