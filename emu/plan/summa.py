"""SUMMA, on any rectangle of cores. `blocked_summa` has the version for matrices in DRAM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from emu.plan.blocked_summa import Blocking, blocked_steps, blocking
from emu.plan.channels import BACKWARD, Channel, Multicast
from emu.plan.loops import Loop
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.products import ENGINE_TILE, SHARED_AXES, MatrixProduct, panel_width
from emu.plan.redistribution import Redistribution, distances
from emu.plan.scalars import assign, int_op, int_var
from emu.plan.steps import UNIT, AnyStep, Immediate, View, Wait, move
from precision.kernel.graph import HERE, Op, triple


@dataclass(frozen=True)
class SummaRoutine(MatrixProduct):
    """Panels are multicast along the rows and the columns in order, each while the last is used.

    Routes do not change: the first core of each line multicasts, and panels are shifted to it.
    """

    def rings(self, placement: Placement) -> Sequence[int]:
        hops = [distances(self._panel_window(placement, side)) for side in range(2)]
        return [axis for side, axis in enumerate(SHARED_AXES) if any(hops[side])]

    def relays(self, placement: Placement) -> tuple[int, int]:
        return 0, self.multicast_hops(placement)

    def multicast_hops(self, placement: Placement) -> int:
        return max(placement.cores) - 1

    @property
    def can_be_blocked(self) -> bool:
        """Random bits follow a tile's own order, and f32x2 has a loop of its own."""
        return self.words == 1 and not self.operation.draws

    def fetches_panels(self, placement: Placement, chips: int) -> bool:
        """Whether a family whose cores can read one another's arrays does so, and shifts none."""
        return placement.optimized and chips == 1 and self.can_be_blocked

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        if sizes := self._blocking(placement):
            return self._dram_steps(sizes, placement, core)
        width = self._width(placement)
        steps, total = self._init_sums(placement, core)
        if placement.cores == UNIT and self.words == 1:
            factors = (self._factor(placement, core, side) for side in range(2))
            return steps + self.multiply(total, *factors)
        queues = []
        for side, axis in enumerate(SHARED_AXES):
            count = self._queued(placement, side)
            fill, panel = self._fill_panels(placement, core, side, width, count, _PanelQueue.SPARE)
            queues.append(_PanelQueue(axis, core.roles[axis], panel, count))
            steps += fill + queues[-1].setup()
        send = [step for queue in queues for step in queue.send()]
        finish = [Wait(), *(step for queue in queues for step in queue.advance())]
        multiply = self.multiply(total, *(queue.current for queue in queues))
        steps += send + finish
        if rest := math.ceil(self.depth / width) - 1:
            steps.append(Loop(rest, (*send, *multiply, *finish)))
        return steps + multiply

    def _blocking(self, placement: Placement) -> Blocking | None:
        """The block sizes if the placement spills."""
        if not (placement.spills and self.can_be_blocked):
            return None
        bits = triple(32 if layout.format.bits > 16 else 16 for layout in self.arguments)
        unit = ENGINE_TILE if self.operation.engine else 1
        return blocking(placement, self.arguments[-1].grid, self.depth, bits, unit)

    def _dram_steps(self, sizes: Blocking, placement: Placement, core: CoreRole) -> list[AnyStep]:
        steps, windows, buffers = [assign(int_var("done"), 0)], [], self.buffers(placement)
        for side, axis in enumerate(SHARED_AXES):
            held = self._factor(placement, core, side)
            fetch, window = self._panel_window(placement, side).steps(axis, held, f"side {side}")
            steps += fetch
            windows.append(window)
        return steps + blocked_steps(sizes, core, windows, buffers[-1], self.multiply)

    def _factor(self, placement: Placement, core: CoreRole, side: int) -> View:
        return self.buffers(placement)[side].view(HERE, self._factor_tile(core, SHARED_AXES[side]))

    def _panel_window(self, placement: Placement, side: int) -> Redistribution:
        width = self._width(placement) * self._queued(placement, side)
        return self._redistribution(placement, side, width)

    def _width(self, placement: Placement) -> int:
        if sizes := self._blocking(placement):
            return sizes.width
        return panel_width(self.operation, self.depth, max(placement.cores))

    def _queued(self, placement: Placement, side: int) -> int:
        panels = math.ceil(self.depth / self._width(placement))
        return math.ceil(panels / placement.cores[SHARED_AXES[side]])


class _PanelQueue:
    """A core's panels of one matrix, and two that the multicast fills in turn.

    `order` lists the queue's slots: the waiting ones, one that is being filled, and the one in use.
    Then come the multicast's: the one being filled, and the one in use.
    """

    SPARE = 4

    def __init__(self, axis: int, role: AxisRole, panel: View, count: int) -> None:
        self.axis, self.role, self.panel, self.count = axis, role, panel, count
        self.order, self.old = (
            int_var(f"{name} {axis}", count + self.SPARE) for name in ("order", "old")
        )
        self.current = self._slot(count + (1 if role.first else 3))

    def setup(self) -> list[AnyStep]:
        number, words = int_var("number"), self.panel.shape[0]
        spare = self.panel.layers(0, words * self.count, words * self.SPARE)
        numbering = (
            move(self.order.layers(2, 0, 1).indexed(number, 1), number),
            int_op(Op.ADD, number, number, 1),
        )
        return [
            move(spare, Immediate(spare.buffer.format)),
            assign(number, 0),
            Loop(self.order.size, numbering),
        ]

    def send(self) -> list[AnyStep]:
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

    def advance(self) -> list[AnyStep]:
        order, old, last = self.order, self.old, self.count + 1
        return [
            move(old, order),
            move(order.layers(2, 0, last + 2), old.layers(2, 1, last + 2)),
            move(order.layers(2, last, 1).strided(2, 2, 2), old.strided(2, last + 1, 2)),
        ]

    def _slot(self, position: int) -> View:
        return self.panel.indexed(self.order.layers(2, position, 1), self.panel.size)
