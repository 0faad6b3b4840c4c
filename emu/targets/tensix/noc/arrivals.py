"""What a tile does with a packet: answer it, count it, or send it over Ethernet."""

import math

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.events import schedule, signal, wake_thread
from emu.targets.tensix.noc.queues import free_chunk, inject, new_chunk
from emu.targets.tensix.noc.state import NONE, Flag, Kind, Record, State, as_int64


@inlined
def arrive(state: State, node: int, number: int, time: float) -> None:
    chunk, costs = state.chunks[number], state.costs
    kind, size, is_last = chunk.kind, chunk.packet_size, chunk.is_last
    owner = as_int64(chunk.thread), as_int64(chunk.command), as_int64(chunk.route)
    thread, is_bank = state.threads[owner[0]], state.nodes[node].bank != NONE
    free_chunk(state, number)
    if not is_last:
        return
    ends = node, as_int64(thread.node)
    if kind == Kind.READ.value:
        inject(state, ends, Kind.DATA.value, owner, size, time + is_bank * costs.bank_read_cycles)
    elif kind == Kind.WRITE.value:
        _write_arrived(state, ends, owner, size, time + is_bank * costs.bank_write_cycles)
    else:
        thread.outstanding -= 1
        thread.answered_at = max(thread.answered_at, time)
        if thread.outstanding == 0:
            wake_thread(state, owner[0], time)


@inlined
def amount_of(command: Record, size: int) -> int:
    return int(size if command.amount == NONE else command.amount)


@inlined
def _write_arrived(
    state: State, ends: tuple[int, int], owner: tuple[int, int, int], size: int, time: float
) -> None:
    """Handle a write's arrival. Between chips, the sending Ethernet tile acknowledges it."""
    command, route = state.commands[owner[1]], state.routes[owner[2]]
    is_home = state.nodes[ends[0]].chip == state.nodes[ends[1]].chip
    if is_home and route.exit != NONE:
        number = new_chunk(state)
        chunk = state.chunks[number]
        chunk.thread, chunk.command, chunk.route = owner
        chunk.target, chunk.packet_size = state.nodes[ends[0]].chip, size
        time = _send_to_next_chip(state, number, time)
    elif command.semaphore != NONE:
        signal(state, route.core, command.semaphore, amount_of(command, size), time)
    if is_home and not command.flags & Flag.POSTED.value:
        inject(state, ends, Kind.ACKNOWLEDGEMENT.value, owner, 0, time)


@inlined
def reach_chip(state: State, number: int, now: float) -> None:
    chunk = state.chunks[number]
    route, size = state.routes[chunk.route], chunk.packet_size
    if chunk.target != state.nodes[route.node].chip:
        _send_to_next_chip(state, number, now)
        return
    owner = as_int64(chunk.thread), as_int64(chunk.command), as_int64(chunk.route)
    free_chunk(state, number)
    inject(state, (as_int64(route.entry), as_int64(route.node)), Kind.WRITE.value, owner, size, now)


@inlined
def _send_to_next_chip(state: State, number: int, now: float) -> float:
    """Send a packet on to the next chip, in its turn. Returns when it has left."""
    chunk, costs = state.chunks[number], state.costs
    route, command = state.routes[chunk.route], state.commands[chunk.command]
    following = state.next_chips[chunk.target, state.nodes[route.node].chip]
    packets = math.ceil(chunk.packet_size / costs.link_packet_bytes)
    size = chunk.packet_size / packets + costs.link_packet_header_bytes
    size += math.ceil(size / costs.link_frame_bytes) * costs.link_frame_overhead_bytes
    wire_cycles = size / costs.link_bytes_per_cycle
    start = max(now, state.lanes[chunk.target, following, route.lane])
    interval = max(wire_cycles + costs.ethernet_packet_cycles, costs.ethernet_interval_cycles)
    left = start + (packets - 1) * interval + wire_cycles + costs.ethernet_packet_cycles
    # An Ethernet core serves both directions of its link, while the wires are busy.
    low, high = min(chunk.target, following), max(chunk.target, following)
    served = max(now, state.ethernet_cores[low, high, route.lane])
    served += packets * size / costs.ethernet_core_bytes_per_cycle
    state.ethernet_cores[low, high, route.lane] = served
    state.lanes[chunk.target, following, route.lane] = start + packets * interval
    chunk.target = following
    left = max(left, served)
    if command.flags & Flag.COUNTED.value:
        state.totals[0].word_hops += (chunk.packet_size + 3) // 4
    # The latency includes one packet's work.
    arrival = left - costs.ethernet_packet_cycles + costs.link_latency
    schedule(state, len(state.links) + len(state.threads) + number, arrival)
    return float(left)
