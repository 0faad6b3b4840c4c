"""The vector operations of a hand-written program. Each writes its first argument."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import TypedDict, Unpack

import numpy as np

from emu.ir.callers import calling_line
from emu.plan.steps import UNIT, Immediate, View
from emu.targets.common.by_hand import mistake
from emu.targets.wafer.by_hand.colours import Colour
from emu.targets.wafer.by_hand.definition import ProgramDef, Task
from emu.targets.wafer.by_hand.descriptors import Descriptor, Position
from emu.targets.wafer.by_hand.regions import is_int_in
from emu.targets.wafer.instructions import (
    AnyInstruction,
    FabricDsd,
    Instruction,
    Operand,
    Signal,
    TaskAction,
)
from precision.formats import BOOL, INT32, Arithmetic, FloatFormat, Format, storage_format
from precision.kernel.graph import Op, Operation, Triple, triple

Target = Descriptor | Colour
Input = Descriptor | Colour | Position | float

MAX_COUNT = 2**31 - 1

_COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL)
_FUNCTIONS = {op.name.lower(): op for op in (Op.EXP, Op.LOG, Op.SIN, Op.COS, Op.TANH)}
_IN_MEMORY = (*_COMPARISONS, *_FUNCTIONS.values(), Op.CAST, Op.WHERE)  # These take no colour.
_ONLY_ON_FLOATS = (Op.FMA, Op.SQRT, *_FUNCTIONS.values())


class Options(TypedDict, total=False):
    background: bool  # Run on a microthread. `activate` and `unblock` imply it.
    activate: Task  # The task to activate when the operation ends.
    unblock: Task
    count: int  # The number of elements, where no array gives it.
    format: str  # The elements' format, where no array gives it.


class Operations:
    """Arrays broadcast as in NumPy, the target too, which then accumulates element by element."""

    def __init__(self, definition: ProgramDef, arithmetic: Arithmetic) -> None:
        self._definition, self._arithmetic = definition, arithmetic
        self._bodies: list[list[AnyInstruction]] = []  # The open blocks' code, the innermost last.

    def move(self, target: Target, a: Input, **options: Unpack[Options]) -> None:
        self._operate(None, target, [a], options)

    def convert(self, target: Descriptor, a: Descriptor | Position) -> None:
        """Convert `a` to the target's format."""
        self._operate(Op.CAST, target, [a], {})

    def add(self, target: Target, a: Input, b: Input, **options: Unpack[Options]) -> None:
        self._operate(Op.ADD, target, [a, b], options)

    def subtract(self, target: Target, a: Input, b: Input, **options: Unpack[Options]) -> None:
        self._operate(Op.SUBTRACT, target, [a, b], options)

    def multiply(self, target: Target, a: Input, b: Input, **options: Unpack[Options]) -> None:
        self._operate(Op.MULTIPLY, target, [a, b], options)

    def divide(self, target: Target, a: Input, b: Input, **options: Unpack[Options]) -> None:
        """Integers are rounded down, and give 0 when divided by 0."""
        self._operate(Op.DIVIDE, target, [a, b], options)

    def fma(self, target: Target, a: Input, b: Input, c: Input, **options: Unpack[Options]) -> None:
        """`a * b + c`, rounded once."""
        self._operate(Op.FMA, target, [a, b, c], options)

    def sqrt(self, target: Target, a: Input, **options: Unpack[Options]) -> None:
        self._operate(Op.SQRT, target, [a], options)

    def function(self, name: str, target: Descriptor, a: Input) -> None:
        """The library's exp, log, sin, cos or tanh."""
        if name not in _FUNCTIONS:
            raise mistake(f"{name!r} is no function. Choose from {', '.join(_FUNCTIONS)}.")
        self._operate(_FUNCTIONS[name], target, [a], {})

    def abs(self, target: Target, a: Input, **options: Unpack[Options]) -> None:
        self._operate(Op.ABS, target, [a], options)

    def minimum(self, target: Target, a: Input, b: Input, **options: Unpack[Options]) -> None:
        self._operate(Op.MIN, target, [a, b], options)

    def maximum(self, target: Target, a: Input, b: Input, **options: Unpack[Options]) -> None:
        self._operate(Op.MAX, target, [a, b], options)

    def less(self, target: Descriptor, a: Input, b: Input) -> None:
        self._operate(Op.LESS, target, [a, b], {})

    def less_equal(self, target: Descriptor, a: Input, b: Input) -> None:
        self._operate(Op.LESS_EQUAL, target, [a, b], {})

    def equal(self, target: Descriptor, a: Input, b: Input) -> None:
        self._operate(Op.EQUAL, target, [a, b], {})

    def where(self, target: Descriptor, condition: Descriptor, a: Input, b: Input) -> None:
        self._operate(Op.WHERE, target, [condition, a, b], {})

    def _append(self, instruction: AnyInstruction) -> None:
        self._require_task()
        if (
            isinstance(instruction, Instruction)
            and instruction.background
            and not instruction.wavelets
        ):
            raise mistake(
                "only an operation that sends or receives can run in the background. Leave out "
                "background, activate and unblock."
            )
        self._bodies[-1].append(instruction)

    def _view(self, descriptor: Descriptor) -> View:
        if isinstance(descriptor, Position):
            raise mistake(
                f"{descriptor!r} is not in memory. Move it into an int32 array first, or give "
                "these cores a program of their own with layout.program(at=...)."
            )
        if not isinstance(descriptor, Descriptor):
            raise mistake(f"{descriptor!r} is not an array. Make one with program.array.")
        view, definition = descriptor.view, self._definition
        for buffer in (part.buffer for part in (view, view.index) if part is not None):
            own = definition.arrays.get(buffer.name)
            if own is None or own.buffer is not buffer:
                owner = f", that of {descriptor.cores}" if buffer is view.buffer else ""
                raise mistake(
                    f"Array '{buffer.name}' belongs to another program{owner}. The program of "
                    f"{definition.label} needs one of its own, or must receive the values on a "
                    "colour."
                )
        return view

    def _signal(self, action: TaskAction, task: Task) -> Signal:
        if not isinstance(task, Task):
            raise mistake(f"{task!r} is not a task. Give what program.task returns.")
        if task.owner is not self._definition:
            raise mistake(
                f"The program of {self._definition.label} cannot signal {task!r}, which belongs to "
                "another program. Send a wavelet that starts a task there."
            )
        if action is TaskAction.ACTIVATE and task.code.trigger is not None:
            raise mistake(f"Task '{task.name}' is started by wavelets. It can only be (un)blocked.")
        return Signal(action, task.code.number)

    def _require_task(self) -> None:
        if not self._bodies:
            raise mistake(
                f"No task of the program of {self._definition.label} is open. Put this in its "
                "`with program.task(name):`."
            )

    def _operate(
        self, op: Op | None, target: Target, inputs: Sequence[Input], options: Options
    ) -> None:
        if unknown := set(options) - set(Options.__annotations__):
            raise mistake(f"{unknown.pop()}= is not one of {', '.join(Options.__annotations__)}.")
        if not isinstance(target, Target):
            raise mistake(
                f"The first argument is written, so it is an array or a colour, not {target!r}."
            )
        shape = _shape((target, *inputs), options.get("count"))
        received = [operand for operand in inputs if isinstance(operand, Colour)]
        if len(received) > 1:
            raise mistake("An operation receives on one colour. Receive the other into memory.")
        if op in _IN_MEMORY and (received or isinstance(target, Colour)):
            raise mistake("This operation works on memory only. Move the wavelets there first.")
        format, result = self._formats(op, target, inputs, options.get("format"))
        written: View | FabricDsd
        if isinstance(target, Colour):
            written, fabric_format = self._definition.outputs.descriptor(target), result
        else:
            written, fabric_format = _broadcast(self._view(target), shape), format
        on_completion = self._completion_signal(options)
        self._append(
            Instruction(
                self._operation(op, format, result),
                written,
                tuple(self._operand(operand, shape, format) for operand in inputs),
                shape,
                fabric_format,
                background=bool(options.get("background")) or on_completion is not None,
                on_completion=on_completion,
                source=calling_line(),
                kept=sum(self._is_kept(operand) for operand in (target, *inputs)),
            )
        )

    def _is_kept(self, operand: Input) -> bool:
        if isinstance(operand, Colour):
            return operand.number in self._definition.kept
        view = operand.view if isinstance(operand, Descriptor) else None
        return view is not None and view.size > 1 and view in self._definition.kept

    def _operand(self, given: Input, shape: Triple, format: Format) -> Operand:
        if isinstance(given, Descriptor):
            return _broadcast(self._view(given), shape)
        if isinstance(given, Colour):
            return self._definition.inputs.descriptor(given)
        return given.coordinate if isinstance(given, Position) else _immediate(given, format)

    def _completion_signal(self, options: Options) -> Signal | None:
        activated, unblocked = options.get("activate"), options.get("unblock")
        if activated is not None and unblocked is not None:
            raise mistake("An operation ends by activating a task or by unblocking one, not both.")
        if activated is not None:
            return self._signal(TaskAction.ACTIVATE, activated)
        return None if unblocked is None else self._signal(TaskAction.UNBLOCK, unblocked)

    def _formats(
        self, op: Op | None, target: Target, inputs: Sequence[Input], stated: str | None
    ) -> tuple[Format, Format]:
        """The operands' format, and the result's."""

        def formats(operands: Sequence[Input]) -> list[Format]:
            views = [self._view(array) for array in operands if isinstance(array, Descriptor)]
            positions = [INT32 for operand in operands if isinstance(operand, Position)]
            return [view.buffer.format for view in views] + positions

        condition: Sequence[Input] = []
        alike: Sequence[Input] = [target, *inputs]
        if op in _COMPARISONS:
            condition, alike = [target], inputs
        elif op is Op.WHERE:
            condition, alike = inputs[:1], [target, *inputs[1:]]
        elif op is Op.CAST:
            alike = inputs
        if condition and formats(condition) != [BOOL]:
            raise mistake('A condition is kept in an array of format "bool".')
        found = list(dict.fromkeys(formats(alike) + ([storage_format(stated)] if stated else [])))
        if len(found) > 1:
            raise mistake(f"{found[0].name} and {found[1].name} are mixed here. Use convert first.")
        format = found[0] if found else self._arithmetic.format
        return format, (formats([target]) or [format])[0]

    def _operation(self, op: Op | None, format: Format, result: Format) -> Operation | None:
        if op is None:
            return None
        working = result if op is Op.CAST else format
        if isinstance(working, FloatFormat):
            return Operation(op, result, replace(self._arithmetic, format=working))
        if op not in (Op.CAST, Op.WHERE) and (format != INT32 or op in _ONLY_ON_FLOATS):
            raise mistake(f"There is no {op.name.lower()} in {format.name}. Use convert first.")
        return Operation(Op.QUOTIENT if op is Op.DIVIDE else op, result)


