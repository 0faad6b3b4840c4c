"""The vendor's data-movement benchmarks, as the commands that their cores issue."""

import math
import statistics
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import product
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from emu.cluster.system import System
from emu.machines.catalogue import load_machine
from emu.machines.schema import TensixMachine
from emu.tensix.chip import Chip
from emu.tensix.noc.commands import Barrier, Command, Kernels, Multicast, Tile, Transfer
from waferio.errors import WaferbenchError
from waferio.toml_files import validate

Core = tuple[int, int]

_MOST_PIECES = 60_000  # Longer runs are extrapolated from two shorter ones.


class Traffic(BaseModel):
    """Each issuing core does `transfers` of `bytes` with each of its peers in turn, and waits.

    A pattern with "to" writes, and one with "from" reads. `peers` is the size of the group.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    cores: Annotated[str, Field(pattern=r"^[1-9]\d?x[1-9]\d?$")]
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
    bytes: Annotated[int, Field(ge=1, le=2**30)]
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
        columns, rows = map(int, self.cores.split("x"))
        return columns, rows

    @property
    def is_read(self) -> bool:
        return "_from_" in self.pattern


class TrafficBenchmark:
    """Parameters that are not those of `Traffic` override the machine's."""

    def __init__(self, machine: str, parameters: Mapping[str, str]) -> None:
        own = {key: text.lower() for key, text in parameters.items() if key in Traffic.model_fields}
        chip = _chip(machine, tuple(each for each in parameters.items() if each[0] not in own))
        self._chip, self._traffic = chip, validate(Traffic, own, lambda key: f"{key}=")
        traffic, self.clock_hz = self._traffic, chip.parameters.clock_hz.value
        if traffic.mechanism != "unicast" and (traffic.is_read or traffic.memory != "l1"):
            raise WaferbenchError("Only a write to l1 can be a multicast. Give mechanism=unicast.")
        for issuer, peers in _groups(traffic)[-1:]:
            for core in (issuer, *peers[-1:]):
                chip.worker(*core)

    def cycles(self) -> float:
        """Over several cores, the median; with DRAM, the slowest. The source does not say."""
        traffic, packet = self._traffic, self._chip.parameters.packet_bytes.value
        if (
            traffic.memory == "l1"
            and traffic.mechanism != "multicast_linked"
            and not traffic.bytes % packet
        ):
            packets = traffic.transfers * traffic.bytes // packet
            traffic = traffic.model_copy(update={"bytes": packet, "transfers": packets})
        most = max(2, _MOST_PIECES // self._pieces(traffic))
        if traffic.transfers <= most:
            return _timed(self._chip, traffic)
        short = 1 << most.bit_length() - 2
        first, second = (
            _timed(self._chip, traffic.model_copy(update={"transfers": each}))
            for each in (short, 2 * short)
        )
        return first + (second - first) * (traffic.transfers / short - 1)

    def _pieces(self, traffic: Traffic) -> int:
        """Those of one transfer with every peer, and their answers."""
        parameters = self._chip.parameters
        piece = parameters.router_buffer_flits.value * parameters.flit_bytes.value
        if traffic.mechanism != "unicast":
            piece = parameters.packet_bytes.value
        pairs = sum(max(1, len(peers)) for _, peers in _groups(traffic))
        return pairs * (1 + math.ceil(traffic.bytes / piece))


@lru_cache(maxsize=16)
def _chip(name: str, overrides: tuple[tuple[str, str], ...]) -> Chip:
    machine = load_machine(name, dict(overrides))
    if not isinstance(machine, TensixMachine):
        raise WaferbenchError(f"{machine.name} has no such network. Name a Tenstorrent machine.")
    return Chip(machine.parameters)


@lru_cache(maxsize=4096)
def _timed(chip: Chip, traffic: Traffic) -> float:
    from emu.tensix.noc.timing import time_kernels  # Numba: only its users pay for it.

    cores: dict[Tile, Kernels] = {
        Tile(chip.worker(*core)): [[]] * traffic.noc
        + [[*_commands(chip, traffic, number, peers), Barrier()]]
        for number, (core, peers) in enumerate(_groups(traffic))
    }
    ends = time_kernels(chip, System("", chip.parameters, 1), cores)
    cycles: list[float] = ends[:, traffic.noc].tolist()
    return statistics.median(cycles) if traffic.memory == "l1" else max(cycles)


def _commands(chip: Chip, traffic: Traffic, number: int, peers: list[Core]) -> Iterator[Command]:
    """Those of the issuing core with this number."""
    size, times, is_read, banks = (
        traffic.bytes,
        traffic.transfers,
        traffic.is_read,
        list(map(Tile, chip.banks)),
    )
    routers = [Tile(chip.worker(*each)) for each in peers]
    if traffic.memory == "dram-interleaved":
        for page in range(number * times, (number + 1) * times):
            yield Transfer(banks[page % len(banks)], size, is_read, paged=True)
    elif traffic.memory == "dram-sharded":
        yield Transfer(banks[number % len(banks)], size, is_read, times)
    elif traffic.mechanism == "unicast":
        yield from (Transfer(each, size, is_read, times, traffic.stateful) for each in routers)
    else:
        yield Multicast(tuple(routers), size, times, traffic.mechanism == "multicast_linked")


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
        group, beside = (
            (_block(columns, 1), (0, 1)) if "row" in pattern else (_block(1, rows), (1, 0))
        )
    if not is_lone:
        shift = beside if is_multicast and not traffic.loopback else origin
        return [((x + shift[0], y + shift[1]), group) for x, y in group]
    is_inside = traffic.loopback if is_multicast else is_whole
    if is_multicast or not is_inside:
        return [(origin if is_inside else beside, group)]
    return [(origin, group[1:])]


def _block(columns: int, rows: int) -> list[Core]:
    """Column by column."""
    return list(product(range(columns), range(rows)))
