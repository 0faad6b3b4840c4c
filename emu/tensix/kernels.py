"""The three kernels of every worker, for the routines of a plan.

A write lands in the receiver's memory without asking. So the receiver first sends a credit, which
says that its buffer is free; the data then adds to a semaphore there as it arrives.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from emu.cluster.system import System
from emu.plan.channels import Channel
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.sites import assignment_of, distinct
from emu.tensix.chip import Chip
from emu.tensix.lines import Duty, Lines, Wiring
from emu.tensix.lowering import Lowered, exchange_cost, work_cost
from emu.tensix.noc.commands import (
    COMPUTE,
    Await,
    Barrier,
    Command,
    Delay,
    Multicast,
    Signal,
    Transfer,
)
from emu.tensix.program import CoreProgram, Message, Round
from emu.tensix.spills import Traffic, traffic_of
from emu.tensix.streams import CAUSES, Semaphore, Stream, Threads, sampled, streamed

_CREDIT_BYTES = 4
_STARTS = (Semaphore.START_READER, Semaphore.START_WRITER)
# The fast engine moves a message in no more parts, and samples a stream of more pages in all.
_MOST_PARTS = 32
_MOST_PAGES = 20_000


class Composer:
    """It adds routines to one score. A `coarse` one is for the fast engine."""

    def __init__(self, chip: Chip, system: System, placement: Placement, coarse: bool) -> None:
        self._chip, self._placement, self._coarse = chip, placement, coarse
        across, down = system.shares(placement.columns, placement.rows)
        self._workers = across.largest, down.largest
        self._lines = Lines(chip, system, placement)
        self.score = self._lines.score
        self.packets: list[int] = []  # By segment: the most that a core sends or asks for.

    def add(self, routine: Routine, lowered: Lowered) -> list[tuple[int, int]]:
        """Returns a segment of the score for each section, with its passes."""
        channels = [[each for each in lowered.channels if each.axis == axis] for axis in (1, 2)]
        (rows, row_kinds), (columns, column_kinds) = (
            distinct(zip(kinds.tolist(), *(self._lines[x].duties for x in own), strict=True))
            for kinds, own in zip((lowered.row_kinds, lowered.column_kinds), channels, strict=True)
        )
        work = [self._work(routine.name, each) for each in lowered.programs]
        cause, width = CAUSES.index(routine.waits_for), int(lowered.column_kinds.max()) + 1
        segments = []
        for section, passes in enumerate(lowered.passes):
            programs = []
            for (row, *down), (column, *across) in product(rows, columns):
                duties = dict(zip(channels[0] + channels[1], down + across, strict=True))
                kernels: Threads = [], [], []
                for each in lowered.programs[row * width + column].sections[section].rounds:
                    opening, meanwhile = work[row * width + column][each]
                    starting, ending = self._exchange(each, duties, cause)
                    for part in (opening, starting, meanwhile, ending):
                        for kernel, commands in zip(kernels, part, strict=True):
                            kernel += commands
                programs.append(kernels)
            self.packets.append(max(map(self._packets, programs)))
            number = self.score.add(programs, assignment_of(row_kinds, column_kinds))
            segments.append((number, passes))
        return segments

    def link_words(self, lowered: Lowered) -> int:
        words = {each: np.zeros((2, len(lowered.programs)), np.int64) for each in lowered.channels}
        for number, program in enumerate(lowered.programs):
            for each, passes in program.rounds():
                for side, messages in enumerate((each.sends, each.receives)):
                    for message in messages:
                        words[message.channel][side, number] += passes * message.words
        total = 0
        for channel, counts in words.items():
            wiring, (sent, received) = self._lines[channel], counts[:, lowered.assignment]
            total += int(((sent + received * wiring.relays) * wiring.hops).sum())
        return total

    def _work(self, name: str, program: CoreProgram) -> dict[Round, list[Threads]]:
        """For each round's opening, and for its steps meanwhile."""
        given = self._chip.parameters
        traffic = dict(traffic_of(given, program)) if self._placement.spills else {}
        return {
            each: [
                self._streaming(Stream(moved, work_cost(given, steps).cycles, name))
                for steps, moved in zip(
                    (each.opening, each.meanwhile), traffic.get(each, [Traffic()] * 2), strict=True
                )
            ]
            for each, _ in program.rounds()
        }

    def _streaming(self, stream: Stream) -> Threads:
        if not any(stream.traffic):
            return [], [], [Delay(stream.cycles, stream.name)] if stream.cycles else []
        pages = math.ceil(sum(stream.traffic) / self._chip.parameters.page_bytes.value)
        if self._coarse and pages * math.prod(self._placement.cores) > _MOST_PAGES:
            return sampled(self._chip, self._workers, stream)
        return streamed(stream, stream.blocks(self._chip))

    def _exchange(
        self, of: Round, duties: Mapping[Channel, Duty], cause: int
    ) -> tuple[Threads, Threads]:
        """What starts the messages, and what waits for them.

        Credits go before anything that may block, and relays last, so no ring can lock up.
        """
        starting: Threads = [], [], []
        awaited: list[Command] = []
        for message in of.receives:
            wiring, duty = self._lines[message.channel], duties[message.channel]
            credit = Transfer(
                wiring.credit, _CREDIT_BYTES, signal=_credits(wiring), amount=1, posted=True
            )
            starting[duty.credit_noc].append(credit)
            awaited += [Await(_arrivals(wiring), message.bytes, cause=cause)] * (not duty.relays)
        relayed = [each for each in of.receives if duties[each.channel].relays]
        for message in (*of.sends, *relayed):
            duty = duties[message.channel]
            starting[duty.writes[0].noc].extend(self._writes(message, duty))
        if calls := exchange_cost(self._chip.parameters, of).cycles:
            starting[COMPUTE].append(Delay(calls, "circular buffers"))
        for mover, start in zip(starting, _STARTS, strict=False):
            if mover:
                has_sent = any(isinstance(each, Await) for each in mover)
                mover[:] = [Await(start), *mover, *[Barrier()] * has_sent, Signal(Semaphore.MOVED)]
                starting[COMPUTE].append(Signal(start))
                awaited.append(Await(Semaphore.MOVED, cause=cause))
        return starting, ([], [], awaited)

    def _writes(self, message: Message, duty: Duty) -> Iterator[Command]:
        wiring, size = self._lines[message.channel], message.bytes
        packets = size / self._chip.parameters.link_packet_bytes.value
        grain = math.ceil(packets / _MOST_PARTS) if self._coarse else 1
        signal = _arrivals(wiring)
        if duty.relays:
            yield Await(signal, size)
        yield Await(_credits(wiring), sum(each.receivers for each in duty.writes))
        for write, slot in zip(duty.writes, wiring.writes, strict=False):
            if write.receivers > 1:
                yield Multicast(slot, size, linked=True, signal=signal, counted=True, grain=grain)
            else:
                yield Transfer(slot, size, signal=signal, counted=True, grain=grain)

    def _packets(self, kernels: Sequence[Sequence[Command]]) -> int:
        page = self._chip.parameters.page_bytes.value
        moves = [x for each in kernels for x in each if isinstance(x, Transfer | Multicast)]
        return sum(math.ceil(each.size / (page * each.grain)) for each in moves)


def _credits(wiring: Wiring) -> int:
    return len(Semaphore) + 2 * wiring.number


def _arrivals(wiring: Wiring) -> int:
    return _credits(wiring) + 1