def _shape(operands: Sequence[Input], count: int | None) -> Triple:
    shapes = [operand.shape for operand in operands if isinstance(operand, Descriptor)]
    if count is not None and not is_int_in(count, 1, MAX_COUNT):
        raise mistake(f"count={count!r} is not a whole number from 1 to 2^31 - 1.")
    shapes += [] if count is None else [(int(count),)]
    if not shapes:
        raise mistake("No array says how many elements there are. Give count=.")
    try:
        return triple(np.broadcast_shapes(UNIT, *shapes))
    except ValueError:
        raise mistake(
            f"Shapes {' and '.join(map(str, shapes))} do not broadcast together."
        ) from None


def _broadcast(view: View, shape: Triple) -> View:
    pairs = zip(view.shape, view.strides, strict=True)
    strides = (stride if extent > 1 else 0 for extent, stride in pairs)
    return replace(view, shape=shape, strides=triple(strides))


def _immediate(value: object, format: Format) -> Immediate:
    if isinstance(format, FloatFormat) and isinstance(value, Real):
        return Immediate(format, float(value))
    least, most = (0, 1) if format == BOOL else (-format.largest - 1, format.largest)
    if isinstance(value, Integral) and least <= int(value) <= most:
        return Immediate(format, int(value))
    raise mistake(f"{value!r} is not an array, a colour or a number of format {format.name}.")
