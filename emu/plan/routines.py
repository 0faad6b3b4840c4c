"""Routines: what all cores do together for one kernel, collective or turn of a loop.

A routine is written against numbered arguments and says nothing of addresses or scalar values,
so every call that looks alike shares its code, its lowering and its timing.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from emu.ir.sparsity import Table
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.steps import UNIT, AnyStep, Branch, Buffer, Immediate, Step
from precision.formats import INT32, Format
from precision.kernel.graph import Op, Operation, Triple, triple
from precision.kernel.reach import Halo


@dataclass(frozen=True)
class TileLayout:
    """An array in a core's memory. Every core makes room for the largest tile and its ghosts.

    Where halos are streamed, only the ghosts along z stay with the array.
    """

    grid: Triple
    format: Format
    ghosts: Halo
    table: Table | None = None

    def buffer(self, argument: int, placement: Placement) -> Buffer:
        if self.table is not None:
            shape = (1, 1, self.table.length(placement.rows))
            return Buffer(f"table {argument}", self.format, shape, argument=argument)
        ghosts = self.ghosts
        if placement.block:
            ghosts = Halo((ghosts.before[0], 0, 0), (ghosts.after[0], 0, 0))
        shape, start = with_ghosts(placement.largest_tile(self.grid), ghosts)
        return Buffer(f"array {argument}", self.format, shape, start, argument)


def with_ghosts(tile: Triple, ghosts: Halo) -> tuple[Triple, Triple]:
    """The shape and the start of a buffer that holds both."""
    shape = triple(map(sum, zip(tile, ghosts.before, ghosts.after, strict=True)))
    return shape, triple(-width for width in ghosts.before)


class Routine(ABC):
    arguments: tuple[TileLayout, ...]
    waits_for = "idle"  # The cause that the summary gives for time spent waiting in it.
    needs_square = False  # As many rows of cores as columns.
    can_stream = False  # Whether it heeds the placement's `block`.
    involves_empty_cores = False  # Whether a core that has no point of `grid` takes part.
    keeps_tiles = True  # False if tiles move from core to core, which `stretch` cannot follow.

    @property
    def grid(self) -> Triple:
        return self.arguments[0].grid

    @property
    def name(self) -> str:
        return type(self).__name__.removesuffix("Routine").lower()

    @property
    def results(self) -> Sequence[int]:
        """The arguments that it writes."""
        return (len(self.arguments) - 1,)

    @abstractmethod
    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]: ...

    def role(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        return replace(
            placement.role(self.grid, axis, tile), variant=self.variant(placement, axis, tile)
        )

    def variant(self, placement: Placement, axis: int, tile: int) -> Hashable:
        return None

    def full_axes(self) -> Sequence[int]:
        """The axes along which it needs a point of `grid` on every core."""
        return ()

    def rings(self, placement: Placement) -> Sequence[int]:
        """The axes along which data goes one way round, from end to end."""
        return ()

    def wraps(self, placement: Placement) -> bool:
        """Whether any message passes from one end of an axis to the other."""
        return any(placement.cores[axis] > 2 for axis in self.rings(placement))

    def is_even_along(self, placement: Placement, axis: int) -> bool:
        """Whether neighbours of one role keep the same time, as `sample` needs."""
        return placement.wrap == "folded" or axis not in self.rings(placement)

    def relays(self, placement: Placement) -> tuple[int, int]:
        """The cores and tiles that its longest chain of messages passes, to rank placements by."""
        return 0, 0

    def reach(self, placement: Placement) -> int:
        """The hops of a multicast that a sample of the cores would cut short."""
        return 0

    def turns(self, placement: Placement) -> int:
        """How many cores work one after another, to rank placements by."""
        return 1

    def buffers(self, placement: Placement) -> tuple[Buffer, ...]:
        return tuple(each.buffer(n, placement) for n, each in enumerate(self.arguments))


class MovingRoutine(Routine):
    """One that moves tiles from core to core, by way of those that hold none too."""

    waits_for = "collective_wait"
    involves_empty_cores = True
    keeps_tiles = False


@dataclass(frozen=True)
class LoopRoutine(Routine):
    """The end of a pass: count it, and jump back."""

    arguments: tuple[TileLayout, ...] = (TileLayout(UNIT, INT32, Halo()),)

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        counter = self.arguments[0].buffer(0, placement).whole()
        return [Step(Operation(Op.ADD, INT32), counter, (counter, Immediate(INT32, 1))), Branch()]
