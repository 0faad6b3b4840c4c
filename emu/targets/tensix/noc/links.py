"""A link takes its router's queues in turn, and sends a piece on when the next queue has room."""

import numpy as np

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.agenda import wake_link, wake_thread
from emu.targets.tensix.noc.arrivals import arrive
from emu.targets.tensix.noc.queues import next_link, pop, push
from emu.targets.tensix.noc.records import (
    INWARD,
    LANES,
    NONE,
    OUTWARD,
    PORTS,
    QUEUES,
    RESPONSE_LANE,
    TILE_QUEUES,
    Flag,
    Kind,
    Record,
    State,
)


@inlined
def serve(state: State, number: int, now: float) -> None:
    link, station, port = state.links[number], number // PORTS, number % PORTS
    first, count = (TILE_QUEUES, LANES) if port == INWARD else (0, TILE_QUEUES)
    link.due, soonest = np.inf, np.inf
    for _ in range(count):
        link.turn = link.turn + 1 if link.turn + 1 < count else 0
        place = station * QUEUES + first + link.turn
        queue = state.queues[place]
        if queue.head == NONE or state.pieces[queue.head].link != number:
            continue
        ready = max(state.pieces[queue.head].ready, queue.free_at)
        if ready > now:
            soonest = min(soonest, ready)
        elif _has_room(state, number, place):
            _send(state, number, place, now)
            soonest = now
            break
    wake_link(state, number, soonest)


@inlined
def _onward(state: State, number: int, place: int) -> int:
    """The queue at the link's end, for the first piece of the queue at `place`."""
    station, port, lane = number // PORTS, number % PORTS, place % LANES
    if port == INWARD:
        return station * QUEUES + INWARD * LANES + lane
    here = state.stations[station]
    following = here.onward[port]
    has_wrapped = (following < station) != (here.noc == 1)
    is_upper = has_wrapped or (lane % 2 == 1 and place % QUEUES // LANES == port)
    return int(following * QUEUES + port * LANES + lane - lane % 2 + is_upper)


@inlined
def _has_room(state: State, number: int, place: int) -> bool:
    """A tile takes in a read only while it has no more than a packet's worth left to answer."""
    costs, piece = state.costs, state.pieces[state.queues[place].head]
    if number % PORTS != OUTWARD:
        waiting = state.queues[_onward(state, number, place)].flits
        return bool(waiting == 0 or waiting + piece.room <= costs.queue_flits)
    answers = state.queues[number // PORTS * QUEUES + TILE_QUEUES + RESPONSE_LANE]
    return bool(
        piece.kind != Kind.READ.value or answers.flits * costs.flit_bytes <= costs.packet_bytes
    )


@inlined
def _send(state: State, number: int, place: int, now: float) -> None:
    link, station, port = state.links[number], number // PORTS, number % PORTS
    head = state.queues[place].head
    piece = state.pieces[head]
    cycles, source = _cycles(state, station, port, piece, now), place % QUEUES // LANES
    if port < INWARD and source != link.served and now <= link.free_at:
        cycles *= state.costs.shared_flit
    link.free_at, link.served = now + cycles, source
    link.left_at = max(link.left_at, now) + piece.flits
    pop(state, place, link.free_at)
    _wake_upstream(state, place, now)
    if port == OUTWARD:
        arrive(state, station, head, link.free_at + state.costs.ramp)
        return
    onward = _onward(state, number, place)
    piece.ready = now + (state.costs.ramp if port == INWARD else state.costs.hop)
    piece.link = next_link(state, onward // QUEUES, piece.target)
    if port != INWARD and state.commands[piece.command].flags & Flag.COUNTED.value:
        state.totals[0].word_hops += (piece.size + 3) // 4
    push(state, onward, head)


@inlined
def _cycles(state: State, station: int, port: int, piece: Record, now: float) -> float:
    """A flit a cycle, unless the tile's memory is slower."""
    costs, bank = state.costs, state.stations[station].bank
    is_write, is_data = piece.kind == Kind.WRITE.value, piece.kind == Kind.DATA.value
    headers = piece.is_first * state.commands[piece.command].grain
    if bank != NONE and ((port == OUTWARD and is_write) or (port == INWARD and is_data)):
        is_partial = piece.whole < costs.bank_line_bytes * headers
        least = costs.bank_write_least * is_partial if is_write else costs.bank_read_least
        cycles = max(piece.size / costs.bank_bytes_per_cycle, least * headers)
        state.banks[bank] = max(state.banks[bank], now) + cycles
        return float(max(piece.flits, state.banks[bank] - now))
    if port == INWARD and (is_write or is_data):
        rate = costs.write_bytes_per_cycle if is_write else costs.read_bytes_per_cycle
        return float(max(piece.flits, piece.size / rate + headers))
    return float(piece.flits)


@inlined
def _wake_upstream(state: State, place: int, now: float) -> None:
    """Whatever fills a queue, which has just got room."""
    station, port = place // QUEUES, place % QUEUES // LANES
    here = state.stations[station]
    if port < INWARD:
        wake_link(state, here.behind[port] * PORTS + port, now)
    elif port == INWARD:
        wake_link(state, station * PORTS + INWARD, now)
    elif place % LANES == RESPONSE_LANE:
        wake_link(state, station * PORTS + OUTWARD, now)
    elif here.thread != NONE and state.queues[place].head == NONE:
        wake_thread(state, here.thread, now)
