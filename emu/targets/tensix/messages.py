"""A round's messages as the commands of a worker's kernels.

A write lands in the receiver's memory without asking. So the receiver first sends a credit, which
says that its buffer is free; the data then adds to a semaphore there as it arrives.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from emu.plan.channels import Channel
from emu.targets.rounds.program import Message, Round
from emu.targets.tensix.connections import Connection, Connections, Endpoint
from emu.targets.tensix.costs import exchange_cost
from emu.targets.tensix.fetches import Fetch, fetches_of, panel_noc
from emu.targets.tensix.lowering import WorkerPrograms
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
from emu.targets.tensix.spills import by_reference_channels
from emu.targets.tensix.streams import Semaphore, Threads

_ADDRESS_BYTES = 16
_STARTS = (Semaphore.START_READER, Semaphore.START_WRITER)
_MOST_PARTS = 16  # The fast engine splits a message into at most so many.


class MessageLowering:
    """Turns one routine's messages into commands. `coarse` is for the fast engine."""

    def __init__(self, connections: Connections, lowered: WorkerPrograms, coarse: bool) -> None:
        params = connections.program.routes.chip.parameters
        self._params, self._connections, self._lowered = params, connections, lowered
        self._coarse, homes = coarse, lowered.homes
        self._by_reference = by_reference_channels(homes, lowered.programs) if homes.spills else ()

    def commands(
        self, round: Round, endpoints: Mapping[Channel, Endpoint], cause: int
    ) -> tuple[Threads, Threads]:
        """The commands that start a round's messages, and the commands that wait for them.

        Credits go before anything that may block, and what needs an arrival goes last. So no ring
        can lock up.
        """
        starting: Threads = [], [], []
        awaited: list[Command] = []
        for channel, _ in round.receives:
            connection = self._connections[channel]
            credit = Transfer.increment(connection.credit, _credits(connection))
            starting[endpoints[channel].credit_noc].append(credit)
        for fetch in fetches_of(round):
            kernel = starting[panel_noc(fetch.axis)]
            for channel in (channel for channel, _ in round.sends if channel.axis == fetch.axis):
                # A core's credit also says that it has finished writing its part of the factor.
                kernel.append(self._credits_awaited(channel, endpoints[channel], takes=False))
            kernel += [*self._reads(fetch), Barrier()]
        for message in round.sends:
            end = endpoints[message.channel]
            size, is_stored = self._payload(message, end.writes[0].leaves_chip)
            kernel = starting[end.writes[0].noc]
            if is_stored:
                kernel += [self._dram_transfer(size, is_read=True), Barrier()]
            kernel += self._writes(message.channel, size, end)
        for message in sorted(round.receives, key=lambda got: not endpoints[got.channel].relays):
            end = endpoints[message.channel]
            size, is_stored = self._payload(message, end.receives_off_chip)
            arrival = Await(_arrivals(self._connections[message.channel]), size, cause=cause)
            if end.relays or is_stored:
                kernel = starting[end.writes[0].noc if end.relays else 1]
                kernel.append(arrival)
                if end.relays:
                    kernel += self._writes(message.channel, size, end)
                if is_stored:
                    kernel.append(self._dram_transfer(size, is_read=False))
            else:
                awaited.append(arrival)
        if calls := exchange_cost(self._params, round).cycles:
            starting[COMPUTE].append(Delay(calls, "circular buffers"))
        for kernel, start in zip(starting, _STARTS, strict=False):
            if kernel:
                if any(isinstance(command, Await) for command in kernel):
                    kernel.append(Barrier())
                kernel.insert(0, Await(start))
                kernel.append(Signal(Semaphore.MOVED))
                starting[COMPUTE].append(Signal(start))
                awaited.append(Await(Semaphore.MOVED, cause=cause))
        return starting, ([], [], awaited)

    def link_words(self) -> int:
        traffic = list(self.traffic())
        hops = np.array(self._connections.program.routes.hops)
        return sum(int((hops[routes] * words).sum()) for routes, words in traffic)

    def traffic(self) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int64]]]:
        """Routes by core, and the words that each core moves on them."""
        yield from self._fetched_traffic()
        yield from self._written_traffic()

    def _fetched_traffic(self) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int64]]]:
        programs = self._lowered.programs
        words = defaultdict[tuple[int, int], NDArray[np.int64]](
            lambda: np.zeros(len(programs), np.int64)
        )
        for number, program in enumerate(programs):
            for round, times in program.rounds():
                for fetch in fetches_of(round):
                    for tile, terms in fetch.owners:
                        size = fetch.bytes_of(terms)
                        words[fetch.axis, tile][number] += times * math.ceil(size / 4)
        for source, counts in words.items():
            yield self._connections.reading(*source).replies, counts[self._lowered.assignment]

    def _written_traffic(self) -> Iterator[tuple[NDArray[np.int32], NDArray[np.int64]]]:
        lowered, count = self._lowered, len(self._lowered.programs)
        # By program: the words that it sends, those that it receives, and its addresses' words.
        words = {channel: np.zeros((3, count), np.int64) for channel in lowered.channels}
        for number, program in enumerate(lowered.programs):
            for round, times in program.rounds():
                for message in round.sends:
                    words[message.channel][0, number] += times * message.words
                    words[message.channel][2, number] += times * (_ADDRESS_BYTES // 4)
                for message in round.receives:
                    words[message.channel][1, number] += times * message.words
        for channel, counts in words.items():
            connection = self._connections[channel]
            sent, received, addresses = counts[:, lowered.assignment]
            flags = [(end.relays, end.sends_off_chip) for end in connection.endpoints]
            relays, leaves = np.expand_dims(np.transpose(flags), 3 - channel.axis)
            sent = np.where(leaves, sent, addresses) if channel in self._by_reference else sent
            yield connection.routes, sent + received * relays

    def _payload(self, message: Message, crosses_chips: bool) -> tuple[int, bool]:
        """The bytes that travel, and whether this end of the channel keeps them in DRAM."""
        if message.channel in self._by_reference and not crosses_chips:
            return _ADDRESS_BYTES, False
        return message.bytes, self._lowered.homes.is_in_dram(message.view.buffer)

    def _dram_transfer(self, size: int, is_read: bool) -> Transfer:
        grain = self._grain(size, self._params.page_bytes.value)
        return Transfer(Dram.INTERLEAVED, size, is_read, grain=grain)

    def _reads(self, fetch: Fetch) -> Iterator[Command]:
        if not fetch.owners:
            yield self._dram_transfer(fetch.bytes_of(fetch.target.shape[1]), is_read=True)
        for tile, terms in fetch.owners:
            size, slot = fetch.bytes_of(terms), self._connections.reading(fetch.axis, tile).requests
            grain = self._grain(size, self._params.packet_bytes.value)
            yield Transfer(slot, size, is_read=True, counted=True, grain=grain)

    def _credits_awaited(self, channel: Channel, end: Endpoint, takes: bool = True) -> Await:
        receivers = sum(write.receivers for write in end.writes)
        return Await(_credits(self._connections[channel]), receivers, takes)

    def _writes(self, channel: Channel, size: int, end: Endpoint) -> Iterator[Command]:
        connection, params = self._connections[channel], self._params
        chunk = params.router_buffer_flits.value * params.flit_bytes.value
        signal, grain = _arrivals(connection), self._grain(size, chunk)
        yield self._credits_awaited(channel, end)
        for write, slot in zip(end.writes, connection.writes, strict=False):
            if write.receivers > 1:
                yield Multicast(slot, size, linked=True, signal=signal, counted=True, grain=grain)
            else:
                yield Transfer(slot, size, signal=signal, counted=True, grain=grain)

    def _grain(self, size: int, part: int) -> int:
        return math.ceil(size / part / _MOST_PARTS) if self._coarse else 1


def _credits(connection: Connection) -> int:
    return len(Semaphore) + 2 * connection.number


def _arrivals(connection: Connection) -> int:
    return _credits(connection) + 1
