"""The values of a vector operation: operands from a core's memory, and results back to it."""

from emu.targets.common.intrinsics import call_address
from emu.targets.common.jit import inlined
from emu.targets.wafer.cycle.recording import fail
from emu.targets.wafer.cycle.records import NONE, RESULT, Fault, Record, Source, State


@inlined
def read_element(state: State, number: int, pc: int, slot: int, address: int, wide: bool) -> int:
    """One element's code. `slot` says which operand reads it, for a fault."""
    word = state.memory_starts[number] + address
    if not state.written[word]:
        fail(state, Fault.UNWRITTEN, number, pc, slot, address)
    low = int(state.memory[word])
    return low | int(state.memory[word + 1]) << 16 if wide else low


@inlined
def write_element(state: State, number: int, address: int, code: int, wide: bool) -> None:
    word = state.memory_starts[number] + address
    state.memory[word], state.written[word] = code, True
    if wide:
        state.memory[word + 1] = code >> 16


@inlined
def locate(state: State, number: int, pc: int, slot: int) -> int:
    """The address of an operand's first element, as it is when the instruction is issued."""
    operand, frame = state.operands[state.code[pc].operands + slot], state.cores[number].frame
    address = int(state.frame_words[frame, operand.base] + operand.offset)
    if operand.pitch == 0 or state.engine[0].timing_only:
        return address
    scalar = state.frame_words[frame, operand.index_base] + operand.index_offset
    index = (read_element(state, number, pc, slot, scalar, True) ^ 1 << 31) - (1 << 31)
    if not operand.least <= index <= operand.most:
        fail(state, Fault.OUT_OF_BOUNDS, number, pc, slot, index)
        index = operand.least
    return int(address + index * operand.pitch)


@inlined
def compute(state: State, number: int, stream: Record, count: int, wavelet: int) -> int:
    """Compute a stream's next `count` elements. Fabric operands take and return a wavelet."""
    instruction, outgoing = state.code[stream.pc], 0
    stride = instruction.chunk
    for done in range(0, 0 if state.engine[0].timing_only else count, stride):
        first, length = stream.moved + done, min(stride, count - done)
        for slot in range(1, 1 + instruction.arity):
            received = wavelet >> 16 * done if done < 2 else 0
            _fetch(state, number, stream, slot, (first, length), received)
        row = 0
        if instruction.function:
            if instruction.draws:
                _key_randomness(state, number, instruction, first, length)
            state.call[0] = length
            call_address(instruction.function, state.call.ctypes.data)
            row = RESULT
        if instruction.tracked:
            _track_non_finite(state, number, stream.pc, row, length)
        if state.operands[instruction.operands].source == Source.MEMORY:
            _store(state, number, stream, row, (first, length))
        else:
            for n in range(length):
                outgoing |= int(state.staging[row, n]) << 16 * (done + n)
    stream.moved += count
    return outgoing


@inlined
def _start(shape: Record, first: int) -> tuple[int, int, int]:
    height, width = shape[1], shape[2]
    if first < width:
        return 0, 0, first
    return first // width // height, first // width % height, first % width


@inlined
def _following(shape: Record, point: tuple[int, int, int]) -> tuple[int, int, int]:
    z, y, x = point
    if x + 1 < shape[2]:
        return z, y, x + 1
    return (z, y + 1, 0) if y + 1 < shape[1] else (z + 1, 0, 0)


@inlined
def _address(operand: Record, first: int, point: tuple[int, int, int]) -> int:
    strides = operand.strides
    return int(first + point[0] * strides[0] + point[1] * strides[1] + point[2] * strides[2])


@inlined
def _fetch(
    state: State, number: int, stream: Record, slot: int, part: tuple[int, int], wavelet: int
) -> None:
    instruction, core = state.code[stream.pc], state.cores[number]
    operand = state.operands[instruction.operands + slot]
    point = _start(instruction.shape, part[0])
    for n in range(part[1]):
        if operand.source == Source.MEMORY:
            address = _address(operand, stream.addresses[slot], point)
            code = read_element(state, number, stream.pc, slot, address, operand.wide)
        elif operand.source == Source.FABRIC:
            code = wavelet if operand.wide else wavelet >> 16 * n & 0xFFFF
        elif operand.source == Source.ARGUMENT:
            code = int(state.frame_words[core.frame, operand.value])
        elif operand.source == Source.COORDINATE:
            code = core.tile[operand.value]
        elif operand.source == Source.INDEX:
            axis = operand.value
            wraps = state.frames[core.frame].periodic[axis]
            code = _index(state, number, instruction, axis, point[axis], wraps)
        else:
            code = operand.value
        state.staging[slot - 1, n] = code
        point = _following(instruction.shape, point)


@inlined
def _store(state: State, number: int, stream: Record, row: int, part: tuple[int, int]) -> None:
    instruction = state.code[stream.pc]
    target, point = state.operands[instruction.operands], _start(instruction.shape, part[0])
    for n in range(part[1]):
        address, code = _address(target, stream.addresses[0], point), state.staging[row, n]
        write_element(state, number, address, code, target.wide)
        point = _following(instruction.shape, point)


@inlined
def _index(state: State, number: int, instruction: Record, axis: int, at: int, wraps: bool) -> int:
    core = state.cores[number]
    frame = state.frames[core.frame]
    origin = state.tile_info[frame.routine, axis, core.coordinates[axis]].origin
    index = origin + instruction.corner[axis] + at
    if instruction.slide != NONE and instruction.slide_axis == axis:
        slide = state.operands[instruction.slide]
        address = state.frame_words[core.frame, slide.base] + slide.offset
        word = state.memory_starts[number] + address
        index += int(state.memory[word]) | int(state.memory[word + 1]) << 16
    return int(index % frame.grid[axis] if wraps else index)


@inlined
def _key_randomness(state: State, number: int, instruction: Record, first: int, count: int) -> None:
    """Key random numbers: in a plan on the grid point, by hand on the core's count of draws."""
    core, point = state.cores[number], _start(instruction.counted, first)
    state.call[1], state.call[2] = core.launches, instruction.node
    for n in range(count):
        position = 0
        if instruction.has_corner:
            for axis in range(3):
                index = _index(state, number, instruction, axis, point[axis], True)
                position = position * state.frames[core.frame].grid[axis] + index
        elif core.tasks:
            position = (state.engine[0].first_core + number << 40) + core.draws
            core.draws += 1
        state.positions[n] = position
        point = _following(instruction.counted, point)


@inlined
def _track_non_finite(state: State, number: int, pc: int, row: int, count: int) -> None:
    """Remember where an infinity or a NaN arises, and stop if one reaches a result."""
    instruction, core = state.code[pc], state.cores[number]
    target = state.operands[instruction.operands]
    for n in range(count):
        if state.staging[row, n] & target.mask <= target.largest:
            continue
        inherited = False
        for slot in range(instruction.arity):
            operand = state.operands[instruction.operands + 1 + slot]
            is_data = operand.source == Source.MEMORY or operand.source == Source.FABRIC
            inherited |= is_data and state.staging[slot, n] & operand.mask > operand.largest
        if not inherited:
            core.non_finite_pc = pc
        if instruction.checked:
            fail(state, Fault.NON_FINITE, number, pc, core.non_finite_pc, core.frame)
