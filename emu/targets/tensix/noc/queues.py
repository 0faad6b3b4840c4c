"""Pieces of packets: making them, and the queues in which they wait."""

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.agenda import wake_link
from emu.targets.tensix.noc.records import (
    INWARD,
    NONE,
    OUTWARD,
    PORTS,
    QUEUES,
    RESPONSE_LANE,
    TILE_QUEUES,
    Kind,
    State,
    wide,
)


@inlined
def offer(
    state: State,
    ends: tuple[int, int],
    kind: int,
    owner: tuple[int, int, int],
    size: int,
    ready: float,
) -> None:
    """Put a packet from one station to another in line at its tile.

    Its `owner` is a thread, with the command and the way.
    """
    costs, lane = state.costs, RESPONSE_LANE * (kind >= Kind.DATA.value)
    grain = wide(state.commands[owner[1]].grain)
    most, carried = costs.queue_flits * costs.flit_bytes * grain, size * (kind != Kind.READ.value)
    for start in range(0, max(1, carried), most):
        number, own = new_piece(state), min(most, carried - start)
        piece = state.pieces[number]
        piece.kind, piece.target = kind, ends[1]
        piece.thread, piece.command, piece.way = owner
        piece.is_first, piece.is_last = start == 0, start + most >= carried
        piece.flits = piece.is_first * grain + (own + costs.flit_bytes - 1) // costs.flit_bytes
        piece.room = max(piece.flits // grain, costs.request_flits * (lane == 0))
        piece.size, piece.whole, piece.ready = own, size, ready
        piece.link = ends[0] * PORTS + INWARD
        push(state, ends[0] * QUEUES + TILE_QUEUES + lane, number)


@inlined
def push(state: State, place: int, number: int) -> None:
    queue, piece = state.queues[place], state.pieces[number]
    piece.next = NONE
    queue.flits += piece.room
    if queue.head == NONE:
        queue.head = number
        wake_link(state, piece.link, max(piece.ready, queue.free_at))
    else:
        state.pieces[queue.tail].next = number
    queue.tail = number


@inlined
def pop(state: State, place: int, drained_at: float) -> None:
    queue = state.queues[place]
    piece = state.pieces[queue.head]
    queue.head, queue.free_at = piece.next, drained_at
    queue.flits -= piece.room
    if queue.head != NONE:
        following = state.pieces[queue.head]
        wake_link(state, following.link, max(following.ready, drained_at))


@inlined
def next_link(state: State, station: int, target: int) -> int:
    """As `Chip.route` goes."""
    here, there = state.stations[station], state.stations[target]
    across, down = here.x != there.x, here.y != there.y
    port = 1 if down and (here.noc == 1 or not across) else 0 if across else OUTWARD
    return station * PORTS + port


@inlined
def free_piece(state: State, number: int) -> None:
    state.pieces[number].next, state.totals[0].free = state.totals[0].free, number


@inlined
def new_piece(state: State) -> int:
    totals = state.totals[0]
    if totals.free == NONE:
        totals.pieces += 1
        return int(totals.pieces - 1)
    number = totals.free
    totals.free = state.pieces[number].next
    return int(number)
