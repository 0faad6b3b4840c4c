"""A round's messages as the commands of a worker's kernels.

A write lands in the receiver's memory without asking. So the receiver first sends a credit, which
says that its buffer is free; the data then adds to a semaphore there as it arrives.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import TensixParameters
from emu.plan.channels import Channel
from emu.targets.rounds.lowering import Lowered
from emu.targets.rounds.program import Message, Round
from emu.targets.tensix.lines import Duty, Lines, Wiring
from emu.targets.tensix.lowering import exchange_cost
from emu.targets.tensix.noc.commands import (
    COMPUTE,
    Await,
    Barrier,
    Command,
    Delay,
    Dram,
    Multicast,
    Signal,
    Transfer,
)
from emu.targets.tensix.spills import handed_over, is_in_dram
from emu.targets.tensix.streams import Semaphore, Threads

_CREDIT_BYTES = 4
_ADDRESS_BYTES = 16
_STARTS = (Semaphore.START_READER, Semaphore.START_WRITER)
_MOST_PARTS = 16  # Of a message in the fast engine.


class Messenger:
    """That of one routine. A `coarse` one is for the fast engine."""

    def __init__(
        self, given: TensixParameters, lines: Lines, lowered: Lowered, spills: bool, coarse: bool
    ) -> None:
        self._given, self._lines, self._lowered = given, lines, lowered
        self._spills, self._coarse = spills, coarse
        self._handed = handed_over(given, lowered.programs) if spills else set()

    def commands(
        self, of: Round, duties: Mapping[Channel, Duty], cause: int
    ) -> tuple[Threads, Threads]:
        """What starts the messages, and what waits for them.

        Credits go before anything that may block, and what needs an arrival goes last. So no ring
        can lock up.
        """
        starting: Threads = [], [], []
        awaited: list[Command] = []
        for channel, _ in of.receives:
            wiring = self._lines[channel]
            starting[duties[channel].credit_noc].append(
                Transfer(
                    wiring.credit, _CREDIT_BYTES, signal=_credits(wiring), amount=1, posted=True
                )
            )
        for message in of.sends:
            duty = duties[message.channel]
            size, is_stored = self._form(message, duty.writes[0].leaves_chip)
            mover = starting[duty.writes[0].noc]
            mover += [self._with_dram(size, is_read=True), Barrier()] * is_stored
            mover += self._writes(message.channel, size, duty)
        for message in sorted(of.receives, key=lambda each: not duties[each.channel].relays):
            duty = duties[message.channel]
            size, is_stored = self._form(message, duty.comes_from_afar)
            arrival = Await(_arrivals(self._lines[message.channel]), size, cause=cause)
            if duty.relays or is_stored:
                mover = starting[duty.writes[0].noc if duty.relays else 1]
                mover.append(arrival)
                if duty.relays:
                    mover += self._writes(message.channel, size, duty)
                mover += [self._with_dram(size, is_read=False)] * is_stored
            else:
                awaited.append(arrival)
        if calls := exchange_cost(self._given, of).cycles:
            starting[COMPUTE].append(Delay(calls, "circular buffers"))
        for mover, start in zip(starting, _STARTS, strict=False):
            if mover:
                has_credits = any(isinstance(each, Await) for each in mover)
                mover.insert(0, Await(start))
                mover += [Barrier()] * has_credits
                mover.append(Signal(Semaphore.MOVED))
                starting[COMPUTE].append(Signal(start))
                awaited.append(Await(Semaphore.MOVED, cause=cause))
        return starting, ([], [], awaited)

    def link_words(self) -> int:
        traffic = list(self.traffic())
        hops = np.array(self._lines.score.ways.hops)
        return sum(int((hops[ways] * words).sum()) for ways, words in traffic)

    def traffic(self) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int64]]]:
        """For each channel: the ways of the cores' writes, and the words that each core writes."""
        lowered = self._lowered
        # By program: the words that it sends, those that it receives, and its addresses' words.
        words = {each: np.zeros((3, len(lowered.programs)), np.int64) for each in lowered.channels}
        for number, program in enumerate(lowered.programs):
            for each, times in program.rounds():
                for message in each.sends:
                    words[message.channel][0, number] += times * message.words
                    words[message.channel][2, number] += times * (_ADDRESS_BYTES // 4)
                for message in each.receives:
                    words[message.channel][1, number] += times * message.words
        for channel, counts in words.items():
            wiring = self._lines[channel]
            sent, received, addresses = counts[:, lowered.assignment]
            flags = [(x.relays, any(y.leaves_chip for y in x.writes)) for x in wiring.duties]
            relays, leaves = np.expand_dims(np.transpose(flags), 3 - channel.axis)
            sent = np.where(leaves, sent, addresses) if channel in self._handed else sent
            yield wiring.ways, sent + received * relays

    def _form(self, message: Message, crosses_chips: bool) -> tuple[int, bool]:
        """The bytes that travel, and whether this end has them in DRAM."""
        if message.channel in self._handed and not crosses_chips:
            return _ADDRESS_BYTES, False
        return message.bytes, self._spills and is_in_dram(self._given, message.view.buffer)

    def _with_dram(self, size: int, is_read: bool) -> Transfer:
        grain = self._grain(size, self._given.page_bytes.value)
        return Transfer(Dram.INTERLEAVED, size, is_read, grain=grain)

    def _writes(self, channel: Channel, size: int, duty: Duty) -> Iterator[Command]:
        wiring, given = self._lines[channel], self._given
        piece = given.router_buffer_flits.value * given.flit_bytes.value
        signal, grain = _arrivals(wiring), self._grain(size, piece)
        yield Await(_credits(wiring), sum(each.receivers for each in duty.writes))
        for write, slot in zip(duty.writes, wiring.writes, strict=False):
            if write.receivers > 1:
                yield Multicast(slot, size, linked=True, signal=signal, counted=True, grain=grain)
            else:
                yield Transfer(slot, size, signal=signal, counted=True, grain=grain)

    def _grain(self, size: int, part: int) -> int:
        return math.ceil(size / part / _MOST_PARTS) if self._coarse else 1


def _credits(wiring: Wiring) -> int:
    return len(Semaphore) + 2 * wiring.number


def _arrivals(wiring: Wiring) -> int:
    return _credits(wiring) + 1
