"""Events in the order of their cycles: a radix heap (Ahuja et al., 1990) of linked lists."""

from emu.targets.common.intrinsics import bit_length
from emu.targets.common.jit import inlined
from emu.targets.timer.model import NONE
from emu.targets.timer.state import BUCKETS, State


@inlined
def schedule(state: State, number: int, time: float) -> None:
    """Queue an event. Bucket k holds those whose cycle first differs from now in bit k - 1."""
    event, now = state.events[number], state.queue[0].now
    event.time = time
    bucket = bit_length(max(int(event.time), now) ^ now)
    event.next, state.buckets[bucket] = state.buckets[bucket], number


@inlined
def next_event(state: State) -> int:
    buckets, events = state.buckets, state.events
    if buckets[0] == NONE:
        bucket = 1
        while bucket < BUCKETS and buckets[bucket] == NONE:
            bucket += 1
        if bucket == BUCKETS:
            return NONE
        first, buckets[bucket] = buckets[bucket], NONE
        number, least = first, events[first].time
        while number != NONE:
            number, least = events[number].next, min(least, events[number].time)
        state.queue[0].now = int(least)
        while first != NONE:
            number, first = first, events[first].next
            schedule(state, number, events[number].time)
    number = buckets[0]
    buckets[0] = events[number].next
    return int(number)


@inlined
def new_event(state: State) -> int:
    queue = state.queue[0]
    if queue.free == NONE:
        queue.used += 1
        return int(queue.used - 1)
    number = queue.free
    queue.free = state.events[number].next
    return int(number)


@inlined
def copy_event(state: State, number: int) -> int:
    copy = new_event(state)
    state.events[copy] = state.events[number]
    return copy


@inlined
def free_event(state: State, number: int) -> None:
    state.events[number].next, state.queue[0].free = state.queue[0].free, number
