"""What some cores run: their arrays, and their tasks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from emu.callers import calling_line
from emu.machines.schema import WaferParameters
from emu.plan.steps import UNIT, Buffer, Coordinate, View, Wait
from emu.wafer.builder import ProgramBuilder
from emu.wafer.by_hand.descriptors import Colour, Descriptor
from emu.wafer.by_hand.operations import MAX_COUNT, Operations
from emu.wafer.by_hand.regions import mistake
from emu.wafer.instructions import (
    WAVELET_BYTES,
    AnyInstruction,
    Change,
    Conditional,
    Control,
    Counted,
    FabricEnd,
    Instruction,
    Reroute,
    Signal,
    element_bytes,
    unnested,
)
from precision.formats import Arithmetic, storage_format
from precision.kernel.graph import SourceLine, triple
from waferio.errors import DoesNotFitError

MAX_TASKS = 63
MAX_NESTING = 64


class Allocation(NamedTuple):
    descriptor: Descriptor
    buffer: Buffer
    address: int
    fill: float | None


@dataclass(eq=False)
class Task:
    """Write its body in `with task:`. `first` takes the wavelet that starts it, if one does."""

    name: str
    _program: Program
    _number: int
    _source: SourceLine
    _blocked: bool
    _first: Instruction | FabricEnd | None
    _body: list[AnyInstruction] | None = None
    _stack: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> Self:
        if self._body is not None or self._program._blocks:
            raise mistake(f"Task '{self.name}' has a body already, or is inside another task.")
        self._body = self._stack.enter_context(self._program._block())
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)


class Program(Operations):
    """Calls within `with task:` add instructions to that task. They run at `layout.launch`."""

    x, y = Coordinate(2), Coordinate(1)  # The core's column and row, as int32 operands.

    def __init__(
        self, parameters: WaferParameters, arithmetic: Arithmetic, cores: NDArray[Any], label: str
    ) -> None:
        self._parameters, self._arithmetic = parameters, arithmetic
        self._cores, self._label = cores, label
        self._builder = ProgramBuilder(parameters)
        self._arrays: dict[str, Allocation] = {}
        self._tasks: list[Task] = []
        self._queues: dict[str, dict[int, int]] = {"input": {}, "output": {}}
        self._blocks: list[list[AnyInstruction]] = []
        self._data_bytes, self._is_loaded = 0, False

    def array(
        self,
        name: str,
        shape: int | tuple[int, ...] = (),
        format: str | None = None,
        *,
        fill: float | None = None,
    ) -> Descriptor:
        """Without `fill`, it is unwritten until the host or the program writes it."""
        self._require_open()
        extents = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        if len(extents) > 3 or not all(isinstance(n, Integral) and n > 0 for n in extents):
            raise mistake(f"Shape {shape!r} is not allowed. Give up to three positive numbers.")
        if name in self._arrays:
            raise mistake(f"The program has an array '{name}' already. Choose another name.")
        held = storage_format(format) if format else self._arithmetic.format
        buffer = Buffer(name, held, triple((*UNIT, *extents)[-3:]), argument=len(self._arrays))
        size = math.ceil(buffer.size * element_bytes(held) / WAVELET_BYTES) * WAVELET_BYTES
        self._require_room(size, f"With '{name}'")
        descriptor = Descriptor(buffer.whole(), len(extents), self._label)
        self._arrays[name] = Allocation(descriptor, buffer, self._data_bytes, fill)
        self._data_bytes += size
        return descriptor

    def task(
        self,
        name: str,
        *,
        data: Colour | None = None,
        into: Descriptor | None = None,
        control: Colour | None = None,
        blocked: bool = False,
    ) -> Task:
        """A local task starts when activated.

        A `data` task starts for each wavelet of its colour, which it finds `into` an array. A
        `control` task starts for each control wavelet. A blocked task waits to be unblocked.
        """
        self._require_open()
        if len(self._tasks) >= MAX_TASKS or any(each.name == name for each in self._tasks):
            raise mistake(f"A program has up to {MAX_TASKS} tasks, each with a name of its own.")
        if (data is None) != (into is None) or (data and control):
            raise mistake("A task has data= with into=, or control=, or neither.")
        first: Instruction | FabricEnd | None = self._end(control, "input") if control else None
        if data is not None and into is not None:
            view, end = self._view(into), self._end(data, "input")
            first = Instruction(
                None, view, (end,), view.shape, view.buffer.format, source=calling_line()
            )
            if first.wavelets > 1:
                raise mistake(
                    "into= takes one wavelet: a 32-bit element, or one or two of 16 bits."
                )
        self._tasks.append(Task(name, self, len(self._tasks), calling_line(), blocked, first))
        return self._tasks[-1]

    def activate(self, task: Task) -> None:
        """A local task then runs once, however often it is activated before that."""
        self._append(self._signal(Change.ACTIVATE, task))

    def block(self, task: Task) -> None:
        self._append(self._signal(Change.BLOCK, task))

    def unblock(self, task: Task) -> None:
        self._append(self._signal(Change.UNBLOCK, task))

    def wait(self) -> None:
        """Until all the core's background operations have ended."""
        self._append(Wait())

    def send_control(self, colour: Colour, *, advance: bool = False) -> None:
        """With `advance`, each router that it passes moves the colour's switch on by a position."""
        self._append(Control(self._end(colour, "output"), advance, calling_line()))

    def switch(self, colour: Colour, position: int) -> None:
        """Set the colour's switch in this core's router."""
        self._append(Reroute(colour.number, position, calling_line()))

    @contextmanager
    def loop(self, count: int) -> Iterator[None]:
        if not (isinstance(count, Integral) and 0 <= count <= MAX_COUNT):
            raise mistake(f"{count!r} is no number of passes. For one in memory, use loop_while.")
        with self._block() as body:
            yield
        self._append(Counted(int(count), tuple(body)))

    def when(self, condition: Descriptor) -> Any:
        """`with program.when(c):` runs its body if the one element `c` is not zero."""
        return self._conditional(condition, False, calling_line())

    def loop_while(self, condition: Descriptor) -> Any:
        return self._conditional(condition, True, calling_line())

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """Right after a `when`."""
        choice = self._blocks[-1][-1] if self._blocks and self._blocks[-1] else None
        if not isinstance(choice, Conditional) or choice.loops or choice.otherwise:
            raise mistake("otherwise() must come right after a `with program.when(...)`.")
        with self._block() as body:
            yield
        self._blocks[-1][-1] = replace(choice, otherwise=tuple(body))

    @contextmanager
    def _conditional(self, condition: Descriptor, loops: bool, line: SourceLine) -> Iterator[None]:
        view = self._view(condition)
        if view.size != 1:
            raise mistake(f"A condition is one element, not {view.size}.")
        with self._block() as body:
            yield
        self._append(Conditional(view, loops, tuple(body), (), line))

    @contextmanager
    def _block(self) -> Iterator[list[AnyInstruction]]:
        self._require_open()
        if len(self._blocks) >= MAX_NESTING:
            raise mistake(f"Blocks nest up to {MAX_NESTING} deep.")
        with self._builder.block() as body:
            self._blocks.append(body)
            try:
                yield body
            finally:
                self._blocks.pop()
        if not self._blocks:
            self._require_room(0, "With this task")

    @property
    def _code_bytes(self) -> int:
        count = sum(1 for task in self._tasks for _ in unnested(task._body or ()))
        return count * self._parameters.instruction_bytes.value

    def _append(self, instruction: AnyInstruction) -> None:
        if not self._blocks:
            raise mistake("An instruction belongs to a task. Put it in `with program.task(name):`.")
        self._builder.append(instruction)

    def _view(self, descriptor: Descriptor) -> View:
        view = getattr(descriptor, "_view", None)
        for buffer in (each.buffer for each in (view, view and view.index) if each):
            if buffer.name not in self._arrays or self._arrays[buffer.name].buffer is not buffer:
                raise mistake(f"'{buffer.name}' is another program's array. Make one in this.")
        if not isinstance(view, View):
            raise mistake(f"{descriptor!r} is not an array. Make one with program.array.")
        return view

    def _end(self, colour: Colour, kind: str) -> FabricEnd:
        if not isinstance(colour, Colour):
            raise mistake(f"{colour!r} is not a colour. Make one with layout.colour.")
        bound, count = (
            self._queues[kind],
            len(getattr(self._parameters, f"{kind}_queue_words").value),
        )
        free = (queue for queue in range(count) if queue not in bound.values())
        queue = bound.get(colour.number, next(free, None)) if colour.queue is None else colour.queue
        if (
            queue is None
            or queue not in range(count)
            or bound.setdefault(colour.number, queue) != queue
        ):
            raise mistake(
                f"On {self._label}, colour '{colour.name}' needs one of the {count} {kind} queues, "
                "and always the same. Let colours that are not used together share one, by "
                "colour.through(queue).",
                DoesNotFitError,
            )
        return FabricEnd(colour.number, queue)

    def _signal(self, change: Change, task: Task) -> Signal:
        if not isinstance(task, Task) or task._program is not self:
            raise mistake("A core can signal only its own tasks. Make one with program.task.")
        if change is Change.ACTIVATE and task._first is not None:
            raise mistake(f"Task '{task.name}' is started by wavelets. It can only be (un)blocked.")
        return Signal(change, task._number)

    def _require_room(self, more_bytes: int, cause: str) -> None:
        parameters = self._parameters
        needed = self._data_bytes + more_bytes + self._code_bytes + parameters.runtime_bytes.value
        if needed > parameters.sram_bytes.value:
            raise mistake(
                f"{cause}, {self._label} would need {needed:,} bytes, of "
                f"{parameters.sram_bytes.value:,}. Use smaller arrays, or loops for repeated code.",
                DoesNotFitError,
            )

    def _require_open(self) -> None:
        if self._is_loaded:
            raise mistake("The programs are on the wafer. Finish them before load or launch.")
