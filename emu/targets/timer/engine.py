"""Runs segments on every core without values, in the order of time."""

import numpy as np
from numpy.typing import NDArray

from emu.targets.common.jit import entry_point, inlined
from emu.targets.timer.cores import Mode, post_receive
from emu.targets.timer.event_queue import new_event, next_event, schedule
from emu.targets.timer.model import NONE, Kind, Network
from emu.targets.timer.packets import move_packet
from emu.targets.timer.state import Code, Record, State


@entry_point
def run(
    code: Code, network: Network, state: State, sequence: NDArray[np.int64], fresh: bool
) -> bool:
    """Advance the cores' events, whose times are their clocks. False if `events` must grow."""
    count = len(state.cores)
    for core in range(count if fresh else 0):
        state.cores[core].position, state.cores[core].done = 0, 0
        state.events[core].pc = code.entries[sequence[0], code.assignments[sequence[0], core]]
        schedule(state, core, state.events[core].time)
    while state.queue[0].used + len(network.paths) + 4 < len(state.events):
        number = next_event(state)
        if number == NONE:
            return True
        if number < count:
            _advance(code, network, state, sequence, number)
        else:
            move_packet(code, network, state, number)
    return False


@inlined
def _advance(
    code: Code, network: Network, state: State, sequence: NDArray[np.int64], number: int
) -> None:
    """Run a core until it must wait, or until its next message is due."""
    core, event = state.cores[number], state.events[number]
    now = event.time
    while core.mode == Mode.RUNNING:
        op = code.ops[event.pc]
        if op.kind == Kind.END:
            core.position += 1
            if core.position == len(sequence):
                return
            segment = sequence[core.position]
            event.pc = code.entries[segment, code.assignments[segment, number]]
        elif op.kind == Kind.WAIT and core.outstanding:
            core.mode = Mode.WAITING.value
        elif op.kind == Kind.WAIT or op.kind == Kind.BUSY:
            waited = max(0, core.done - event.time) if op.kind == Kind.WAIT else 0
            state.waits[op.cause] += int(waited)
            event.time += waited + op.cycles
            event.pc += 1
        elif event.time > now:
            schedule(state, number, event.time)
            return
        else:
            _start_message(code, network, state, number, op)
            if op.kind == Kind.STREAM:
                return  # `end_stream` schedules the core again.


@inlined
def _start_message(code: Code, network: Network, state: State, number: int, op: Record) -> None:
    core, event = state.cores[number], state.events[number]
    if op.outgoing != NONE:
        injection = new_event(state)
        message = state.events[injection]
        message.pc, message.source, message.words = event.pc, number, op.words
        message.node = network.starts[network.paths[op.outgoing, number]]
        schedule(state, injection, event.time)
    if op.kind == Kind.STREAM:
        core.mode, state.relays[number].done = Mode.STREAMING.value, event.time
    else:
        core.outstanding += 1
        event.pc += 1
    if op.incoming != NONE:
        post_receive(code, network, state, number, op)
