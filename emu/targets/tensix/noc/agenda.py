"""Events in the order of their times: a binary heap. And what wakes links and threads."""

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.commands import THREADS
from emu.targets.tensix.noc.records import Kind, State


@inlined
def schedule(state: State, subject: int, time: float) -> None:
    events, place = state.events, state.totals[0].events
    state.totals[0].events += 1
    while place and events[(place - 1) // 2].time > time:
        events[place] = events[(place - 1) // 2]
        place = (place - 1) // 2
    events[place].time, events[place].subject = time, subject


@inlined
def next_event(state: State) -> tuple[int, float]:
    events = state.events
    subject, time = events[0].subject, events[0].time
    state.totals[0].events -= 1
    last, place, child = state.totals[0].events, 0, 1
    while child < last:
        child += child + 1 < last and events[child + 1].time < events[child].time
        if events[child].time >= events[last].time:
            break
        events[place] = events[child]
        place, child = child, 2 * child + 1
    events[place] = events[last]
    return subject, time


@inlined
def wake_link(state: State, number: int, time: float) -> None:
    """Only its earliest event counts."""
    link = state.links[number]
    time = max(time, link.free_at)
    if time < link.due:
        link.due = time
        schedule(state, number, time)


@inlined
def wake_thread(state: State, number: int, time: float) -> None:
    """It looks again at what it waits for, so a needless call is harmless."""
    if state.threads[number].is_waiting:
        state.threads[number].is_waiting = False
        schedule(state, len(state.links) + number, max(time, state.threads[number].clock))


@inlined
def signal(state: State, core: int, number: int, amount: int, time: float) -> None:
    semaphore = state.semaphores[core, number]
    semaphore.count, semaphore.time = semaphore.count + amount, max(semaphore.time, time)
    for thread in range(THREADS * core, THREADS * (core + 1)):
        command = state.commands[state.threads[thread].command]
        is_concerned = command.kind == Kind.AWAIT.value and command.semaphore == number
        if is_concerned and semaphore.count >= command.amount:
            wake_thread(state, thread, semaphore.time)
