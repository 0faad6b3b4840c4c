"""The event queue, a binary heap by time, and the functions that wake links and threads."""

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.commands import THREADS
from emu.targets.tensix.noc.state import Kind, State


@inlined
def schedule(state: State, subject: int, time: float) -> None:
    events, index = state.events, state.totals[0].events
    state.totals[0].events += 1
    while index and events[(index - 1) // 2].time > time:
        events[index] = events[(index - 1) // 2]
        index = (index - 1) // 2
    events[index].time, events[index].subject = time, subject


@inlined
def next_event(state: State) -> tuple[int, float]:
    events = state.events
    subject, time = events[0].subject, events[0].time
    state.totals[0].events -= 1
    last, index, child = state.totals[0].events, 0, 1
    while child < last:
        child += child + 1 < last and events[child + 1].time < events[child].time
        if events[child].time >= events[last].time:
            break
        events[index] = events[child]
        index, child = child, 2 * child + 1
    events[index] = events[last]
    return subject, time


@inlined
def wake_link(state: State, number: int, time: float) -> None:
    """Schedule a link's arbitration. Only the link's earliest event counts."""
    link = state.links[number]
    time = max(time, link.free_at)
    if time < link.due:
        link.due = time
        schedule(state, number, time)


@inlined
def wake_thread(state: State, number: int, time: float) -> None:
    """Schedule a waiting thread. It checks its condition again, so a needless call is harmless."""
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
