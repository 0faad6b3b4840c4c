"""The vector operations of a hand-written program. Each writes its first argument."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import TypedDict, Unpack

import numpy as np

from emu.ir.callers import calling_line
from emu.plan.steps import UNIT, Immediate, View
from emu.targets.common.by_hand import mistake
from emu.targets.wafer.by_hand.blocks import Task
from emu.targets.wafer.by_hand.colours import Colour
from emu.targets.wafer.by_hand.descriptors import Descriptor, Position
from emu.targets.wafer.by_hand.regions import is_whole
from emu.targets.wafer.instructions import Change, FabricEnd, Instruction, Operand, Signal
from precision.formats import BOOL, INT32, Arithmetic, FloatFormat, Format, storage_format
from precision.kernel.graph import Op, Operation, Triple, triple

Target = Descriptor | Colour
Input = Descriptor | Colour | Position | float

MAX_COUNT = 2**31 - 1

_COMPARISONS = (Op.LESS, Op.LESS_EQUAL, Op.EQUAL)
_IN_MEMORY = (*_COMPARISONS, Op.CAST, Op.WHERE)  # These take no colour.


class How(TypedDict, total=False):
    background: bool  # Run on a microthread. The next two imply it.
    activate: Task  # When it ends.
    unblock: Task
    count: int  # Of elements, where no array says.
    format: str  # Likewise.


class Operations(ABC):
    """Arrays broadcast as in NumPy, the target too, which then accumulates element by element."""

    _arithmetic: Arithmetic

    def move(self, target: Target, a: Input, **how: Unpack[How]) -> None:
        self._operate(None, target, [a], how)

    def convert(self, target: Descriptor, a: Descriptor | Position) -> None:
        """To the target's format."""
        self._operate(Op.CAST, target, [a], {})

    def add(self, target: Target, a: Input, b: Input, **how: Unpack[How]) -> None:
        self._operate(Op.ADD, target, [a, b], how)

    def subtract(self, target: Target, a: Input, b: Input, **how: Unpack[How]) -> None:
        self._operate(Op.SUBTRACT, target, [a, b], how)

    def multiply(self, target: Target, a: Input, b: Input, **how: Unpack[How]) -> None:
        self._operate(Op.MULTIPLY, target, [a, b], how)

    def divide(self, target: Target, a: Input, b: Input, **how: Unpack[How]) -> None:
        """Integers are rounded down, and give 0 when divided by 0."""
        self._operate(Op.DIVIDE, target, [a, b], how)

    def fma(self, target: Target, a: Input, b: Input, c: Input, **how: Unpack[How]) -> None:
        """`a * b + c`, rounded once."""
        self._operate(Op.FMA, target, [a, b, c], how)

    def sqrt(self, target: Target, a: Input, **how: Unpack[How]) -> None:
        self._operate(Op.SQRT, target, [a], how)

    def abs(self, target: Target, a: Input, **how: Unpack[How]) -> None:
        self._operate(Op.ABS, target, [a], how)

    def minimum(self, target: Target, a: Input, b: Input, **how: Unpack[How]) -> None:
        self._operate(Op.MIN, target, [a, b], how)

    def maximum(self, target: Target, a: Input, b: Input, **how: Unpack[How]) -> None:
        self._operate(Op.MAX, target, [a, b], how)

    def less(self, target: Descriptor, a: Input, b: Input) -> None:
        self._operate(Op.LESS, target, [a, b], {})

    def less_equal(self, target: Descriptor, a: Input, b: Input) -> None:
        self._operate(Op.LESS_EQUAL, target, [a, b], {})

    def equal(self, target: Descriptor, a: Input, b: Input) -> None:
        self._operate(Op.EQUAL, target, [a, b], {})

    def where(self, target: Descriptor, condition: Descriptor, a: Input, b: Input) -> None:
        self._operate(Op.WHERE, target, [condition, a, b], {})

    @abstractmethod
    def _append(self, instruction: Instruction) -> None: ...

    @abstractmethod
    def _view(self, descriptor: Descriptor) -> View: ...

    @abstractmethod
    def _receiving(self, colour: Colour) -> FabricEnd: ...

    @abstractmethod
    def _sending(self, colour: Colour) -> FabricEnd: ...

    @abstractmethod
    def _signal(self, change: Change, task: Task) -> Signal: ...

    def _operate(self, op: Op | None, target: Target, inputs: Sequence[Input], how: How) -> None:
        if unknown := set(how) - set(How.__annotations__):
            raise mistake(f"{unknown.pop()}= is not one of {', '.join(How.__annotations__)}.")
        if not isinstance(target, Target):
            raise mistake(
                f"The first argument is written, so it is an array or a colour, not {target!r}."
            )
        shape = _shape((target, *inputs), how.get("count"))
        received = [each for each in inputs if isinstance(each, Colour)]
        if len(received) > 1:
            raise mistake("An operation receives on one colour. Receive the other into memory.")
        if op in _IN_MEMORY and (received or isinstance(target, Colour)):
            raise mistake("This operation works on memory only. Move the wavelets there first.")
        format, result = self._formats(op, target, inputs, how.get("format"))
        written: View | FabricEnd
        if isinstance(target, Colour):
            written, carried = self._sending(target), result
        else:
            written, carried = _broadcast(self._view(target), shape), format
        then = self._at_end(how)
        self._append(
            Instruction(
                self._operation(op, format, result),
                written,
                tuple(self._operand(each, shape, format) for each in inputs),
                shape,
                carried,
                background=bool(how.get("background")) or then is not None,
                then=then,
                source=calling_line(),
            )
        )

    def _operand(self, given: Input, shape: Triple, format: Format) -> Operand:
        if isinstance(given, Descriptor):
            return _broadcast(self._view(given), shape)
        if isinstance(given, Colour):
            return self._receiving(given)
        return given.coordinate if isinstance(given, Position) else _immediate(given, format)

    def _at_end(self, how: How) -> Signal | None:
        activated, unblocked = how.get("activate"), how.get("unblock")
        if activated is not None and unblocked is not None:
            raise mistake("An operation ends by activating a task or by unblocking one, not both.")
        if activated is not None:
            return self._signal(Change.ACTIVATE, activated)
        return None if unblocked is None else self._signal(Change.UNBLOCK, unblocked)

    def _formats(
        self, op: Op | None, target: Target, inputs: Sequence[Input], stated: str | None
    ) -> tuple[Format, Format]:
        """Of the operands, and of the result."""

        def formats(operands: Sequence[Input]) -> list[Format]:
            known = [self._view(x).buffer.format for x in operands if isinstance(x, Descriptor)]
            return known + [INT32 for each in operands if isinstance(each, Position)]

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
        if op not in (Op.CAST, Op.WHERE) and (format != INT32 or op in (Op.FMA, Op.SQRT)):
            raise mistake(f"There is no {op.name.lower()} in {format.name}. Use convert first.")
        return Operation(Op.QUOTIENT if op is Op.DIVIDE else op, result)


def _shape(operands: Sequence[Input], count: int | None) -> Triple:
    shapes = [each.shape for each in operands if isinstance(each, Descriptor)]
    if count is not None and not is_whole(count, 1, MAX_COUNT):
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
    strides = (
        stride * (extent > 1) for extent, stride in zip(view.shape, view.strides, strict=True)
    )
    return replace(view, shape=shape, strides=triple(strides))


def _immediate(value: object, format: Format) -> Immediate:
    if isinstance(format, FloatFormat) and isinstance(value, Real):
        return Immediate(format, float(value))
    least, most = (0, 1) if format == BOOL else (-format.largest - 1, format.largest)
    if isinstance(value, Integral) and least <= int(value) <= most:
        return Immediate(format, int(value))
    raise mistake(f"{value!r} is not an array, a colour or a number of format {format.name}.")
