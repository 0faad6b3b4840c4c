"""The host's searches near given spins. Energies are E = -s'Js/2 - h's, in f64."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from apps.qubo.ising import Spins

Values = NDArray[np.float64]

_MOST_SWEEPS = 100


class Graph(NamedTuple):
    """J as compressed rows, and h."""

    starts: NDArray[np.int64]
    neighbours: NDArray[np.int32]
    couplings: Values
    fields: Values


@njit(cache=True)
def energy(graph: Graph, spins: Spins) -> float:
    return float(-0.5 * (spins * (_forces(graph, spins) + graph.fields)).sum())


@njit(cache=True)
def polish(graph: Graph, spins: Spins, moves: int, seed: int) -> None:
    """Descend, and then take the best flip that is not tabu. The best spins met are kept."""
    size, forces = len(spins), _forces(graph, spins)
    for _ in range(_MOST_SWEEPS):
        flips = 0
        for spin in range(size):
            if spins[spin] * forces[spin] < 0:
                _flip(graph, spins, forces, spin)
                flips += 1
        if not flips:
            break
    walker, free_at = spins.copy(), np.zeros(size, np.int64)
    above = 0.0  # Half the energy that the walker has beyond the best.
    for move in range(moves):
        least, chosen = np.inf, -1
        for spin in range(size):
            cost = walker[spin] * forces[spin]
            if cost < least and (free_at[spin] <= move or above + cost < 0):
                least, chosen = cost, spin
        if chosen < 0:
            continue
        _flip(graph, walker, forces, chosen)
        seed = (seed * 48271) % 2147483647
        free_at[chosen] = move + 2 + seed % max(min(10, size // 2 + 1), size // 10)
        above += least
        if above < 0:
            for spin in range(size):
                spins[spin] = walker[spin]
            above = 0.0


@njit(cache=True)
def cross(graph: Graph, spins: Spins, other: Spins) -> None:
    """Take from `other` each connected set of differing spins that lowers the energy.

    No two such sets are coupled, so the result is as good as either parent.
    """
    is_open, members = spins != other, np.empty(len(spins), np.int64)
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
            spins[members[member]] = other[members[member]]


@njit(cache=True)
def _forces(graph: Graph, spins: Spins) -> Any:
    forces = graph.fields.copy()
    for spin in range(len(spins)):
        total = 0.0
        for entry in range(graph.starts[spin], graph.starts[spin + 1]):
            total += graph.couplings[entry] * spins[graph.neighbours[entry]]
        forces[spin] += total
    return forces


@njit(cache=True)
def _flip(graph: Graph, spins: Spins, forces: Values, spin: int) -> None:
    spins[spin] = -spins[spin]
    for entry in range(graph.starts[spin], graph.starts[spin + 1]):
        forces[graph.neighbours[entry]] += 2.0 * spins[spin] * graph.couplings[entry]
