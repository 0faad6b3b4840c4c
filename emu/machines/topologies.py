"""Which chips are neighbours. Chips stand in a grid, and are numbered row by row."""

import math
from collections.abc import Callable, Iterator
from itertools import combinations, pairwise

from emu.machines.schema import Topology
from waferio.errors import WaferbenchError

Pair = tuple[int, int]
Line = list[int]


def chip_grid(topology: Topology, chips: int) -> Pair:
    """How many chips stand across and down: one row, or as near a square as their number allows."""
    if topology == "hypercube" and chips & (chips - 1):
        raise WaferbenchError(
            f"A hypercube has a power of two of chips, not {chips}. Change --chips, or "
            "--set topology=mesh."
        )
    if topology in ("line", "ring"):
        return chips, 1
    down = max(n for n in range(1, math.isqrt(chips) + 1) if chips % n == 0)
    return chips // down, down


def neighbours(topology: Topology, chips: int) -> list[Pair]:
    """Each pair of linked chips once, the lower number first. Pairs within rows come first."""
    across, down = chip_grid(topology, chips)
    rows = [list(range(y * across, (y + 1) * across)) for y in range(down)]
    columns = [list(range(x, chips, across)) for x in range(across)]
    within = _LINKS_IN_A_LINE[topology]
    pairs = [pair for row in rows for pair in within(row)]
    if topology == "dragonfly":
        pairs += _global_links(rows)
    else:
        pairs += [pair for column in columns for pair in within(column)]
    return list(dict.fromkeys((min(pair), max(pair)) for pair in pairs))


def _ring(line: Line) -> Iterator[Pair]:
    return pairwise([*line, line[0]] if len(line) > 2 else line)


def _hypercube(line: Line) -> Iterator[Pair]:
    """Hypercube links in Gray-code order, so that chips side by side are neighbours."""
    for (a, first), (b, second) in combinations(enumerate(line), 2):
        if (a ^ a >> 1 ^ b ^ b >> 1).bit_count() == 1:
            yield first, second


def _all_to_all(line: Line) -> Iterator[Pair]:
    return combinations(line, 2)


def _global_links(groups: list[Line]) -> Iterator[Pair]:
    """A dragonfly's links between groups (rows): one for every two, spread over their chips."""
    for (a, first), (b, second) in combinations(enumerate(groups), 2):
        yield first[b - 1], second[a]


_LINKS_IN_A_LINE: dict[Topology, Callable[[Line], Iterator[Pair]]] = {
    "line": pairwise,
    "ring": _ring,
    "mesh": pairwise,
    "torus": _ring,
    "hypercube": _hypercube,
    "flattened-butterfly": _all_to_all,
    "dragonfly": _all_to_all,
}
