"""The three kernels of every worker, for the routines of a plan."""

import math
from collections.abc import Sequence
from itertools import chain, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.machines.system import System
from emu.plan.channels import Channel
from emu.plan.core_roles import Kinds, assignment_of, distinct
from emu.plan.loops import Loop, SectionOrder
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.targets.rounds.program import Round
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.connections import Connections
from emu.targets.tensix.costs import work_cost
from emu.targets.tensix.lowering import WorkerPrograms
from emu.targets.tensix.messages import MessageLowering
from emu.targets.tensix.noc.commands import Command, Delay, Multicast, Transfer
from emu.targets.tensix.spills import Traffic, traffic_of
from emu.targets.tensix.streams import CAUSES, Stream, Threads, stream_kernels

_MOST_PAGES = 10_000  # With more pages over all cores, the fast engine coarsens the streams.


class KernelBuilder:
    """Adds the kernels of routines to one NoC program. `coarse` is for the fast engine."""

    def __init__(self, chip: Chip, system: System, placement: Placement, coarse: bool) -> None:
        self._chip, self._placement, self._coarse = chip, placement, coarse
        self._connections = Connections(chip, system, placement)
        self.program = self._connections.program
        self.packets: list[float] = []  # By segment: what the average core sends or asks for.

    def add(self, routine: Routine, lowered: WorkerPrograms) -> SectionOrder:
        """Add each section of a routine as a segment, and return the order of those segments."""
        down, rows, row_kinds = self._kinds(lowered, 1, lowered.row_kinds)
        across, columns, column_kinds = self._kinds(lowered, 2, lowered.column_kinds)
        work, messages = self._work(routine.name, lowered), self.messages(lowered)
        cause, width = CAUSES.index(routine.waits_for), int(lowered.column_kinds.max()) + 1
        assignment, first = assignment_of(row_kinds, column_kinds), len(self.packets)
        for section in range(len(lowered.programs[0].sections)):
            programs = []
            for (row, *row_ends), (column, *column_ends) in product(rows, columns):
                endpoints = dict(zip(down + across, row_ends + column_ends, strict=True))
                kernels: Threads = [], [], []
                for round in lowered.programs[row * width + column].sections[section]:
                    starting, ending = messages.commands(round, endpoints, cause)
                    opening, meanwhile = work[round]
                    for part in (opening, starting, meanwhile, ending):
                        for kernel, commands in zip(kernels, part, strict=True):
                            kernel += commands
                programs.append(kernels)
            self.packets.append(np.array(list(map(self._packets, programs)))[assignment].mean())
            self.program.add(programs, assignment)
        return _shifted(lowered.order, first)

    def messages(self, lowered: WorkerPrograms) -> MessageLowering:
        return MessageLowering(self._connections, lowered, self._coarse)

    def _kinds(
        self, lowered: WorkerPrograms, axis: int, kinds: Kinds
    ) -> tuple[list[Channel], Any, Kinds]:
        """An axis's channels, its distinct (kind, *endpoints), and which each position has."""
        channels = [channel for channel in lowered.channels if channel.axis == axis]
        endpoints = (self._connections[channel].endpoints for channel in channels)
        return channels, *distinct(zip(kinds.tolist(), *endpoints, strict=True))

    def _work(self, name: str, lowered: WorkerPrograms) -> dict[Round, list[Threads]]:
        """By round: the kernels of its opening, and the kernels of its steps meanwhile."""
        params, work = self._chip.parameters, dict[Round, list[Threads]]()
        streams: dict[tuple[int, int, int], dict[int, Stream]] = {}  # By position, then program.
        for number, program in enumerate(lowered.programs):
            traffic = traffic_of(lowered.homes, program) if self._placement.spills else {}
            for section, rounds in enumerate(program.sections):
                for (position, round), part in product(enumerate(rounds), range(2)):
                    cycles = work_cost(params, round.meanwhile if part else round.opening).cycles
                    stream = Stream(traffic[round][part] if traffic else Traffic(), cycles, name)
                    streams.setdefault((section, position, part), {})[number] = stream
        for (section, position, _), together in streams.items():
            sizes = np.zeros(len(lowered.programs))
            sizes[list(together)] = [sum(stream.traffic) for stream in together.values()]
            by_core = sizes[lowered.assignment].reshape(-1)
            for number, stream in together.items():
                round = lowered.programs[number].sections[section][position]
                work.setdefault(round, []).append(self._work_kernels(stream, by_core))
        return work

    def _work_kernels(self, stream: Stream, sizes: NDArray[np.float64]) -> Threads:
        """The kernels of a stream. `sizes` are the bytes that each core streams at this point."""
        if not any(stream.traffic):
            return [], [], [Delay(stream.cycles, stream.name)] if stream.cycles else []
        blocks = stream.blocks(self._chip)
        pages = sizes.sum() / self._chip.parameters.page_bytes.value
        return stream_kernels(self._chip, stream, blocks, self._coarse and pages > _MOST_PAGES)

    def _packets(self, kernels: Sequence[Sequence[Command]]) -> int:
        page = self._chip.parameters.page_bytes.value
        moves = [move for move in chain(*kernels) if isinstance(move, Transfer | Multicast)]
        return sum(math.ceil(move.size / (page * move.grain)) for move in moves)


def _shifted(order: SectionOrder, by: int) -> SectionOrder:
    return tuple(
        Loop(part.count, _shifted(part.body, by)) if isinstance(part, Loop) else part + by
        for part in order
    )
