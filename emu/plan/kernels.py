"""A kernel on every tile: the halo exchange, and the work that may overlap it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from emu.ir.boundaries import Boundary, Edge
from emu.machines.schema import WorkKind
from emu.plan.exchange import Field, exchanged_halo
from emu.plan.masks import TileMasks, profiles_in_tile, profiles_of
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.rims import Stage, stages_of
from emu.plan.routines import Routine, TileLayout
from emu.plan.steps import AnyStep
from emu.plan.tile_orders import TileWork
from precision.kernel.editing import with_late_leaves
from precision.kernel.graph import TRANSCENDENTAL, Graph, Op, Triple
from precision.kernel.reach import Halo, reaches


@dataclass(frozen=True)
class KernelRoutine(Routine):
    """`inputs` and `outputs` index `arguments`; an output may take an input's place.

    In a loop, the routine has some `registers` to itself, if the machine has any.
    """

    graph: Graph
    arguments: tuple[TileLayout, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    boundaries: tuple[tuple[Boundary, ...], ...]
    registers: range = range(0)

    waits_for = "halo_wait"

    @property
    def grid(self) -> Triple:
        return self.arguments[self.outputs[0]].grid

    @property
    def name(self) -> str:
        return f"kernel {self.graph.name}"

    @property
    def kind(self) -> WorkKind:  # type: ignore[override]
        if any(node.op in TRANSCENDENTAL for node in self.graph.nodes):
            return "functions"
        return "stencils" if self.halos else "pointwise kernels"

    @property
    def results(self) -> Sequence[int]:
        return self.outputs

    @cached_property
    def halos(self) -> dict[int, Halo]:
        """The halo of each argument that has one, merged if an array is passed twice."""
        merged: dict[int, Halo] = {}
        for slot, halo in enumerate(reaches(self.graph)[1]):
            if halo:
                wanted = exchanged_halo(halo, self.boundaries[slot])
                merged[self.inputs[slot]] = merged.get(self.inputs[slot], Halo()) | wanted
        return merged

    @property
    def can_stream(self) -> bool:  # type: ignore[override]
        crosses = any(any(halo.before[1:] + halo.after[1:]) for halo in self.halos.values())
        return crosses and self.grid[0] > 1

    @property
    def rim_stages(self) -> tuple[Stage, ...]:
        """The parts between which rims may be exchanged. There are none if they may not."""
        return stages_of(self.graph, self.boundaries)

    @property
    def starts_without_ghosts(self) -> bool:
        """Whether its first operation on arrays reads no neighbour."""
        work = (node for node in self.graph.nodes if node.varying and node.op is not Op.SHIFT)
        first = next((node for node in work if node.operands), None)
        return first is not None and all(x.op is not Op.SHIFT for x in first.operands)

    def role(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        role = placement.role_among_holders(self.grid, axis, tile)
        if axis not in self._bounded_axes and role.first != role.last:
            role = replace(role, first=False, last=False)  # The ends of a ring are like its middle.
        if not (placement.optimized and self._has_masks) or (placement.block and self.can_stream):
            return role
        split = placement.split(axis, self.grid[axis])
        origin = split.start(tile % split.parts)
        seen = profiles_in_tile(self.graph, self.grid, axis, origin, role.extent)
        return replace(role, variant=seen) if seen and role.extent else role

    @cached_property
    def _has_masks(self) -> bool:
        return bool(profiles_of(self.graph, self.grid))

    @cached_property
    def _bounded_axes(self) -> set[int]:
        edges = (self.boundaries[self.inputs.index(argument)] for argument in self.halos)
        return {n for own in edges for n in range(3) if own[n].edge is not Edge.PERIODIC}

    def rings(self, placement: Placement) -> Sequence[int]:
        return [axis for axis in (1, 2) if len(self._periodic_sides(axis)) == 1]

    def wraps(self, placement: Placement) -> bool:
        return any(
            self._periodic_sides(axis) and placement.split(axis, self.grid[axis]).parts > 2
            for axis in (1, 2)
        )

    def _periodic_sides(self, axis: int) -> set[int]:
        return {
            side
            for argument, halo in self.halos.items()
            if self.boundaries[self.inputs.index(argument)][axis].edge is Edge.PERIODIC
            for side, widths in enumerate((halo.before, halo.after))
            if widths[axis]
        }

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        buffers = self.buffers(placement)
        inputs, outputs = [buffers[n] for n in self.inputs], [buffers[n] for n in self.outputs]
        fields, masks = [], TileMasks.of([role.variant for role in core.roles])
        for argument, halo in self.halos.items():
            slot = self.inputs.index(argument)
            spans = self.graph.signature.arrays[slot].spans
            fields.append(Field(buffers[argument], spans, self.boundaries[slot], halo))
        graph = with_late_leaves(self.graph) if placement.optimized else self.graph
        work = TileWork(graph, inputs, outputs, fields, core, masks, placement.stream_words)
        if placement.block and any(field.crosses_cores for field in fields):
            return work.streamed(placement.block)
        if placement.strips > 1:
            return work.in_strips(placement.strips)
        if placement.overlap and fields:
            return replace(work, graph=self.graph).overlapped(placement.overlaps_operations)
        return (
            work.in_stages(self.rim_stages)
            if placement.exchanges_rims and self.rim_stages
            else work.whole()
        )
