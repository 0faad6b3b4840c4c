"""Runs one segment on every core without values, a message at a time.

It goes in rounds. Cores run until they must wait. Each message whose receivers are all ready then
claims the ports on its path, and ends when the most crowded of them has served it. Words that
find the buffers ahead of them full start only when the receiver makes room.
"""

from typing import Any

import numpy as np

from emu.jit import entry_point, inlined
from emu.timer.model import NONE, Kind, Network, Programs
from emu.timer.sharing import claim, end_of_claim
from emu.timer.state import Stage, State


@entry_point
def run(programs: Programs, network: Network, state: State) -> int:
    """Advance the clocks. Returns a core that is stuck, or NONE."""
    totals, messages = state.totals[0], state.messages
    for number in range(len(state.cores)):
        core = state.cores[number]
        core.row, core.done = programs.entries[programs.assignment[number]], 0
        state.runnable[number] = len(state.cores) - 1 - number
    totals.messages, totals.runnable, totals.link_words = 0, len(state.cores), 0
    while totals.runnable:
        while totals.runnable:
            totals.runnable -= 1
            _advance(programs, network, state, state.runnable[totals.runnable])
        waiting = 0
        for number in range(totals.messages):
            if _holder(programs, network, state, messages[number]) == NONE:
                _swap(messages[waiting], messages[number])
                waiting += 1
        for number in range(waiting, totals.messages):
            _claim(programs, network, state, messages[number])
        for number in range(waiting, totals.messages):
            _deliver(programs, network, state, messages[number])
        for number in range(waiting, totals.messages):
            _release(programs, network, state, messages[number])
        totals.messages = waiting
    for number in range(len(state.cores)):
        if state.cores[number].parked:
            return number
    return NONE


@inlined
def _advance(programs: Programs, network: Network, state: State, number: int) -> None:
    """Run a core until it must wait."""
    core, clock = state.cores[number], state.clocks[number]
    while programs.code[core.row].kind != Kind.END:
        row = programs.code[core.row]
        if row.kind == Kind.STREAM:
            if not _stream(network, state, number, row, clock):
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
def _stream(network: Network, state: State, number: int, row: Any, clock: int) -> bool:
    """Take a stream one stage further. True once it is over."""
    core = state.cores[number]
    if core.stage == Stage.NOT_BEGUN:
        core.head = core.tail = clock
        core.stage = Stage.RECEIVED if row.incoming == NONE else Stage.RECEIVING
        if row.incoming != NONE:
            state.ready[row.incoming, number] = clock
    if core.stage == Stage.RECEIVED:
        core.tail = max(core.tail, core.head + max(row.cycles, _flow(network, row.words)))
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
    state.totals[0].messages += 1


@inlined
def _swap(a: Any, b: Any) -> None:
    a.source, b.source = b.source, a.source
    a.row, b.row = b.row, a.row
    a.start, b.start = b.start, a.start


@inlined
def _path(programs: Programs, network: Network, message: Any) -> tuple[int, int]:
    path = programs.paths[programs.code[message.row].outgoing, message.source]
    return network.starts[path], network.starts[path + 1]


@inlined
def _holder(programs: Programs, network: Network, state: State, message: Any) -> int:
    """The stop whose receiver holds a message up for longest. NONE while one is not ready."""
    channel, holder, latest = programs.code[message.row].outgoing, NONE, 0
    for number in range(*_path(programs, network, message)):
        stop = network.stops[number]
        if stop.arrives:
            ready = state.ready[channel, message.source + stop.core]
            if ready == NONE:
                return NONE
            if holder == NONE or ready - stop.latency > latest:
                holder, latest = number, ready - stop.latency
    return holder


@inlined
def _use(
    network: Network, state: State, message: Any, row: Any, stop: Any, holder: Any
) -> tuple[int, int]:
    """From when, and for how many cycles of its own, a message needs a stop."""
    start = message.start + stop.latency
    if stop.arrives:
        ready = state.ready[row.outgoing, message.source + stop.core]
        return max(start, ready), _flow(network, row.words)
    ahead = holder.room - stop.room
    resumed = state.ready[row.outgoing, message.source + holder.core] + holder.stages - stop.stages
    if row.words > ahead and resumed > start + _flow(network, ahead):
        return resumed, _flow(network, row.words - ahead)
    return start, _flow(network, row.words)


@inlined
def _claim(programs: Programs, network: Network, state: State, message: Any) -> None:
    holder = network.stops[_holder(programs, network, state, message)]
    for number in range(*_path(programs, network, message)):
        stop = network.stops[number]
        start, cycles = _use(network, state, message, programs.code[message.row], stop, holder)
        claim(state, stop.port, message.source + stop.core, start, cycles)


@inlined
def _deliver(programs: Programs, network: Network, state: State, message: Any) -> None:
    row, sender = programs.code[message.row], state.cores[message.source]
    holder = network.stops[_holder(programs, network, state, message)]
    # `left` is when the last word would have left, to be as late in an empty network as it is.
    left = sent = sender.tail if row.kind == Kind.STREAM else 0
    for number in range(*_path(programs, network, message)):
        stop = network.stops[number]
        start, cycles = _use(network, state, message, row, stop, holder)
        end = end_of_claim(state, stop.port, message.source + stop.core, start, cycles)
        if stop.arrives:
            end = _arrive(programs, state, message, stop, left + stop.latency, end)
        else:
            left = max(left, end - stop.latency)
            state.totals[0].link_words += row.words * (stop.stages > 0)
        if row.words > stop.room:
            sent = max(sent, end - _flow(network, stop.room) + stop.stages)
    if row.kind == Kind.STREAM:
        sender.tail, sender.stage = sent, Stage.SENT
        _wake(state, message.source)
    else:
        _finish(state, message.source, sent)


@inlined
def _arrive(
    programs: Programs, state: State, message: Any, stop: Any, tail: int, taken: int
) -> int:
    """`tail` is when the last word could be here, and `taken` when the core could have it."""
    number = message.source + stop.core
    core, channel = state.cores[number], programs.code[message.row].outgoing
    row = programs.code[core.row]
    if core.stage != Stage.RECEIVING or row.incoming != channel:
        _finish(state, number, max(tail, taken))
        return max(tail, taken)
    core.head = max(core.head, message.start + stop.latency + row.relay)
    core.tail = max(taken, tail + row.relay, core.head + row.cycles)
    core.stage = Stage.RECEIVED
    _wake(state, number)
    return int(core.tail)


@inlined
def _release(programs: Programs, network: Network, state: State, message: Any) -> None:
    for number in range(*_path(programs, network, message)):
        stop = network.stops[number]
        state.claimed[stop.port, message.source + stop.core] = 0
        if stop.arrives:
            state.ready[programs.code[message.row].outgoing, message.source + stop.core] = NONE


@inlined
def _flow(network: Network, words: int) -> int:
    return int(np.ceil(words * network.cycles_per_word))


@inlined
def _finish(state: State, number: int, time: int) -> None:
    core = state.cores[number]
    core.done = max(core.done, time)
    core.open -= 1
    if core.open == 0:
        _wake(state, number)


@inlined
def _wake(state: State, number: int) -> None:
    if state.cores[number].parked:
        state.cores[number].parked = False
        state.runnable[state.totals[0].runnable] = number
        state.totals[0].runnable += 1
