"""What the engine reaches of a chip's peak bandwidths, with long transfers on both networks."""

from collections.abc import Callable
from itertools import product

from emu.machines.schema import TensixParameters
from emu.targets.tensix.chip import Chip, Tile
from emu.targets.tensix.noc.commands import Barrier, Command, Dram, Multicast, Transfer
from emu.targets.tensix.noc.timing import time_kernels

_PACKETS = 8  # From each worker on each network.


def achieved(params: TensixParameters) -> dict[str, float]:
    """Bytes a second that arrive, by the names of `peaks`. Each chip works by itself."""
    chip, size = Chip(params), _PACKETS * params.packet_bytes.value
    columns, rows = chip.workers
    coords = list(product(range(columns), range(rows)))

    def worker(column: int, row: int) -> Tile:
        return Tile(chip.worker(column % columns, row % rows))

    def rate(command: Callable[[int, int, int], Command | None], arrivals: int) -> float:
        kernels = [
            [[move, Barrier()] if (move := command(*coord, noc)) else [] for noc in (0, 1)]
            for coord in coords
        ]
        cycles = time_kernels(chip, [worker(*coord) for coord in coords], [kernels]).max()
        return float(params.chips.value * arrivals * size * params.clock_hz.value / cycles)

    def shift(hops: int) -> float:
        """The rate of a shift by `hops` workers, half on each axis, in each network's direction."""

        def write(column: int, row: int, noc: int) -> Command:
            sign = 1 - 2 * noc
            peer = worker(column + sign * (hops - hops // 2), row + sign * (hops // 2))
            return Transfer(peer, size)

        return rate(write, 2 * len(coords))

    def along_row(column: int, row: int, noc: int) -> Command | None:
        peers = tuple(worker(x, row) for x in range(columns))
        return Multicast(peers, size, linked=True) if column == noc * (columns - 1) else None

    def from_dram(column: int, row: int, noc: int) -> Command | None:
        return None if noc else Transfer(Dram.INTERLEAVED, size, is_read=True)

    return {
        "neighbours": shift(1),
        "multicast": rate(along_row, 2 * len(coords)),
        "gather, 3 hops": shift(3),
        "gather, 10 hops": shift(10),
        "DRAM": rate(from_dram, len(coords)),
    }
