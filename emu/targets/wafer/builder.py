"""Builds a core program within the limits of a core's queues, microthreads and memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from emu.machines.schema import WaferParameters
from emu.plan.channels import Channel
from emu.plan.loops import Loop
from emu.plan.memory import LiveRanges, MemoryMap, allocate
from emu.plan.steps import AnyStep, Buffer, Step, View, Wait, exchanges
from emu.targets.wafer.instructions import (
    AnyInstruction,
    CountedLoop,
    FabricDsd,
    Instruction,
    element_bytes,
    flatten,
    vector_instructions,
)
from waferio.errors import DoesNotFitError, WaferbenchError


@dataclass(frozen=True, eq=False)
class CoreProgram:
    instructions: tuple[AnyInstruction, ...]
    scratch: MemoryMap[Buffer]

    @property
    def channels(self) -> list[Channel]:
        vectors = vector_instructions(self.instructions)
        ends = (end for vector in vectors for end in (vector.incoming, vector.outgoing) if end)
        return list(dict.fromkeys(end.channel for end in ends if isinstance(end.channel, Channel)))

    def words_sent(self, channel: Channel) -> int:
        return sum(
            times * item.wavelets
            for item, times in flatten(self.instructions)
            if isinstance(item, Instruction) and item.outgoing and item.outgoing.channel == channel
        )


class ProgramBuilder:
    """Takes steps or instructions in order, and assigns queues and scratch addresses."""

    def __init__(self, parameters: WaferParameters) -> None:
        self._parameters = parameters
        self._code: list[AnyInstruction] = []
        self._running: list[Instruction] = []
        self._ranges = LiveRanges[Buffer]()

    def add(self, step: AnyStep) -> None:
        if isinstance(step, Step):
            if not step.is_empty:
                self.append(self._instruction(step))
        elif isinstance(step, Loop):
            with self.block() as body:
                for inner in step.body:
                    self.add(inner)
            self.append(CountedLoop(step.count, tuple(body), exchanges(step)))
        else:
            self.append(Wait(len(self._running)) if isinstance(step, Wait) else step)

    def append(self, instruction: AnyInstruction) -> None:
        self._ranges.now += 1
        if isinstance(instruction, Wait):
            for running in self._running:
                self._record_use(running)  # Its buffers were in use until now.
            self._running.clear()
        elif isinstance(instruction, Instruction):
            if instruction.background and not instruction.wavelets:
                raise WaferbenchError(
                    f"{instruction.source}: only an operation that sends or receives can run in "
                    "the background. Leave out background, activate and unblock."
                )
            self._record_use(instruction)
        self._code.append(instruction)

    @contextmanager
    def block(self) -> Iterator[list[AnyInstruction]]:
        """Collect the instructions added within. They may repeat, so their buffers stay live."""
        outer, self._code = self._code, []
        try:
            with self._ranges.loop():
                yield self._code
        finally:
            self._code = outer

    def finish(self) -> CoreProgram:
        if self._running:
            raise WaferbenchError("A core program ends while background operations still run.")
        return CoreProgram(tuple(self._code), allocate(self._ranges.lifetimes))

    def _instruction(self, step: Step) -> Instruction:
        parameters = self._parameters
        target: View | FabricDsd
        if isinstance(step.target, Channel):
            busy = [running.outgoing for running in self._running]
            queues = len(parameters.output_queue_words.value)
            target = _free_dsd(step.target, busy, queues, "output")
        else:
            target = step.target
        busy = [running.incoming for running in self._running]
        queues = len(parameters.input_queue_words.value)
        operands = tuple(
            _free_dsd(item, busy, queues, "input") if isinstance(item, Channel) else item
            for item in step.operands
        )
        view = next(operand for operand in (target, *operands) if isinstance(operand, View))
        instruction = Instruction(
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
        if step.background:
            if len(self._running) >= parameters.microthreads.value:
                raise DoesNotFitError(
                    f"A core needs more than its {parameters.microthreads.value} microthreads "
                    "at once. Use one row of cores, or --set microthreads=N."
                )
            self._running.append(instruction)
        return instruction

    def _record_use(self, instruction: Instruction) -> None:
        for view in (*instruction.views, *instruction.index_scalars):
            buffer = view.buffer
            low, high = view.ends
            if view.index is None and (low < 0 or high >= buffer.size):
                raise WaferbenchError(
                    f"{instruction.source}: a descriptor covers elements {low} to {high} of "
                    f"'{buffer.name}', which has {buffer.size}."
                )
            if buffer.argument is None:
                self._ranges.use(buffer, buffer.size * element_bytes(buffer.format))


def _free_dsd(channel: Channel, busy: list[FabricDsd | None], queues: int, kind: str) -> FabricDsd:
    """A descriptor on a free queue. Concurrent operations share neither a colour nor a queue."""
    ends = [end for end in busy if end is not None]
    if any(end.channel == channel for end in ends):
        raise WaferbenchError(f"Two operations at once use the {kind} colour of {channel}.")
    if len(ends) >= queues:
        raise DoesNotFitError(
            f"A core needs more than its {queues} {kind} queues at once. Use one row of cores, or "
            f"give it more with --set {kind}_queue_words=4,4,4,4."
        )
    return FabricDsd(channel, len(ends))
