"""A core's cycle: its streams, and then its instructions.

A vector operation takes effect when it is issued, and the core then sleeps until it ends. With no
stream open nothing outside can see the core, so it runs ahead of the engine's clock.
"""

from emu.targets.common.jit import inlined
from emu.targets.wafer.cycle.agenda import wake
from emu.targets.wafer.cycle.records import NEVER, NONE, Code, Fault, Mode, Record, Span, State
from emu.targets.wafer.cycle.reports import trace
from emu.targets.wafer.cycle.router import set_switch
from emu.targets.wafer.cycle.streams import advance_streams, free_thread, open_stream
from emu.targets.wafer.cycle.tasks import signal, start_task
from emu.targets.wafer.cycle.vectors import compute, locate, read_cell

_RUN_AHEAD = 8192  # Instructions and computed elements, so that even an endless loop gives way.


@inlined
def visit_core(state: State, number: int, now: int) -> None:
    core = state.cores[number]
    while True:
        soonest, streams = advance_streams(state, number, now), core.streams
        soonest = min(soonest, _run(state, number, now))
        if core.streams == streams:
            break
    wake(state, 2 * number + 1, soonest)


@inlined
def _run(state: State, number: int, now: int) -> int:
    """Returns when to go on, unless a stream or a wavelet decides that."""
    core, enough = state.cores[number], state.engine[0].effort + _RUN_AHEAD
    while state.engine[0].fault == Fault.NONE or state.engine[0].fault_core != number:
        if core.mode == Mode.IDLE:
            soonest = start_task(state, number, now)
            if core.mode == Mode.IDLE:
                return soonest
        if core.mode != Mode.RUNNING:
            break
        code = state.code[core.pc].code
        if code == Code.WAIT and core.streams:
            break
        is_seen = code == Code.END or code == Code.REROUTE or code == Code.NOTE
        if core.clock > now and (core.streams or is_seen or state.engine[0].effort > enough):
            return int(core.clock)
        _execute(state, number, now)
    return NEVER


@inlined
def _execute(state: State, number: int, now: int) -> None:
    core = state.cores[number]
    pc, start = core.pc, core.clock
    instruction = state.code[pc]
    core.pc += 1
    if instruction.code == Code.WAIT:
        core.clock = max(start, now)
        core.waits[state.frames[core.frame].cause] += core.clock - start
    _charge(core, instruction)
    state.engine[0].effort += 1 if state.engine[0].blank else 1 + instruction.size
    if instruction.code <= Code.STREAM:
        _issue(state, number, pc)
    elif instruction.code <= Code.END:
        _steer(state, number, pc, now)
    else:
        _drive(state, number, pc)
    trace(state, core, Span.INSTRUCTION.value, pc, 0, (start, core.clock))


@inlined
def _charge(core: Record, instruction: Record) -> None:
    core.clock += instruction.issue
    core.issue += instruction.issue
    core.arithmetic += instruction.arithmetic
    core.background_arithmetic += instruction.background_arithmetic
    core.copy += instruction.copy
    core.flops += instruction.flops
    core.operations += instruction.operations
    core.bytes += instruction.bytes
    core.words_sent += instruction.words_sent


@inlined
def _issue(state: State, number: int, pc: int) -> None:
    instruction = state.code[pc]
    thread = free_thread(state, number, pc) if instruction.code == Code.STREAM else 0
    if thread == NONE:
        return
    work = state.streams[number, thread]
    work.pc, work.moved = pc, 0
    for place in range(1 + instruction.arity):
        work.addresses[place] = locate(state, number, pc, place)
    if instruction.code == Code.STREAM:
        open_stream(state, number, thread)
    else:
        compute(state, number, work, instruction.size, 0)
        state.cores[number].clock += instruction.arithmetic + instruction.copy


@inlined
def _steer(state: State, number: int, pc: int, now: int) -> None:
    core, instruction = state.cores[number], state.code[pc]
    code, a, b = instruction.code, instruction.a, instruction.b
    if code == Code.JUMP or (code == Code.JUMP_IF and (_cell(state, number, pc) != 0) == b):
        core.pc = a
    elif code == Code.COUNT:
        state.counts[number, b] = a
    elif code == Code.AGAIN:
        state.counts[number, b] -= 1
        if state.counts[number, b]:
            core.pc = a
    elif code == Code.SIGNAL:
        signal(core, a, b)
    elif code == Code.REROUTE:
        set_switch(state, state.routers[number], a, b)
        wake(state, 2 * number, now + 1)
    elif code == Code.END:
        trace(state, core, Span.TASK.value, core.first_task + core.task, 0, (core.began, now))
        core.mode = Mode.IDLE.value


@inlined
def _drive(state: State, number: int, pc: int) -> None:
    engine, core, instruction = state.engine[0], state.cores[number], state.code[pc]
    if instruction.code == Code.CALL:
        frame = state.frames[instruction.a]
        row = state.places[frame.routine, 1, core.place[1]]
        column = state.places[frame.routine, 2, core.place[2]]
        core.back, core.frame, core.began, core.culprit = core.pc, instruction.a, core.clock, NONE
        core.pc = state.entries[frame.first_entry + row.kind + column.kind]
    elif instruction.code == Code.RETURN:
        trace(state, core, Span.CALL.value, core.frame, 0, (core.began, core.clock))
        core.launches += state.frames[core.frame].counted
        core.pc, core.frame = core.back, 0
    elif instruction.code == Code.HALT:
        core.mode = Mode.HALTED.value
    elif instruction.code == Code.KEEP:
        start = state.memory_starts[number]
        for word in range(start, start + instruction.size):
            state.memory[word + instruction.b] = state.memory[word + instruction.a]
    elif engine.first_core + number == 0:
        state.notes[engine.notes, 0] = instruction.a
        state.notes[engine.notes, 1] = _cell(state, number, pc)
        engine.notes += 1


@inlined
def _cell(state: State, number: int, pc: int) -> int:
    """An instruction's one operand, less its sign if it is a float."""
    operand = state.operands[state.code[pc].operands]
    code = read_cell(state, number, pc, 0, locate(state, number, pc, 0), operand.wide)
    return int(code & operand.mask)
