"""Cannon's product, on a square of cores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from emu.plan.bookkeeping import cell, integer
from emu.plan.channels import BACKWARD, FORWARD, Channel, Ring
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.products import SHARED_AXES, MatrixProduct, panel_width
from emu.plan.steps import AnyStep, Buffer, Coordinate, Wait, move
from precision.formats import BOOL
from precision.kernel.graph import Op


@dataclass(frozen=True)
class CannonRoutine(MatrixProduct):
    """Core (r, c) starts with panel r + c, and both matrices move on by a core at each step.

    Before that, each line is skewed the shorter way round.
    """

    needs_square = True

    def rings(self, placement: Placement) -> Sequence[int]:
        return (1, 2)

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        count = placement.rows
        width = panel_width(self.operation, self.depth, count)
        steps, total = self._total(placement, core)
        here, there = cell("here", 2), cell("there", 2)
        held, arriving = [], []
        for side in range(2):
            filling, panel = self._panels(placement, core, side, width, 1, 1)
            steps += filling
            held.append(panel.indexed(here.layers(2, side, 1), panel.size))
            arriving.append(panel.indexed(there.layers(2, side, 1), panel.size))

        def shift(ways: Sequence[Ring]) -> list[AnyStep]:
            channels = [Channel(*each) for each in zip(SHARED_AXES, ways, strict=True)]
            return [
                integer(Op.SUBTRACT, there, 1, here),
                *(move(a, b, background=True) for a, b in zip(channels, held, strict=True)),
                *(move(a, b, background=True) for a, b in zip(arriving, channels, strict=True)),
            ]

        steps.append(integer(None, here, 0))
        multiply = self._multiply(total, *held)
        if count == 1:
            return steps + multiply
        left, moves = cell("moves left", 2), Buffer("moves", BOOL, (1, 1, 2)).whole()
        is_far = [role.variant[1] for role in core.roles[1:]]  # type: ignore[index]
        for side, far in enumerate(is_far):
            own, line = left.layers(2, side, 1), Coordinate(1 + side)
            steps.append(
                integer(Op.SUBTRACT, own, count, line) if far else integer(None, own, line)
            )
        skew = (
            *shift([FORWARD if far else BACKWARD for far in is_far]),
            integer(Op.LESS, moves, 0, left),
            integer(Op.SUBTRACT, left, left, 1),
            Wait(),
            integer(Op.WHERE, here, moves, there, here),
        )
        step = (*shift([BACKWARD] * 2), *multiply, Wait(), integer(None, here, there))
        return [*steps, Loop(count // 2, skew), Loop(count - 1, step), *multiply]
