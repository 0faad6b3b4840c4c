"""A scan: a kernel applied along an axis, a layer at a time. The cores on it work in sequence."""

from collections.abc import Sequence
from dataclasses import dataclass

from emu.plan.channels import BACKWARD, FORWARD, Channel
from emu.plan.compute import BoxComputation
from emu.plan.loops import Loop
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.routines import Routine, TileLayout
from emu.plan.scalars import assign, int_op, int_var, offset_steps
from emu.plan.steps import AnyStep, Buffer, along, move
from precision.kernel.graph import HERE, Graph, Op, Triple


@dataclass(frozen=True)
class ScanRoutine(Routine):
    """The arguments are the initial layers, the other inputs, and the outputs."""

    graph: Graph
    axis: int
    reverse: bool
    arguments: tuple[TileLayout, ...]

    waits_for = "collective_wait"
    kind = "scans"

    @property
    def grid(self) -> Triple:
        return self.arguments[-1].grid

    @property
    def name(self) -> str:
        return f"scan {self.graph.name}"

    @property
    def results(self) -> Sequence[int]:
        return range(len(self.graph.signature.arrays), len(self.arguments))

    def role(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        find = placement.role_among_holders if axis == self.axis else placement.role
        return find(self.grid, axis, tile)

    def is_uniform_along(self, placement: Placement, axis: int) -> bool:
        return axis != self.axis

    def turns(self, placement: Placement) -> int:
        return placement.split(self.axis, self.grid[self.axis]).occupied

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        buffers, count = self.buffers(placement), len(self.graph.outputs)
        initial, inputs, outputs = buffers[:count], buffers[count:-count], buffers[-count:]
        role, layer = core.roles[self.axis], along(core.tile, self.axis, 1)
        carried = [Buffer(f"carried {output.name}", output.format, layer) for output in outputs]
        body = BoxComputation(self.graph, [*carried, *inputs], carried, (HERE, layer)).steps()
        for output, carry in zip(outputs, carried, strict=True):
            body.append(move(output.view(HERE, layer), carry.whole()))

        index, channel = int_var("layer"), Channel(self.axis, BACKWARD if self.reverse else FORWARD)
        begins, ends = (role.last, role.first) if self.reverse else (role.first, role.last)
        steps: list[AnyStep] = [
            move(carry.whole(), first.view(HERE, layer) if begins else channel)
            for carry, first in zip(carried, initial, strict=True)
        ]
        body = offset_steps(body, self.axis, index, {*inputs, *outputs})
        body.append(int_op(Op.ADD, index, index, -1 if self.reverse else 1))
        steps.append(assign(index, role.extent - 1 if self.reverse else 0))
        steps.append(Loop(role.extent, tuple(body)))
        return steps if ends else steps + [move(channel, carry.whole()) for carry in carried]
