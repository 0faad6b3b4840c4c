"""Core programs, and the builder that holds them to a core's queues, microthreads and memory."""

import math
from dataclasses import dataclass
from functools import cached_property

from emu.machines.schema import WaferParameters
from emu.plan.memory import Lifetime, MemoryMap, allocate
from emu.plan.steps import AnyStep, Branch, Buffer, Channel, Immediate, Place, Step, View, Wait
from precision.formats import Format
from precision.kernel.graph import Operation
from waferio.errors import DoesNotFitError, WaferbenchError

WAVELET_BYTES = 4


def element_bytes(format: Format) -> int:
    """Memory is addressed in 16-bit words, so booleans and bytes take one each."""
    return 2 if format.bits <= 16 else 4


@dataclass(frozen=True)
class FabricEnd:
    """A fabric descriptor. Each core has its own colour for the channel."""

    channel: Channel
    queue: int


@dataclass(frozen=True)
class Instruction:
    """A vector operation on descriptors. With a `microthread` it runs in the background."""

    operation: Operation | None
    target: View | FabricEnd
    operands: tuple[View | Immediate | FabricEnd, ...]
    place: Place | None
    microthread: int | None

    @cached_property
    def views(self) -> list[View]:
        return [each for each in (self.target, *self.operands) if isinstance(each, View)]

    @property
    def incoming(self) -> FabricEnd | None:
        return next((each for each in self.operands if isinstance(each, FabricEnd)), None)

    @property
    def outgoing(self) -> FabricEnd | None:
        return self.target if isinstance(self.target, FabricEnd) else None

    @property
    def wavelets(self) -> int:
        """How many pass through each of its fabric descriptors. 16-bit values go in pairs."""
        view = self.views[0]
        return math.ceil(view.size * element_bytes(view.buffer.format) / WAVELET_BYTES)


AnyInstruction = Instruction | Wait | Branch


@dataclass(frozen=True, eq=False)
class CoreProgram:
    instructions: tuple[AnyInstruction, ...]
    scratch: MemoryMap[Buffer]


class ProgramBuilder:
    """Takes steps in order, and gives each the queues, microthread and addresses that it needs."""

    def __init__(self, parameters: WaferParameters) -> None:
        self._parameters = parameters
        self._instructions: list[AnyInstruction] = []
        self._running: list[Instruction] = []
        self._lifetimes: dict[Buffer, Lifetime] = {}

    def add(self, step: AnyStep) -> None:
        if isinstance(step, Wait):
            for instruction in self._running:
                self._touch(instruction)  # Its buffers were in use until now.
            self._running.clear()
        self._instructions.append(self._instruction(step) if isinstance(step, Step) else step)

    def finish(self) -> CoreProgram:
        if self._running:
            raise WaferbenchError("A core program ends while background operations still run.")
        return CoreProgram(tuple(self._instructions), allocate(self._lifetimes))

    def _instruction(self, step: Step) -> Instruction:
        parameters = self._parameters
        target: View | FabricEnd
        if isinstance(step.target, Channel):
            busy = [each.outgoing for each in self._running]
            target = _end(step.target, busy, len(parameters.output_queue_words.value), "output")
        else:
            target = step.target
        busy, queues = [each.incoming for each in self._running], parameters.input_queue_words.value
        operands = tuple(
            _end(each, busy, len(queues), "input") if isinstance(each, Channel) else each
            for each in step.operands
        )
        microthread = len(self._running) if step.background else None
        instruction = Instruction(step.operation, target, operands, step.place, microthread)
        if step.background:
            self._start(instruction)
        for view in instruction.views:
            _check_bounds(view)
        self._touch(instruction)
        return instruction

    def _start(self, instruction: Instruction) -> None:
        if instruction.incoming is None and instruction.outgoing is None:
            raise WaferbenchError("Only an operation with a fabric operand runs in the background.")
        if len(self._running) >= self._parameters.microthreads.value:
            raise DoesNotFitError(
                f"A core needs more than its {self._parameters.microthreads.value} microthreads "
                "at once. Use one row of cores, or --set microthreads=N."
            )
        self._running.append(instruction)

    def _touch(self, instruction: Instruction) -> None:
        now = len(self._instructions)
        for view in instruction.views:
            buffer = view.buffer
            if buffer.argument is None:
                known = self._lifetimes.get(buffer)
                size = buffer.size * element_bytes(buffer.format)
                self._lifetimes[buffer] = Lifetime(known.first if known else now, now, size)


def _end(channel: Channel, busy: list[FabricEnd | None], queues: int, kind: str) -> FabricEnd:
    """Operations that run together may share neither a colour nor a queue."""
    ends = [end for end in busy if end is not None]
    if any(end.channel == channel for end in ends):
        raise WaferbenchError(f"Two operations at once use the {kind} colour of {channel}.")
    if len(ends) >= queues:
        raise DoesNotFitError(
            f"A core needs more than its {queues} {kind} queues at once. Use one row of cores, or "
            f"give it more with --set {kind}_queue_words=4,4,4,4."
        )
    return FabricEnd(channel, len(ends))


def _check_bounds(view: View) -> None:
    low = high = view.offset
    for count, stride in zip(view.shape, view.strides, strict=True):
        low, high = low + min(0, (count - 1) * stride), high + max(0, (count - 1) * stride)
    if low < 0 or high >= view.buffer.size:
        raise WaferbenchError(
            f"A descriptor covers elements {low} to {high} of buffer '{view.buffer.name}', which "
            f"has {view.buffer.size}."
        )
