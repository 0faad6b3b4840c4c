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
from emu.targets.tensix.benchmarks.collective_kernels import CollectiveKernels, Step, targets
from emu.targets.tensix.benchmarks.harness import (
    Options,
    extrapolated,
    paged_by_tiles,
    read_options,
    tensix_machine,
    tile_format,
)
from emu.targets.tensix.benchmarks.schedules import DIRECTIONS, LinkWorker
from emu.targets.tensix.chip import Chip, Tile
from emu.targets.tensix.costs import tile_bytes
from emu.targets.tensix.noc.routes import ethernet_tile, lane_of
from emu.targets.tensix.noc.timing import time_kernels
from waferio.errors import WaferbenchError

Schedule = Callable[[LinkWorker], Iterator[Step]]

_MOST_PACKETS = 64  # For one slice on one link. More are extrapolated.
_MOST_CHIPS = 64  # The work grows with their square.


class Collective(Options):
    """A collective's options. `bytes` is what each chip holds; the machine gives the defaults."""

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
    """A collective as several `programs`, launched in turn.

    Parameters that are not those of `Collective` override the machine's.
    """

    def __init__(
        self, programs: Sequence[Schedule], machine: str, parameters: Mapping[str, str]
    ) -> None:
        options, overrides = read_options(Collective, parameters)
        found = tensix_machine(machine, overrides | options.overrides())
        format, params = tile_format(found, options.format), found.parameters
        self._programs, self.clock_hz = programs, params.clock_hz.value
        self._chip = paged_by_tiles(found, format)
        self._builder = CollectiveKernels(self._chip, format)
        self._system = System(found.name, params, options.chips)
        chips, self._lanes = self._system.chips, self._system.lanes
        if not 2 <= chips <= _MOST_CHIPS:
            raise WaferbenchError(
                f"A collective joins 2 to {_MOST_CHIPS} chips, not {chips}. Give chips=."
            )
        if 2 * options.bytes > (dram := len(self._chip.banks) * params.bank_bytes.value):
            raise WaferbenchError(
                f"A tensor of {options.bytes:,} bytes and its result do not fit in the {dram:,} "
                f"of a {found.name} chip. Give fewer bytes."
            )
        order = _snake(self._system)
        self._is_ring = chips > 2 and order[0] in self._system.neighbours[order[-1]]
        if self._is_ring:
            _balance(self._system, order)
        self._workers = _workers(self._chip, self._system, order)
        self._tiles = math.ceil(options.bytes / chips / tile_bytes(format))

    def cycles(self) -> float:
        """Device time, from the first program's start."""
        launches = (len(self._programs) - 1) * self._chip.parameters.launch_cycles.value
        return launches + sum(map(self._program_cycles, self._programs))

    def _program_cycles(self, schedule: Schedule) -> float:
        unit = self._builder.packet_tiles * self._lanes
        if self._tiles <= _MOST_PACKETS * unit:
            return self._timed(schedule, self._tiles)
        packets = self._tiles / unit
        return extrapolated(lambda n: self._timed(schedule, n * unit), packets, _MOST_PACKETS)

    def _timed(self, schedule: Schedule, tiles: int) -> float:
        """The cycles of one program, with `tiles` in a slice."""
        shares = Split(tiles, self._lanes)
        workers = {
            worker: LinkWorker(position, direction, self._is_ring, shares.size(lane), peers)
            for (direction, lane), peers in self._workers.items()
            for position, worker in enumerate(peers)
        }
        steps = {worker: list(schedule(link_worker)) for worker, link_worker in workers.items()}
        senders = Counter(target for own in steps.values() for target in targets(own))
        kernels = [
            self._builder.kernels(worker, steps[worker], link_worker.peers, senders[worker])
            for worker, link_worker in workers.items()
        ]
        return float(time_kernels(self._chip, list(workers), [kernels], system=self._system).max())


def _snake(system: System) -> list[int]:
    """The chips row by row, each row back the way that the last one came."""
    rows = (range(y * system.across, (y + 1) * system.across) for y in range(system.down))
    return [chip for y, chips in enumerate(rows) for chip in chips[:: 1 - 2 * (y % 2)]]


def _balance(system: System, order: list[int]) -> None:
    """Alternate the chips' directions to the opposite chip of a bare ring, as both are as long."""
    if len(order) % 2 == 0 and all(len(others) == 2 for others in system.neighbours):
        for position, chip in enumerate(order):
            sign = 1 - 2 * (position % 2)
            opposite = order[position - len(order) // 2]
            system.next_chips[chip, opposite] = order[(position + sign) % len(order)]


def _workers(chip: Chip, system: System, order: list[int]) -> dict[tuple[int, int], list[Tile]]:
    """The workers by direction and lane, then position. Each is in its Ethernet tile's column."""
    workers: dict[tuple[int, int], list[Tile]] = defaultdict(list)
    for position, number in enumerate(order):
        free = [chip.worker(*coord) for coord in product(*map(range, chip.workers))]
        for direction, lane in product(DIRECTIONS, range(system.lanes)):
            following = order[(position + 1 - 2 * direction) % len(order)]
            port = ethernet_tile(chip, system, system.route(number, following)[0], lane)
            suitable = [router for router in free if lane_of(chip, system, router) == lane]
            if not suitable:
                raise WaferbenchError("Each link needs two workers of its own. Give fewer links.")
            free.remove(router := min(suitable, key=lambda router: router.x != port.router.x))
            workers[direction, lane].append(Tile(router, number))
    return workers


all_reduce = partial(CollectiveBenchmark, (schedules.reduce_scatter, schedules.all_gather))
all_to_all = partial(CollectiveBenchmark, (schedules.all_to_all,))
