"""What a program moves to and from DRAM, when its arrays do not fit the workers' own memory.

Steps that follow one another are done block by block, so what one of them only hands to the next
never leaves the worker.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from emu.machines.schema import TensixParameters
from emu.plan.channels import Channel, Pairs, Ring
from emu.plan.steps import AnyStep, Buffer, Step, View, counted_steps
from emu.targets.rounds.program import CoreProgram, Round, element_bytes
from emu.targets.tensix.costs import moved_bytes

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
        for step, times in counted_steps(steps):
            for view in (each for each in step.operands if isinstance(each, View)):
                if self.written[view.buffer] < (size := math.ceil(moved_bytes(view))):
                    self.read[view.buffer] += times * size
            assert isinstance(step.target, View)
            self.written[step.target.buffer] += times * math.ceil(moved_bytes(step.target))
            self.again += times * _read_again(given, step, step.target) if step.by_rows else 0


def traffic_of(given: TensixParameters, program: CoreProgram) -> dict[Round, list[Traffic]]:
    """That of each round's opening, and of its steps meanwhile."""
    rounds = [each for each, _ in program.rounds()]
    runs = {each: (_Run(given, each.opening), _Run(given, each.meanwhile)) for each in rounds}
    wanted = {buffer for pair in runs.values() for run in pair for buffer in run.read}
    wanted |= {message.view.buffer for each in rounds for message in each.sends}

    def total(sizes: Iterable[tuple[Buffer, int]]) -> int:
        return sum(min(size, _bytes_of(x)) for x, size in sizes if is_in_dram(given, x))

    def traffic(run: _Run) -> Traffic:
        kept = (x for x in run.written.items() if x[0].argument is not None or x[0] in wanted)
        return Traffic(total(run.read.items()) + run.again, total(kept))

    return {each: list(map(traffic, pair)) for each, pair in runs.items()}


def handed_over(given: TensixParameters, programs: Iterable[CoreProgram]) -> set[Channel]:
    """A chip's workers share its DRAM. On these channels, they only pass a block's address on."""
    messages = [x for program in programs for each, _ in program.rounds() for x in each.messages]
    copied = {
        channel
        for channel, view in messages
        if view.buffer.argument is not None or not is_in_dram(given, view.buffer)
    }
    return {x.channel for x in messages if isinstance(x.channel.pattern, Ring | Pairs)} - copied


def is_in_dram(given: TensixParameters, buffer: Buffer) -> bool:
    if buffer.argument is None:
        return not buffer.is_near and _bytes_of(buffer) > _RESIDENT_SHARE * given.sram_bytes.value
    return _bytes_of(buffer) > given.page_bytes.value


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
