"""Chunks of packets: their allocation, and the queues in which they wait."""

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.events import wake_link
from emu.targets.tensix.noc.state import (
    EJECT,
    INJECT,
    NONE,
    PORTS,
    QUEUES,
    RESPONSE_VC,
    TILE_QUEUES,
    Kind,
    State,
    as_int64,
)


@inlined
def inject(
    state: State,
    ends: tuple[int, int],
    kind: int,
    owner: tuple[int, int, int],
    size: int,
    ready: float,
) -> None:
    """Split a packet from one node to another into chunks, and queue them at its tile.

    `owner` is the packet's thread, command and route.
    """
    costs, vc = state.costs, RESPONSE_VC if kind >= Kind.DATA.value else 0
    grain = as_int64(state.commands[owner[1]].grain)
    most = costs.router_buffer_flits * costs.flit_bytes * grain
    carried = 0 if kind == Kind.READ.value else size
    for start in range(0, max(1, carried), most):
        number, own = new_chunk(state), min(most, carried - start)
        chunk = state.chunks[number]
        chunk.kind, chunk.target = kind, ends[1]
        chunk.thread, chunk.command, chunk.route = owner
        chunk.is_first, chunk.is_last = start == 0, start + most >= carried
        chunk.flits = chunk.is_first * grain + (own + costs.flit_bytes - 1) // costs.flit_bytes
        chunk.room = max(chunk.flits // grain, costs.request_flits if vc == 0 else 0)
        chunk.size, chunk.packet_size, chunk.ready = own, size, ready
        chunk.link = ends[0] * PORTS + INJECT
        push(state, ends[0] * QUEUES + TILE_QUEUES + vc, number)


@inlined
def push(state: State, queue_id: int, number: int) -> None:
    queue, chunk = state.queues[queue_id], state.chunks[number]
    chunk.next = NONE
    queue.flits += chunk.room
    if queue.head == NONE:
        queue.head = number
        wake_link(state, chunk.link, max(chunk.ready, queue.free_at))
    else:
        state.chunks[queue.tail].next = number
    queue.tail = number


@inlined
def pop(state: State, queue_id: int, drained_at: float) -> None:
    queue = state.queues[queue_id]
    chunk = state.chunks[queue.head]
    queue.head, queue.free_at = chunk.next, drained_at
    queue.flits -= chunk.room
    if queue.head != NONE:
        following = state.chunks[queue.head]
        wake_link(state, following.link, max(following.ready, drained_at))


@inlined
def next_link(state: State, node: int, target: int) -> int:
    """The link out of a node towards a target, by the dimension order of `Chip.route`."""
    here, there = state.nodes[node], state.nodes[target]
    across, down = here.x != there.x, here.y != there.y
    if down and (here.noc == 1 or not across):
        return node * PORTS + 1
    return node * PORTS + (0 if across else EJECT)


@inlined
def free_chunk(state: State, number: int) -> None:
    state.chunks[number].next, state.totals[0].free = state.totals[0].free, number


@inlined
def new_chunk(state: State) -> int:
    totals = state.totals[0]
    if totals.free == NONE:
        totals.chunks += 1
        return int(totals.chunks - 1)
    number = totals.free
    totals.free = state.chunks[number].next
    return int(number)
