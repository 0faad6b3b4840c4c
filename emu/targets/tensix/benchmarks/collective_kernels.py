"""The kernels of a worker in a collective. It carries tiles from DRAM to a link or to DRAM."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import cycle
from typing import NamedTuple

from emu.targets.tensix.chip import Chip, Router, Tile
from emu.targets.tensix.costs import tile_cost
from emu.targets.tensix.noc.commands import (
    Await,
    Barrier,
    Command,
    Delay,
    Dram,
    Kernels,
    Signal,
    Transfer,
)
from precision.formats import Arithmetic, FloatFormat
from precision.kernel.graph import Op, Operation

_BATCH = 4  # Packets that a reader fetches before it waits.
_BUFFERS = 3  # Batches that a worker holds.
_STATE_BYTES = 16


class Semaphore(IntEnum):
    FREE = 0
    READ = 1
    SUMMED = 2
    ENTERED = 3  # Other chips that have started.
    FINISHED = 4  # Workers that have finished sending to this one.
    ARRIVED = 5  # Tiles that a neighbour has put in this chip's DRAM. One for each direction.


class Step(NamedTuple):
    """A step that reads `tiles` from DRAM: the chip's `own`, and `arrivals` in these directions.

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
class CollectiveKernels:
    """Builds the kernels of a collective's workers. `chip` has pages of one tile."""

    chip: Chip
    format: FloatFormat

    def kernels(
        self, worker: Tile, steps: Sequence[Step], peers: Sequence[Tile], senders: int
    ) -> Kernels:
        """A worker connects, meets its `peers` on the other chips, and last waits for `senders`."""
        reader: list[Command] = []
        compute: list[Command] = []
        others = [peer for peer in peers if peer != worker]
        writer = self._connection(worker) + [
            Transfer.increment(peer, Semaphore.ENTERED) for peer in others
        ]
        writer += [Await(Semaphore.ENTERED, len(others)), Signal(Semaphore.FREE, _BUFFERS)]
        banks = cycle(self.chip.banks)
        for step in steps:
            for tiles in _parts(step.tiles, _BATCH * self.packet_tiles):
                reader += self._read(step, tiles)
                compute += self._add(step, tiles)
                writer += self._write(step, tiles, banks)
        writer += [Transfer.increment(peer, Semaphore.FINISHED) for peer in targets(steps)]
        writer += [Await(Semaphore.FINISHED, senders), *self._connection(worker)]
        return reader, writer, compute

    @property
    def packet_tiles(self) -> int:
        return max(1, self.chip.parameters.link_packet_bytes.value // self._tile)

    @property
    def _tile(self) -> int:
        return self.chip.parameters.page_bytes.value

    def _connection(self, worker: Tile) -> list[Command]:
        """Open or close a connection: read an Ethernet core's state, and write the worker's."""
        tile = Tile(self.chip.ethernet[0], worker.chip)
        read, write = (Transfer(tile, _STATE_BYTES, is_read) for is_read in (True, False))
        return [read, Barrier(), write, Barrier()]

    def _read(self, step: Step, tiles: int) -> Iterator[Command]:
        yield Await(Semaphore.FREE)
        yield from (Await(Semaphore.ARRIVED + direction, tiles) for direction in step.arrivals)
        yield Transfer(Dram.INTERLEAVED, tiles * self._tile, True, step.own + len(step.arrivals))
        yield from (Barrier(), Signal(Semaphore.READ))

    def _add(self, step: Step, tiles: int) -> Iterator[Command]:
        yield Await(Semaphore.READ)
        if additions := step.own + len(step.arrivals) - 1:
            addition = Operation(Op.ADD, self.format, Arithmetic(self.format))
            cost = tile_cost(self.chip.parameters, addition, [self.format] * 3, tiles)
            yield Delay(additions * cost.cycles)
        yield Signal(Semaphore.SUMMED)

    def _write(self, step: Step, tiles: int, banks: Iterator[Router]) -> Iterator[Command]:
        yield Await(Semaphore.SUMMED)
        if step.to:
            for count in _parts(tiles, self.packet_tiles):
                bank = Tile(next(banks), step.to.chip)
                yield Transfer(bank, count * self._tile, paged=True, posted=True)
            if step.direction is not None:
                yield Transfer.increment(step.to, Semaphore.ARRIVED + step.direction, tiles)
        if step.kept:
            yield Transfer(Dram.INTERLEAVED, tiles * self._tile)
        yield Signal(Semaphore.FREE)


def targets(steps: Sequence[Step]) -> list[Tile]:
    return list(dict.fromkeys(step.to for step in steps if step.to))


def _parts(whole: int, most: int) -> Iterator[int]:
    return (min(most, whole - start) for start in range(0, whole, most))
