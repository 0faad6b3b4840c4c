"""A data-movement core. It sets each packet up while the last one is still leaving."""

import numpy as np

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.arrivals import amount_of
from emu.targets.tensix.noc.commands import THREADS
from emu.targets.tensix.noc.events import signal
from emu.targets.tensix.noc.queues import inject
from emu.targets.tensix.noc.state import (
    EJECT,
    INJECT,
    NONE,
    PORTS,
    QUEUES,
    TILE_QUEUES,
    Flag,
    Kind,
    State,
    as_int64,
)


@inlined
def move(state: State, number: int) -> bool:
    """Set a packet up, or send it. Returns True once the command's last packet has gone."""
    thread, costs = state.threads[number], state.costs
    command = state.commands[thread.command]
    if not thread.is_issued:
        thread.is_issued = True
        thread.clock += command.cycles * command.grain
        return False
    route = as_int64(command.peer)
    if command.flags & Flag.SLOT.value:
        route = as_int64(state.slots[command.peer, number // THREADS])
    packet = costs.packet_bytes if state.routes[route].exit == NONE else costs.link_packet_bytes
    if command.flags & Flag.INTERLEAVED.value:
        packet = costs.page_bytes
    size = min(packet * command.grain, command.size - thread.bytes_done)
    if command.kind == Kind.MULTICAST.value:
        has_left = _multicast(state, number, route, size)
    else:
        has_left = _unicast(state, number, route, size)
    if not has_left:
        return False
    thread.is_issued, thread.bytes_done = False, (thread.bytes_done + size) % command.size
    thread.times_done = (thread.times_done + (thread.bytes_done == 0)) % command.times
    return bool(thread.bytes_done == 0 and thread.times_done == 0)


@inlined
def _unicast(state: State, number: int, route: int, size: int) -> bool:
    thread = state.threads[number]
    command, here = state.commands[thread.command], state.nodes[thread.node]
    thread.is_waiting = state.queues[thread.node * QUEUES + TILE_QUEUES].head != NONE
    if thread.is_waiting:
        return False
    path = state.routes[route]
    target = path.node if path.exit == NONE else path.exit
    if command.flags & Flag.INTERLEAVED.value:
        thread.page = (thread.page + 1) % state.bank_nodes.shape[2]
        target = state.bank_nodes[here.chip, here.noc, thread.page]
    ends = as_int64(thread.node), as_int64(target)
    inject(state, ends, command.kind, (number, as_int64(thread.command), route), size, thread.clock)
    thread.outstanding += not command.flags & Flag.POSTED.value
    return True


@inlined
def _multicast(state: State, number: int, route: int, size: int) -> bool:
    """Reserve a multicast's path, out and back. The data then runs down all branches in step."""
    thread, costs = state.threads[number], state.costs
    command, totals = state.commands[thread.command], state.totals[0]
    if thread.sent_at > thread.clock:
        thread.clock = thread.sent_at
        return False
    start = thread.clock
    if not thread.holds_path:
        depth, is_free = _reservation(state, number, route)
        start += 2 * costs.hop_cycles * depth
        if not is_free:
            totals.random = totals.random * 48271 % 2147483647
            thread.clock = start + 1 + costs.back_off_cycles * totals.random / 2147483647
            return False
    branches = state.branches[state.routes[route].first : state.routes[route].stop]
    for branch in branches:
        start = max(start, state.links[branch.link].left_at - costs.hop_cycles * branch.depth)
    thread.sent_at = start + command.grain + size / costs.write_bytes_per_cycle
    has_more = thread.times_done + 1 < command.times or thread.bytes_done + size < command.size
    thread.holds_path = has_more and command.flags & Flag.LINKED.value != 0
    for branch in branches:
        link, node = state.links[branch.link], as_int64(branch.link // PORTS)
        link.holder, link.held_until = number, np.inf if thread.holds_path else thread.sent_at
        link.left_at = thread.sent_at + costs.hop_cycles * branch.depth
        if branch.link % PORTS == EJECT:
            ends, ready = (node, as_int64(thread.node)), link.left_at + 2 * costs.ramp_cycles
            owner = number, as_int64(thread.command), route
            inject(state, ends, Kind.ACKNOWLEDGEMENT.value, owner, 0, ready)
            thread.outstanding += 1
            if command.semaphore != NONE:
                signal(state, branch.core, command.semaphore, amount_of(command, size), ready)
        elif branch.link % PORTS != INJECT and command.flags & Flag.COUNTED.value:
            totals.word_hops += (size + 3) // 4
    return True


@inlined
def _reservation(state: State, number: int, route: int) -> tuple[int, bool]:
    """The hops of a path that can be reserved, and whether that is all. Branches are by depth."""
    for branch in state.branches[state.routes[route].first : state.routes[route].stop]:
        link = state.links[branch.link]
        if link.holder != number and link.held_until > state.threads[number].clock:
            return branch.depth, False
    return state.branches[state.routes[route].stop - 1].depth, True
