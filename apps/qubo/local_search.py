"""The host's searches near given spins. Energies are E = -s'Js/2 - h's, in f64."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from apps.qubo.ising import Spins
from precision.numba_cache import cached_njit

Values = NDArray[np.float64]

_MOST_SWEEPS = 100
_STRIDE = 32


class Graph(NamedTuple):
    """J as compressed rows, and h."""

    starts: NDArray[np.uint64]  # Numba need not wrap unsigned indices round.
    neighbours: NDArray[np.uint32]
    couplings: Values
    fields: Values


@cached_njit
def energy(graph: Graph, spins: Spins) -> float:
    return _energy(graph, spins, _forces(graph, spins))


@cached_njit
def polish(graph: Graph, spins: Spins, moves: int, seed: int) -> tuple[float, float]:
    """Descend, and then take the best flip that is not tabu. The best spins met are kept.

    It returns the energies before and after.
    """
    size, forces = len(spins), _forces(graph, spins)
    before = _energy(graph, spins, forces)
    for _ in range(_MOST_SWEEPS):
        flips = 0
        for spin in range(size):
            if spins[spin] * forces[spin] < 0:
                _flip(graph, spins, forces, spin)
                flips += 1
        if not flips:
            break
    best = now = _energy(graph, spins, forces)
    walker, free_at = spins.copy(), np.zeros(size, np.int64)
    for move in range(moves):
        chosen = _cheapest(walker, forces, free_at, move, (best - now) / 2)
        if chosen < 0:
            continue
        now += 2 * walker[chosen] * forces[chosen]
        _flip(graph, walker, forces, chosen)
        seed = (seed * 48271) % 2147483647
        free_at[chosen] = move + 2 + seed % max(min(10, size // 2 + 1), size // 10)
        if now < best:
            for spin in range(size):
                spins[spin] = walker[spin]
            best = now
    return before, best


@cached_njit
def cross(graph: Graph, spins: Spins, other: Spins) -> bool:
    """Take from `other` each connected set of differing spins that lowers the energy, if any does.

    No two such sets are coupled, so the result is as good as either parent.
    """
    is_open, members = spins != other, np.empty(len(spins), np.int64)
    has_changed = False
    for first in range(len(spins)):
        if not is_open[first]:
            continue
        members[0], is_open[first], count, done, cost = first, False, 1, 0, 0.0
        while done < count:
            spin, done = members[done], done + 1
            force = graph.fields[spin]
            for entry in range(graph.starts[spin], graph.starts[spin + 1]):
                neighbour = graph.neighbours[entry]
                if spins[neighbour] == other[neighbour]:
                    force += graph.couplings[entry] * spins[neighbour]
                elif is_open[neighbour]:
                    members[count], is_open[neighbour], count = neighbour, False, count + 1
            cost += spins[spin] * force
        for member in range(count if cost < 0 else 0):
            spins[members[member]], has_changed = other[members[member]], True
    return has_changed


@cached_njit
def _cheapest(spins: Spins, forces: Values, free_at: Any, move: int, record: float) -> int:
    """The first spin of least cost that is free, or whose cost is below the `record`."""
    least, chosen = np.inf, -1
    for start in range(0, len(spins), _STRIDE):
        part = slice(start, start + _STRIDE)
        signs, pulls, is_worth_a_look = spins[part], forces[part], False
        for place in range(len(signs)):  # Without a branch, so that it runs in SIMD.
            is_worth_a_look |= signs[place] * pulls[place] < least
        for spin in range(start, start + len(signs) * is_worth_a_look):
            cost = spins[spin] * forces[spin]
            if cost < least and (free_at[spin] <= move or cost < record):
                least, chosen = cost, spin
    return chosen


@cached_njit
def _energy(graph: Graph, spins: Spins, forces: Values) -> float:
    total = 0.0
    for spin in range(len(spins)):
        total += spins[spin] * (forces[spin] + graph.fields[spin])
    return -0.5 * total


@cached_njit
def _forces(graph: Graph, spins: Spins) -> Any:
    forces = graph.fields.copy()
    for spin in range(len(spins)):
        total = 0.0
        for entry in range(graph.starts[spin], graph.starts[spin + 1]):
            total += graph.couplings[entry] * spins[graph.neighbours[entry]]
        forces[spin] += total
    return forces


@cached_njit
def _flip(graph: Graph, spins: Spins, forces: Values, spin: int) -> None:
    spins[spin] = -spins[spin]
    for entry in range(graph.starts[spin], graph.starts[spin + 1]):
        forces[graph.neighbours[entry]] += 2.0 * spins[spin] * graph.couplings[entry]
