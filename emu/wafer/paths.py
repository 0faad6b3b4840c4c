"""A route, as the timer's stops."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from emu.machines.schema import WaferParameters
from emu.timer.model import NONE, Stop
from emu.wafer.borders import BorderLink
from emu.wafer.fabric import STEPS, Port, room
from emu.wafer.routes import Route

WAY_OUT = len(Port)

# The borders along a line of cores, by the positions that they lead from and to.
Crossings = dict[tuple[int, int], BorderLink]


class Gaps(NamedTuple):
    """What the cores that a sample lacks add to a route: time, room, and each target's delay."""

    cycles: int = 0
    words: int = 0
    arrivals: tuple[int, ...] = ()


@dataclass
class Path:
    parameters: WaferParameters
    route: Route
    gaps: Gaps
    crossings: Crossings

    def __post_init__(self) -> None:
        self._crossed = self._borders_to(self.route.low) | self._borders_to(self.route.high)

    @property
    def form(self) -> tuple[object, ...]:
        """The same for routes that can share their stops."""
        source = self.route.source
        targets = tuple(target - source for target in self.route.targets)
        borders = tuple((a - source, b - source, link) for (a, b), link in self._crossed.items())
        return self.route.axis, self.gaps, targets, borders

    def stops(self, start: int, stride: int) -> Iterator[Stop]:
        """The first gets the number `start`. The line's cores are numbered `stride` apart."""
        route, crossed, parameters = self.route, self._crossed, self.parameters
        hop, ramp = parameters.hop_cycles.value, parameters.ramp_cycles.value
        farthest, queue = max(route.targets, key=self._cycles_to), room(parameters).input
        # Of the slowest borders, the sender feels the nearest first.
        gates = sorted(crossed, key=lambda x: (-crossed[x].word_cycles, abs(x[0] - route.source)))
        first = Stop(0, WAY_OUT, ramp + self.gaps.cycles, start + 1, room=self._room_to(farthest))
        yield first._replace(near_room=self._room_to(gates[0][0])) if gates else first

        # A border has so much room that the farthest core cannot stand for all: on such a route,
        # a multicast waits for each core that it passes.
        routers = {at: sorted(exits, reverse=bool(crossed)) for at, _, exits in route.hops()}
        numbers = accumulate(map(len, routers.values()), initial=start + 1)
        firsts = dict(zip(routers, numbers, strict=False))
        late = dict(zip(route.targets, self.gaps.arrivals, strict=False))
        for at, ports in routers.items():
            for number, port in enumerate(ports, firsts[at]):
                other = NONE if port is ports[-1] else number + 1
                stop = Stop((at - route.source) * stride, port.number, hop)
                if port is Port.RAMP:
                    latency, is_last = ramp + late.get(at, 0), at == farthest
                    yield stop._replace(latency=latency, room=queue, is_last=is_last, behind=other)
                    continue
                ends = (at, at + sum(STEPS[port]))
                if link := crossed.get(ends):
                    latency, gate = hop + link.cycles, gates.index(ends)
                    stop = stop._replace(latency=latency, gate=gate, word_cycles=link.word_cycles)
                yield stop._replace(onward=firsts[ends[1]], beside=other, is_link=True)

    def _borders_to(self, end: int) -> Crossings:
        source = self.route.source
        return {
            (a, b): link
            for (a, b), link in self.crossings.items()
            if source <= a < b <= end or end <= b < a <= source
        }

    def _room_to(self, end: int) -> int:
        sizes, added = room(self.parameters), sum(x.words for x in self._borders_to(end).values())
        return sizes.output + sizes.router * abs(end - self.route.source) + added + self.gaps.words

    def _cycles_to(self, end: int) -> int:
        added = sum(link.cycles for link in self._borders_to(end).values())
        return self.parameters.hop_cycles.value * abs(end - self.route.source) + added
