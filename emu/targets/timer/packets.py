"""A message's way through the network, in packets.

A port serves packets as they come, and a packet's head goes on as soon as its service starts. A
sender offers its next packet when the last has left, and only while the path's buffers have room.
So messages that meet take turns, and one that is held up anywhere slows down everywhere.

A gate holds back a message as its sender does, by the room in the stage that follows.
"""

import numpy as np

from emu.targets.common.jit import inlined
from emu.targets.timer.agenda import copy_event, free_event, schedule
from emu.targets.timer.cores import end_background, end_stream, release, take
from emu.targets.timer.model import NONE, Kind, Network
from emu.targets.timer.state import Code, Record, State

# In place of a stop, this less a stage's number: `words` have left that stage.
_CREDIT = -3


@inlined
def move_packet(code: Code, network: Network, state: State, number: int) -> None:
    packet = state.events[number]
    if packet.stop < 0:
        _credit(code, state, packet, _CREDIT - packet.stop)
        free_event(state, number)
        return
    stop = network.stops[packet.stop]
    if stop.onward == NONE:
        _arrive(code, network, state, number)
    elif stop.gate != NONE:
        _pass_gate(code, network, state, number)
    elif stop.is_link:
        _serve(network, state, packet)
        _pass_on(network, state, number)
    else:
        _leave(code, network, state, number)


@inlined
def _full_size(code: Code, packet: Record) -> int:
    """The same for all of a core's messages, which would not take equal turns otherwise."""
    row = code.rows[packet.row]
    return int(row.packet if code.gated[packet.source] == NONE else row.slow_packet)


@inlined
def _serve(network: Network, state: State, packet: Record) -> None:
    """Afterwards the packet's time is the cycle in which its service starts."""
    stop = network.stops[packet.stop]
    cycles = max(network.cycles_per_word, stop.word_cycles)
    start = max(packet.time, state.free_at[stop.port, packet.source + stop.core])
    state.free_at[stop.port, packet.source + stop.core] = start + packet.words * cycles
    tail = max(packet.time + packet.spread, start + (packet.words - 1) * cycles)
    packet.time, packet.spread = np.floor(start), tail - np.floor(start)


@inlined
def _pass_on(network: Network, state: State, number: int) -> None:
    stop = network.stops[state.events[number].stop]
    time, following = state.events[number].time + stop.latency, stop.onward
    state.events[number].spread = np.floor(state.events[number].spread + 1e-4)
    while following != NONE:
        beside = network.stops[following].beside
        branch = number if beside == NONE else copy_event(state, number)
        state.events[branch].stop = following
        schedule(state, branch, time)
        following = beside


@inlined
def _pass_gate(code: Code, network: Network, state: State, number: int) -> None:
    """A message has one packet in the line at a time, and the rest of it waits as one event."""
    packet = state.events[number]
    row, stop, now = code.rows[packet.row], network.stops[packet.stop], packet.time
    gate = _gate(code, state, packet, stop.gate)
    if gate.waiting != 0 and gate.waiting != number:
        _merge(state, gate.waiting, number)
        return
    gate.waiting = number
    if np.floor(gate.free_at) > now:
        _put_off(state, number, np.floor(gate.free_at))
        return
    gate.is_held = gate.flying >= stop.room + row.slow_packet - 1
    if gate.is_held:
        return
    words = min(packet.words, row.slow_packet)
    gate.flying += words
    leaving = number if words == packet.words else copy_event(state, number)
    served = state.events[leaving]
    if leaving != number:
        served.words, served.spread = words, packet.spread * (words - 1) / (packet.words - 1)
    _serve(network, state, served)
    gate.free_at = state.free_at[stop.port, packet.source + stop.core]
    if leaving == number:
        gate.waiting = 0
    else:
        packet.words -= words
        _put_off(state, number, np.floor(gate.free_at))
    if stop.is_last:
        credit = copy_event(state, leaving)
        state.events[credit].stop = _CREDIT - stop.stage
        schedule(state, credit, served.time)
    _pass_on(network, state, leaving)


@inlined
def _gate(code: Code, state: State, packet: Record, number: int) -> Record:
    return state.gates[code.rows[packet.row].outgoing, code.gated[packet.source], number]


