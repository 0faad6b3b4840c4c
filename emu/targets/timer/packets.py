"""A message's way through the network, in packets.

A port serves packets as they come, and a packet's head goes on as soon as its service starts. A
sender injects its next packet when the last has left, and only while the path's buffers have room.
So messages that meet take turns, and one that is held up anywhere slows down everywhere.

A slow link holds back a message as its sender does, by the room in the stage that follows.
"""

import numpy as np

from emu.targets.common.jit import inlined
from emu.targets.timer.cores import consume, end_background, end_stream, release
from emu.targets.timer.event_queue import copy_event, free_event, schedule
from emu.targets.timer.model import NONE, Kind, Network
from emu.targets.timer.state import Code, Record, State

# An event at node `_CREDIT - stage` is a credit: `words` have left that stage.
_CREDIT = -3


@inlined
def move_packet(code: Code, network: Network, state: State, number: int) -> None:
    packet = state.events[number]
    if packet.node < 0:
        _credit(code, state, packet, _CREDIT - packet.node)
        free_event(state, number)
        return
    node = network.nodes[packet.node]
    if node.child == NONE:
        _eject(code, network, state, number)
    elif node.slow_link != NONE:
        _cross_slow_link(code, network, state, number)
    elif node.is_link:
        _serve(network, state, packet)
        _forward(network, state, number)
    else:
        _inject(code, network, state, number)


@inlined
def _packet_size(code: Code, packet: Record) -> int:
    """The packet size. All of a core's messages share one, so that they take equal turns."""
    op = code.ops[packet.pc]
    return int(op.packet if code.slow_senders[packet.source] == NONE else op.slow_packet)


@inlined
def _serve(network: Network, state: State, packet: Record) -> None:
    """Reserve the packet's port, and set its time to the cycle in which its service starts."""
    node = network.nodes[packet.node]
    cycles = max(network.cycles_per_word, node.word_cycles)
    start = max(packet.time, state.free_at[node.port, packet.source + node.core])
    state.free_at[node.port, packet.source + node.core] = start + packet.words * cycles
    tail = max(packet.time + packet.tail_lag, start + (packet.words - 1) * cycles)
    packet.time, packet.tail_lag = np.floor(start), tail - np.floor(start)


@inlined
def _forward(network: Network, state: State, number: int) -> None:
    node = network.nodes[state.events[number].node]
    time, following = state.events[number].time + node.latency, node.child
    state.events[number].tail_lag = np.floor(state.events[number].tail_lag + 1e-4)
    while following != NONE:
        sibling = network.nodes[following].sibling
        branch = number if sibling == NONE else copy_event(state, number)
        state.events[branch].node = following
        schedule(state, branch, time)
        following = sibling


@inlined
def _cross_slow_link(code: Code, network: Network, state: State, number: int) -> None:
    """Send one packet of a message over a slow link. The rest of it waits as one event."""
    packet = state.events[number]
    op, node, now = code.ops[packet.pc], network.nodes[packet.node], packet.time
    link = _slow_link(code, state, packet, node.slow_link)
    if link.waiting != 0 and link.waiting != number:
        _merge(state, link.waiting, number)
        return
    link.waiting = number
    if np.floor(link.free_at) > now:
        _postpone(state, number, np.floor(link.free_at))
        return
    link.is_stalled = link.in_flight >= node.capacity + op.slow_packet - 1
    if link.is_stalled:
        return
    words = min(packet.words, op.slow_packet)
    link.in_flight += words
    leaving = number if words == packet.words else copy_event(state, number)
    served = state.events[leaving]
    if leaving != number:
        served.words, served.tail_lag = words, packet.tail_lag * (words - 1) / (packet.words - 1)
    _serve(network, state, served)
    link.free_at = state.free_at[node.port, packet.source + node.core]
    if leaving == number:
        link.waiting = 0
    else:
        packet.words -= words
        _postpone(state, number, np.floor(link.free_at))
    if node.is_last:
        credit = copy_event(state, leaving)
        state.events[credit].node = _CREDIT - node.stage
        schedule(state, credit, served.time)
    _forward(network, state, leaving)


@inlined
def _slow_link(code: Code, state: State, packet: Record, number: int) -> Record:
    return state.slow_links[code.ops[packet.pc].outgoing, code.slow_senders[packet.source], number]


