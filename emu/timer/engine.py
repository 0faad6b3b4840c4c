"""Runs one segment on every core without values, a message at a time.

It goes in rounds. Cores run until they must wait. Then each message whose receivers are all ready is
delivered, which lets some cores go on.
"""

from typing import Any

from emu.jit import entry_point, inlined
from emu.timer.messages import claim_path, deliver, fill_buffers, holder_of, release
from emu.timer.model import NONE, Kind, Network, Programs
from emu.timer.state import Stage, State


@entry_point
def run(programs: Programs, network: Network, state: State) -> int:
    """Advance the clocks. Returns a core that is stuck, or NONE."""
    totals, messages = state.totals[0], state.messages
    state.claimed[:] = 0
    for number in range(len(state.cores)):
        core = state.cores[number]
        core.row, core.done = programs.entries[programs.assignment[number]], 0
        state.runnable[number] = len(state.cores) - 1 - number
    totals.messages, totals.runnable, totals.link_words = 0, len(state.cores), 0
    while totals.runnable:
        while totals.runnable:
            totals.runnable -= 1
            _advance(programs, state, state.runnable[totals.runnable])
        waiting = 0
        for number in range(totals.messages):
            if holder_of(programs, network, state, messages[number]) == NONE:
                _swap(messages[waiting], messages[number])
                waiting += 1
        for number in range(waiting):
            if not messages[number].has_waited:
                fill_buffers(programs, network, state, messages[number])
        for number in range(waiting, totals.messages):
            claim_path(programs, network, state, messages[number])
        for number in range(waiting, totals.messages):
            deliver(programs, network, state, messages[number])
        for number in range(totals.messages):
            if number >= waiting or not messages[number].has_waited:
                release(programs, network, state, messages[number], number >= waiting)
        totals.messages = waiting
    for number in range(len(state.cores)):
        if state.cores[number].parked:
            return number
    return NONE


@inlined
def _advance(programs: Programs, state: State, number: int) -> None:
    """Run a core until it must wait."""
    core, clock = state.cores[number], state.clocks[number]
    while programs.code[core.row].kind != Kind.END:
        row = programs.code[core.row]
        if row.kind == Kind.STREAM:
            if not _stream(state, number, row, clock):
                break
            clock = core.tail
        elif row.kind == Kind.WAIT:
            if core.open:
                break
            clock = max(clock, core.done) + row.cycles
        elif row.kind == Kind.SEND:
            _post(state, number, clock)
            core.open += 1
        elif row.kind == Kind.RECEIVE:
            state.ready[row.incoming, number] = clock
            core.open += 1
        else:
            clock += row.cycles
        core.row += 1
    state.clocks[number] = clock
    core.parked = programs.code[core.row].kind != Kind.END


@inlined
def _stream(state: State, number: int, row: Any, clock: int) -> bool:
    """Take a stream one stage further. True once it is over."""
    core = state.cores[number]
    if core.stage == Stage.NOT_BEGUN:
        core.head = core.tail = clock
        core.stage = Stage.RECEIVED if row.incoming == NONE else Stage.RECEIVING
        if row.incoming != NONE:
            state.ready[row.incoming, number] = clock
    if core.stage == Stage.RECEIVED:
        core.tail = max(core.tail, core.head + row.cycles)
        core.stage = Stage.SENT if row.outgoing == NONE else Stage.SENDING
        if row.outgoing != NONE:
            _post(state, number, core.head)
    if core.stage != Stage.SENT:
        return False
    core.stage = Stage.NOT_BEGUN
    return True


@inlined
def _post(state: State, source: int, start: int) -> None:
    message = state.messages[state.totals[0].messages]
    message.source, message.row, message.start = source, state.cores[source].row, start
    message.has_waited = False
    state.totals[0].messages += 1


@inlined
def _swap(a: Any, b: Any) -> None:
    a.source, b.source = b.source, a.source
    a.row, b.row = b.row, a.row
    a.start, b.start = b.start, a.start
    a.has_waited, b.has_waited = b.has_waited, a.has_waited
