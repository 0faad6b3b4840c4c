"""Integers in a core's memory, which let one loop serve every pass and every core."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from emu.ir.split import Split
from emu.plan.steps import UNIT, AnyStep, Buffer, Coordinate, Immediate, Step, View
from precision.formats import BOOL, INT32
from precision.kernel.graph import Op, Operation


def cell(name: str, count: int = 1) -> View:
    return Buffer(name, INT32, (1, 1, count)).whole()


def flag(name: str) -> View:
    return Buffer(name, BOOL, UNIT).whole()


IS_LONGER = flag("is longer")


def integer(op: Op | None, target: View, *operands: View | Coordinate | int) -> AnyStep:
    """Without an `op`, a move."""
    operation = op and Operation(op, target.buffer.format)
    values = (Immediate(INT32, each) if isinstance(each, int) else each for each in operands)
    return Step(operation, target, tuple(values))


def step_round(tile: View, step: int, count: int) -> list[AnyStep]:
    """To the next or the previous of `count` tiles, round the ends."""
    beyond, wrapped = (count, 0) if step > 0 else (-1, count - 1)
    is_beyond = flag("beyond")
    return [
        integer(Op.ADD, tile, tile, step),
        integer(Op.EQUAL, is_beyond, tile, beyond),
        integer(Op.WHERE, tile, is_beyond, wrapped, tile),
    ]


def start_of(tile: View | Coordinate, split: Split, target: View) -> list[AnyStep]:
    """Put `split.start(tile)` in `target`."""
    steps = [integer(Op.MULTIPLY, target, tile, split.smallest)]
    if longer := split.extent % split.parts:
        extra = cell("longer tiles")
        steps += [integer(Op.MIN, extra, tile, longer), integer(Op.ADD, target, target, extra)]
    return steps


def last_of(tile: View, split: Split, target: View) -> list[AnyStep]:
    """Put `split.size(tile) - 1` in `target`, and in `IS_LONGER` whether it is not the least."""
    return [
        integer(Op.LESS, IS_LONGER, tile, split.extent % split.parts),
        integer(Op.WHERE, target, IS_LONGER, split.smallest, split.smallest - 1),
    ]


def slid(steps: Iterable[AnyStep], axis: int, by: View, of: Collection[Buffer]) -> list[AnyStep]:
    """The same steps, `by` layers further along an axis in those buffers, and in the grid."""

    def moved(operand: object) -> object:
        if isinstance(operand, View) and operand.buffer in of and operand.strides[axis]:
            return operand.indexed(by, operand.strides[axis])
        return operand

    def slide(step: Step) -> Step:
        target, *operands = map(moved, (step.target, *step.operands))
        place = step.place and replace(step.place, slide=(axis, by))
        return replace(step, target=target, operands=tuple(operands), place=place)  # type: ignore[arg-type]

    return [slide(each) if isinstance(each, Step) else each for each in steps]