@inlined
def _postpone(state: State, number: int, time: float) -> None:
    """Delay a packet's first word. Its last word keeps its time, unless the first passes it."""
    packet = state.events[number]
    packet.tail_lag = max(0.0, packet.time + packet.tail_lag - time)
    schedule(state, number, time)


@inlined
def _inject(code: Code, network: Network, state: State, number: int) -> None:
    message = state.events[number]
    op, source, relay = code.ops[message.pc], message.source, state.relays[message.source]
    sender, relays = state.senders[op.outgoing, source], op.incoming != NONE
    start, size = network.nodes[message.node], _packet_size(code, message)
    words = min(message.words, size, relay.words if relays else size)
    if words == 0 or sender.in_flight >= start.capacity + size - 1:
        sender.stalled = number
        return
    sender.in_flight += words
    is_last, interval = words == message.words, max(network.cycles_per_word, op.cycles / op.words)
    leaving = number if is_last else copy_event(state, number)
    packet = state.events[leaving]
    packet.words, packet.tail_lag = words, (words - 1) * interval
    if relays:
        relay.words -= words
        packet.tail_lag = max(packet.tail_lag, (relay.tail - packet.time) * (relay.words == 0))
    _serve(network, state, packet)
    end = packet.time + max(packet.tail_lag + interval, words * interval)
    if not is_last:
        message.words -= words
        schedule(state, number, end)
    elif op.kind == Kind.STREAM:
        end_stream(code, state, source, end)
    else:
        end_background(state, source, end)
    _forward(network, state, leaving)


@inlined
def _eject(code: Code, network: Network, state: State, number: int) -> None:
    """Words that are not wanted yet, and find the core's queue full, wait outside it."""
    packet = state.events[number]
    op, node, now = code.ops[packet.pc], network.nodes[packet.node], packet.time
    core = packet.source + node.core
    receiver = state.receivers[op.outgoing, core]
    previous = np.floor(receiver.tail - node.latency + network.cycles_per_word)
    if previous > now:  # A message queues one packet at a time, so that all messages take turns.
        _postpone(state, number, previous)
        return
    words = min(packet.words, _packet_size(code, packet), receiver.wanted + node.capacity)
    if words == 0:
        _stall(state, receiver, number)
        return
    rest = NONE
    if words < packet.words:
        rest = copy_event(state, number)
        state.events[rest].words -= words
        packet.words, packet.tail_lag = words, packet.tail_lag * (words - 1) / (packet.words - 1)
    _serve(network, state, packet)
    if node.deferred != NONE:
        copy = copy_event(state, number)
        state.events[copy].node = node.deferred
        schedule(state, copy, packet.time)
    head, tail = packet.time + node.latency, packet.time + packet.tail_lag + node.latency
    taken = min(words, max(0, receiver.wanted))
    receiver.wanted, receiver.tail = receiver.wanted - words, tail
    if taken:
        tail -= (words - taken) * network.cycles_per_word
        consume(code, network, state, core, op.outgoing, taken, (head, head, tail))
    if rest != NONE:
        resumed = packet.time + words * network.cycles_per_word
        state.events[rest].tail_lag = max(0.0, now + state.events[rest].tail_lag - resumed)
        schedule(state, rest, resumed)
    if node.is_last and packet.time > now:
        packet.node = _CREDIT - node.stage
        schedule(state, number, packet.time)
        return
    if node.is_last:
        _credit(code, state, packet, node.stage)
    free_event(state, number)


@inlined
def _stall(state: State, receiver: Record, number: int) -> None:
    if receiver.stalled == 0:
        receiver.stalled = number
    else:
        _merge(state, receiver.stalled, number)


@inlined
def _merge(state: State, earlier: int, number: int) -> None:
    waiting, packet = state.events[earlier], state.events[number]
    waiting.words += packet.words
    waiting.tail_lag = max(waiting.tail_lag, packet.time + packet.tail_lag - waiting.time)
    free_event(state, number)


@inlined
def _credit(code: Code, state: State, packet: Record, stage: int) -> None:
    if stage == NONE:
        channel = code.ops[packet.pc].outgoing
        state.senders[channel, packet.source].in_flight -= packet.words
        release(state, channel, packet.source, packet.time + 1)
        return
    link = _slow_link(code, state, packet, stage)
    link.in_flight -= packet.words
    if link.is_stalled:
        link.is_stalled = False
        _postpone(state, link.waiting, packet.time + 1)
