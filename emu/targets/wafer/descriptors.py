"""Register allocation for descriptors, whose loading takes most of the time on a small tile.

A kernel in a loop keeps its most used descriptors in registers of its own, which are loaded before
the loop. The others take turns in a few working registers. A very short vector goes element by
element instead, since a single number needs no descriptor.
"""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from emu.machines.schema import WaferParameters
from emu.plan.memory import MemoryMap
from emu.plan.steps import UNIT, Buffer, View
from emu.targets.wafer.costs import cost
from emu.targets.wafer.instructions import (
    WAVELET_BYTES,
    AnyInstruction,
    CountedLoop,
    FabricDsd,
    Instruction,
    Operand,
    Preload,
    element_bytes,
)
from precision.kernel.graph import Triple, moved, triple

Code = tuple[AnyInstruction, ...]

_WORKING_SHARE = 4  # One register in so many is a working one.
_MOST_UNROLLED = 6
_MOST_UNROLLED_CODE = 256  # A kernel of more instructions is not unrolled: it would fill the core.
_REUSED = 3  # A descriptor with so many uses is taken to be worth its register.


def loop_registers(parameters: WaferParameters) -> int:
    """How many registers a loop's kernels may keep. The working ones are numbered after them."""
    count = parameters.descriptor_registers.value
    return count - count // _WORKING_SHARE


def with_registers(
    code: Code, scratch: MemoryMap[Buffer], own: range, parameters: WaferParameters
) -> tuple[Code, tuple[Preload, ...]]:
    """The code with its registers, and the instructions that load the routine's `own` ones."""
    allocator = _Allocator(scratch, parameters)
    if len(code) <= _MOST_UNROLLED_CODE:
        code = allocator.unrolled(code, len(own))
    allocator.assigned(code, {})
    most_loaded = [key for key, _ in allocator.loads.most_common(len(own))]
    kept = dict(zip(most_loaded, own, strict=False))
    setup = tuple(Preload(register, allocator.described[key]) for key, register in kept.items())
    return allocator.assigned(code, kept), setup


class _Allocator:
    def __init__(self, scratch: MemoryMap[Buffer], parameters: WaferParameters) -> None:
        self._addresses, self._parameters = scratch.addresses, parameters
        self._working = range(loop_registers(parameters), parameters.descriptor_registers.value)
        self.loads = Counter[Hashable]()
        self.described: dict[Hashable, View | FabricDsd] = {}

    def unrolled(self, code: Code, kept: int) -> Code:
        """Take apart the short vectors that are quicker so."""
        vectors = {n: self._keys(x) for n, x in enumerate(code) if isinstance(x, Instruction)}
        uses = Counter(key for keys in vectors.values() for key in set(keys) if key)
        parts: list[AnyInstruction] = []
        for number, whole in enumerate(code):
            if isinstance(whole, Instruction) and _can_unroll(whole):
                keys = [key for key in vectors[number] if key]
                cold = {key for key in keys if uses[key] < _REUSED} if len(uses) > kept else set()
                warm = replace(whole, kept=len(keys) - len(cold))
                one = next(_elements(whole))
                one = replace(one, kept=bool(one.incoming or one.outgoing))
                if whole.size * self._cycles(one) < self._cycles(warm):
                    parts += _elements(whole)
                    continue
            parts.append(whole)
        return tuple(parts)

    def assigned(self, code: Sequence[AnyInstruction], kept: dict[Hashable, int]) -> Code:
        """Give each descriptor its `kept` register, or the working one used longest ago."""
        held, result = OrderedDict[Hashable, int](), list[AnyInstruction]()
        for item in code:
            if isinstance(item, CountedLoop):
                item, held = replace(item, body=self.assigned(item.body, kept)), OrderedDict()
            elif isinstance(item, Instruction):
                keys = self._keys(item)
                # A microthread would hold a working register for longer than its instruction.
                has_room = len(self._working) >= len(keys) and not item.background
                registers, found = list[int | None](), 0
                for key, operand in zip(keys, (item.target, *item.operands), strict=True):
                    if key in kept or (has_room and key in held):
                        found += 1
                    elif key and isinstance(operand, View | FabricDsd):
                        self.loads[key], self.described[key] = self.loads[key] + 1, operand
                        if has_room:
                            is_full = len(held) == len(self._working)
                            held[key] = (
                                held.popitem(False)[1] if is_full else self._working[len(held)]
                            )
                    if key in held:
                        held.move_to_end(key)
                    registers.append(kept.get(key, held.get(key) if has_room else None))
                item = replace(item, kept=found, registers=tuple(registers))
            result.append(item)
        return tuple(result)

    def _cycles(self, instruction: Instruction) -> int:
        return cost(instruction, self._parameters).cycles

    def _keys(self, instruction: Instruction) -> list[Hashable]:
        """What a register must hold for the target and each operand; None if it needs none."""
        operands = instruction.target, *instruction.operands
        return [self._key(instruction, n > 0, operand) for n, operand in enumerate(operands)]

    def _key(self, instruction: Instruction, is_read: bool, operand: Operand) -> Hashable:
        if not instruction.is_described(operand):
            return None
        if not isinstance(operand, View):
            return operand, is_read, instruction.wavelets
        if operand.index is not None:
            return None
        buffer, size = operand.buffer, element_bytes(operand.buffer.format)
        address = self._addresses.get(buffer, 0) + size * operand.offset
        axes = [axis for axis in zip(operand.shape, operand.strides, strict=True) if axis[0] > 1]
        return buffer.argument, address, size, *axes


def _can_unroll(instruction: Instruction) -> bool:
    is_narrow = element_bytes(instruction.fabric_format) < WAVELET_BYTES
    is_paired = is_narrow and bool(instruction.incoming or instruction.outgoing)
    is_plain = not (instruction.background or instruction.index_scalars or is_paired)
    return is_plain and 1 < instruction.size <= _MOST_UNROLLED


def _elements(whole: Instruction) -> Iterator[Instruction]:
    def element(operand: Operand, at: Triple) -> Operand:
        if not isinstance(operand, View):
            return operand
        offset = operand.offset + sum(map(int.__mul__, at, operand.strides))
        return View(operand.buffer, offset, UNIT, operand.strides)

    for at in map(triple, product(*map(range, whole.shape))):
        target, *operands = (element(operand, at) for operand in (whole.target, *whole.operands))
        assert isinstance(target, View | FabricDsd)
        place = whole.place
        if place and place.corner:
            place = replace(place, corner=moved(place.corner, at))
        yield replace(whole, target=target, operands=tuple(operands), shape=UNIT, place=place)
