"""SUMMA, on any rectangle of cores. `blocked` has its form for matrices in DRAM."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from emu.plan.blocked import Blocking, blocking, by_blocks
from emu.plan.bookkeeping import cell, integer
from emu.plan.channels import BACKWARD, Channel, Multicast
from emu.plan.loops import Loop
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.products import ENGINE_TILE, SHARED_AXES, MatrixProduct, panel_width
from emu.plan.steps import UNIT, AnyStep, Buffer, Immediate, View, Wait, move
from emu.plan.windows import distances
from precision.kernel.graph import HERE, Op, triple


@dataclass(frozen=True)
class SummaRoutine(MatrixProduct):
    """Panels are multicast along the rows and the columns in order, each while the last is used.

    Routes do not change: the first core of each line multicasts, and the panels queue up to it.
    """

    def rings(self, placement: Placement) -> Sequence[int]:
        width = self._width(placement)
        cuts = [self._cut(placement, n, width * self._queued(placement, n)) for n in range(2)]
        return [axis for axis, cut in zip(SHARED_AXES, cuts, strict=True) if any(distances(cut))]

    def relays(self, placement: Placement) -> tuple[int, int]:
        return 0, self.reach(placement)

    def reach(self, placement: Placement) -> int:
        return max(placement.cores) - 1

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        if plan := self._blocking(placement):
            return self._by_blocks(plan, placement, core)
        width = self._width(placement)
        steps, total = self._total(placement, core)
        if placement.cores == UNIT and self.words == 1:
            buffers, shapes = self.buffers(placement), (self._held(core, x) for x in SHARED_AXES)
            return steps + self._multiply(total, *map(Buffer.view, buffers, (HERE, HERE), shapes))
        queues = []
        for side, axis in enumerate(SHARED_AXES):
            count = self._queued(placement, side)
            filling, panel = self._panels(placement, core, side, width, count, _Queue.SPARE)
            queues.append(_Queue(axis, core.roles[axis], panel, count))
            steps += filling + queues[-1].opening()
        sending = [step for each in queues for step in each.sending()]
        closing = [Wait(), *(step for each in queues for step in each.advancing())]
        multiply = self._multiply(total, *(each.current for each in queues))
        steps += sending + closing
        if rest := math.ceil(self.depth / width) - 1:
            steps.append(Loop(rest, (*sending, *multiply, *closing)))
        return steps + multiply

    def _blocking(self, placement: Placement) -> Blocking | None:
        """Random bits follow a tile's own order, and f32x2 has a loop of its own."""
        if not placement.spills or self.words > 1 or self.operation.draws:
            return None
        bits = triple(32 if each.format.bits > 16 else 16 for each in self.arguments)
        unit = ENGINE_TILE if self.operation.engine else 1
        return blocking(placement, self.arguments[-1].grid, self.depth, bits, unit)

    def _by_blocks(self, plan: Blocking, placement: Placement, core: CoreRole) -> list[AnyStep]:
        steps, windows, buffers = [integer(None, cell("done"), 0)], [], self.buffers(placement)
        for side, axis in enumerate(SHARED_AXES):
            cut = self._cut(placement, side, plan.width * self._queued(placement, side))
            held = buffers[side].view(HERE, self._held(core, axis))
            cutting, window = cut.steps(axis, held, f"side {side}")
            steps += cutting
            windows.append(window)
        return steps + by_blocks(plan, core, windows, buffers[-1], self._multiply)

    def _width(self, placement: Placement) -> int:
        if plan := self._blocking(placement):
            return plan.width
        return panel_width(self.operation, self.depth, max(placement.cores))

    def _queued(self, placement: Placement, side: int) -> int:
        panels = math.ceil(self.depth / self._width(placement))
        return math.ceil(panels / placement.cores[SHARED_AXES[side]])


class _Queue:
    """A core's panels of one matrix, and two that the multicast fills in turn.

    `order` lists the queue's slots: those that wait, one that is being filled, and the one in use.
    Then come the multicast's: the one being filled, and the one in use.
    """

    SPARE = 4

    def __init__(self, axis: int, role: AxisRole, panel: View, count: int) -> None:
        self.axis, self.role, self.panel, self.count = axis, role, panel, count
        self.order, self.old = (
            cell(f"{name} {axis}", count + self.SPARE) for name in ("order", "old")
        )
        self.current = self._slot(count + (1 if role.first else 3))

    def opening(self) -> list[AnyStep]:
        number, words = cell("number"), self.panel.shape[0]
        spare = self.panel.layers(0, words * self.count, words * self.SPARE)
        numbering = (
            move(self.order.layers(2, 0, 1).indexed(number, 1), number),
            integer(Op.ADD, number, number, 1),
        )
        return [
            move(spare, Immediate(spare.buffer.format)),
            integer(None, number, 0),
            Loop(self.order.size, numbering),
        ]

    def sending(self) -> list[AnyStep]:
        role, head = self.role, self._slot(0)
        queue, multicast = Channel(self.axis, BACKWARD), Channel(self.axis, Multicast(0))
        moves: list[tuple[View | Channel, View | Channel]] = []
        if not role.alone:
            moves.append((multicast if role.first else queue, head))
        if not role.last:
            moves.append((self._slot(self.count), queue))
        if not role.first:
            moves.append((self._slot(self.count + 2), multicast))
        return [move(target, source, background=True) for target, source in moves]

    def advancing(self) -> list[AnyStep]:
        order, old, last = self.order, self.old, self.count + 1
        return [
            move(old, order),
            move(order.layers(2, 0, last + 2), old.layers(2, 1, last + 2)),
            move(order.layers(2, last, 1).every(2, 2, 2), old.every(2, last + 1, 2)),
        ]

    def _slot(self, place: int) -> View:
        return self.panel.indexed(self.order.layers(2, place, 1), self.panel.size)
