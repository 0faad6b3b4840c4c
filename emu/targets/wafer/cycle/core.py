"""A core's cycle: its streams, and then its instructions.

A vector operation takes effect when it is issued, and the core then sleeps until it ends. With no
stream open nothing outside can see the core, so it runs ahead of the engine's clock.
"""

from emu.targets.common.jit import inlined
from emu.targets.wafer.cycle.recording import trace
from emu.targets.wafer.cycle.records import NEVER, NONE, Fault, Mode, Opcode, Record, Span, State
from emu.targets.wafer.cycle.router import set_switch
from emu.targets.wafer.cycle.streams import advance_streams, free_thread, open_stream
from emu.targets.wafer.cycle.tasks import signal, start_task
from emu.targets.wafer.cycle.timing_wheel import wake
from emu.targets.wafer.cycle.vectors import compute, locate, read_element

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
    """Run the core. Returns when to go on, unless a stream or a wavelet decides that."""
    core, work_limit = state.cores[number], state.engine[0].work + _RUN_AHEAD
    while state.engine[0].fault == Fault.NONE or state.engine[0].fault_core != number:
        if core.mode == Mode.IDLE:
            soonest = start_task(state, number, now)
            if core.mode == Mode.IDLE:
                return soonest
        if core.mode != Mode.RUNNING:
            break
        opcode = state.code[core.pc].opcode
        if opcode == Opcode.WAIT and core.streams:
            break
        is_visible = opcode == Opcode.END or opcode == Opcode.REROUTE or opcode == Opcode.LOG
        if core.clock > now and (core.streams or is_visible or state.engine[0].work > work_limit):
            return int(core.clock)
        _execute(state, number, now)
    return NEVER


@inlined
def _execute(state: State, number: int, now: int) -> None:
    core = state.cores[number]
    pc, start = core.pc, core.clock
    instruction = state.code[pc]
    core.pc += 1
    if instruction.opcode == Opcode.WAIT:
        core.clock = max(start, now)
        core.waits[state.frames[core.frame].cause] += core.clock - start
    _charge(core, instruction)
    state.engine[0].work += 1 if state.engine[0].timing_only else 1 + instruction.size
    if instruction.opcode <= Opcode.STREAM:
        _issue(state, number, pc)
    elif instruction.opcode <= Opcode.END:
        _control_flow(state, number, pc, now)
    else:
        _host_operation(state, number, pc)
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
    thread = free_thread(state, number, pc) if instruction.opcode == Opcode.STREAM else 0
    if thread == NONE:
        return
    stream = state.streams[number, thread]
    stream.pc, stream.moved = pc, 0
    for index in range(1 + instruction.arity):
        stream.addresses[index] = locate(state, number, pc, index)
    if instruction.opcode == Opcode.STREAM:
        open_stream(state, number, thread)
    else:
        compute(state, number, stream, instruction.size, 0)
        state.cores[number].clock += instruction.arithmetic + instruction.copy


@inlined
def _control_flow(state: State, number: int, pc: int, now: int) -> None:
    core, instruction = state.cores[number], state.code[pc]
    opcode, a, b = instruction.opcode, instruction.a, instruction.b
    if opcode == Opcode.JUMP or (opcode == Opcode.JUMP_IF and (_read(state, number, pc) != 0) == b):
        core.pc = a
    elif opcode == Opcode.LOOP_START:
        state.counts[number, b] = a
    elif opcode == Opcode.LOOP_END:
        state.counts[number, b] -= 1
        if state.counts[number, b]:
            core.pc = a
    elif opcode == Opcode.SIGNAL:
        signal(core, a, b)
    elif opcode == Opcode.REROUTE:
        set_switch(state, state.routers[number], a, b)
        wake(state, 2 * number, now + 1)
    elif opcode == Opcode.END:
        trace(state, core, Span.TASK.value, core.first_task + core.task, 0, (core.began, now))
        core.mode = Mode.IDLE.value


@inlined
def _host_operation(state: State, number: int, pc: int) -> None:
    engine, core, instruction = state.engine[0], state.cores[number], state.code[pc]
    if instruction.opcode == Opcode.CALL:
        frame = state.frames[instruction.a]
        row = state.tile_info[frame.routine, 1, core.coordinates[1]]
        column = state.tile_info[frame.routine, 2, core.coordinates[2]]
        core.return_pc, core.frame = core.pc, instruction.a
        core.began, core.non_finite_pc = core.clock, NONE
        core.pc = state.entries[frame.first_entry + row.kind + column.kind]
    elif instruction.opcode == Opcode.RETURN:
        trace(state, core, Span.CALL.value, core.frame, 0, (core.began, core.clock))
        core.launches += state.frames[core.frame].counted
        core.pc, core.frame = core.return_pc, 0
    elif instruction.opcode == Opcode.HALT:
        core.mode = Mode.HALTED.value
    elif instruction.opcode == Opcode.SNAPSHOT:
        start = state.memory_starts[number]
        for word in range(start, start + instruction.size):
            state.memory[word + instruction.b] = state.memory[word + instruction.a]
    elif engine.first_core + number == 0:
        state.log[engine.logged, 0] = instruction.a
        state.log[engine.logged, 1] = _read(state, number, pc)
        engine.logged += 1


@inlined
def _read(state: State, number: int, pc: int) -> int:
    """Read an instruction's one operand, less its sign if it is a float."""
    operand = state.operands[state.code[pc].operands]
    code = read_element(state, number, pc, 0, locate(state, number, pc, 0), operand.wide)
    return int(code & operand.mask)