@inlined
def _put_off(state: State, number: int, time: float) -> None:
    """The last word stays where it is, unless the first passes it."""
    packet = state.events[number]
    packet.spread = max(0.0, packet.time + packet.spread - time)
    schedule(state, number, time)


@inlined
def _leave(code: Code, network: Network, state: State, number: int) -> None:
    message = state.events[number]
    row, source, relay = code.rows[message.row], message.source, state.relays[message.source]
    outlet, relays = state.outlets[row.outgoing, source], row.incoming != NONE
    start, size = network.stops[message.stop], _full_size(code, message)
    words = min(message.words, size, relay.words if relays else size)
    if words == 0 or outlet.flying >= start.room + size - 1:
        outlet.held = number
        return
    outlet.flying += words
    is_last, pace = words == message.words, max(network.cycles_per_word, row.cycles / row.words)
    leaving = number if is_last else copy_event(state, number)
    packet = state.events[leaving]
    packet.words, packet.spread = words, (words - 1) * pace
    if relays:
        relay.words -= words
        packet.spread = max(packet.spread, (relay.tail - packet.time) * (relay.words == 0))
    _serve(network, state, packet)
    end = packet.time + max(packet.spread + pace, words * pace)
    if not is_last:
        message.words -= words
        schedule(state, number, end)
    elif row.kind == Kind.STREAM:
        end_stream(code, state, source, end)
    else:
        end_background(state, source, end)
    _pass_on(network, state, leaving)


@inlined
def _arrive(code: Code, network: Network, state: State, number: int) -> None:
    """Words that are not wanted yet, and find the core's queue full, wait outside it."""
    packet = state.events[number]
    row, stop, now = code.rows[packet.row], network.stops[packet.stop], packet.time
    core = packet.source + stop.core
    inlet = state.inlets[row.outgoing, core]
    previous = np.floor(inlet.tail - stop.latency + network.cycles_per_word)
    if previous > now:  # A message has one packet in the line at a time, so that all take turns.
        _put_off(state, number, previous)
        return
    words = min(packet.words, _full_size(code, packet), inlet.wanted + stop.room)
    if words == 0:
        _park(state, inlet, number)
        return
    rest = NONE
    if words < packet.words:
        rest = copy_event(state, number)
        state.events[rest].words -= words
        packet.words, packet.spread = words, packet.spread * (words - 1) / (packet.words - 1)
    _serve(network, state, packet)
    if stop.behind != NONE:
        onward = copy_event(state, number)
        state.events[onward].stop = stop.behind
        schedule(state, onward, packet.time)
    head, tail = packet.time + stop.latency, packet.time + packet.spread + stop.latency
    taken = min(words, max(0, inlet.wanted))
    inlet.wanted, inlet.tail = inlet.wanted - words, tail
    if taken:
        tail -= (words - taken) * network.cycles_per_word
        take(code, network, state, core, row.outgoing, taken, (head, head, tail))
    if rest != NONE:
        resumed = packet.time + words * network.cycles_per_word
        state.events[rest].spread = max(0.0, now + state.events[rest].spread - resumed)
        schedule(state, rest, resumed)
    if stop.is_last and packet.time > now:
        packet.stop = _CREDIT - stop.stage
        schedule(state, number, packet.time)
        return
    if stop.is_last:
        _credit(code, state, packet, stop.stage)
    free_event(state, number)


@inlined
def _park(state: State, inlet: Record, number: int) -> None:
    if inlet.parked == 0:
        inlet.parked = number
    else:
        _merge(state, inlet.parked, number)


@inlined
def _merge(state: State, earlier: int, number: int) -> None:
    waiting, packet = state.events[earlier], state.events[number]
    waiting.words += packet.words
    waiting.spread = max(waiting.spread, packet.time + packet.spread - waiting.time)
    free_event(state, number)


@inlined
def _credit(code: Code, state: State, packet: Record, stage: int) -> None:
    if stage == NONE:
        channel = code.rows[packet.row].outgoing
        state.outlets[channel, packet.source].flying -= packet.words
        release(state, channel, packet.source, packet.time + 1)
        return
    gate = _gate(code, state, packet, stage)
    gate.flying -= packet.words
    if gate.is_held:
        gate.is_held = False
        _put_off(state, gate.waiting, packet.time + 1)
