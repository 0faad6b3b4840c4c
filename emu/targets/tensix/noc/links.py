"""Link arbitration: round robin over a router's queues, if the queue downstream has room."""

import numpy as np

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.arrivals import arrive
from emu.targets.tensix.noc.events import wake_link, wake_thread
from emu.targets.tensix.noc.queues import next_link, pop, push
from emu.targets.tensix.noc.state import (
    EJECT,
    INJECT,
    NONE,
    PORTS,
    QUEUES,
    RESPONSE_VC,
    TILE_QUEUES,
    VCS,
    Flag,
    Kind,
    Record,
    State,
)


@inlined
def arbitrate(state: State, number: int, now: float) -> None:
    link, node, port = state.links[number], number // PORTS, number % PORTS
    first, count = (TILE_QUEUES, VCS) if port == INJECT else (0, TILE_QUEUES)
    link.due, soonest = np.inf, np.inf
    for _ in range(count):
        link.turn = link.turn + 1 if link.turn + 1 < count else 0
        queue_id = node * QUEUES + first + link.turn
        queue = state.queues[queue_id]
        if queue.head == NONE or state.chunks[queue.head].link != number:
            continue
        ready = max(state.chunks[queue.head].ready, queue.free_at)
        if ready > now:
            soonest = min(soonest, ready)
        elif _has_room(state, number, queue_id):
            _send(state, number, queue_id, now)
            soonest = now
            break
    wake_link(state, number, soonest)


@inlined
def _downstream(state: State, number: int, queue_id: int) -> int:
    """The queue at the link's end, for the first chunk of the queue at `queue_id`."""
    node, port, vc = number // PORTS, number % PORTS, queue_id % VCS
    if port == INJECT:
        return node * QUEUES + INJECT * VCS + vc
    here = state.nodes[node]
    following = here.downstream[port]
    has_wrapped = (following < node) != (here.noc == 1)
    is_upper = has_wrapped or (vc % 2 == 1 and queue_id % QUEUES // VCS == port)
    return int(following * QUEUES + port * VCS + vc - vc % 2 + is_upper)


@inlined
def _has_room(state: State, number: int, queue_id: int) -> bool:
    """Flow control. A tile accepts a read only with at most a packet's worth left to answer."""
    costs, chunk = state.costs, state.chunks[state.queues[queue_id].head]
    if number % PORTS != EJECT:
        waiting = state.queues[_downstream(state, number, queue_id)].flits
        return bool(waiting == 0 or waiting + chunk.room <= costs.router_buffer_flits)
    answers = state.queues[number // PORTS * QUEUES + TILE_QUEUES + RESPONSE_VC]
    backlog = answers.flits * costs.flit_bytes
    return bool(chunk.kind != Kind.READ.value or backlog <= costs.packet_bytes)


@inlined
def _send(state: State, number: int, queue_id: int, now: float) -> None:
    link, node, port = state.links[number], number // PORTS, number % PORTS
    head = state.queues[queue_id].head
    chunk = state.chunks[head]
    cycles, source = _cycles(state, node, port, chunk, now), queue_id % QUEUES // VCS
    if port < INJECT and source != link.served and now <= link.free_at:
        cycles *= state.costs.shared_flit
    link.free_at, link.served = now + cycles, source
    link.left_at = max(link.left_at, now) + chunk.flits
    pop(state, queue_id, link.free_at)
    _wake_upstream(state, queue_id, now)
    if port == EJECT:
        arrive(state, node, head, link.free_at + state.costs.ramp_cycles)
        return
    downstream = _downstream(state, number, queue_id)
    chunk.ready = now + (state.costs.ramp_cycles if port == INJECT else state.costs.hop_cycles)
    chunk.link = next_link(state, downstream // QUEUES, chunk.target)
    if port != INJECT and state.commands[chunk.command].flags & Flag.COUNTED.value:
        state.totals[0].word_hops += (chunk.size + 3) // 4
    push(state, downstream, head)


@inlined
def _cycles(state: State, node: int, port: int, chunk: Record, now: float) -> float:
    """The cycles that a chunk occupies a link: one a flit, unless the tile's memory is slower."""
    costs, bank = state.costs, state.nodes[node].bank
    is_write, is_data = chunk.kind == Kind.WRITE.value, chunk.kind == Kind.DATA.value
    headers = chunk.is_first * state.commands[chunk.command].grain
    if bank != NONE and ((port == EJECT and is_write) or (port == INJECT and is_data)):
        is_partial = chunk.packet_size < costs.bank_line_bytes * headers
        least = costs.bank_read_interval_cycles
        if is_write:
            least = costs.bank_write_interval_cycles if is_partial else 0.0
        cycles = max(chunk.size / costs.bank_bytes_per_cycle, least * headers)
        state.banks[bank] = max(state.banks[bank], now) + cycles
        return float(max(chunk.flits, state.banks[bank] - now))
    if port == INJECT and (is_write or is_data):
        rate = costs.write_bytes_per_cycle if is_write else costs.read_bytes_per_cycle
        return float(max(chunk.flits, chunk.size / rate + headers))
    return float(chunk.flits)


@inlined
def _wake_upstream(state: State, queue_id: int, now: float) -> None:
    """Wake the link or the thread that fills a queue which has just got room."""
    node, port = queue_id // QUEUES, queue_id % QUEUES // VCS
    here = state.nodes[node]
    if port < INJECT:
        wake_link(state, here.upstream[port] * PORTS + port, now)
    elif port == INJECT:
        wake_link(state, node * PORTS + INJECT, now)
    elif queue_id % VCS == RESPONSE_VC:
        wake_link(state, node * PORTS + EJECT, now)
    elif here.thread != NONE and state.queues[queue_id].head == NONE:
        wake_thread(state, here.thread, now)
