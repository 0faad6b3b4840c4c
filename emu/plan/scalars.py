"""Scalar variables and index arithmetic, which let one loop serve every iteration and core."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from emu.ir.split import Split
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, Step, View
from precision.formats import BOOL, INT32
from precision.kernel.graph import Op, Operation


def int_var(name: str, count: int = 1) -> View:
    return Buffer(name, INT32, (1, 1, count)).whole()


def bool_var(name: str, count: int = 1) -> View:
    return Buffer(name, BOOL, (1, 1, count)).whole()


IS_LONGER = bool_var("is longer")


def int_op(op: Op, target: View, *operands: View | Coordinate | int) -> AnyStep:
    return Step(Operation(op, target.buffer.format), target, tuple(map(_operand, operands)))


def assign(target: View, value: View | Coordinate | int) -> AnyStep:
    return Step(None, target, (_operand(value),))


def _operand(value: View | Coordinate | int) -> View | Coordinate | Immediate:
    return Immediate(INT32, value) if isinstance(value, int) else value


def step_mod(tile: View, step: int, count: int) -> list[AnyStep]:
    """Add `step`, which is 1 or -1, to `tile`, modulo `count`."""
    beyond, wrapped = (count, 0) if step > 0 else (-1, count - 1)
    is_beyond = bool_var("beyond")
    return [
        int_op(Op.ADD, tile, tile, step),
        int_op(Op.EQUAL, is_beyond, tile, beyond),
        int_op(Op.WHERE, tile, is_beyond, wrapped, tile),
    ]


def tile_start(tile: View | Coordinate, split: Split, target: View) -> list[AnyStep]:
    """Put `split.start(tile)` in `target`."""
    steps = [int_op(Op.MULTIPLY, target, tile, split.smallest)]
    if longer := split.extent % split.parts:
        extra = int_var("longer tiles")
        steps += [int_op(Op.MIN, extra, tile, longer), int_op(Op.ADD, target, target, extra)]
    return steps


def last_offset(tile: View, split: Split, target: View) -> list[AnyStep]:
    """Put `split.size(tile) - 1` in `target`. Set `IS_LONGER` if the tile has an extra point."""
    return [
        int_op(Op.LESS, IS_LONGER, tile, split.extent % split.parts),
        int_op(Op.WHERE, target, IS_LONGER, split.smallest, split.smallest - 1),
    ]


def offset_steps(
    steps: Iterable[AnyStep], axis: int, index: View, buffers: Collection[Buffer]
) -> list[AnyStep]:
    """Offset steps by `index` layers along `axis`, both in `buffers` and in the grid."""

    def offset_view(operand: object) -> object:
        if isinstance(operand, View) and operand.buffer in buffers and operand.strides[axis]:
            return operand.indexed(index, operand.strides[axis])
        return operand

    def offset_step(step: Step) -> Step:
        target, *operands = map(offset_view, (step.target, *step.operands))
        place = step.place and replace(step.place, slide=(axis, index))
        return replace(step, target=target, operands=tuple(operands), place=place)  # type: ignore[arg-type]

    return [offset_step(step) if isinstance(step, Step) else step for step in steps]
