"""Which arrays stay in the cores' own memory, when not all of them fit.

Calls of one routine share its code, so the storages that they pass as one argument stay or go
together. The groups that are used most often stay. A group that does not fit may keep a share of
its pages, so that a program slows down by degrees as it grows.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from emu.plan.memory import MemoryMap
from emu.plan.placement import Placement, Resident
from emu.plan.routines import Routine
from emu.plan.steps import Buffer
from emu.plan.summa import SummaRoutine
from emu.plan.tasks import Call, LoopTask, Plan, Storage, Task

BUFFERS_SHARE = 1 / 4  # Of a core's free memory: what arrays leave for blocks and panels.
_WRITE_WEIGHT = 2  # A read from DRAM is made ahead of its use, but a last write is waited for.
_PAGES_IN_A_ROUND = 64  # Of every so many pages of an array, a whole number stays.

_Slot = tuple[Routine, int]  # A routine, and the number of an argument.


def with_residents(
    plan: Plan, placement: Placement, buffer_bytes: Callable[[Buffer], int]
) -> Placement:
    """Give part of a spilling placement's `room` to the arrays that gain the most from it."""
    uses, budget = _uses(plan), (1 - BUFFERS_SHARE) * placement.room
    layouts = {storage.layout for storage in plan.storages}
    sizes = {layout: buffer_bytes(layout.buffer(0, placement)) for layout in layouts}
    held, residents, kept = _timeline(plan), list[Resident](), set[Storage]()
    factors = _mere_factors(plan, uses)

    def need_of(storages: Sequence[Storage]) -> NDArray[np.float64]:
        need = _timeline(plan)
        for storage in storages:
            need[storage.first : storage.last + 1] += sizes[storage.layout]
        return need

    def rank(storages: Sequence[Storage]) -> tuple[bool, float, int]:
        """Mere factors last. Else the most uses for each array that is held at once, then size."""
        size = sizes[storages[0].layout]
        density = sum(uses[storage] for storage in storages) * size / need_of(storages).max()
        return all(storage in factors for storage in storages), -density, size

    for storages, slots in sorted(_groups(plan), key=lambda group: rank(group[0])):
        is_mere_factor = rank(storages)[0]
        if is_mere_factor and any(factors[storage] not in kept for storage in storages):
            continue
        need = need_of(storages)
        share = min(1.0, float(((budget - held[need > 0]) / need[need > 0]).min()))
        share = math.floor(share * _PAGES_IN_A_ROUND) / _PAGES_IN_A_ROUND
        # A routine that moves tiles reads them from one place.
        if share == 1 or (share > 0 and all(routine.keeps_tiles for routine, _ in slots)):
            held += share * need
            kept.update(storages)
            residents += (Resident(*slot, share) for slot in slots)
    room = max(1, placement.room - math.ceil(held.max()))
    return replace(placement, room=room, residents=frozenset(residents))


def spilled_bytes(plan: Plan, placement: Placement, memory: MemoryMap[Storage | Call]) -> int:
    """The most that a core has in DRAM at one time, of all the data in `memory`."""
    if not placement.residents:
        return memory.bytes
    shares = {(routine, number): share for routine, number, share in placement.residents}
    kept = {storage: shares.get(slot, 0.0) for storage, slot in _passed(plan)}
    spilled = _timeline(plan)
    for key, (first, last, size) in memory.lifetimes.items():
        if isinstance(key, Storage):
            spilled[first : last + 1] += (1 - kept.get(key, 0.0)) * size
        else:
            spilled[first] += max(0, size - placement.room)
    return math.ceil(float(spilled.max()))


def _timeline(plan: Plan) -> NDArray[np.float64]:
    """Zero bytes for each of the plan's tasks."""
    return np.zeros(1 + max((storage.last for storage in plan.storages), default=0))


def _passed(plan: Plan) -> Iterator[tuple[Storage, _Slot]]:
    for call in plan.calls:
        for number, storage in enumerate(call.arguments):
            yield storage, (call.routine, number)


def _groups(plan: Plan) -> Iterator[tuple[list[Storage], list[_Slot]]]:
    """The storages that must lie alike, with the arguments as which they are passed."""
    slots_of: dict[Storage, list[_Slot]] = {}
    storages_in: dict[_Slot, list[Storage]] = {}
    for storage, slot in _passed(plan):
        slots_of.setdefault(storage, []).append(slot)
        storages_in.setdefault(slot, []).append(storage)
    while slots_of:
        storages, slots, pending = [], [], [next(iter(slots_of))]
        while pending:
            if (storage := pending.pop()) in slots_of:
                storages.append(storage)
                for slot in slots_of.pop(storage):
                    if slot in storages_in:
                        slots.append(slot)
                        pending += storages_in.pop(slot)
        yield storages, slots


def _mere_factors(plan: Plan, uses: Counter[Storage]) -> dict[Storage, Storage]:
    """The storages that serve little but a product, each with that product's result.

    Their panels are read while others are multiplied. So unless the result stays, its blocks make
    better use of the room.
    """
    return {
        factor: call.outputs[0]
        for call in plan.calls
        if isinstance(call.routine, SummaRoutine)
        for factor in call.inputs
        if uses[factor] < 2 * uses[call.outputs[0]]
    }


def _uses(plan: Plan) -> Counter[Storage]:
    """How often each storage is read or written as a whole, with the writes weighted."""
    uses = Counter[Storage]()

    def count(tasks: Sequence[Task], times: int) -> None:
        for task in tasks:
            if isinstance(task, LoopTask):
                count(task.body, times * task.statement.count)
            elif isinstance(task, Call):
                uses.update(dict.fromkeys(task.inputs, times))
                uses.update(dict.fromkeys(task.outputs, _WRITE_WEIGHT * times))

    count(plan.tasks, 1)
    return uses
