"""From a routine to a program on every core, within a core's queues and microthreads."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.core_roles import core_roles, steps_at
from emu.plan.kernels import KernelRoutine
from emu.plan.loops import Loop
from emu.plan.memory import LiveRanges, MemoryMap, allocate
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import Routine, SetupRoutine
from emu.plan.steps import AnyStep, Branch, Buffer, Immediate, Step, View, Wait, exchanges
from emu.targets.common.family import Programs
from emu.targets.wafer.descriptors import with_registers
from emu.targets.wafer.fabric import host_queues
from emu.targets.wafer.fabric_operands import with_fabric_operands
from emu.targets.wafer.instructions import (
    AnyInstruction,
    CountedLoop,
    FabricDsd,
    Instruction,
    Preload,
    element_bytes,
    flatten,
    vector_instructions,
)
from precision.formats import FloatFormat
from waferio.errors import DoesNotFitError, WaferbenchError

T = TypeVar("T")
Scratch = list[tuple[Buffer, int]]

_MOST_UNROLLED = 4


@dataclass(frozen=True, eq=False)
class CoreProgram:
    instructions: tuple[AnyInstruction, ...]
    scratch: MemoryMap[Buffer]
    setup: tuple[Preload, ...] = ()  # What must have run before its loop.
    runtime_instructions: int = (
        0  # So many are the runtime's, and take none of the routine's bytes.
    )

    @cached_property
    def channels(self) -> list[Channel]:
        vectors = vector_instructions(self.instructions)
        ends = (end for vector in vectors for end in (vector.incoming, vector.outgoing) if end)
        return list(dict.fromkeys(end.channel for end in ends if isinstance(end.channel, Channel)))

    def words_sent(self, channel: Channel) -> int:
        return self._words_sent[channel]

    @cached_property
    def _words_sent(self) -> Counter[Hashable]:
        sent = Counter[Hashable]()
        for item, times in flatten(self.instructions):
            if isinstance(item, Instruction) and item.outgoing:
                sent[item.outgoing.channel] += times * item.wavelets
        return sent


class Lowered(Programs[CoreProgram]):
    @property
    def channels(self) -> list[Channel]:
        channels = (channel for program in self.programs for channel in program.channels)
        return list(dict.fromkeys(channels))

    @cached_property
    def senders(self) -> dict[Channel, set[int]]:
        """For each channel, the positions along its axis at which any core sends."""
        found = {}
        for channel in self.channels:
            sends = np.array([program.words_sent(channel) > 0 for program in self.programs])
            by_kinds = sends.reshape(int(self.row_kinds.max()) + 1, -1).any(axis=2 - channel.axis)
            kinds = self.row_kinds if channel.axis == 1 else self.column_kinds
            found[channel] = set(np.flatnonzero(np.take(by_kinds, kinds)).tolist())
        return found


class Lowerer:
    """Lowers routines for one machine, and remembers the results."""

    def __init__(self, parameters: WaferParameters) -> None:
        self._lower_core = lru_cache(maxsize=4096)(partial(_lower_core, parameters=parameters))
        self.lower = lru_cache(maxsize=1024)(self._lower)

    def _lower(self, routine: Routine, placement: Placement) -> Lowered:
        cores, row_kinds, column_kinds = core_roles(routine, placement)
        programs = [self.lower_core(routine, placement, core) for core in cores]
        return Lowered(programs, row_kinds, column_kinds)

    def lower_core(self, routine: Routine, placement: Placement, core: CoreRole) -> CoreProgram:
        if isinstance(routine, SetupRoutine):
            return CoreProgram(self.lower_core(routine.of, placement, core).setup, allocate({}))
        if isinstance(routine, KernelRoutine):  # Only its routes depend on the wrap.
            placement = replace(placement, wrap="folded")
        return self._lower_core(routine, placement, core)


def _lower_core(
    routine: Routine, placement: Placement, core: CoreRole, parameters: WaferParameters
) -> CoreProgram:
    steps = steps_at(routine, placement, core)
    if not (placement.optimized and isinstance(routine, KernelRoutine)):
        return ProgramBuilder(parameters).build(steps)
    program = ProgramBuilder(parameters).build(with_fabric_operands(steps))
    code, setup = with_registers(
        program.instructions, program.scratch, routine.registers, parameters
    )
    return CoreProgram(code, program.scratch, setup)


class ProgramBuilder:
    """Turns one core's steps into instructions, and assigns queues and scratch addresses."""

    def __init__(self, parameters: WaferParameters) -> None:
        self._parameters = parameters
        self._running: list[Instruction] = []  # In the background, until the next `Wait`.
        self._deferred: list[Step] = []  # Receives for which no microthread was left.
        self._ranges = LiveRanges[Buffer]()
        self._queues: dict[tuple[str, int], Channel] = {}  # The channel that last used each.
        self._microthreads = parameters.microthreads.value
        if parameters.queue_names_microthread.value:
            self._microthreads -= host_queues(parameters)

    def build(self, steps: Iterable[AnyStep]) -> CoreProgram:
        code = self._block(steps)
        if self._running:
            raise WaferbenchError("A core program ends while background operations still run.")
        return CoreProgram(code, allocate(self._ranges.lifetimes))

    def _block(self, steps: Iterable[AnyStep]) -> tuple[AnyInstruction, ...]:
        code: list[AnyInstruction] = []
        for step in steps:
            if isinstance(step, Step) and (local := _local_code(step)) is not None:
                for instruction, scratch in local:
                    self._ranges.now += 1
                    self._use(scratch)
                    code.append(instruction)
                continue
            if isinstance(step, Loop):
                with self._ranges.loop():
                    code.append(CountedLoop(step.count, self._block(step.body), exchanges(step)))
            self._ranges.now += 1
            if isinstance(step, Step):
                is_receive = step.background and not isinstance(step.target, Channel)
                if is_receive and len(self._running) >= self._microthreads:
                    self._deferred.append(replace(step, background=False))
                else:
                    code.append(self._instruction(step))
            elif isinstance(step, Wait):
                code += map(self._instruction, self._deferred)  # The core itself does these.
                self._deferred.clear()
                code.append(Wait(len(self._running)))
                for running in self._running:
                    self._use(_scratch_of(running))  # Its buffers were in use until now.
                self._running.clear()
            elif isinstance(step, Branch):
                code.append(step)
        return tuple(code)

    def _instruction(self, step: Step) -> Instruction:
        target = self._dsd(step.target, step, "output")
        operands = tuple(self._dsd(operand, step, "input") for operand in step.operands)
        instruction = _instruction(step, target, operands)
        if step.background:
            if len(self._running) >= self._microthreads:
                raise DoesNotFitError(
                    f"A core needs more than the {self._microthreads} microthreads that host "
                    "transfer leaves it. Use one row of cores, or --set microthreads=N."
                )
            self._running.append(instruction)
        self._use(_scratch_of(instruction))
        return instruction

    def _dsd(self, end: T | Channel, step: Step, kind: str) -> T | FabricDsd:
        """A channel on a free queue. Concurrent operations share neither a colour nor a queue."""
        if not isinstance(end, Channel):
            return end
        parameters, is_input = self._parameters, kind == "input"
        inputs = [running.incoming for running in self._running if running.incoming]
        outputs = [running.outgoing for running in self._running if running.outgoing]
        busy, opposite = (inputs, outputs) if is_input else (outputs, inputs)
        if any(other.channel == end for other in busy):
            raise WaferbenchError(f"Two operations at once use the {kind} colour of {end}.")
        if step.background and parameters.queue_names_microthread.value:
            busy = busy + opposite
        depths = parameters.input_queue_words if is_input else parameters.output_queue_words
        queues = range(host_queues(parameters), len(depths.value))
        free = [queue for queue in queues if all(other.queue != queue for other in busy)]
        if not free:
            more = ",".join(["4"] * max(8, len(depths.value) + 1))
            raise DoesNotFitError(
                f"A core needs more than the {len(queues)} {kind} queues that host transfer leaves "
                f"it. Use one row of cores, or list more with --set {kind}_queue_words={more}."
            )
        free = free[::-1] if is_input else free  # There are more input queues.
        # A channel keeps a queue to itself if it can, since its words may wait there.
        queue = next((n for n in free if self._queues.get((kind, n)) == end), None)
        if queue is None:
            queue = next((n for n in free if (kind, n) not in self._queues), free[0])
        self._queues[kind, queue] = end
        return FabricDsd(end, queue)

    def _use(self, scratch: Scratch) -> None:
        for buffer, size in scratch:
            self._ranges.use(buffer, size)


