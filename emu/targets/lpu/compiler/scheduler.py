"""The list scheduler: each draft in turn gets the first cycle at which all it needs is free."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import Buffer
from emu.targets.lpu.chip import EAST, QUAD, WEST, Chip
from emu.targets.lpu.code import Block, watts
from emu.targets.lpu.compiler.calendars import Budget, Calendar
from emu.targets.lpu.compiler.drafts import Draft, Streams, Touch
from emu.targets.lpu.compiler.readiness import Readiness
from emu.targets.lpu.instructions import Flow, Instruction, Kind, Unit
from emu.targets.lpu.memory import Home, Window
from waferio.errors import WaferbenchError

_LOOK_BACK = 256  # No draft starts before the one that came so many earlier.

Member = tuple[int, tuple[Calendar, ...]]  # A stream's or a unit's number, and what it needs.


class _Offer(NamedTuple):
    draft: Draft
    cycle: int
    chosen: list[Member]
    touches: list[Touch]
    draw: NDArray[np.float64]


class Scheduler:
    """One block. It never reads and writes a quad at once, so banks cannot conflict."""

    def __init__(
        self, chip: Chip, homes: Mapping[Buffer, Home], readiness: Readiness, cap: float
    ) -> None:
        self.chip, self._homes, self._readiness = chip, homes, readiness
        self._calendars = defaultdict[Hashable, Calendar](Calendar)
        self._members = cache(self._members_of)
        self._budget = Budget(cap - chip.parameters.idle_watts.value) if cap else None
        self._recent = deque([0], maxlen=_LOOK_BACK)
        self._instructions: list[Instruction] = []
        self._touches: list[Touch] = []
        self._floor = self._end = 0

    def draft(self) -> Draft:
        return Draft(self.chip, self._homes)

    def place(self, drafts: Iterable[Draft], earliest: int = 0) -> int:
        """Of drafts that do the same, the one that can start first. Returns its cycle 0."""
        self._floor, offers = max(self._floor, self._recent[0]), []
        for draft in drafts:
            offers.append(self._offer(draft, earliest))
            if offers[-1].cycle == earliest:
                break
        draft, cycle, chosen, touches, draw = min(offers, key=lambda each: each.cycle)
        for quad, start, length in draft.stays:
            self._calendars[quad].book(cycle + start, length)
        for (_, calendars), (_, start, length) in zip(chosen, draft.claims, strict=True):
            for each in calendars:
                each.book(cycle + start, length)
        first, last = draft.span
        if self._budget:
            self._budget.book(cycle + first, draw)
        numbers = [number for number, _ in chosen]
        self._instructions += (_settled(each, cycle, numbers) for each in draft.instructions)
        self._touches += (Touch(w, writes, a + cycle, b + cycle) for w, writes, a, b in touches)
        self._recent.append(cycle + first)
        self._end = max(self._end, cycle + last)
        return cycle

    def end_step(self) -> None:
        """The drafts of one step take different elements, so only later ones wait for them."""
        for each in self._touches:
            self._readiness.note(each)
        self._touches = []

    def block(self) -> Block:
        ordered = sorted(self._instructions, key=lambda each: each.cycle)
        return Block(self.chip, ordered, self._end, self._homes)

    def _offer(self, draft: Draft, earliest: int) -> _Offer:
        first, last = draft.span
        lead, draw = first - self.chip.parameters.index_cycles.value, self._draw(draft, first, last)
        touches = [*draft.touches, *(Touch(Window(x), False, lead, last) for x in draft.indices)]
        ready = (self._readiness.cycle(each) - each.start for each in touches)
        cycle = max(earliest, self._floor - first, *ready)
        stays = [(self._calendars[quad], start, length) for quad, start, length in draft.stays]
        while True:
            tried = cycle
            for calendar, start, length in stays:
                cycle = calendar.first_free(cycle + start, length) - start
            if self._budget:
                cycle = self._budget.first_free(cycle + first, draw) - first
            if cycle == tried:
                chosen, cycle = self._choose(draft, cycle)
                if cycle == tried:
                    return _Offer(draft, cycle, chosen, touches, draw)

    def _choose(self, draft: Draft, cycle: int) -> tuple[list[Member], int]:
        """A member for each claim, or else a later cycle to try."""
        chosen, taken = list[Member](), set[Calendar]()
        for pool, start, length in draft.claims:
            wanted, later = cycle + start, []
            for member in self._members(pool):
                if taken.isdisjoint(member[1]):
                    free = wanted
                    for calendar in member[1]:
                        free = calendar.first_free(free, length)
                    if free == wanted:
                        break
                    later.append(free)
            else:
                return chosen, min(later) - start
            chosen.append(member)
            taken.update(() if isinstance(pool, Unit) else member[1])
        return chosen, cycle

    def _members_of(self, pool: Streams | tuple[Kind, int] | Unit) -> list[Member]:
        given, calendars = self.chip.parameters, self._calendars
        if isinstance(pool, Unit):
            return [(pool.number, (calendars[pool],))]
        if isinstance(pool, Streams):
            halves = [WEST] * pool.in_west + [EAST] * pool.in_east
            return [
                (stream, tuple(calendars[pool.heading, half, stream] for half in halves))
                for stream in range(0, given.streams.value, QUAD)
            ]
        count = given.vxm_alus if pool[0] is Kind.VXM else given.sxm_units
        return [(n, (calendars[Unit(*pool, n)],)) for n in range(count.value)]

    def _draw(self, draft: Draft, first: int, last: int) -> NDArray[np.float64]:
        if self._budget is None:
            return np.zeros(0)
        draw, given = np.zeros(last - first), self.chip.parameters
        for each in draft.instructions:
            draw[each.cycle - first :][: each.cycles] += watts(self.chip, each)
        if draw.max() > self._budget.watts:
            raise WaferbenchError(
                f"power_cap_watts is {given.power_cap_watts.value:g}, but one operation of this "
                f"program draws {np.ceil(given.idle_watts.value + draw.max()):g} W by itself, "
                "with the idle power, and others may draw more. Raise the cap."
            )
        return draw


def _settled(of: Instruction, cycle: int, numbers: list[int]) -> Instruction:
    def flows(drafted: tuple[Flow, ...]) -> tuple[Flow, ...]:
        return tuple(Flow(numbers[each.stream], *each[1:]) for each in drafted)

    units = tuple(Unit(each.kind, each.side, numbers[each.number]) for each in of.units)
    return of._replace(
        cycle=of.cycle + cycle, units=units, takes=flows(of.takes), gives=flows(of.gives)
    )
