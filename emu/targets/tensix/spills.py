"""What a program moves to and from DRAM, when its arrays do not fit the workers' own memory.

Steps that follow one another are done block by block, so what one of them only hands to the next
never leaves the worker.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from emu.machines.schema import TensixParameters
from emu.plan.channels import Channel, Pairs, Ring
from emu.plan.steps import AnyStep, Buffer, Step, View, counted_steps
from emu.targets.rounds.program import CoreProgram, Round, element_bytes, views_among
from emu.targets.tensix.costs import moved_bytes

_RESIDENT_SHARE = 1 / 16  # Scratch up to this share of a worker's memory stays there.
_SUMS_SHARE = 1 / 2  # The share of a worker's memory for a block of a product's result.


class Traffic(NamedTuple):
    read: int = 0
    written: int = 0


class Homes(NamedTuple):
    """Where a routine's buffers lie. `kept` has the share of each argument that stays in SRAM."""

    params: TensixParameters
    spills: bool
    kept: Mapping[int, float]

    def dram_share(self, buffer: Buffer) -> float:
        params, size = self.params, _bytes_of(buffer)
        if not self.spills or buffer.is_near:
            return 0
        if buffer.argument is None:
            return size > _RESIDENT_SHARE * params.sram_bytes.value
        return 1 - self.kept.get(buffer.argument, 0) if size > params.page_bytes.value else 0

    def is_in_dram(self, buffer: Buffer) -> bool:
        return self.dram_share(buffer) > 0


class _Accesses:
    """By buffer: the bytes that a list of steps reads before writing, and the bytes it writes."""

    def __init__(self, params: TensixParameters, steps: Sequence[AnyStep]) -> None:
        self.read: Counter[Buffer] = Counter()
        self.written: Counter[Buffer] = Counter()
        self.reread = 0  # Bytes that are read more than once.
        for step, times in counted_steps(steps):
            for view in views_among(step.operands):
                if self.written[view.buffer] < (size := math.ceil(moved_bytes(params, view))):
                    self.read[view.buffer] += times * size
            assert isinstance(step.target, View)
            self.written[step.target.buffer] += times * math.ceil(moved_bytes(params, step.target))
            self.reread += times * _reread_bytes(params, step, step.target) if step.by_rows else 0


def traffic_of(homes: Homes, program: CoreProgram) -> dict[Round, list[Traffic]]:
    """By round: the DRAM traffic of its opening, and of its steps meanwhile."""
    params, rounds = homes.params, [round for round, _ in program.rounds()]
    accesses = {
        round: (_Accesses(params, round.opening), _Accesses(params, round.meanwhile))
        for round in rounds
    }
    wanted = {buffer for pair in accesses.values() for part in pair for buffer in part.read}
    wanted |= {message.view.buffer for round in rounds for message in round.sends}

    def total(buffers: Iterable[Buffer], sizes: Counter[Buffer]) -> int:
        moved = ((buffer, min(sizes[buffer], _bytes_of(buffer))) for buffer in buffers)
        return sum(math.ceil(homes.dram_share(buffer) * size) for buffer, size in moved)

    def traffic(part: _Accesses) -> Traffic:
        kept = (out for out in part.written if out.argument is not None or out in wanted)
        return Traffic(total(part.read, part.read) + part.reread, total(kept, part.written))

    return {round: list(map(traffic, pair)) for round, pair in accesses.items()}


def by_reference_channels(homes: Homes, programs: list[CoreProgram]) -> set[Channel]:
    """The channels that carry only a block's address, since a chip's workers share its DRAM."""
    rounds = [round for program in programs for round, _ in program.rounds()]
    messages = [message for round in rounds for message in round.messages]
    copied = {
        channel
        for channel, view in messages
        if view.buffer.argument is not None or not homes.is_in_dram(view.buffer)
    }
    unicasts = {channel for channel, _ in messages if isinstance(channel.pattern, Ring | Pairs)}
    return unicasts - copied


def _reread_bytes(params: TensixParameters, step: Step, sums: View) -> int:
    """The bytes reread because each block of a product needs its rows and columns of factors."""
    room = _SUMS_SHARE * params.sram_bytes.value / element_bytes(sums.buffer.format)
    rows, columns = (math.ceil(extent / math.sqrt(room)) for extent in sums.shape[1:])
    if sums.strides[0] or math.prod(sums.shape[1:]) <= room:
        return 0
    factors = (view for view in views_among(step.operands[:2]) if not view.buffer.is_near)
    uses = [(view, columns if view.strides[1] else rows) for view in factors]
    return math.ceil(sum((count - 1) * moved_bytes(params, view) for view, count in uses))


def _bytes_of(buffer: Buffer) -> int:
    return math.ceil(buffer.size * element_bytes(buffer.format))
