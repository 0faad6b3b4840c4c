"""A simulation's counters and timeline, collected on rank 0."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import Wait
from emu.targets.common import activity
from emu.targets.common.probes import Link, traced_cores
from emu.targets.wafer.cycle.assembler import Origin
from emu.targets.wafer.cycle.records import COUNTERS, NONE, RAMP, Mode, Record, Span
from emu.targets.wafer.cycle.simulation import Simulation
from emu.targets.wafer.cycle.tasks import IDLE_CAUSE
from emu.targets.wafer.fabric import Port
from emu.targets.wafer.instructions import Instruction


def join(simulation: Simulation) -> int:
    """Have all cores idle until the last is done, and return that cycle."""
    cores, latest = simulation.cores, simulation.latest_clock()
    cores["waits"][:, IDLE_CAUSE] += latest - cores["clock"]
    cores["clock"] = latest
    return latest


def read_activity(simulation: Simulation, causes: Sequence[str]) -> activity.Activity | None:
    """The counters and the timeline, on rank 0. `causes` names the kinds of waiting."""
    world, cores, shape = simulation.world, simulation.cores, simulation.partition.shape
    routers, cycles = simulation.state.routers[simulation.partition.own], join(simulation)

    def gathered(values: NDArray[Any]) -> NDArray[Any]:
        parts = world.gather(np.ascontiguousarray(values))
        return np.concatenate(parts).reshape(*shape, -1).transpose(2, 0, 1) if parts else values

    per_core = {name: gathered(cores[name])[:1] for name in (*COUNTERS.split(), "operations")}
    waits = gathered(cores["waits"])
    per_link = {name: gathered(routers[name][:, :RAMP]) for name in ("words", "delay")}
    spans = world.gather(list(_spans(simulation)))
    if world.rank:
        return None
    totals = dict.fromkeys(causes, 0)
    for cause, by_core in zip(causes, waits, strict=True):
        totals[cause] += int(by_core.sum())
    return activity.Activity(
        cycles,
        int(per_link["words"].sum()),
        totals,
        {name: values[0] for name, values in per_core.items()},
        per_link,
        [span for part in spans for span in part],
    )


def timeline_until(simulation: Simulation, cycle: int) -> list[activity.Span]:
    """The timeline of a stuck run, on rank 0. What is still under way lasts through `cycle`."""
    spans = [*_spans(simulation), *_unfinished(simulation, cycle + 1)]
    return [span for part in simulation.world.gather(spans) for span in part]


def open_threads(core: Record) -> list[int]:
    streams = int(core["streams"])
    return [thread for thread in range(streams.bit_length()) if streams >> thread & 1]


def words_on_flipped_links(simulation: Simulation) -> dict[Link, int]:
    mine = {
        link: int(simulation.state.routers["words"][number, Port[link.side.upper()].number])
        for link, _, _ in simulation.probes.flips
        if (number := simulation.local(link.x, link.y)) is not None
    }
    return {link: n for part in simulation.world.everyones(mine) for link, n in part.items()}


def trace_is_full(simulation: Simulation) -> bool:
    counts = simulation.cores["spans"][simulation.cores["trace"] != NONE]
    return all(simulation.world.everyones((counts == simulation.state.spans.shape[1]).all()))


def source_of(origin: Origin) -> str:
    return str(getattr(origin.instruction, "source", None) or "")


def _spans(simulation: Simulation) -> Iterator[activity.Span]:
    state, origins = simulation.state, simulation.image.assembler.origins
    for slot, core in enumerate(traced_cores(simulation.partition.shape)[: len(state.spans)]):
        number = simulation.local(*core)
        count = 0 if number is None else state.cores["spans"][number]
        for start, end, what, kind, thread in reversed(state.spans[slot, :count].tolist()):
            if kind == Span.INSTRUCTION:
                name, source = _name(origins[what]), source_of(origins[what])
            else:
                name, source = _scope_name(simulation, Span(kind), what), ""
            yield activity.Span(core, thread, name, start, end, source)


def _unfinished(simulation: Simulation, end: int) -> Iterator[activity.Span]:
    state, origins = simulation.state, simulation.image.assembler.origins
    for position in traced_cores(simulation.partition.shape)[: len(state.spans)]:
        number = simulation.local(*position)
        if number is None:
            continue
        core = state.cores[number]
        if core["mode"] in (Mode.RUNNING, Mode.STREAMING):
            name = f"{origins[core['pc']].scope.name} (unfinished)"
            yield activity.Span(position, 0, name, int(core["began"]), end, "")
        for thread in open_threads(core):
            stream = state.streams[number, thread]
            origin, start = origins[stream["pc"]], int(stream["started"])
            name = f"{_name(origin)} (unfinished)"
            yield activity.Span(position, thread, name, start, end, source_of(origin))


def _scope_name(simulation: Simulation, kind: Span, number: int) -> str:
    """The name of a task, or of the routine that a frame calls."""
    state = simulation.state
    if kind is Span.TASK:
        entry = state.tasks["entry"][number]
    else:
        entry = state.entries[state.frames["first_entry"][number]]
    return simulation.image.assembler.origins[int(entry)].scope.name


def _name(origin: Origin) -> str:
    instruction = origin.instruction
    if not isinstance(instruction, Instruction):
        return type(instruction or Wait()).__name__.lower()
    words = ["receive"] if instruction.incoming else []
    if instruction.operation:
        words.append(instruction.operation.op.name.lower())
    if instruction.outgoing:
        words.append("send")
    return ", ".join(words) or "move"
