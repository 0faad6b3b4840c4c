"""What some cores run: their arrays, and their tasks."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from numpy.typing import ArrayLike

from emu.ir.callers import calling_line
from emu.machines.schema import WaferParameters
from emu.plan.steps import UNIT, Buffer, Coordinate, View, Wait
from emu.targets.common.by_hand import mistake
from emu.targets.common.family import LayoutContext
from emu.targets.wafer.by_hand.colours import Colour, ColourTable
from emu.targets.wafer.by_hand.copies import encoded
from emu.targets.wafer.by_hand.definition import Allocation, Block, ProgramDef, Task, TaskCode
from emu.targets.wafer.by_hand.descriptors import Descriptor, Position
from emu.targets.wafer.by_hand.operations import MAX_COUNT, Operations
from emu.targets.wafer.by_hand.regions import is_int_in
from emu.targets.wafer.by_hand.routing import checked_position
from emu.targets.wafer.instructions import (
    WAVELET_BYTES,
    AnyInstruction,
    Conditional,
    Control,
    CountedLoop,
    FabricDsd,
    Instruction,
    Reroute,
    TaskAction,
    element_bytes,
)
from precision.formats import storage_format
from precision.kernel.graph import SourceLine, triple
from waferio.errors import DoesNotFitError

MAX_TASKS = 63  # Each is a bit of a signed 64-bit word.
MAX_NESTING = 64


class Program(Operations):
    """Calls within `with task:` add instructions to that task. They run at `layout.launch`."""

    x, y = Position("x", Coordinate(2)), Position("y", Coordinate(1))

    def __init__(
        self,
        parameters: WaferParameters,
        context: LayoutContext,
        colours: ColourTable,
        definition: ProgramDef,
    ) -> None:
        super().__init__(definition, context.arithmetic)
        self._parameters, self._checks, self._colours = parameters, context.checks, colours

    def array(
        self,
        name: str,
        shape: int | tuple[int, ...] = (),
        format: str | None = None,
        *,
        fill: ArrayLike | None = None,
    ) -> Descriptor:
        """Allocate an array. Without `fill`, the host or the program must write it first."""
        self._require_open()
        definition = self._definition
        given = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
        if len(given) > 3 or not all(is_int_in(extent, 1, MAX_COUNT) for extent in given):
            raise mistake(f"Shape {shape!r} is not allowed. Give up to three positive numbers.")
        if not isinstance(name, str):
            raise mistake(f"{name!r} is not a name. Give one first, as in array('x', 4).")
        if name in definition.arrays:
            raise mistake(f"The program has an array '{name}' already. Choose another name.")
        extents = tuple(map(int, given))
        held = storage_format(format) if format else self._arithmetic.format
        box, number = triple((*UNIT, *extents)[-3:]), len(definition.arrays)
        buffer = Buffer(name, held, box, argument=number, address=definition.data_bytes)
        size = math.ceil(buffer.size * element_bytes(held) / WAVELET_BYTES) * WAVELET_BYTES
        self._require_memory(size, f"With '{name}'")
        codes = None if fill is None else encoded(fill, buffer, extents, self._checks)
        definition.arrays[name] = Allocation(buffer, extents, definition.data_bytes, codes)
        definition.data_bytes += size
        return Descriptor(buffer.whole(), len(extents), definition.label)

    def keep_loaded(self, *operands: Descriptor | Colour) -> None:
        """Hold these descriptors in registers, so that later operations need not load them."""
        self._require_open()
        kept, most = self._definition.kept, self._parameters.descriptor_registers.value
        for operand in operands:
            if isinstance(operand, Colour):
                self._colours.require_own(operand)
            elif self._view(operand).index is not None:
                raise mistake("A descriptor with an index in memory moves. It cannot stay loaded.")
            key = operand.number if isinstance(operand, Colour) else operand.view
            if key not in kept and len(kept) >= most:
                raise mistake(f"A core keeps up to {most} descriptors loaded.", DoesNotFitError)
            kept.add(key)

    def task(
        self,
        name: str,
        *,
        data: Colour | None = None,
        into: Descriptor | None = None,
        control: Colour | None = None,
        blocked: bool = False,
    ) -> Task:
        """Declare a task. A local task starts when activated.

        A `data` task starts for each wavelet of its colour, which it finds `into` an array. A
        `control` task starts for each control wavelet. A blocked task waits to be unblocked.
        """
        self._require_open()
        tasks = self._definition.tasks
        if len(tasks) >= MAX_TASKS or any(task.name == name for task in tasks):
            raise mistake(f"A program has up to {MAX_TASKS} tasks, each with a name of its own.")
        if (data is None) != (into is None) or (data is not None and control is not None):
            raise mistake("A task has data= with into=, or control=, or neither.")
        colour = control if data is None else data
        trigger = None if colour is None else self._definition.inputs.descriptor(colour)
        store = None if trigger is None or into is None else self._wavelet_store(trigger, into)
        code = TaskCode(str(name), len(tasks), calling_line(), bool(blocked), trigger, store)
        for other in tasks:
            self._check_triggers(code, other)
        tasks.append(code)
        return Task(self._definition, code, self._task_body(code))

    def activate(self, task: Task) -> None:
        """Make a local task run once, however often it is activated before it starts."""
        self._append(self._signal(TaskAction.ACTIVATE, task))

    def block(self, task: Task) -> None:
        self._append(self._signal(TaskAction.BLOCK, task))

    def unblock(self, task: Task) -> None:
        self._append(self._signal(TaskAction.UNBLOCK, task))

    def wait(self) -> None:
        """Wait until all the core's background operations have ended."""
        self._append(Wait())

    def send_control(self, colour: Colour, *, advance: bool = False) -> None:
        """Send a control wavelet. With `advance`, each router on its way moves its switch on."""
        end = self._definition.outputs.descriptor(colour)
        self._append(Control(end, bool(advance), calling_line()))

    def switch(self, colour: Colour, position: int) -> None:
        """Set the colour's switch in this core's router, without waiting for wavelets to leave."""
        self._colours.require_own(colour)
        self._append(Reroute(colour.number, checked_position(position), calling_line()))

    def loop(self, count: int) -> Block:
        if not is_int_in(count, 0, MAX_COUNT):
            raise mistake(f"{count!r} is no number of passes. For one in memory, use loop_while.")
        return Block(self._definition, "loop()", self._loop_body(int(count)))

    def when(self, condition: Descriptor) -> Block:
        """`with program.when(c):` runs its body if the one element `c` is not zero."""
        body = self._conditional_body(self._condition(condition), False, calling_line())
        return Block(self._definition, "when()", body)

    def loop_while(self, condition: Descriptor) -> Block:
        body = self._conditional_body(self._condition(condition), True, calling_line())
        return Block(self._definition, "loop_while()", body)

    def otherwise(self) -> Block:
        """The other branch of the `when` that comes right before it."""
        return Block(self._definition, "otherwise()", self._otherwise_body())

    @contextmanager
    def _task_body(self, task: TaskCode) -> Iterator[None]:
        self._require_open()
        if self._bodies:
            raise mistake(f"Task '{task.name}' is inside another task. Write it after that one.")
        with self._body() as task.body:
            yield
        self._require_memory(0, "With this task")

    @contextmanager
    def _loop_body(self, count: int) -> Iterator[None]:
        self._require_task()
        with self._body() as body:
            yield
        self._append(CountedLoop(count, tuple(body)))

    @contextmanager
    def _conditional_body(self, condition: View, loops: bool, line: SourceLine) -> Iterator[None]:
        self._require_task()
        with self._body() as body:
            yield
        self._append(Conditional(condition, loops, tuple(body), (), line))

    @contextmanager
    def _otherwise_body(self) -> Iterator[None]:
        self._require_task()
        outer = self._bodies[-1]
        choice = outer[-1] if outer else None
        if not isinstance(choice, Conditional) or choice.loops or choice.otherwise:
            raise mistake("otherwise() must come right after a `with program.when(...)`.")
        with self._body() as body:
            yield
        outer[-1] = replace(choice, otherwise=tuple(body))

    @contextmanager
    def _body(self) -> Iterator[list[AnyInstruction]]:
        if len(self._bodies) >= MAX_NESTING:
            raise mistake(f"Blocks nest up to {MAX_NESTING} deep.")
        self._bodies.append([])
        try:
            yield self._bodies[-1]
        finally:
            self._bodies.pop()

    def _condition(self, condition: Descriptor) -> View:
        view = self._view(condition)
        if view.size != 1:
            raise mistake(f"A condition is one element, not {view.size}.")
        return view

    def _wavelet_store(self, end: FabricDsd, into: Descriptor) -> Instruction:
        view = self._view(into)
        format = view.buffer.format
        count = WAVELET_BYTES // element_bytes(format)
        if view.size != count:
            elements = "one element" if count == 1 else "two elements"
            raise mistake(
                f"A wavelet holds {elements} of {format.name}, but into= has {view.size}. Give it "
                f"{elements}."
            )
        return Instruction(None, view, (end,), view.shape, format, source=calling_line())

    def _check_triggers(self, task: TaskCode, other: TaskCode) -> None:
        """A queue starts at most a data task and a control task, and both for the same colour."""
        mine, theirs = task.trigger, other.trigger
        if mine is None or theirs is None or mine.queue != theirs.queue:
            return
        assert isinstance(mine.channel, int) and isinstance(theirs.channel, int)
        names = self._colours.names
        both = f"Tasks '{task.name}' and '{other.name}' ({other.source})"
        if mine.channel != theirs.channel:
            raise mistake(
                f"{both} share input queue {mine.queue}, for colours '{names[mine.channel]}' and "
                f"'{names[theirs.channel]}'. Give each colour that starts a task its own queue."
            )
        if (task.store is None) == (other.store is None):
            kind = "control" if task.store is None else "data"
            raise mistake(
                f"{both} are both {kind} tasks of colour '{names[mine.channel]}'. Join them into "
                "one, or use two colours."
            )

    def _require_memory(self, more_bytes: int, cause: str) -> None:
        parameters, definition = self._parameters, self._definition
        used = definition.data_bytes + definition.code_bytes(parameters)
        needed = used + more_bytes + parameters.runtime_bytes.value
        if needed > parameters.sram_bytes.value:
            raise mistake(
                f"{cause}, {definition.label} would need {needed:,} bytes, of "
                f"{parameters.sram_bytes.value:,}. Use smaller arrays, or loops for repeated code.",
                DoesNotFitError,
            )

    def _require_open(self) -> None:
        if self._definition.is_loaded:
            raise mistake("The programs are on the wafer. Finish them before load or launch.")
