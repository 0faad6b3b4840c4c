"""A core's side of its messages: taking words in, and going on when they are done."""

from enum import IntEnum

import numpy as np

from emu.targets.common.jit import inlined
from emu.targets.timer.agenda import schedule
from emu.targets.timer.model import NONE, Network
from emu.targets.timer.state import Code, Record, State


class Mode(IntEnum):
    RUNNING = 0
    WAITING = 1  # For its background work.
    STREAMING = 2


@inlined
def post_receive(code: Code, network: Network, state: State, core: int, row: Record) -> None:
    inlet, now = state.inlets[row.incoming, core], state.events[core].time
    stored = min(-inlet.wanted, row.words)
    inlet.wanted += row.words
    if stored:
        head = inlet.tail - (stored - 1) * network.cycles_per_word
        take(code, network, state, core, row.incoming, stored, (now, head, inlet.tail))
    if inlet.parked:
        parked = state.events[inlet.parked]
        resumed = max(now + 1, parked.time)
        parked.spread = max(0.0, parked.time + parked.spread - resumed)
        schedule(state, inlet.parked, resumed)
        inlet.parked = 0


@inlined
def take(
    code: Code,
    network: Network,
    state: State,
    core: int,
    channel: int,
    words: int,
    times: tuple[float, float, float],
) -> None:
    """`times` are when the core can begin, and when the first and the last word are there."""
    row, is_last = code.rows[state.events[core].row], state.inlets[channel, core].wanted <= 0
    streams = state.cores[core].mode == Mode.STREAMING and row.incoming == channel
    # A core empties its queues at a word a cycle, or as fast as the links if they are faster.
    pace, delay = min(1.0, network.cycles_per_word), row.relay * streams
    start = max(times[0], times[1] + delay, state.free_at[-1, core])
    state.free_at[-1, core] = start + words * pace
    last = max(start + (words - 1) * pace, times[2] + delay)
    if not streams:
        state.cores[core].done = max(state.cores[core].done, np.floor(last) + 1)
        if is_last:
            end_background(state, core, 0.0)
    elif row.outgoing != NONE:
        state.relays[core].words += words
        state.relays[core].tail = last
        release(state, row.outgoing, core, start)
    else:
        relay, work = state.relays[core], row.cycles / row.words
        relay.done = max(max(relay.done, start) + words * work, np.floor(last) + max(work, pace))
        if is_last:
            end_stream(code, state, core, relay.done)


@inlined
def release(state: State, channel: int, core: int, time: float) -> None:
    """Have a sender that was held try again."""
    outlet = state.outlets[channel, core]
    if outlet.held:
        schedule(state, outlet.held, max(time, state.events[outlet.held].time))
        outlet.held = 0


@inlined
def end_background(state: State, number: int, time: float) -> None:
    core = state.cores[number]
    core.done, core.open = max(core.done, _whole(time)), core.open - 1
    if core.open == 0 and core.mode == Mode.WAITING:
        core.mode = Mode.RUNNING.value
        schedule(state, number, state.events[number].time)


@inlined
def end_stream(code: Code, state: State, number: int, time: float) -> None:
    event = state.events[number]
    row = code.rows[event.row]
    state.waits[row.cause] += int(_whole(time) - event.time - row.cycles)
    state.cores[number].mode = Mode.RUNNING.value
    event.row += 1
    schedule(state, number, _whole(time))


@inlined
def _whole(time: float) -> float:
    return float(np.ceil(time - 1e-4))
