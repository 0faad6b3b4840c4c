"""Bounded queues of wavelets.

A wavelet arrives at least a cycle after it is pushed, and its slot is free a cycle after it is
popped. So the order of visits within a cycle does not matter, and nor does a cut between ranks:
there both keep a copy of the queue, and tell each other of changes by message.
"""

from emu.targets.common.jit import inlined
from emu.targets.wafer.cycle.records import FRACTION, NEVER, Record, Remote, State, Wavelet
from emu.targets.wafer.cycle.timing_wheel import wake


@inlined
def front(state: State, number: int) -> Record:
    queue = state.queues[number]
    return state.slots[queue.start + queue.head]


@inlined
def credit_time(state: State, number: int) -> int:
    queue = state.queues[number]
    return NEVER if queue.count == queue.capacity else int(_back(state, queue).time)


@inlined
def push(state: State, number: int, time: int, word: int, kind: int) -> None:
    queue = state.queues[number]
    slot = _back(state, queue)
    slot.time, slot.word, slot.kind = time, word, kind
    queue.count += 1
    if queue.remote == Remote.CONSUMER:
        _post_message(state, number, time, word, kind)
    elif queue.count == 1:
        if queue.consumer & 1 == 0:
            state.routers[queue.consumer >> 1].active |= 1 << queue.bit
        wake(state, queue.consumer, time)


@inlined
def pop(state: State, number: int, now: int) -> None:
    queue = state.queues[number]
    front(state, number).time = now + 1
    if queue.remote == Remote.PRODUCER:
        _post_message(state, number, now + 1, 0, Wavelet.CREDIT.value)
    elif queue.count == queue.capacity:
        wake(state, queue.producer, now + 1)
    queue.count -= 1
    queue.head = 0 if queue.head + 1 == queue.capacity else queue.head + 1


@inlined
def busy_until(free_at: int, now: int, duration: int) -> int:
    """When a resource that is free within this cycle is free again, in fractions of a cycle."""
    return max(free_at, now << FRACTION) + duration


@inlined
def _back(state: State, queue: Record) -> Record:
    index = queue.head + queue.count
    return state.slots[queue.start + (index - queue.capacity if index >= queue.capacity else index)]


@inlined
def _post_message(state: State, number: int, time: int, word: int, kind: int) -> None:
    message = state.messages[state.engine[0].messages]
    message.queue, message.time, message.word, message.kind = number, time, word, kind
    state.engine[0].messages += 1
