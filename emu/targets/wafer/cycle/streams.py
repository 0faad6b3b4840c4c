"""Operations that send or receive, a wavelet at a time: the core's own, and its microthreads'.

Together, a core's streams give out wavelets at the rate of a link. They empty its queues at one a
cycle, or at that rate if it is higher.
"""

from emu.targets.common.intrinsics import lowest_bit
from emu.targets.common.jit import inlined
from emu.targets.wafer.cycle.queues import busy_until, credit_time, front, pop, push
from emu.targets.wafer.cycle.recording import fail, trace
from emu.targets.wafer.cycle.records import (
    FRACTION,
    NEVER,
    NONE,
    Fault,
    Mode,
    Record,
    Span,
    State,
    Wavelet,
)
from emu.targets.wafer.cycle.tasks import signal
from emu.targets.wafer.cycle.vectors import compute

MAX_MICROTHREADS = 62  # With the core's own thread, each is a bit of a signed 64-bit word.


@inlined
def free_thread(state: State, number: int, pc: int) -> int:
    """The thread for an instruction, or NONE after a fault."""
    core, instruction = state.cores[number], state.code[pc]
    running = core.streams
    while running:
        other_pc = state.streams[number, lowest_bit(running)].pc
        other = state.code[other_pc]
        if min(instruction.incoming, other.incoming) != NONE and (
            instruction.incoming == other.incoming or instruction.input_queue == other.input_queue
        ):
            fail(state, Fault.SHARED_INPUT, number, pc, other_pc, 0)
            return NONE
        if min(instruction.outgoing, other.outgoing) != NONE and (
            instruction.outgoing == other.outgoing or instruction.output_queue == other.output_queue
        ):
            fail(state, Fault.SHARED_OUTPUT, number, pc, other_pc, 0)
            return NONE
        running &= running - 1
    thread = lowest_bit(~(core.streams | 1)) if instruction.background else 0
    if thread >= state.streams.shape[1]:
        fail(state, Fault.NO_MICROTHREAD, number, pc, 0, 0)
        return NONE
    return thread


@inlined
def open_stream(state: State, number: int, thread: int) -> None:
    """Start a stream at the core's clock."""
    core, stream = state.cores[number], state.streams[number, thread]
    incoming, outgoing = state.code[stream.pc].incoming, state.code[stream.pc].outgoing
    stream.inbox = NONE if incoming == NONE else state.inboxes[incoming, number]
    stream.outbox = NONE if outgoing == NONE else state.outboxes[outgoing, number]
    stream.started, stream.next_at, stream.turn = core.clock, core.clock << FRACTION, 0
    core.streams |= 1 << thread
    if thread == 0:
        core.mode = Mode.STREAMING.value


@inlined
def advance_streams(state: State, number: int, now: int) -> int:
    """Serve the streams that are due, least recently served first. Returns when more will be."""
    core = state.cores[number]
    waiting, soonest = core.streams, NEVER
    while waiting:
        thread = _least_recently_served(state, number, waiting)
        stream = state.streams[number, thread]
        due = _due(state, core, stream)
        if due > now:
            soonest = min(soonest, due)
        elif stream.moved < state.code[stream.pc].size:
            _pass_wavelet(state, number, stream, now)
            continue
        else:
            _close(state, core, stream, thread, now)
        waiting &= ~(1 << thread)
    return soonest


@inlined
def _least_recently_served(state: State, number: int, waiting: int) -> int:
    chosen = lowest_bit(waiting)
    waiting &= waiting - 1
    while waiting:
        if state.streams[number, lowest_bit(waiting)].turn < state.streams[number, chosen].turn:
            chosen = lowest_bit(waiting)
        waiting &= waiting - 1
    return chosen


@inlined
def _due(state: State, core: Record, stream: Record) -> int:
    instruction = state.code[stream.pc]
    if stream.moved == instruction.size:
        return int(-(-stream.next_at >> FRACTION))
    due: int = stream.next_at >> FRACTION
    if stream.inbox != NONE:
        slot = front(state, stream.inbox)
        is_wanted = (slot.kind == Wavelet.DATA) == (instruction.wavelet == Wavelet.DATA)
        if state.queues[stream.inbox].count == 0 or not is_wanted:
            return NEVER
        due = max(due, slot.time + instruction.relay, core.receive_at >> FRACTION)
    if stream.outbox != NONE:
        due = max(due, credit_time(state, stream.outbox), core.send_at >> FRACTION)
    return due


@inlined
def _pass_wavelet(state: State, number: int, stream: Record, now: int) -> None:
    engine, core, instruction = state.engine[0], state.cores[number], state.code[stream.pc]
    ready = supplied = stream.next_at >> FRACTION
    word = 0
    if stream.inbox != NONE:
        slot = front(state, stream.inbox)
        word = int(slot.word)
        supplied = now if stream.outbox == NONE else max(ready, slot.time + instruction.relay)
        pop(state, stream.inbox, now)
        core.receive_at = busy_until(core.receive_at, now, min(engine.word_time, 1 << FRACTION))
    count = min(instruction.per_wavelet, instruction.size - stream.moved)
    word = compute(state, number, stream, count, word)
    if stream.outbox != NONE:
        push(state, stream.outbox, now + engine.ramp, word, instruction.wavelet)
        core.send_at = busy_until(core.send_at, now, engine.word_time)
    core.receive_stall += supplied - ready
    core.send_stall += now - supplied
    core.turn += 1
    stream.turn, stream.next_at = core.turn, busy_until(stream.next_at, now, instruction.interval)


@inlined
def _close(state: State, core: Record, stream: Record, thread: int, now: int) -> None:
    instruction = state.code[stream.pc]
    core.streams &= ~(1 << thread)
    trace(state, core, Span.INSTRUCTION.value, stream.pc, thread, (stream.started, now))
    if thread == 0:
        working = instruction.arithmetic + instruction.copy
        core.waits[state.frames[core.frame].cause] += now - core.clock - working
        core.clock, core.mode = now, Mode.RUNNING.value
        return
    if instruction.b != NONE:
        signal(core, instruction.a, instruction.b)
    if core.mode == Mode.IDLE:
        core.waits[state.frames[core.frame].cause] += now - core.clock
        core.clock = now
