"""Steps a kernel's thread through its commands."""

from emu.targets.common.jit import inlined
from emu.targets.tensix.noc.commands import COMPUTE, THREADS
from emu.targets.tensix.noc.data_movement import move
from emu.targets.tensix.noc.events import schedule, signal
from emu.targets.tensix.noc.state import NONE, Flag, Kind, State


@inlined
def advance(state: State, number: int, now: float) -> None:
    """Run a thread until time must pass. It then waits to be woken, or schedules its next event."""
    thread = state.threads[number]
    thread.clock = now
    while thread.clock == now and not thread.is_waiting:
        if state.commands[thread.command].kind == Kind.END.value:
            thread.position += 1
            if thread.position == len(state.sequence):
                return
            thread.command = state.entries[state.sequence[thread.position], number]
        elif _perform(state, number):
            _record(state, number)
            thread.command, thread.began = thread.command + 1, thread.clock
    if not thread.is_waiting:
        schedule(state, len(state.links) + number, thread.clock)


@inlined
def _perform(state: State, number: int) -> bool:
    """Work on a thread's current command, and return whether it is finished."""
    thread, core = state.threads[number], number // THREADS
    command = state.commands[thread.command]
    if command.kind == Kind.DELAY.value:
        thread.clock += command.cycles
    elif command.kind == Kind.SIGNAL.value:
        signal(state, core, command.semaphore, command.amount, thread.clock)
    elif command.kind == Kind.AWAIT.value:
        semaphore = state.semaphores[core, command.semaphore]
        thread.is_waiting = semaphore.count < command.amount
        if not thread.is_waiting:
            if command.flags & Flag.TAKES.value:
                semaphore.count -= command.amount
            thread.clock = max(thread.clock, semaphore.time)
            if number % THREADS == COMPUTE:
                state.waits[command.cause] += thread.clock - thread.began
    elif command.kind == Kind.BARRIER.value:
        thread.is_waiting = thread.outstanding > 0
        if not thread.is_waiting:
            thread.clock = max(thread.clock, thread.answered_at) + state.costs.barrier_cycles
    else:
        return move(state, number)
    return not thread.is_waiting


@inlined
def _record(state: State, number: int) -> None:
    thread = state.threads[number]
    has_room = thread.trace != NONE and thread.spans < state.spans.shape[1]
    if has_room and thread.clock > thread.began:
        span = state.spans[thread.trace, thread.spans]
        span.command, span.start, span.end = thread.command, thread.began, thread.clock
        thread.spans += 1
