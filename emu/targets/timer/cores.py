"""A core's side of its messages: taking words in, and going on when they are done."""

from enum import IntEnum

import numpy as np

from emu.targets.common.jit import inlined
from emu.targets.timer.event_queue import schedule
from emu.targets.timer.model import NONE, Network
from emu.targets.timer.state import Code, Record, State


class Mode(IntEnum):
    RUNNING = 0
    WAITING = 1  # For its background operations.
    STREAMING = 2


@inlined
def post_receive(code: Code, network: Network, state: State, core: int, op: Record) -> None:
    receiver, now = state.receivers[op.incoming, core], state.events[core].time
    stored = min(-receiver.wanted, op.words)
    receiver.wanted += op.words
    if stored:
        head = receiver.tail - (stored - 1) * network.cycles_per_word
        consume(code, network, state, core, op.incoming, stored, (now, head, receiver.tail))
    if receiver.stalled:
        stalled = state.events[receiver.stalled]
        resumed = max(now + 1, stalled.time)
        stalled.tail_lag = max(0.0, stalled.time + stalled.tail_lag - resumed)
        schedule(state, receiver.stalled, resumed)
        receiver.stalled = 0


@inlined
def consume(
    code: Code,
    network: Network,
    state: State,
    core: int,
    channel: int,
    words: int,
    times: tuple[float, float, float],
) -> None:
    """Dequeue words. `times` has when the core can begin, and the first and last arrivals."""
    op, is_last = code.ops[state.events[core].pc], state.receivers[channel, core].wanted <= 0
    streams = state.cores[core].mode == Mode.STREAMING and op.incoming == channel
    # A core empties its queues at a word a cycle, or as fast as the links if they are faster.
    gap, delay = min(1.0, network.cycles_per_word), op.relay * streams
    start = max(times[0], times[1] + delay, state.free_at[-1, core])
    state.free_at[-1, core] = start + words * gap
    last = max(start + (words - 1) * gap, times[2] + delay)
    if not streams:
        state.cores[core].done = max(state.cores[core].done, np.floor(last) + 1)
        if is_last:
            end_background(state, core, 0.0)
    elif op.outgoing != NONE:
        state.relays[core].words += words
        state.relays[core].tail = last
        release(state, op.outgoing, core, start)
    else:
        relay, work = state.relays[core], op.cycles / op.words
        relay.done = max(max(relay.done, start) + words * work, np.floor(last) + max(work, gap))
        if is_last:
            end_stream(code, state, core, relay.done)


@inlined
def release(state: State, channel: int, core: int, time: float) -> None:
    """Make a stalled sender try again."""
    sender = state.senders[channel, core]
    if sender.stalled:
        schedule(state, sender.stalled, max(time, state.events[sender.stalled].time))
        sender.stalled = 0


@inlined
def end_background(state: State, number: int, time: float) -> None:
    core = state.cores[number]
    core.done, core.outstanding = max(core.done, _round_up(time)), core.outstanding - 1
    if core.outstanding == 0 and core.mode == Mode.WAITING:
        core.mode = Mode.RUNNING.value
        schedule(state, number, state.events[number].time)


@inlined
def end_stream(code: Code, state: State, number: int, time: float) -> None:
    event = state.events[number]
    op = code.ops[event.pc]
    state.waits[op.cause] += int(_round_up(time) - event.time - op.cycles)
    state.cores[number].mode = Mode.RUNNING.value
    event.pc += 1
    schedule(state, number, _round_up(time))


@inlined
def _round_up(time: float) -> float:
    return float(np.ceil(time - 1e-4))
