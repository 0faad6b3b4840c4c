"""A route, as the timer's stops."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from emu.machines.schema import WaferParameters
from emu.targets.timer.model import NONE, Stop
from emu.targets.wafer.borders import BorderLink
from emu.targets.wafer.fabric import STEPS, Port, room
from emu.targets.wafer.routes import Route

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
        route, parameters = self.route, self.parameters
        hop, ramp = parameters.hop_cycles.value, parameters.ramp_cycles.value
        gates, (rooms, lasts) = list(self._crossed), self._stages()
        yield Stop(0, WAY_OUT, ramp + self.gaps.cycles, onward=start + 1, room=rooms[NONE])

        # A border has so much room that the farthest core cannot stand for all: on such a route,
        # a multicast waits for each core that it passes.
        routers = {at: sorted(exits, reverse=bool(gates)) for at, _, exits in route.hops()}
        numbers = accumulate(map(len, routers.values()), initial=start + 1)
        firsts = dict(zip(routers, numbers, strict=False))
        late = dict(zip(route.targets, self.gaps.arrivals, strict=False))
        queue = room(parameters).input
        for at, ports in routers.items():
            for number, port in enumerate(ports, firsts[at]):
                other = NONE if port is ports[-1] else number + 1
                ends = (at, at + sum(STEPS.get(port, ())))
                stop = Stop((at - route.source) * stride, port.number, hop)
                if ends in lasts:
                    stop = stop._replace(is_last=True, stage=lasts[ends])
                if port is Port.RAMP:
                    yield stop._replace(latency=ramp + late.get(at, 0), room=queue, behind=other)
                    continue
                if link := self._crossed.get(ends):
                    gate = gates.index(ends)
                    stop = stop._replace(latency=hop + link.cycles, word_cycles=link.word_cycles)
                    stop = stop._replace(gate=gate, room=rooms[gate])
                yield stop._replace(onward=firsts[ends[1]], beside=other, is_link=True)

    def _stages(self) -> tuple[dict[int, int], dict[tuple[int, int], int]]:
        """Each stage's room, and the stage that ends at a border, or at a core: (at, at)."""
        route, gates = self.route, list(self._crossed)
        rooms, lasts = dict[int, int](), dict[tuple[int, int], int]()
        ends = [each for each in route.targets if each in (route.low, route.high)]
        # Of a multicast's two arms, the sender feels the slower.
        for end in sorted(ends, key=self._slowness, reverse=True):
            stage, before = NONE, 0
            borders = sorted(self._borders_to(end), key=lambda each: abs(each[0] - route.source))
            for last in (*borders, (end, end)):
                if stage not in rooms:
                    rooms[stage], lasts[last] = self._room_to(last[0]) - before, stage
                stage, before = gates.index(last) if last in gates else NONE, self._room_to(last[0])
        return rooms, lasts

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

    def _slowness(self, end: int) -> tuple[float, int, int]:
        links, hops = self._borders_to(end).values(), abs(end - self.route.source)
        word_cycles = max((each.word_cycles for each in links), default=0)
        return word_cycles, sum(each.cycles for each in links), hops
