"""The three kernels of every worker, for the routines of a plan."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from emu.machines.system import System
from emu.plan.core_roles import assignment_of, distinct
from emu.plan.loops import Loop, SectionOrder
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.targets.rounds.lowering import Lowered
from emu.targets.rounds.program import Round
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.lines import Lines
from emu.targets.tensix.lowering import work_cost
from emu.targets.tensix.messages import Messenger
from emu.targets.tensix.noc.commands import Command, Delay, Multicast, Transfer
from emu.targets.tensix.spills import Traffic, traffic_of
from emu.targets.tensix.streams import CAUSES, Stream, Threads, sampled, streamed

# The fast engine coarsens streams with more pages, over all cores. Of more streams, it samples one
# chip's.
_MOST_PAGES = 10_000
_MOST_STREAMS = 600


class Composer:
    """It adds routines to one score. A `coarse` one is for the fast engine."""

    def __init__(self, chip: Chip, system: System, placement: Placement, coarse: bool) -> None:
        self._chip, self._placement, self._coarse = chip, placement, coarse
        self._lines = Lines(chip, system, placement)
        self.score = self._lines.score
        self._chips = np.array([each.chip for each in self.score.ways.cores])
        self.packets: list[float] = []  # By segment: what the average core sends or asks for.

    def add(self, routine: Routine, lowered: Lowered) -> SectionOrder:
        """Each section becomes a segment of the score."""
        channels = [[each for each in lowered.channels if each.axis == axis] for axis in (1, 2)]
        (rows, row_kinds), (columns, column_kinds) = (
            distinct(zip(kinds.tolist(), *(self._lines[x].duties for x in own), strict=True))
            for kinds, own in zip((lowered.row_kinds, lowered.column_kinds), channels, strict=True)
        )
        work, messenger = self._work(routine.name, lowered), self.messenger(lowered)
        cause, width = CAUSES.index(routine.waits_for), int(lowered.column_kinds.max()) + 1
        assignment, first = assignment_of(row_kinds, column_kinds), len(self.packets)
        for section in range(len(lowered.programs[0].sections)):
            programs = []
            for (row, *down), (column, *across) in product(rows, columns):
                duties = dict(zip(channels[0] + channels[1], down + across, strict=True))
                kernels: Threads = [], [], []
                for each in lowered.programs[row * width + column].sections[section]:
                    starting, ending = messenger.commands(each, duties, cause)
                    for part in (work[each][0], starting, work[each][1], ending):
                        for kernel, commands in zip(kernels, part, strict=True):
                            kernel += commands
                programs.append(kernels)
            self.packets.append(np.array(list(map(self._packets, programs)))[assignment].mean())
            self.score.add(programs, assignment)
        return _shifted(lowered.order, first)

    def messenger(self, lowered: Lowered) -> Messenger:
        given, spills = self._chip.parameters, self._placement.spills
        return Messenger(given, self._lines, lowered, spills, self._coarse)

    def _work(self, name: str, lowered: Lowered) -> dict[Round, list[Threads]]:
        """For each round's opening, and for its steps meanwhile."""
        given, work = self._chip.parameters, dict[Round, list[Threads]]()
        streams: dict[tuple[int, int, int], dict[int, Stream]] = {}  # By place, and program.
        for number, program in enumerate(lowered.programs):
            traffic = traffic_of(given, program) if self._placement.spills else {}
            for section, rounds in enumerate(program.sections):
                for (place, each), part in product(enumerate(rounds), range(2)):
                    cycles = work_cost(given, each.meanwhile if part else each.opening).cycles
                    stream = Stream(traffic[each][part] if traffic else Traffic(), cycles, name)
                    streams.setdefault((section, place, part), {})[number] = stream
        for (section, place, _), together in streams.items():
            sizes = np.zeros(len(lowered.programs))
            sizes[list(together)] = [sum(each.traffic) for each in together.values()]
            by_core = sizes[lowered.assignment].reshape(-1)
            for number, stream in together.items():
                of = lowered.programs[number].sections[section][place]
                work.setdefault(of, []).append(self._streaming(stream, by_core))
        return work

    def _streaming(self, stream: Stream, sizes: NDArray[np.float64]) -> Threads:
        """`sizes` are the bytes that each core streams at this point of its program."""
        if not any(stream.traffic):
            return [], [], [Delay(stream.cycles, stream.name)] if stream.cycles else []
        blocks = stream.blocks(self._chip)
        pages = sizes.sum() / self._chip.parameters.page_bytes.value
        if not self._coarse or pages <= _MOST_PAGES:
            return streamed(self._chip, stream, blocks)
        if np.count_nonzero(sizes) <= _MOST_STREAMS:
            return streamed(self._chip, stream, blocks, coarse=True)
        rivals = np.flatnonzero(2 * sizes > sum(stream.traffic))
        fullest = rivals[self._chips[rivals] == np.bincount(self._chips[rivals]).argmax()]
        workers = tuple(self.score.ways.cores[each].router for each in fullest)
        return sampled(self._chip, workers, stream)

    def _packets(self, kernels: Sequence[Sequence[Command]]) -> int:
        page = self._chip.parameters.page_bytes.value
        moves = [x for each in kernels for x in each if isinstance(x, Transfer | Multicast)]
        return sum(math.ceil(each.size / (page * each.grain)) for each in moves)


def _shifted(order: SectionOrder, by: int) -> SectionOrder:
    return tuple(
        Loop(x.count, _shifted(x.body, by)) if isinstance(x, Loop) else x + by for x in order
    )
