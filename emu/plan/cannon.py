"""Cannon's algorithm for a matrix product, on a square of cores."""

from collections.abc import Sequence
from dataclasses import dataclass

from emu.plan.channels import BACKWARD, FORWARD, Channel, Ring
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.products import SHARED_AXES, MatrixProduct, panel_width
from emu.plan.scalars import assign, bool_var, int_op, int_var
from emu.plan.steps import AnyStep, Coordinate, Wait, move
from precision.kernel.graph import Op


@dataclass(frozen=True)
class CannonRoutine(MatrixProduct):
    """Core (r, c) starts with panel r + c, and both matrices shift by one core at each step.

    The initial skew shifts each line in whichever direction is shorter.
    """

    needs_square = True

    def rings(self, placement: Placement) -> Sequence[int]:
        return (1, 2)

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        count = placement.rows
        width = panel_width(self.operation, self.depth, count)
        steps, total = self._init_sums(placement, core)
        front, back = int_var("here", 2), int_var("there", 2)
        current, incoming = [], []
        for side in range(2):
            fill, panel = self._fill_panels(placement, core, side, width, 1, 1)
            steps += fill
            current.append(panel.indexed(front.layers(2, side, 1), panel.size))
            incoming.append(panel.indexed(back.layers(2, side, 1), panel.size))

        def shift(directions: Sequence[Ring]) -> list[AnyStep]:
            channels = list(map(Channel, SHARED_AXES, directions))
            return [
                int_op(Op.SUBTRACT, back, 1, front),
                *(move(channels[side], current[side], background=True) for side in range(2)),
                *(move(incoming[side], channels[side], background=True) for side in range(2)),
            ]

        steps.append(assign(front, 0))
        multiply = self.multiply(total, *current)
        if count == 1:
            return steps + multiply
        remaining, is_moving = int_var("moves left", 2), bool_var("moves", 2)
        is_far = [role.variant[1] for role in core.roles[1:]]  # type: ignore[index]
        for side, far in enumerate(is_far):
            hops, line = remaining.layers(2, side, 1), Coordinate(1 + side)
            steps.append(int_op(Op.SUBTRACT, hops, count, line) if far else assign(hops, line))
        skew = (
            *shift([FORWARD if far else BACKWARD for far in is_far]),
            int_op(Op.LESS, is_moving, 0, remaining),
            int_op(Op.SUBTRACT, remaining, remaining, 1),
            Wait(),
            int_op(Op.WHERE, front, is_moving, back, front),
        )
        step = (*shift([BACKWARD] * 2), *multiply, Wait(), assign(front, back))
        return [*steps, Loop(count // 2, skew), Loop(count - 1, step), *multiply]
