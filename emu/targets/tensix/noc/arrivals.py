"""What a tile does with a packet: answer it, count it, or send it over Ethernet."""

import math

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.agenda import schedule, signal, wake_thread
from emu.targets.tensix.noc.queues import free_piece, new_piece, offer
from emu.targets.tensix.noc.records import NONE, Flag, Kind, Record, State, wide


@inlined
def arrive(state: State, station: int, number: int, time: float) -> None:
    piece, costs = state.pieces[number], state.costs
    kind, size, is_last = piece.kind, piece.whole, piece.is_last
    owner = wide(piece.thread), wide(piece.command), wide(piece.way)
    thread, is_bank = state.threads[owner[0]], state.stations[station].bank != NONE
    free_piece(state, number)
    if not is_last:
        return
    ends = station, wide(thread.station)
    if kind == Kind.READ.value:
        offer(state, ends, Kind.DATA.value, owner, size, time + is_bank * costs.bank_read_latency)
    elif kind == Kind.WRITE.value:
        _written(state, ends, owner, size, time + is_bank * costs.bank_write_latency)
    else:
        thread.open, thread.answered_at = thread.open - 1, max(thread.answered_at, time)
        if thread.open == 0:
            wake_thread(state, owner[0], time)


@inlined
def amount_of(command: Record, size: int) -> int:
    return int(size if command.amount == NONE else command.amount)


@inlined
def _written(
    state: State, ends: tuple[int, int], owner: tuple[int, int, int], size: int, time: float
) -> None:
    """An Ethernet tile acknowledges a packet once it has left; the other chip does not."""
    command, way = state.commands[owner[1]], state.ways[owner[2]]
    is_home = state.stations[ends[0]].chip == state.stations[ends[1]].chip
    if is_home and way.exit != NONE:
        number = new_piece(state)
        piece = state.pieces[number]
        piece.thread, piece.command, piece.way = owner
        piece.target, piece.whole = state.stations[ends[0]].chip, size
        time = _cross(state, number, time)
    elif command.semaphore != NONE:
        signal(state, way.core, command.semaphore, amount_of(command, size), time)
    if is_home and not command.flags & Flag.POSTED.value:
        offer(state, ends, Kind.ACKNOWLEDGEMENT.value, owner, 0, time)


@inlined
def reach_chip(state: State, number: int, now: float) -> None:
    piece = state.pieces[number]
    way, size = state.ways[piece.way], piece.whole
    if piece.target != state.stations[way.station].chip:
        _cross(state, number, now)
        return
    owner = wide(piece.thread), wide(piece.command), wide(piece.way)
    free_piece(state, number)
    offer(state, (wide(way.entry), wide(way.station)), Kind.WRITE.value, owner, size, now)


@inlined
def _cross(state: State, number: int, now: float) -> float:
    """Send a packet on to the next chip, in its turn. Returns when it has left."""
    piece, costs = state.pieces[number], state.costs
    way, command = state.ways[piece.way], state.commands[piece.command]
    following = state.next_chips[piece.target, state.stations[way.station].chip]
    packets = math.ceil(piece.whole / costs.link_packet_bytes)
    size = piece.whole / packets + costs.link_header_bytes
    size += math.ceil(size / costs.frame_bytes) * costs.frame_overhead_bytes
    each = size / costs.link_bytes_per_cycle
    start = max(now, state.lanes[piece.target, following, way.lane])
    left = start + packets * (each + costs.ethernet_packet)
    state.lanes[piece.target, following, way.lane], piece.target = left, following
    if command.flags & Flag.COUNTED.value:
        state.totals[0].word_hops += (piece.whole + 3) // 4
    arrival = left - costs.ethernet_packet + costs.link_latency  # The latency includes that work.
    schedule(state, len(state.links) + len(state.threads) + number, arrival)
    return float(left)
