"""Kernels in the engine's records."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emu.targets.tensix.noc import records
from emu.targets.tensix.noc.commands import (
    THREADS,
    Await,
    Barrier,
    Command,
    Delay,
    Dram,
    Kernels,
    Multicast,
    Signal,
    Slot,
    Transfer,
)
from emu.targets.tensix.noc.records import NONE, Flag, Kind
from emu.targets.tensix.noc.ways import Ways


class _Row(NamedTuple):
    """A `records.COMMAND`."""

    kind: Kind
    flags: int = 0
    cause: int = 0
    peer: int = 0
    semaphore: int = NONE
    grain: int = 1
    amount: int = 0
    size: int = 0
    times: int = 0
    cycles: int = 0


class Score:
    """Segments, each with kernels for every core. A playlist strings them together."""

    def __init__(self, ways: Ways) -> None:
        self.ways = ways
        self.commands: list[Command | None] = []  # None ends a kernel.
        self.entries: list[NDArray[np.int32]] = []  # By segment and thread.
        self.slots: list[NDArray[np.int32]] = []  # By slot and core: a way.
        self._rows: list[_Row] = []

    def slot(self, ways: ArrayLike) -> Slot:
        self.slots.append(np.asarray(ways, np.int32).reshape(-1))
        return Slot(len(self.slots) - 1)

    def add(self, programs: Sequence[Kernels], assignment: ArrayLike | None = None) -> int:
        """Core c runs `programs[assignment[c]]`, or else its own. Only then can it name tiles."""
        starts = np.zeros((len(programs), THREADS), np.int32)
        for number, kernels in enumerate(programs):
            for thread in range(THREADS):
                commands = kernels[thread] if thread < len(kernels) else ()
                starts[number, thread] = len(self._rows)
                self.commands += [*commands, None]
                self._rows += [self._row(number, thread, each) for each in commands]
                self._rows.append(_Row(Kind.END))
        chosen = starts if assignment is None else starts[np.asarray(assignment).reshape(-1)]
        self.entries.append(chosen.reshape(-1))
        return len(self.entries) - 1

    def table(self) -> records.Records:
        return np.array(self._rows, records.COMMAND)

    def _row(self, core: int, noc: int, command: Command) -> _Row:
        match command:
            case Barrier():
                return _Row(Kind.BARRIER)
            case Delay(cycles):
                return _Row(Kind.DELAY, cycles=cycles)
            case Signal(semaphore, amount):
                return _Row(Kind.SIGNAL, semaphore=semaphore, amount=amount)
            case Await(semaphore, amount, takes, cause):
                flags = Flag.TAKES * takes
                return _Row(Kind.AWAIT, flags, cause, semaphore=semaphore, amount=amount)
        return self._moving(core, noc, command)

    def _moving(self, core: int, noc: int, command: Transfer | Multicast) -> _Row:
        given, flags = self.ways.chip.parameters, Flag.COUNTED * command.counted
        kind, issue = Kind.MULTICAST, given.write_issue_cycles.value
        peers = command.peers if isinstance(command, Multicast) else command.peer
        if isinstance(command, Multicast):
            flags += Flag.LINKED * command.linked
        else:
            kind = Kind.READ if command.is_read else Kind.WRITE
            issue = given.read_issue_cycles.value if command.is_read else issue
            issue -= command.stateful * min(issue - 1, given.command_setup_cycles.value)
            issue += (command.paged or isinstance(peers, Dram)) * given.page_address_cycles.value
            flags += Flag.POSTED * command.posted
        if isinstance(peers, Dram):
            flags, peer = flags + Flag.INTERLEAVED, 0
        elif isinstance(peers, Slot):
            flags, peer = flags + Flag.SLOT, peers.number
        else:
            peer = self.ways.number(core, noc, peers)
        return _Row(
            kind,
            flags,
            peer=peer,
            semaphore=NONE if command.signal is None else command.signal,
            grain=command.grain,
            amount=NONE if command.amount is None else command.amount,
            size=command.size,
            times=command.times,
            cycles=issue,
        )
