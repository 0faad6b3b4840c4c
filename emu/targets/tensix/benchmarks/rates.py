"""What the engine reaches of a chip's peak bandwidths, with long transfers on both networks."""

from collections.abc import Callable
from itertools import product

from emu.machines.schema import TensixParameters
from emu.targets.tensix.benchmarks.probe import play
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.noc.commands import Barrier, Command, Dram, Multicast, Tile, Transfer

_PACKETS = 8  # From each worker on each network.


def achieved(given: TensixParameters) -> dict[str, float]:
    """Bytes a second that arrive, by the names of `peaks`. Each chip works by itself."""
    chip, size = Chip(given), _PACKETS * given.packet_bytes.value
    columns, rows = chip.workers
    places = list(product(range(columns), range(rows)))

    def worker(column: int, row: int) -> Tile:
        return Tile(chip.worker(column % columns, row % rows))

    def rate(command: Callable[[int, int, int], Command | None], arrivals: int) -> float:
        kernels = [
            [[x, Barrier()] if (x := command(*place, noc)) else [] for noc in (0, 1)]
            for place in places
        ]
        cycles = play(chip, [worker(*place) for place in places], [kernels]).max()
        return float(given.chips.value * arrivals * size * given.clock_hz.value / cycles)

    def shift(hops: int) -> float:
        """By so many workers, half along each axis, in each network's own direction."""

        def write(column: int, row: int, noc: int) -> Command:
            way = 1 - 2 * noc
            return Transfer(
                worker(column + way * (hops - hops // 2), row + way * (hops // 2)), size
            )

        return rate(write, 2 * len(places))

    def along_row(column: int, row: int, noc: int) -> Command | None:
        peers = tuple(worker(each, row) for each in range(columns))
        return Multicast(peers, size, linked=True) if column == noc * (columns - 1) else None

    def from_dram(column: int, row: int, noc: int) -> Command | None:
        return None if noc else Transfer(Dram.INTERLEAVED, size, is_read=True)

    return {
        "neighbours": shift(1),
        "multicast": rate(along_row, 2 * len(places)),
        "gather, 3 hops": shift(3),
        "gather, 10 hops": shift(10),
        "DRAM": rate(from_dram, len(places)),
    }
