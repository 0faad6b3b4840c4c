"""Work on data in DRAM: the reader, the compute kernel and the writer pass blocks along.

Two circular buffers, of two blocks each, lie between them. The reader is on network 0 and the
writer on network 1, where each is faster.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

from emu.targets.common.family import DRAM_WAIT, WAIT_CAUSES
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.noc.commands import Await, Barrier, Command, Delay, Dram, Signal, Transfer
from emu.targets.tensix.spills import Traffic

CAUSES = (*WAIT_CAUSES, DRAM_WAIT)
Threads = tuple[list[Command], list[Command], list[Command]]

_DRAM_WAIT = CAUSES.index(DRAM_WAIT)
_DEPTH = 2
_COARSE_BLOCKS = 4


class Semaphore(IntEnum):
    """The semaphores that every core has. The channels' semaphores are numbered after them."""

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
        return math.ceil(
            max(self.traffic)
            / (chip.parameters.stream_block_pages.value * chip.parameters.page_bytes.value)
        )


def stream_kernels(chip: Chip, stream: Stream, blocks: int, coarse: bool = False) -> Threads:
    """A stream's three kernels. `coarse` merges blocks, except those that fill and drain it."""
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
        compute.append(Await(Semaphore.FILLED, cause=_DRAM_WAIT))
        if block >= _DEPTH:
            reader.append(Await(Semaphore.EMPTIED))
            compute.append(Await(Semaphore.STORED, cause=_DRAM_WAIT))
        reader += _dram_commands(chip, reads[block], shares[0][block], is_read=True)
        reader.append(Signal(Semaphore.FILLED))
        compute += [Delay(cycles, stream.name), Signal(Semaphore.COMPUTED)]
        writer.append(Await(Semaphore.COMPUTED))
        writer += _dram_commands(chip, writes[block], shares[2][block], is_read=False)
        if block + _DEPTH < len(delays):
            compute.append(Signal(Semaphore.EMPTIED))
            writer.append(Signal(Semaphore.STORED))
    writer.append(Signal(Semaphore.STREAMED))
    return reader, writer, [*compute, Await(Semaphore.STREAMED, cause=_DRAM_WAIT)]


def _parts(whole: int, shares: Sequence[float]) -> list[int]:
    ends = [round(whole * share / sum(shares)) for share in accumulate(shares, initial=0)]
    return [end - start for start, end in pairwise(ends)]


def _dram_commands(chip: Chip, size: int, blocks: float, is_read: bool) -> list[Command]:
    """The commands that move `size` bytes. Each merged block after the first adds a round trip."""
    if not size:
        return []
    params = chip.parameters
    trip = sum(chip.torus) * params.hop_cycles.value + 4 * params.ramp_cycles.value
    trip += (params.bank_read_cycles if is_read else params.bank_write_cycles).value
    others = round((blocks - 1) * (trip + params.barrier_cycles.value))
    transfer = Transfer(Dram.INTERLEAVED, size, is_read, grain=math.ceil(blocks))
    return [transfer, Barrier(), Delay(others, "DRAM")] if others else [transfer, Barrier()]
