"""A system of chips: its routes, what its links carry, and where a grid of cores lies on it."""

import math
import re
from collections import Counter, deque
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray

from emu.ir.split import Split
from emu.machines.schema import ClusterParameters
from emu.machines.topologies import Pair, chip_grid, neighbours
from waferio.errors import WaferbenchError


class System:
    """Chips in a topology. Neighbours are joined by `lanes` full-duplex links.

    `lanes` is less than `links_per_neighbour` where a chip's ports would not suffice.
    """

    def __init__(self, name: str, parameters: ClusterParameters, chips: int | None) -> None:
        self.parameters, self.chips = parameters, chips or parameters.chips.value
        if self.chips > (most := parameters.most_chips.value):
            raise WaferbenchError(
                f"{name} joins at most {most} {'chips' if most > 1 else 'chip'}, not {self.chips}. "
                "Lower --chips, or choose another --machine."
            )
        self.across, self.down = chip_grid(parameters.topology.value, self.chips)
        pairs, ports = self._pairs(), parameters.port_count
        degree = max(Counter(chain(*pairs)).values(), default=1)
        if degree > ports:
            raise WaferbenchError(
                f"In a {parameters.topology.value} of {self.chips} chips, one has {degree} "
                f"neighbours, and {name} has {ports} ports. Lower --chips, or --set topology=mesh."
            )
        self.lanes = min(parameters.links_per_neighbour.value, ports // degree)
        names = (link.strip(" '\"()") for link in parameters.dead_links.value)
        dead = [_named_pair(name, pairs) for name in names if name]
        self.neighbours: list[list[int]] = [[] for _ in range(self.chips)]
        for a, b in (pair for pair in pairs if pair not in dead):
            self.neighbours[a].append(b)
            self.neighbours[b].append(a)
        if len(reached := self._distances(0)) < self.chips:
            lost = min(set(range(self.chips)) - set(reached))
            raise WaferbenchError(
                f"The dead links leave no way from chip 0 to chip {lost}. Name fewer, or choose a "
                "topology with more links (--set topology)."
            )

    @cached_property
    def next_chips(self) -> NDArray[np.int32]:
        """The routing table [chip, target]: the next hop of a shortest path, along rows first."""
        distances = np.zeros((self.chips, self.chips), np.int32)
        for chip in range(self.chips):
            found = self._distances(chip)
            distances[chip, list(found)] = list(found.values())
        choices = (np.array([chip, *others]) for chip, others in enumerate(self.neighbours))
        return np.array([hops[distances[hops].argmin(axis=0)] for hops in choices], np.int32)

    def route(self, source: int, target: int) -> list[Pair]:
        """The links from `source` to `target`, each as a pair of chips."""
        chips = [source]
        while chips[-1] != target:
            chips.append(int(self.next_chips[chips[-1], target]))
        return list(pairwise(chips))

    def wire_bytes(self, payload: int) -> int:
        """The bytes that a link carries for `payload`, with packet headers and frame overhead."""
        given = self.parameters

        def packet(size: int) -> int:
            size += given.link_packet_header_bytes.value
            frames = math.ceil(size / given.link_frame_bytes.value)
            return size + frames * given.link_frame_overhead_bytes.value

        whole, rest = divmod(payload, given.link_packet_bytes.value)
        return whole * packet(given.link_packet_bytes.value) + (packet(rest) if rest else 0)

    @property
    def payload_bytes_per_second(self) -> float:
        """The bandwidth from a chip to a neighbour, over all lanes, in full packets."""
        packet = self.parameters.link_packet_bytes.value
        rate = self.parameters.link_bytes_per_second.value
        return self.lanes * rate * packet / self.wire_bytes(packet)

    def shares(self, columns: int, rows: int) -> tuple[Split, Split]:
        """Split a grid's columns among the chips across, and its rows among the chips down."""
        return Split(columns, min(columns, self.across)), Split(rows, min(rows, self.down))

    def chips_used(self, columns: int, rows: int) -> int:
        return math.prod(split.parts for split in self.shares(columns, rows))

    def _pairs(self) -> list[Pair]:
        return neighbours(self.parameters.topology.value, self.chips)

    def _distances(self, start: int) -> dict[int, int]:
        distances, queue = {start: 0}, deque([start])
        while queue:
            chip = queue.popleft()
            for other in self.neighbours[chip]:
                if other not in distances:
                    distances[other] = distances[chip] + 1
                    queue.append(other)
        return distances


def _named_pair(text: str, pairs: list[Pair]) -> Pair:
    ends = re.fullmatch(r"(\d{1,6})\s*-\s*(\d{1,6})", text)
    low, high = sorted(map(int, ends.groups())) if ends else (0, 0)
    if (low, high) not in pairs:
        listed = ", ".join(f"{a}-{b}" for a, b in pairs[:8])
        more = " and more" if len(pairs) > 8 else ""
        raise WaferbenchError(
            f"dead_links names {text!r}, which is no link of this system. "
            + (f"It has {listed}{more}." if pairs else "One chip has none: give --chips.")
        )
    return low, high
