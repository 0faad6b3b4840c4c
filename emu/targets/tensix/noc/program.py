"""Encodes kernels as the simulator's table of commands."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
from emu.targets.tensix.noc.routes import Routes
from emu.targets.tensix.noc.state import COMMAND, NONE, Flag, Kind, Records


class _Row(NamedTuple):
    """One record of the dtype `COMMAND`."""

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


class NocProgram:
    """Segments, each with kernels for every core. A simulation runs a sequence of them."""

    def __init__(self, routes: Routes) -> None:
        self.routes = routes
        self.commands: list[Command | None] = []  # None ends a kernel.
        self.entries: list[NDArray[np.int32]] = []  # By segment and thread.
        self.slots: list[NDArray[np.int32]] = []  # By slot and core: a route.
        self._rows: list[_Row] = []

    def slot(self, routes: ArrayLike) -> Slot:
        self.slots.append(np.asarray(routes, np.int32).reshape(-1))
        return Slot(len(self.slots) - 1)

    def add(self, programs: Sequence[Kernels], assignment: ArrayLike | None = None) -> int:
        """Add a segment, in which core c runs `programs[assignment[c]]`, and return its number.

        Without `assignment`, core c runs `programs[c]`. Only then may commands name tiles.
        """
        starts = np.zeros((len(programs), THREADS), np.int32)
        for number, kernels in enumerate(programs):
            for thread in range(THREADS):
                commands = kernels[thread] if thread < len(kernels) else ()
                starts[number, thread] = len(self._rows)
                self.commands += [*commands, None]
                self._rows += [self._row(number, thread, command) for command in commands]
                self._rows.append(_Row(Kind.END))
        chosen = starts if assignment is None else starts[np.asarray(assignment).reshape(-1)]
        self.entries.append(chosen.reshape(-1))
        return len(self.entries) - 1

    def table(self) -> Records:
        return np.array(self._rows, COMMAND)

    def _row(self, core: int, noc: int, command: Command) -> _Row:
        match command:
            case Barrier():
                return _Row(Kind.BARRIER)
            case Delay(cycles):
                return _Row(Kind.DELAY, cycles=cycles)
            case Signal(semaphore, amount):
                return _Row(Kind.SIGNAL, semaphore=semaphore, amount=amount)
            case Await(semaphore, amount, takes, cause):
                flags = Flag.TAKES if takes else 0
                return _Row(Kind.AWAIT, flags, cause, semaphore=semaphore, amount=amount)
        return self._transfer_row(core, noc, command)

    def _transfer_row(self, core: int, noc: int, command: Transfer | Multicast) -> _Row:
        params, flags = self.routes.chip.parameters, Flag.COUNTED if command.counted else 0
        kind, issue = Kind.MULTICAST, params.write_issue_cycles.value
        peers = command.peers if isinstance(command, Multicast) else command.peer
        if isinstance(command, Multicast):
            flags += Flag.LINKED if command.linked else 0
        else:
            kind = Kind.READ if command.is_read else Kind.WRITE
            issue = params.read_issue_cycles.value if command.is_read else issue
            if command.stateful:
                issue -= min(issue - 1, params.command_setup_cycles.value)
            if command.paged or isinstance(peers, Dram):
                issue += params.page_address_cycles.value
            flags += Flag.POSTED if command.posted else 0
        if isinstance(peers, Dram):
            flags, peer = flags + Flag.INTERLEAVED, 0
        elif isinstance(peers, Slot):
            flags, peer = flags + Flag.SLOT, peers.number
        else:
            peer = self.routes.number(core, noc, peers)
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
