"""A router's cycle.

A wavelet leaves by all its ports at once, when each is free and has room behind it. Lanes that want
the same port take turns: the one that was served longest ago goes first.
"""

from emu.targets.common.intrinsics import lowest_bit
from emu.targets.common.jit import inlined
from emu.targets.wafer.cycle.queues import busy_until, credit_time, front, pop, push
from emu.targets.wafer.cycle.records import FRACTION, NEVER, RAMP, Record, State, Wavelet
from emu.targets.wafer.cycle.timing_wheel import wake


@inlined
def visit_router(state: State, number: int, now: int) -> None:
    router = state.routers[number]
    waiting, soonest = router.active, NEVER
    while waiting:
        lane = _least_recently_served(state, router, waiting)
        due = _due(state, router, lane)
        if due <= now:
            if _forward(state, router, lane, now):
                soonest = now + 1
            if state.queues[lane].count:
                continue
            router.active &= ~(1 << (lane - router.first))
        else:
            soonest = min(soonest, due)
        waiting &= ~(1 << (lane - router.first))
    wake(state, 2 * number, soonest)


@inlined
def set_switch(state: State, router: Record, colour: int, position: int) -> None:
    for number in range(router.first, router.first + router.lanes):
        if state.queues[number].colour == colour:
            state.queues[number].position = position


@inlined
def _least_recently_served(state: State, router: Record, waiting: int) -> int:
    chosen: int = router.first + lowest_bit(waiting)
    waiting &= waiting - 1
    while waiting:
        lane = router.first + lowest_bit(waiting)
        if state.queues[lane].turn < state.queues[chosen].turn:
            chosen = lane
        waiting &= waiting - 1
    return chosen


@inlined
def _exits(state: State, number: int) -> int:
    """A core is given only the control wavelets that it has a task for."""
    lane = state.queues[number]
    exits = int(lane.exits[lane.position])
    is_control = front(state, number).kind != Wavelet.DATA
    if is_control and exits >> RAMP and not state.queues[lane.targets[RAMP]].takes_control:
        return exits & ~(1 << RAMP)
    return exits


@inlined
def _due(state: State, router: Record, number: int) -> int:
    lane, exits = state.queues[number], _exits(state, number)
    if lane.exits[lane.position] == 0 or exits & router.cut:
        return NEVER
    due: int = front(state, number).time
    while exits:
        port = lowest_bit(exits)
        due = max(due, router.free_at[port] >> FRACTION, credit_time(state, lane.targets[port]))
        exits &= exits - 1
    return due


@inlined
def _forward(state: State, router: Record, number: int, now: int) -> bool:
    """Forward a lane's first wavelet. Returns whether the switch has moved."""
    lane, slot = state.queues[number], front(state, number)
    exits, kind = _exits(state, number), slot.kind
    while exits:
        port, word = lowest_bit(exits), int(slot.word)
        if router.words[port] == router.flip_word and port == router.flip_port:
            word ^= 1 << router.flip_bit
        link = state.links[router.links[port]]
        push(state, lane.targets[port], now + link.cycles, word, kind)
        router.free_at[port] = busy_until(router.free_at[port], now, link.word_time)
        router.words[port] += 1
        router.delay[port] += now - slot.time
        exits &= exits - 1
    pop(state, number, now)
    router.turn += 1
    lane.turn = router.turn
    if kind != Wavelet.ADVANCE or not (lane.ring or lane.position + 1 < lane.positions):
        return False
    set_switch(state, router, lane.colour, (lane.position + 1) % lane.positions)
    return True
