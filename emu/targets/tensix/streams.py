"""Work on data in DRAM: the reader, the compute kernel and the writer pass blocks along.

Two circular buffers, of two blocks each, lie between them. The reader is on network 0 and the
writer on network 1, where each is faster.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from emu.machines.system import System
from emu.targets.common.family import DRAM_WAIT, WAIT_CAUSES
from emu.targets.tensix.chip import Chip, Router
from emu.targets.tensix.noc.commands import (
    Await,
    Barrier,
    Command,
    Delay,
    Dram,
    Signal,
    Tile,
    Transfer,
)
from emu.targets.tensix.spills import Traffic

CAUSES = (*WAIT_CAUSES, DRAM_WAIT)
Threads = tuple[list[Command], list[Command], list[Command]]

_DRAM_WAIT = CAUSES.index(DRAM_WAIT)
_BLOCK_PAGES = 16
_DEPTH = 2
_COARSE_BLOCKS = 4
_SAMPLE_BLOCKS = (3, 6)
_STEPS_IN_AN_OCTAVE = 32  # Streams that are this much alike share a sample.


class Semaphore(IntEnum):
    """Those of every core. The channels' come after them."""

    START_READER = 0
    START_WRITER = 1
    MOVED = 2
    FILLED = 3
    EMPTIED = 4
    COMPUTED = 5
    STORED = 6
    STREAMED = 7


class Stream(NamedTuple):
    traffic: Traffic
    cycles: int
    name: str = "work"

    def blocks(self, chip: Chip) -> int:
        return math.ceil(max(self.traffic) / (_BLOCK_PAGES * chip.parameters.page_bytes.value))


def streamed(chip: Chip, stream: Stream, blocks: int, coarse: bool = False) -> Threads:
    """A `coarse` stream plays each few blocks as one, but for those that fill and drain it."""
    middle = _COARSE_BLOCKS if coarse and blocks > _COARSE_BLOCKS + 2 else 0
    if middle:
        long = [(blocks - 2) / middle] * middle
        shares = [1, 1, *long], [1, *long, 1], [*long, 1, 1]
    else:
        shares = [1] * blocks, [1] * blocks, [1] * blocks
    wholes = stream.traffic.read, stream.cycles, stream.traffic.written
    reads, delays, writes = map(_parts, wholes, shares)
    reader: list[Command] = [Await(Semaphore.START_READER)]
    writer: list[Command] = []
    compute: list[Command] = [Signal(Semaphore.START_READER)]
    for block, cycles in enumerate(delays):
        must_wait, is_awaited = block >= _DEPTH, block + _DEPTH < len(delays)
        reader += [Await(Semaphore.EMPTIED)] * must_wait
        reader += _moved(chip, reads[block], shares[0][block], is_read=True)
        reader.append(Signal(Semaphore.FILLED))
        compute.append(Await(Semaphore.FILLED, cause=_DRAM_WAIT))
        compute += [Await(Semaphore.STORED, cause=_DRAM_WAIT)] * must_wait
        compute += [Delay(cycles, stream.name), Signal(Semaphore.COMPUTED)]
        compute += [Signal(Semaphore.EMPTIED)] * is_awaited
        writer.append(Await(Semaphore.COMPUTED))
        writer += _moved(chip, writes[block], shares[2][block], is_read=False)
        writer += [Signal(Semaphore.STORED)] * is_awaited
    writer.append(Signal(Semaphore.STREAMED))
    return reader, writer, [*compute, Await(Semaphore.STREAMED, cause=_DRAM_WAIT)]


def _parts(whole: int, shares: Sequence[float]) -> list[int]:
    ends = [round(whole * each / sum(shares)) for each in accumulate(shares, initial=0)]
    return [end - start for start, end in pairwise(ends)]


def _moved(chip: Chip, size: int, blocks: float, is_read: bool) -> list[Command]:
    """Where they stand for several `blocks`, each of the others costs a round trip too."""
    if not size:
        return []
    given = chip.parameters
    trip = sum(chip.torus) * given.hop_cycles.value + 4 * given.ramp_cycles.value
    trip += (given.bank_read_cycles if is_read else given.bank_write_cycles).value
    others = round((blocks - 1) * (trip + given.barrier_cycles.value))
    transfer = Transfer(Dram.INTERLEAVED, size, is_read, grain=math.ceil(blocks))
    return [transfer, Barrier(), *[Delay(others, "DRAM")] * bool(others)]


def sampled(chip: Chip, workers: tuple[Router, ...], stream: Stream) -> Threads:
    """For the fast engine: the time that these workers of a chip take, all streaming at once."""
    blocks, (few, more) = stream.blocks(chip), _SAMPLE_BLOCKS
    read, written, cycles = (_rounded(each / blocks) for each in (*stream.traffic, stream.cycles))

    def timed(count: int) -> float:
        return _timed(chip, workers, Traffic(count * read, count * written), count * cycles, count)

    if blocks <= more:
        whole = timed(blocks)
    else:
        whole = timed(more) + (timed(more) - timed(few)) * (blocks - more) / (more - few)
    return (
        [Await(Semaphore.START_READER), Delay(round(whole), "DRAM"), Signal(Semaphore.STREAMED)],
        [],
        [
            Signal(Semaphore.START_READER),
            Delay(stream.cycles, stream.name),
            Await(Semaphore.STREAMED, cause=_DRAM_WAIT),
        ],
    )


def _rounded(amount: float) -> int:
    steps = round(_STEPS_IN_AN_OCTAVE * math.log2(max(1, amount)))
    return math.floor(2 ** (steps / _STEPS_IN_AN_OCTAVE)) if amount else 0


@lru_cache(maxsize=1024)
def _timed(
    chip: Chip, workers: tuple[Router, ...], traffic: Traffic, cycles: int, blocks: int
) -> float:
    from emu.targets.tensix.noc.timing import time_kernels  # Numba: only its users pay for it.

    system = System("", chip.parameters, 1)
    kernels = streamed(chip, Stream(traffic, cycles), blocks)
    return float(time_kernels(chip, system, dict.fromkeys(map(Tile, workers), kernels)).max())
