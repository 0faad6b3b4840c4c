"""The vendor's data-movement benchmarks, as the commands that their cores issue."""

import math
import statistics
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import Annotated, Literal

from pydantic import Field

from emu.targets.tensix.benchmarks.harness import (
    Cores,
    Options,
    counts,
    extrapolated,
    read_options,
    tensix_machine,
)
from emu.targets.tensix.chip import Chip, Tile
from emu.targets.tensix.noc.commands import Barrier, Command, Delay, Kernels, Multicast, Transfer
from emu.targets.tensix.noc.timing import time_kernels
from waferio.errors import WaferbenchError

Core = tuple[int, int]

_MOST_CHUNKS = 60_000  # Longer runs are extrapolated from two shorter ones.


class Traffic(Options):
    """Each issuing core does `transfers` of `bytes` with each of its peers in turn, and waits.

    A pattern with "to" writes, and one with "from" reads. `peers` is the size of the group.
    """

    cores: Cores
    pattern: Literal[
        "one_to_one",
        "one_from_one",
        "one_to_all",
        "one_from_all",
        "all_to_all",
        "all_from_all",
        "one_to_row",
        "one_to_column",
        "row_to_row",
        "column_to_column",
    ]
    bytes: Annotated[int, Field(ge=1, le=2**21)]
    transfers: Annotated[int, Field(ge=1, le=2**30)] = 1
    memory: Literal["l1", "dram-sharded", "dram-interleaved"] = "l1"
    mechanism: Literal["unicast", "multicast", "multicast_linked"] = "unicast"
    noc: Annotated[int, Field(ge=0, le=1)] = 0
    peers: Annotated[int, Field(ge=0)] = 0
    same_axis: bool = False
    stateful: bool = False
    loopback: bool = False

    @property
    def grid(self) -> Core:
        columns, rows = counts(self.cores)
        return columns, rows

    @property
    def is_read(self) -> bool:
        return "_from_" in self.pattern


class TrafficBenchmark:
    """Parameters that are not those of `Traffic` override the machine's."""

    def __init__(self, machine: str, parameters: Mapping[str, str]) -> None:
        traffic, overrides = read_options(Traffic, parameters)
        chip = Chip(tensix_machine(machine, overrides).parameters)
        self._chip, self._traffic, self.clock_hz = chip, traffic, chip.parameters.clock_hz.value
        if traffic.mechanism != "unicast" and (traffic.is_read or traffic.memory != "l1"):
            raise WaferbenchError("Only a write to l1 can be a multicast. Give mechanism=unicast.")
        chip.worker(*(count - 1 for count in traffic.grid))
        for issuer, peers in _groups(traffic)[-1:]:
            for core in (issuer, *peers[-1:]):
                chip.worker(*core)

    def cycles(self) -> float:
        traffic, packet = self._traffic, self._chip.parameters.packet_bytes.value
        is_plain = traffic.memory == "l1" and traffic.mechanism != "multicast_linked"
        if is_plain and not traffic.bytes % packet:  # The same packets, which rows can then share.
            packets = traffic.transfers * traffic.bytes // packet
            traffic = traffic.model_copy(update={"bytes": packet, "transfers": packets})
        return extrapolated(
            lambda count: _timed(self._chip, traffic.model_copy(update={"transfers": count})),
            traffic.transfers,
            max(2, _MOST_CHUNKS // self._chunks(traffic)),
        )

    def _chunks(self, traffic: Traffic) -> int:
        """The chunks of one transfer with every peer, and of their answers."""
        parameters = self._chip.parameters
        chunk = parameters.router_buffer_flits.value * parameters.flit_bytes.value
        if traffic.mechanism != "unicast":
            chunk = parameters.packet_bytes.value
        pairs = sum(max(1, len(peers)) for _, peers in _groups(traffic))
        return pairs * (1 + math.ceil(traffic.bytes / chunk))


@lru_cache(maxsize=4096)
def _timed(chip: Chip, traffic: Traffic) -> float:
    """The median of the issuing cores' times, which is probably what the source gives."""
    groups = _groups(traffic)
    cores = [Tile(chip.worker(*core)) for core, _ in groups]
    kernels: list[Kernels] = [
        [[]] * traffic.noc + [[*_commands(chip, traffic, number, peers), Barrier()]]
        for number, (_, peers) in enumerate(groups)
    ]
    ends: list[float] = time_kernels(chip, cores, [kernels]).tolist()
    return statistics.median(ends)


def _commands(chip: Chip, traffic: Traffic, number: int, peers: list[Core]) -> Iterator[Command]:
    """The commands of the issuing core with this number."""
    size, times, is_read = traffic.bytes, traffic.transfers, traffic.is_read
    banks, tiles = list(map(Tile, chip.banks)), [Tile(chip.worker(*peer)) for peer in peers]
    if traffic.memory == "dram-interleaved":
        for page in range(number * times, (number + 1) * times):
            yield Transfer(banks[page % len(banks)], size, is_read, paged=True)
    elif traffic.memory == "dram-sharded":
        yield Transfer(banks[number % len(banks)], size, is_read, times)
    elif traffic.mechanism == "unicast":
        for index, tile in enumerate(tiles):
            if index and not is_read:  # A writer works out each further peer's address.
                yield Delay(chip.parameters.page_address_cycles.value)
            yield Transfer(tile, size, is_read, times, traffic.stateful)
    else:
        yield Multicast(tuple(tiles), size, times, traffic.mechanism == "multicast_linked")


def _groups(traffic: Traffic) -> list[tuple[Core, list[Core]]]:
    """Each issuing core, with its peers among the cores."""
    (columns, rows), pattern, origin = traffic.grid, traffic.pattern, (0, 0)
    is_lone, is_multicast = pattern.startswith("one"), traffic.mechanism != "unicast"
    if traffic.memory != "l1":
        return [(core, []) for core in ([origin] if is_lone else _block(columns, rows))]
    if pattern.endswith("one"):
        return [(origin, [(0 if traffic.same_axis else 1, 1)])]
    is_whole = not 0 < traffic.peers < columns * rows - 1
    side = math.isqrt(traffic.peers)
    group, beside = _block(*(traffic.grid if is_whole else (side, side))), (side, 0)
    if pattern.endswith(("row", "column")):
        is_whole = True
        group = _block(columns, 1) if "row" in pattern else _block(1, rows)
        beside = (0, 1) if "row" in pattern else (1, 0)
    if not is_lone:
        shift = beside if is_multicast and not traffic.loopback else origin
        return [((x + shift[0], y + shift[1]), group) for x, y in group]
    is_inside = traffic.loopback if is_multicast else is_whole
    if is_multicast or not is_inside:
        return [(origin if is_inside else beside, group)]
    return [(origin, group[1:])]


def _block(columns: int, rows: int) -> list[Core]:
    """The cores of a rectangle, column by column."""
    return list(product(range(columns), range(rows)))
