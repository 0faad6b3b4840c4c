"""A route, as the timer's path nodes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from emu.machines.schema import WaferParameters
from emu.targets.timer.model import NONE, PathNode
from emu.targets.wafer.borders import BorderLink
from emu.targets.wafer.fabric import STEPS, Port, buffer_depths
from emu.targets.wafer.routes import Route

INJECTION_PORT = len(Port)

# The borders along a line of cores, by the positions that they lead from and to.
Crossings = dict[tuple[int, int], BorderLink]


class Correction(NamedTuple):
    """What the cores left out of a sample add to a route: time, buffering and targets' delays."""

    cycles: int = 0
    words: int = 0
    arrivals: tuple[int, ...] = ()


@dataclass
class Path:
    parameters: WaferParameters
    route: Route
    correction: Correction
    crossings: Crossings

    def __post_init__(self) -> None:
        self._crossed = self._borders_to(self.route.low) | self._borders_to(self.route.high)

    @property
    def key(self) -> tuple[object, ...]:
        """A value that is equal for routes that can share their nodes."""
        source = self.route.source
        targets = tuple(target - source for target in self.route.targets)
        borders = tuple((a - source, b - source, link) for (a, b), link in self._crossed.items())
        return self.route.axis, self.correction, targets, borders

    def nodes(self, start: int, stride: int) -> Iterator[PathNode]:
        """The path's nodes, numbered from `start`. The line's cores are numbered `stride` apart."""
        route, parameters = self.route, self.parameters
        hop, ramp = parameters.hop_cycles.value, parameters.ramp_cycles.value
        slow_links, (capacities, stage_ends) = list(self._crossed), self._stages()
        latency = ramp + self.correction.cycles
        yield PathNode(0, INJECTION_PORT, latency, child=start + 1, capacity=capacities[NONE])

        # A border buffers so much that the farthest core cannot stand for all: on such a route,
        # a multicast waits for each core that it passes.
        routers = {at: sorted(exits, reverse=bool(slow_links)) for at, _, exits in route.hops()}
        numbers = accumulate(map(len, routers.values()), initial=start + 1)
        firsts = dict(zip(routers, numbers, strict=False))
        delays = dict(zip(route.targets, self.correction.arrivals, strict=False))
        queue = buffer_depths(parameters).input
        for at, ports in routers.items():
            for number, port in enumerate(ports, firsts[at]):
                other = NONE if port is ports[-1] else number + 1
                ends = (at, at + sum(STEPS.get(port, ())))
                node = PathNode((at - route.source) * stride, port.number, hop)
                if ends in stage_ends:
                    node = node._replace(is_last=True, stage=stage_ends[ends])
                if port is Port.RAMP:
                    latency = ramp + delays.get(at, 0)
                    yield node._replace(latency=latency, capacity=queue, deferred=other)
                    continue
                if link := self._crossed.get(ends):
                    slow_link = slow_links.index(ends)
                    node = node._replace(latency=hop + link.cycles, word_cycles=link.word_cycles)
                    node = node._replace(slow_link=slow_link, capacity=capacities[slow_link])
                yield node._replace(child=firsts[ends[1]], sibling=other, is_link=True)

    def _stages(self) -> tuple[dict[int, int], dict[tuple[int, int], int]]:
        """Each stage's capacity, and the stage that ends at each border, or core as (at, at)."""
        route, slow_links = self.route, list(self._crossed)
        capacities, stage_ends = dict[int, int](), dict[tuple[int, int], int]()
        ends = [target for target in route.targets if target in (route.low, route.high)]
        # The slower of a multicast's two branches returns the sender's credits.
        for end in sorted(ends, key=self._slowness, reverse=True):
            stage, before = NONE, 0
            borders = sorted(self._borders_to(end), key=lambda hop: abs(hop[0] - route.source))
            for last in (*borders, (end, end)):
                capacity = self._capacity_to(last[0])
                if stage not in capacities:
                    capacities[stage], stage_ends[last] = capacity - before, stage
                stage, before = slow_links.index(last) if last in slow_links else NONE, capacity
        return capacities, stage_ends

    def _borders_to(self, end: int) -> Crossings:
        source = self.route.source
        return {
            (a, b): link
            for (a, b), link in self.crossings.items()
            if source <= a < b <= end or end <= b < a <= source
        }

    def _capacity_to(self, end: int) -> int:
        depths, hops = buffer_depths(self.parameters), abs(end - self.route.source)
        added = sum(link.words for link in self._borders_to(end).values())
        return depths.output + depths.router * hops + added + self.correction.words

    def _slowness(self, end: int) -> tuple[float, int, int]:
        links, hops = self._borders_to(end).values(), abs(end - self.route.source)
        word_cycles = max((link.word_cycles for link in links), default=0)
        return word_cycles, sum(link.cycles for link in links), hops
