"""Runs segments on every core without values, in the order of time."""

import numpy as np
from numpy.typing import NDArray

from emu.targets.common.jit import entry_point, inlined
from emu.targets.timer.agenda import new_event, next_event, schedule
from emu.targets.timer.cores import Mode, post_receive
from emu.targets.timer.model import NONE, Kind, Network
from emu.targets.timer.packets import move_packet
from emu.targets.timer.state import Code, Record, State


@entry_point
def run(
    code: Code, network: Network, state: State, playlist: NDArray[np.int64], fresh: bool
) -> bool:
    """Advance the cores' events, whose times are their clocks. False if it needs more events."""
    count = len(state.cores)
    for core in range(count * fresh):
        state.cores[core].place, state.cores[core].done = 0, 0
        state.events[core].row = code.entries[playlist[0], code.assignments[playlist[0], core]]
        schedule(state, core, state.events[core].time)
    while state.totals[0].used + len(network.paths) + 4 < len(state.events):
        number = next_event(state)
        if number == NONE:
            return True
        if number < count:
            _advance(code, network, state, playlist, number)
        else:
            move_packet(code, network, state, number)
    return False


@inlined
def _advance(
    code: Code, network: Network, state: State, playlist: NDArray[np.int64], number: int
) -> None:
    """Run a core until it must wait, or until its next message is due."""
    core, event = state.cores[number], state.events[number]
    now = event.time
    while core.mode == Mode.RUNNING:
        row = code.rows[event.row]
        if row.kind == Kind.END:
            core.place += 1
            if core.place == len(playlist):
                return
            segment = playlist[core.place]
            event.row = code.entries[segment, code.assignments[segment, number]]
        elif row.kind == Kind.WAIT and core.open:
            core.mode = Mode.WAITING.value
        elif row.kind == Kind.WAIT or row.kind == Kind.BUSY:
            waited = max(0, core.done - event.time) * (row.kind == Kind.WAIT)
            state.waits[row.cause] += int(waited)
            event.time += waited + row.cycles
            event.row += 1
        elif event.time > now:
            schedule(state, number, event.time)
            return
        else:
            _start_message(code, network, state, number, row)
            if row.kind == Kind.STREAM:
                return  # Its end schedules the core.


@inlined
def _start_message(code: Code, network: Network, state: State, number: int, row: Record) -> None:
    core, event = state.cores[number], state.events[number]
    if row.outgoing != NONE:
        offer = new_event(state)
        message = state.events[offer]
        message.row, message.source, message.words = event.row, number, row.words
        message.stop = network.starts[network.paths[row.outgoing, number]]
        schedule(state, offer, event.time)
    if row.kind == Kind.STREAM:
        core.mode, state.relays[number].done = Mode.STREAMING.value, event.time
    else:
        core.open += 1
        event.row += 1
    if row.incoming != NONE:
        post_receive(code, network, state, number, row)
