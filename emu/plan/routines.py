"""Routines: what all cores do together for one kernel, collective or turn of a loop.

A routine is written against numbered arguments and says nothing of addresses or scalar values,
so every call that looks alike shares its code, its lowering and its timing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from emu.boundaries import Boundary, Edge
from emu.plan.compute import BoxComputation
from emu.plan.exchange import Field, exchange_phases, exchanged_halo
from emu.plan.placement import Placement, Role, Site
from emu.plan.steps import (
    UNIT,
    AnyStep,
    Branch,
    Buffer,
    Immediate,
    Step,
    move,
)
from precision.formats import INT32, Format
from precision.kernel.graph import HERE, Graph, Op, Operation, Triple, triple
from precision.kernel.reach import Halo, reaches

Box = tuple[Triple, Triple]  # Start and shape.


@dataclass(frozen=True)
class Layout:
    """An array in a core's memory. Every core makes room for the largest tile and its ghosts."""

    grid: Triple
    format: Format
    ghosts: Halo

    def buffer(self, argument: int, placement: Placement) -> Buffer:
        tile, before, after = (
            placement.largest_tile(self.grid),
            self.ghosts.before,
            self.ghosts.after,
        )
        shape = triple(map(sum, zip(tile, before, after, strict=True)))
        start = triple(-width for width in before)
        return Buffer(f"array {argument}", self.format, shape, start, argument)


class Routine(ABC):
    arguments: tuple[Layout, ...]
    waits_for = "idle"  # The cause that the summary gives for time spent waiting in it.

    @property
    def grid(self) -> Triple:
        return self.arguments[0].grid

    @property
    def name(self) -> str:
        return type(self).__name__.removesuffix("Routine").lower()

    @abstractmethod
    def steps(self, placement: Placement, site: Site) -> list[AnyStep]: ...

    def role(self, placement: Placement, axis: int, tile: int) -> Role:
        return replace(placement.role(self.grid, axis, tile), duty=self.duty(placement, axis, tile))

    def duty(self, placement: Placement, axis: int, tile: int) -> Hashable:
        return None

    def wraps(self, placement: Placement) -> bool:
        """Whether any message passes from one end of an axis to the other."""
        return False

    def relays(self, placement: Placement) -> tuple[int, int]:
        """The cores and tiles that its longest chain of messages passes, to rank placements by."""
        return 0, 0

    def buffers(self, placement: Placement) -> tuple[Buffer, ...]:
        return tuple(each.buffer(n, placement) for n, each in enumerate(self.arguments))


@dataclass(frozen=True)
class KernelRoutine(Routine):
    """`inputs` and `outputs` index `arguments`; an output may take an input's place."""

    graph: Graph
    arguments: tuple[Layout, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    boundaries: tuple[tuple[Boundary, ...], ...]

    waits_for = "halo_wait"

    @property
    def grid(self) -> Triple:
        return self.arguments[self.outputs[0]].grid

    @property
    def name(self) -> str:
        return f"kernel {self.graph.name}"

    @property
    def halos(self) -> dict[int, Halo]:
        """By argument, for those that have one. One array may be passed twice."""
        merged: dict[int, Halo] = {}
        for slot, halo in enumerate(reaches(self.graph)[1]):
            if halo:
                wanted = exchanged_halo(halo, self.boundaries[slot])
                merged[self.inputs[slot]] = merged.get(self.inputs[slot], Halo()) | wanted
        return merged

    def wraps(self, placement: Placement) -> bool:
        return any(
            self.boundaries[self.inputs.index(argument)][axis].edge is Edge.PERIODIC
            and (halo.before[axis] or halo.after[axis])
            and placement.split(axis, self.grid[axis]).parts > 2
            for argument, halo in self.halos.items()
            for axis in (1, 2)
        )

    def steps(self, placement: Placement, site: Site) -> list[AnyStep]:
        buffers = self.buffers(placement)
        fields = []
        for argument, halo in self.halos.items():
            slot = self.inputs.index(argument)
            spans = self.graph.signature.arrays[slot].spans
            fields.append(Field(buffers[argument], spans, self.boundaries[slot], halo))
        phases = exchange_phases(fields, site)
        waiting = [phase for phase in phases if phase.waits]
        early, late = _work(self, buffers, site.tile, placement.overlap and bool(waiting))
        steps: list[AnyStep] = []
        done = 0
        for phase in phases:
            steps += phase.opening
            if phase.waits:
                share = len(early) * (waiting.index(phase) + 1) // len(waiting)
                steps += early[done:share]
                done = share
            steps += phase.closing
        return steps + late


@lru_cache(maxsize=64)
def _work(
    routine: KernelRoutine, buffers: tuple[Buffer, ...], tile: Triple, overlap: bool
) -> tuple[list[AnyStep], list[AnyStep]]:
    """The steps that can run while the halos travel, and those that must follow."""
    inputs = [buffers[each] for each in routine.inputs]
    outputs = [buffers[each] for each in routine.outputs]
    halo = Halo()
    for each in routine.halos.values():
        halo |= each
    start = (0, halo.before[1], halo.before[2])
    shape = (tile[0], *(tile[a] - halo.before[a] - halo.after[a] for a in (1, 2)))
    if not overlap or min(shape) < 1:
        return [], BoxComputation(routine.graph, inputs, outputs, (HERE, tile)).steps()

    # The rim still reads the old values, so outputs that replace such inputs are held back.
    staged = [
        Buffer(f"staged {buffer.name}", buffer.format, tile) if n in routine.halos else buffer
        for n, buffer in zip(routine.outputs, outputs, strict=True)
    ]
    interior = (start, triple(shape))
    early = BoxComputation(routine.graph, inputs, staged, interior).steps()
    late = [
        step
        for box in _rim(tile, interior)
        for step in BoxComputation(routine.graph, inputs, staged, box).steps()
    ]
    for buffer, held in zip(outputs, staged, strict=True):
        if held is not buffer:
            late.append(move(buffer.view(HERE, tile), held.whole()))
    return early, late


def _rim(tile: Triple, interior: Box) -> Iterator[Box]:
    (_, top, left), (depth, height, width) = interior
    boxes = [
        ((0, 0, 0), (depth, top, tile[2])),
        ((0, top + height, 0), (depth, tile[1] - top - height, tile[2])),
        ((0, top, 0), (depth, height, left)),
        ((0, top, left + width), (depth, height, tile[2] - left - width)),
    ]
    return (box for box in boxes if all(box[1]))


@dataclass(frozen=True)
class LoopRoutine(Routine):
    """The end of a pass: count it, and jump back."""

    arguments: tuple[Layout, ...] = (Layout(UNIT, INT32, Halo()),)

    def steps(self, placement: Placement, site: Site) -> list[AnyStep]:
        counter = self.arguments[0].buffer(0, placement).whole()
        return [Step(Operation(Op.ADD, INT32), counter, (counter, Immediate(INT32, 1))), Branch()]
