"""A message's way through the network.

It claims the ports on its path, and ends when the most crowded of them has served it. Words that
find the buffers ahead of them full start only when the receiver makes room.
"""

from typing import Any

import numpy as np

from emu.jit import inlined
from emu.timer.model import NONE, Kind, Network, Programs
from emu.timer.sharing import claim, end_of_claim, settle
from emu.timer.state import Stage, State


@inlined
def _path(programs: Programs, network: Network, message: Any) -> tuple[int, int]:
    path = programs.paths[programs.code[message.row].outgoing, message.source]
    return network.starts[path], network.starts[path + 1]


@inlined
def holder_of(programs: Programs, network: Network, state: State, message: Any) -> int:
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
) -> tuple[int, int, int]:
    """How a message uses a stop.

    Returns the cycles of the words that only fill the buffers ahead, if the rest must wait; and
    the start and the cycles of that rest.
    """
    start = message.start + stop.latency
    if stop.arrives:
        ready = state.ready[row.outgoing, message.source + stop.core]
        return 0, max(start, ready), _intake(network, row.words)
    ahead = holder.room - stop.room
    resumed = state.ready[row.outgoing, message.source + holder.core] + holder.stages - stop.stages
    is_behind = stop.stages < holder.stages
    if is_behind and message.has_waited:
        return 0, max(resumed, start + _flow(network, ahead)), _flow(network, row.words - ahead)
    if is_behind and row.words > ahead and resumed > start + _flow(network, ahead):
        return _flow(network, ahead), resumed, _flow(network, row.words - ahead)
    return 0, start, _flow(network, row.words)


@inlined
def fill_buffers(programs: Programs, network: Network, state: State, message: Any) -> None:
    """A message whose receiver is busy still goes as far as it can, and is in others' way."""
    first = end = _path(programs, network, message)[0]
    while not network.stops[end].arrives:
        end += 1
    for number in range(first, end):
        stop = network.stops[number]
        words = min(programs.code[message.row].words, network.stops[end].room - stop.room)
        start, cycles = message.start + stop.latency, _flow(network, words)
        claim(state, stop.port, message.source + stop.core, start, cycles)


@inlined
def claim_path(programs: Programs, network: Network, state: State, message: Any) -> None:
    holder = network.stops[holder_of(programs, network, state, message)]
    for number in range(*_path(programs, network, message)):
        stop = network.stops[number]
        early, start, cycles = _use(
            network, state, message, programs.code[message.row], stop, holder
        )
        if early:
            claim(state, stop.port, message.source + stop.core, message.start + stop.latency, early)
        if cycles > 0:
            claim(state, stop.port, message.source + stop.core, start, cycles)


@inlined
def deliver(programs: Programs, network: Network, state: State, message: Any) -> None:
    row, sender = programs.code[message.row], state.cores[message.source]
    holder = network.stops[holder_of(programs, network, state, message)]
    # `left` is when the last word would have left, to be as late in an empty network as it is.
    left = sent = sender.tail if row.kind == Kind.STREAM else 0
    for number in range(*_path(programs, network, message)):
        stop = network.stops[number]
        _, start, cycles = _use(network, state, message, row, stop, holder)
        end = message.start + stop.latency + _flow(network, row.words)
        if cycles > 0:
            end = end_of_claim(state, stop.port, message.source + stop.core, start, cycles)
        if stop.arrives:
            _arrive(programs, network, state, message, stop, (left + stop.latency, end))
        else:
            left = max(left, end - stop.latency)
            state.totals[0].link_words += row.words * stop.is_link
            if row.words > stop.room:
                sent = max(sent, end - _flow(network, stop.room) + stop.stages)
    if row.kind == Kind.STREAM:
        sender.tail, sender.stage = sent, Stage.SENT
        _wake(state, message.source)
    else:
        _finish(state, message.source, sent)


@inlined
def _arrive(
    programs: Programs,
    network: Network,
    state: State,
    message: Any,
    stop: Any,
    ends: tuple[int, int],
) -> None:
    """`ends` are when the last word's turn on the network is over, and the core's intake."""
    number, sent = message.source + stop.core, programs.code[message.row]
    core, row = state.cores[number], programs.code[state.cores[number].row]
    # A word is there when its turn begins, however long that is.
    spare = _flow(network, sent.words) - int((sent.words - 1) * network.cycles_per_word) - 1
    tail, taken = ends[0] - spare, ends[1]
    if core.stage != Stage.RECEIVING or row.incoming != sent.outgoing:
        _finish(state, number, max(tail, taken))
        return
    core.head = max(core.head, message.start + stop.latency + row.relay)
    tail += row.relay + spare * (row.outgoing != NONE)
    core.tail, core.stage = max(taken, tail, core.head + row.cycles), Stage.RECEIVED
    _wake(state, number)


@inlined
def release(
    programs: Programs, network: Network, state: State, message: Any, is_over: bool
) -> None:
    message.has_waited = True
    for number in range(*_path(programs, network, message)):
        stop = network.stops[number]
        settle(state, stop.port, message.source + stop.core)
        if stop.arrives and is_over:
            state.ready[programs.code[message.row].outgoing, message.source + stop.core] = NONE


@inlined
def _flow(network: Network, words: int) -> int:
    return int(np.ceil(words * network.cycles_per_word))


@inlined
def _intake(network: Network, words: int) -> int:
    """A core empties its queues at a word a cycle, or as fast as the links if they are faster."""
    return min(words, _flow(network, words))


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
