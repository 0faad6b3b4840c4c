"""What a program moves to and from DRAM, when its arrays do not fit the workers' own memory.

Steps that follow one another are done block by block, so what one of them only hands to the next
never leaves the worker.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from emu.machines.schema import TensixParameters
from emu.plan.steps import AnyStep, Buffer, Step, View
from emu.tensix.costs import element_bytes, moved_bytes
from emu.tensix.program import CoreProgram, Round, unrolled

_RESIDENT_SHARE = 1 / 16  # Scratch up to this share of a worker's memory stays there.
_SUMS_SHARE = 1 / 2  # For a block of a product's result.


class Traffic(NamedTuple):
    read: int = 0
    written: int = 0


class _Run:
    """By buffer: the bytes that it needs from before, and those that it writes."""

    def __init__(self, given: TensixParameters, steps: Sequence[AnyStep]) -> None:
        self.read: Counter[Buffer] = Counter()
        self.written: Counter[Buffer] = Counter()
        self.again = 0  # Bytes that it reads more than once.
        for step, times in unrolled(steps):
            for view in (each for each in step.operands if isinstance(each, View)):
                if self.written[view.buffer] < (size := math.ceil(moved_bytes(view))):
                    self.read[view.buffer] += times * size
            assert isinstance(step.target, View)
            self.written[step.target.buffer] += times * math.ceil(moved_bytes(step.target))
            self.again += times * _read_again(given, step, step.target) if step.by_rows else 0


def traffic_of(
    given: TensixParameters, program: CoreProgram
) -> Iterator[tuple[Round, tuple[Traffic, Traffic]]]:
    """That of each round's opening, and of its steps meanwhile.

    A message is read from DRAM before it leaves, and written there as it arrives.
    """
    rounds = [each for each, _ in program.rounds()]
    runs = [(_Run(given, each.opening), _Run(given, each.meanwhile)) for each in rounds]
    wanted = {buffer for pair in runs for run in pair for buffer in run.read}
    wanted |= {message.view.buffer for each in rounds for message in each.sends}

    def total(sizes: Counter[Buffer], is_written: bool = False) -> int:
        return sum(
            min(size, _bytes_of(buffer))
            for buffer, size in sizes.items()
            if _is_in_dram(given, buffer)
            and (not is_written or buffer.argument is not None or buffer in wanted)
        )

    for each, pair in zip(rounds, runs, strict=True):
        sent, received = (
            sum(x.bytes for x in messages if _is_in_dram(given, x.view.buffer))
            for messages in (each.sends, each.receives)
        )
        opening, meanwhile = (
            Traffic(total(run.read) + run.again, total(run.written, True)) for run in pair
        )
        opening = opening._replace(read=opening.read + sent)
        yield each, (opening, meanwhile._replace(written=meanwhile.written + received))


def _read_again(given: TensixParameters, step: Step, sums: View) -> int:
    """Each block of a product's result needs its rows and its columns of the factors."""
    room = _SUMS_SHARE * given.sram_bytes.value / element_bytes(sums.buffer.format)
    rows, columns = (math.ceil(each / math.sqrt(room)) for each in sums.shape[1:])
    if sums.strides[0] or math.prod(sums.shape[1:]) <= room:
        return 0
    factors = [each for each in step.operands[:2] if isinstance(each, View)]
    uses = [columns if each.strides[1] else rows for each in factors]
    return math.ceil(sum((n - 1) * moved_bytes(x) for n, x in zip(uses, factors, strict=True)))


def _bytes_of(buffer: Buffer) -> int:
    return math.ceil(buffer.size * element_bytes(buffer.format))


def _is_in_dram(given: TensixParameters, buffer: Buffer) -> bool:
    if buffer.argument is None:
        return _bytes_of(buffer) > _RESIDENT_SHARE * given.sram_bytes.value
    return _bytes_of(buffer) > given.page_bytes.value
