"""The kernels of a worker in a collective. It carries tiles from DRAM to a link or to DRAM."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import cycle
from typing import NamedTuple

from emu.targets.tensix.chip import Chip, Router
from emu.targets.tensix.costs import tile_cost
from emu.targets.tensix.noc.commands import (
    Await,
    Barrier,
    Command,
    Delay,
    Dram,
    Kernels,
    Signal,
    Tile,
    Transfer,
)
from precision.formats import Format

_BATCH = 4  # Packets that a reader fetches before it waits.
_BUFFERS = 3  # Batches that a worker holds.
_SEMAPHORE_BYTES, _STATE_BYTES = 4, 16


class Semaphore(IntEnum):
    FREE = 0
    READ = 1
    SUMMED = 2
    ENTERED = 3  # Other chips that have started.
    FINISHED = 4  # Workers that have sent this one their all.
    ARRIVED = 5  # Tiles that a neighbour has put in this chip's DRAM. One for each direction.


class Leg(NamedTuple):
    """So many tiles are read from DRAM: the chip's `own`, and `arrivals` in these directions.

    Their sum goes to the DRAM of the chip of the worker `to`, and if `kept` to this chip's. With a
    `direction`, that worker is told of each batch.
    """

    tiles: int
    own: bool = True
    arrivals: tuple[int, ...] = ()
    to: Tile | None = None
    direction: int | None = None
    kept: bool = False


@dataclass(frozen=True)
class Relay:
    """`chip` has pages of one tile."""

    chip: Chip
    format: Format

    def kernels(
        self, worker: Tile, legs: Sequence[Leg], mates: Sequence[Tile], senders: int
    ) -> Kernels:
        """It connects, meets its `mates` on the other chips, and last waits for its `senders`."""
        reader: list[Command] = []
        compute: list[Command] = []
        writer = self._connection(worker) + [_increment(x, Semaphore.ENTERED) for x in mates]
        writer += [Await(Semaphore.ENTERED, len(mates)), Signal(Semaphore.FREE, _BUFFERS)]
        banks = cycle(self.chip.banks)
        for leg in legs:
            for tiles in _parts(leg.tiles, _BATCH * self.packet_tiles):
                reader += self._read(leg, tiles)
                compute += self._add(leg, tiles)
                writer += self._write(leg, tiles, banks)
        writer += [_increment(each, Semaphore.FINISHED) for each in targets(legs)]
        writer += [Await(Semaphore.FINISHED, senders), *self._connection(worker)]
        return reader, writer, compute

    @property
    def packet_tiles(self) -> int:
        return max(1, self.chip.parameters.link_packet_bytes.value // self._tile)

    @property
    def _tile(self) -> int:
        return self.chip.parameters.page_bytes.value

    def _connection(self, worker: Tile) -> list[Command]:
        """To open it, or close it, a worker reads an Ethernet core's state and writes its own."""
        tile = Tile(self.chip.ethernet[0], worker.chip)
        read, write = (Transfer(tile, _STATE_BYTES, is_read) for is_read in (True, False))
        return [read, Barrier(), write, Barrier()]

    def _read(self, leg: Leg, tiles: int) -> Iterator[Command]:
        yield Await(Semaphore.FREE)
        yield from (Await(Semaphore.ARRIVED + each, tiles) for each in leg.arrivals)
        yield Transfer(Dram.INTERLEAVED, tiles * self._tile, True, leg.own + len(leg.arrivals))
        yield from (Barrier(), Signal(Semaphore.READ))

    def _add(self, leg: Leg, tiles: int) -> Iterator[Command]:
        yield Await(Semaphore.READ)
        if additions := leg.own + len(leg.arrivals) - 1:
            # The matrix engine adds faster than the unpackers can feed it.
            cost = tile_cost(self.chip.parameters, None, [self.format] * 3, tiles)
            yield Delay(additions * cost.cycles)
        yield Signal(Semaphore.SUMMED)

    def _write(self, leg: Leg, tiles: int, banks: Iterator[Router]) -> Iterator[Command]:
        yield Await(Semaphore.SUMMED)
        if leg.to:
            for count in _parts(tiles, self.packet_tiles):
                bank = Tile(next(banks), leg.to.chip)
                yield Transfer(bank, count * self._tile, paged=True, posted=True)
            if leg.direction is not None:
                yield _increment(leg.to, Semaphore.ARRIVED + leg.direction, tiles)
        if leg.kept:
            yield Transfer(Dram.INTERLEAVED, tiles * self._tile)
        yield Signal(Semaphore.FREE)


def targets(legs: Sequence[Leg]) -> list[Tile]:
    return list(dict.fromkeys(leg.to for leg in legs if leg.to))


def _increment(worker: Tile, semaphore: int, amount: int = 1) -> Transfer:
    return Transfer(worker, _SEMAPHORE_BYTES, signal=semaphore, amount=amount, posted=True)


def _parts(whole: int, most: int) -> Iterator[int]:
    return (min(most, whole - start) for start in range(0, whole, most))
