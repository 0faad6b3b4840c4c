"""A core's tasks. One runs at a time, to its end; of those that are ready, the first declared."""

from emu.targets.common.intrinsics import lowest_bit
from emu.targets.common.jit import inlined
from emu.targets.wafer.cycle.queues import front
from emu.targets.wafer.cycle.records import NEVER, Mode, Record, State, Trigger, Wavelet
from emu.targets.wafer.instructions import TaskAction

IDLE_CAUSE = 2


@inlined
def signal(core: Record, action: int, task: int) -> None:
    if action == TaskAction.ACTIVATE:
        core.active |= 1 << task
    elif action == TaskAction.BLOCK:
        core.blocked |= 1 << task
    else:
        core.blocked &= ~(1 << task)


@inlined
def start_task(state: State, number: int, now: int) -> int:
    """Start a task if one is ready. If none is, returns when one will be."""
    core, soonest = state.cores[number], NEVER
    for index in range(core.tasks):
        due = NEVER if core.blocked >> index & 1 else _due(state, number, index, now)
        if due <= now:
            cause = state.frames[core.frame].cause if core.streams else IDLE_CAUSE
            core.waits[cause] += now - core.clock
            core.issue += state.engine[0].task_start
            core.began, core.clock = now, now + state.engine[0].task_start
            core.active &= ~(1 << index)
            core.task, core.pc = index, state.tasks[core.first_task + index].entry
            core.mode = Mode.RUNNING.value
            return NEVER
        soonest = min(soonest, due)
    return soonest


@inlined
def _due(state: State, number: int, index: int, now: int) -> int:
    """When a task can start. A wavelet starts it only if no microthread is reading its colour."""
    core = state.cores[number]
    task = state.tasks[core.first_task + index]
    if task.trigger == Trigger.LOCAL:
        return now if core.active >> index & 1 else NEVER
    inbox, running = state.inboxes[task.channel, number], core.streams
    is_data = front(state, inbox).kind == Wavelet.DATA
    if state.queues[inbox].count == 0 or is_data != (task.trigger == Trigger.DATA):
        return NEVER
    while running:
        if state.streams[number, lowest_bit(running)].inbox == inbox:
            return NEVER
        running &= running - 1
    return int(front(state, inbox).time)
