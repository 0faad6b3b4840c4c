"""The figures of a compiled program: cycles, memory, energy and traffic. They read no value."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from emu.compile import lower
from emu.plan.kernels import KernelRoutine
from emu.plan.placement import Placement
from emu.plan.residency import spilled_bytes
from emu.plan.tasks import Call
from emu.plan.timeline import Event, HostCopy, tally
from emu.report.summary import Memory, PlacementFigures, WrapFigures
from emu.targets.common.activity import Activity, Timing
from emu.targets.common.compiled import Compiled
from emu.targets.common.family import BUSY_CAUSES, CoreWork, Family, per_core_counters, wait_causes
from emu.targets.common.measurement import Measurement, apportion, measured
from waferio.counters import Groups
from waferio.errors import DoesNotFitError

Calls = Sequence[tuple[CoreWork, int]]  # By routine: its work, and how often it is called.

_HIDDEN_WITHIN = 0.01  # The long route counts as hidden if it costs less than this share.


def measure(
    compiled: Compiled, family: Family, events: Sequence[Event], observed: Activity | None
) -> Measurement:
    """The figures of `events`: from what the cycle engine `observed`, or else by the timer."""
    plan, placement, counts = compiled.plan, compiled.placement, tally(events)
    works, timer = family.cost(compiled.core_programs, placement)
    calls = [(work, counts[n]) for n, work in enumerate(works)]
    wraps = any(isinstance(r, KernelRoutine) and r.wraps(placement) for r in plan.routines)
    wrap = None
    if observed is None or wraps:
        timing = timer(events) if plan.routines else Timing(0, Counter())
        wrap = _wrap_figures(compiled, family, events, timing.cycles) if wraps else None
        observed = observed or _timed_activity(calls, timing, placement)
    memory, tile = _memory(compiled, family), placement.largest_tile(plan.largest_grid)
    copies = [(event, n) for event, n in counts.items() if isinstance(event, HostCopy)]
    measurement = measured(
        family,
        observed,
        memory,
        transfer_seconds=sum(times * _transfer_seconds(copy, family) for copy, times in copies),
        placement=PlacementFigures(tile, placement.wrap, placement.overlap, placement.block),
        wrap=wrap,
        operations=_busiest_cycles(compiled, calls, "name"),
        compiler=family.compiler_figures(compiled, events, memory.data_bytes),
    )
    groups = partial(_groups, compiled, family, calls, bool(observed.per_link))
    return replace(measurement, plan=groups, kinds=_busiest_cycles(compiled, calls, "kind"))


def _memory(compiled: Compiled, family: Family) -> Memory:
    footprint = compiled.footprint
    data, code, reserved = footprint.data.bytes, footprint.code_bytes, footprint.reserved_bytes
    if not compiled.placement.spills:
        return Memory(data, code, reserved)
    buffers = family.capacity_bytes - code - reserved  # All the rest of a core's own memory.
    in_dram = spilled_bytes(compiled.plan, compiled.placement, footprint.data)
    return Memory(buffers, code, reserved, in_dram, family.spill_bytes(compiled.placement))


def _busiest_cycles(compiled: Compiled, calls: Calls, by: str) -> dict[Any, int]:
    """The busy cycles of each routine's busiest core, added up `by` an attribute of routines."""
    cycles: Counter[str] = Counter()
    for routine, (work, times) in zip(compiled.plan.routines, calls, strict=True):
        busiest = np.max(sum(work.counters[cause] for cause in BUSY_CAUSES))
        cycles[getattr(routine, by)] += times * int(busiest)
    return dict(cycles)


def _groups(compiled: Compiled, family: Family, calls: Calls, has_links: bool) -> Groups:
    """The memory map for `run.h5`, and the links' loads unless the cycle engine counted them."""
    memory, routines = compiled.footprint.data, compiled.plan.routines
    blocks = [
        (memory.addresses[key], *life, isinstance(key, Call))
        for key, life in memory.lifetimes.items()
        if life.bytes
    ]
    names = "address", "first", "last", "bytes", "is_scratch"
    table = np.array(blocks, np.int64).reshape(-1, len(names))
    groups = {"memory": dict(zip(names, table.T, strict=True))}
    if calls and not has_links:
        counts = {routine: times for routine, (_, times) in zip(routines, calls, strict=True)}
        groups["links"] = family.link_loads(counts, compiled.placement)
    return groups


def _wrap_figures(
    compiled: Compiled, family: Family, events: Sequence[Event], cycles: int
) -> WrapFigures | None:
    """Time the run with the other kind of wrap too, if it has routes, to see what they cost."""
    is_long = compiled.placement.wrap == "long"
    placement = replace(compiled.placement, wrap="folded" if is_long else "long")
    try:
        other = family.timing(lower(compiled.plan, family, placement), events).cycles
    except DoesNotFitError:
        return None
    long, folded = (cycles, other) if is_long else (other, cycles)
    long_is_hidden = long <= folded * (1 + _HIDDEN_WITHIN)
    return WrapFigures(long_is_hidden or not is_long, long_is_hidden, long, folded)


def _transfer_seconds(copy: HostCopy, family: Family) -> float:
    sizes = [math.ceil(points * family.element_bytes(format)) for format, points in copy.arrays]
    return sum(family.transfer_seconds(size, copy.inward) for size in sizes)


def _timed_activity(calls: Calls, timing: Timing, placement: Placement) -> Activity:
    per_core = per_core_counters(calls, placement)
    busy = sum(int(per_core[cause].sum(dtype=np.float64)) for cause in BUSY_CAUSES)
    # The timer may have run a sample of the cores, which gives the causes' shares.
    waits = apportion(
        timing.cycles * placement.rows * placement.columns - busy,
        {cause: timing.waits[cause] for cause in wait_causes(placement)},
    )
    words = sum(times * work.link_words for work, times in calls)
    return Activity(timing.cycles, words, waits, per_core)
