"""The vendor's all-reduce and all-to-all of tensors in DRAM, over a line or a ring of chips."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Annotated

from pydantic import Field

from emu.ir.split import Split
from emu.machines.schema import Packet, Topology
from emu.machines.system import System
from emu.targets.tensix.benchmarks import schedules
from emu.targets.tensix.benchmarks.probe import (
    Row,
    extrapolated,
    paged_by_tiles,
    play,
    read_row,
    tensix_machine,
    tile_bytes,
    tile_format,
)
from emu.targets.tensix.benchmarks.relays import Leg, Relay, targets
from emu.targets.tensix.benchmarks.schedules import DIRECTIONS, Post
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.noc.commands import Tile
from emu.targets.tensix.noc.ways import ethernet_tile, lane_of
from waferio.errors import WaferbenchError

Schedule = Callable[[Post], Iterator[Leg]]

_MOST_PACKETS = 64  # Of one slice on one link. More are extrapolated from two shorter runs.
_MOST_CHIPS = 64  # The work grows with their square.


class Collective(Row):
    """`bytes` is what each chip holds. What is left out is as in the machine."""

    bytes: Annotated[int, Field(ge=1, le=2**40)]
    chips: Annotated[int, Field(ge=2, le=_MOST_CHIPS)] | None = None
    topology: Topology | None = None
    format: str = "bf16"
    links: Annotated[int, Field(ge=1, le=8)] | None = None
    link_gb_per_s: Annotated[float, Field(ge=1e-3, le=1e6)] | None = None
    packet: Packet | None = None

    def overrides(self) -> dict[str, str]:
        named = {
            "topology": self.topology,
            "links_per_neighbour": self.links,
            "link_bytes_per_second": self.link_gb_per_s and self.link_gb_per_s * 1e9,
            "link_packet_bytes": self.packet,
        }
        return {key: str(value) for key, value in named.items() if value}


class CollectiveBenchmark:
    """One program for each of the `programs`, in turn.

    Parameters that are not those of `Collective` override the machine's.
    """

    def __init__(
        self, programs: Sequence[Schedule], machine: str, parameters: Mapping[str, str]
    ) -> None:
        row, overrides = read_row(Collective, parameters)
        found = tensix_machine(machine, overrides | row.overrides())
        format, given = tile_format(found, row.format), found.parameters
        self._programs, self.clock_hz = programs, given.clock_hz.value
        self._chip = paged_by_tiles(found, format)
        self._relay, self._system = Relay(self._chip, format), System(found.name, given, row.chips)
        chips, self._lanes = self._system.chips, self._system.lanes
        if not 2 <= chips <= _MOST_CHIPS:
            raise WaferbenchError(
                f"A collective joins 2 to {_MOST_CHIPS} chips, not {chips}. Give chips=."
            )
        if 2 * row.bytes > (dram := len(self._chip.banks) * given.bank_bytes.value):
            raise WaferbenchError(
                f"A tensor of {row.bytes:,} bytes and its result do not fit in the {dram:,} of a "
                f"{found.name} chip. Give fewer bytes."
            )
        order = _snake(self._system)
        self._is_ring = chips > 2 and order[0] in self._system.neighbours[order[-1]]
        if self._is_ring:
            _balance(self._system, order)
        self._workers = _workers(self._chip, self._system, order)
        self._tiles = math.ceil(row.bytes / chips / tile_bytes(format))

    def cycles(self) -> float:
        """Device time, from the first program's start."""
        launches = (len(self._programs) - 1) * self._chip.parameters.launch_cycles.value
        return launches + sum(map(self._program_cycles, self._programs))

    def _program_cycles(self, schedule: Schedule) -> float:
        unit = self._relay.packet_tiles * self._lanes
        if self._tiles <= _MOST_PACKETS * unit:
            return self._timed(schedule, self._tiles)
        packets = self._tiles / unit
        return extrapolated(lambda n: self._timed(schedule, n * unit), packets, _MOST_PACKETS)

    def _timed(self, schedule: Schedule, tiles: int) -> float:
        """With so many tiles in a slice."""
        shares = Split(tiles, self._lanes)
        posts = {
            worker: Post(place, direction, self._is_ring, shares.size(lane), mates)
            for (direction, lane), mates in self._workers.items()
            for place, worker in enumerate(mates)
        }
        legs = {worker: list(schedule(post)) for worker, post in posts.items()}
        senders = Counter(target for own in legs.values() for target in targets(own))
        kernels = [
            self._relay.kernels(x, legs[x], [y for y in post.mates if y != x], senders[x])
            for x, post in posts.items()
        ]
        return float(play(self._chip, list(posts), [kernels], system=self._system).max())


def _snake(system: System) -> list[int]:
    """The chips row by row, each row back the way that the last one came."""
    rows = (range(y * system.across, (y + 1) * system.across) for y in range(system.down))
    return [chip for y, row in enumerate(rows) for chip in row[:: 1 - 2 * (y % 2)]]


def _balance(system: System, order: list[int]) -> None:
    """Both ways round a bare ring to the opposite chip are as long, so chips take them in turn."""
    if len(order) % 2 == 0 and all(len(each) == 2 for each in system.neighbours):
        for place, chip in enumerate(order):
            way = 1 - 2 * (place % 2)
            opposite = order[place - len(order) // 2]
            system.next_chips[chip, opposite] = order[(place + way) % len(order)]


def _workers(chip: Chip, system: System, order: list[int]) -> dict[tuple[int, int], list[Tile]]:
    """By direction and lane, and then by place. Each stands in its Ethernet tile's column."""
    workers: dict[tuple[int, int], list[Tile]] = defaultdict(list)
    for place, number in enumerate(order):
        free = [chip.worker(*each) for each in product(*map(range, chip.workers))]
        for direction, lane in product(DIRECTIONS, range(system.lanes)):
            following = order[(place + 1 - 2 * direction) % len(order)]
            port = ethernet_tile(chip, system, system.route(number, following)[0], lane)
            suitable = [each for each in free if lane_of(chip, system, each) == lane]
            if not suitable:
                raise WaferbenchError("Each link needs two workers of its own. Give fewer links.")
            free.remove(router := min(suitable, key=lambda each: each.x != port.router.x))
            workers[direction, lane].append(Tile(router, number))
    return workers


all_reduce = partial(CollectiveBenchmark, (schedules.reduce_scatter, schedules.all_gather))
all_to_all = partial(CollectiveBenchmark, (schedules.all_to_all,))