def _instruction(step: Step, target: Any, operands: tuple[Any, ...]) -> Instruction:
    view = next(operand for operand in (target, *operands) if isinstance(operand, View))
    return Instruction(
        step.operation,
        target,
        operands,
        view.shape,
        view.buffer.format,
        step.place,
        step.background,
        source=step.source,
        by_rows=step.by_rows,
    )


def _local_code(step: Step) -> tuple[tuple[Instruction, Scratch], ...] | None:
    """The instructions of a step without messages. Cores of many roles share most of theirs."""
    if step.is_empty:
        return ()
    if step.background or any(isinstance(end, Channel) for end in (step.target, *step.operands)):
        return None
    signs = tuple(math.copysign(1, x.value) for x in step.operands if isinstance(x, Immediate))
    return _lowered_once(step, step.source, signs)  # Steps that differ in these are equal.


@lru_cache(maxsize=1 << 14)
def _lowered_once(step: Step, *_: object) -> tuple[tuple[Instruction, Scratch], ...]:
    code = (_instruction(own, own.target, own.operands) for own in _unrolled(step))
    return tuple((instruction, _scratch_of(instruction)) for instruction in code)


def _scratch_of(instruction: Instruction) -> Scratch:
    """The scratch buffers that an instruction uses, with their bytes. It must keep within all."""
    scratch = []
    for view in (*instruction.views, *instruction.index_scalars):
        buffer = view.buffer
        low, high = view.ends
        if view.index is None and (low < 0 or high >= buffer.size):
            raise WaferbenchError(
                f"{instruction.source}: a descriptor covers elements {low} to {high} of "
                f"'{buffer.name}', which has {buffer.size}."
            )
        if buffer.argument is None:
            scratch.append((buffer, buffer.size * element_bytes(buffer.format)))
    return scratch


def _unrolled(step: Step) -> list[Step]:
    """A few integers in a row take one scalar instruction each, which is quicker than a loop."""
    if not (step.operation and isinstance(step.target, View)):
        return [step]
    target, count = step.target, step.target.size
    is_short_row = 1 < count == target.shape[2] <= _MOST_UNROLLED
    if isinstance(step.operation.format, FloatFormat) or step.place or not is_short_row:
        return [step]

    def element(index: int) -> Step:
        operands = (x.layers(2, index, 1) if isinstance(x, View) else x for x in step.operands)
        return replace(step, target=target.layers(2, index, 1), operands=tuple(operands))

    return list(map(element, range(count)))
