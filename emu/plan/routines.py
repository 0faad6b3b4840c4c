"""Routines: what all cores do together for one kernel, collective or loop iteration.

A routine is written against numbered arguments and says nothing of addresses or scalar values,
so every call that looks alike shares its code, its lowering and its timing.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

from emu.ir.sparse_blocks import AnyTable
from emu.ir.trees import Stage
from emu.machines.schema import WorkKind
from emu.plan.placement import AxisRole, CoreRole, Placement
from emu.plan.scalars import int_op
from emu.plan.steps import UNIT, AnyStep, Branch, Buffer
from precision.formats import INT32, Format
from precision.kernel.graph import Op, Triple, triple
from precision.kernel.reach import Halo


@dataclass(frozen=True)
class TileLayout:
    """An array in a core's memory. Every core makes room for the largest tile and its ghosts.

    Where halos are streamed, only the ghosts along z stay with the array.
    """

    grid: Triple
    format: Format
    ghosts: Halo
    table: AnyTable | None = None

    def buffer(self, argument: int, placement: Placement) -> Buffer:
        if self.table is not None:
            shape = (1, 1, self.table.length(placement.cores))
            return Buffer(f"table {argument}", self.format, shape, argument=argument)
        ghosts = self.ghosts
        if placement.block:
            ghosts = Halo((ghosts.before[0], 0, 0), (ghosts.after[0], 0, 0))
        shape, start = with_ghosts(placement.largest_tile(self.grid), ghosts)
        return Buffer(f"array {argument}", self.format, shape, start, argument)


class LookupSizes(NamedTuple):
    """What a machine's cores are good at, for the routines in which values decide addresses."""

    lanes: int = 4  # The integers to compute on at once. So few are taken one by one.
    window_points: int = 1024  # A gather's window has as many tiles as have so many, or else one.


def with_ghosts(tile: Triple, ghosts: Halo) -> tuple[Triple, Triple]:
    """The shape and the start of a buffer that holds a tile and its ghosts."""
    shape = triple(map(sum, zip(tile, ghosts.before, ghosts.after, strict=True)))
    return shape, triple(-width for width in ghosts.before)


class Routine(ABC):
    arguments: tuple[TileLayout, ...]
    kind: ClassVar[WorkKind] = "data movement"  # Whose measured error a report gives for it.
    waits_for = "idle"  # The cause that the summary gives for time spent waiting.
    needs_square = False  # Whether there must be as many rows of cores as columns.
    can_stream = False  # Whether the routine streams its halos if the placement has a `block`.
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
        """The numbers of the arguments that the routine writes."""
        return (len(self.arguments) - 1,)

    @abstractmethod
    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]: ...

    def role(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        role = placement.role(self.grid, axis, tile)
        return replace(role, variant=self.variant(placement, axis, tile))

    def variant(self, placement: Placement, axis: int, tile: int) -> Hashable:
        """What a tile's steps depend on along `axis`, besides the other fields of `AxisRole`."""
        return None

    def full_axes(self) -> Sequence[int]:
        """The axes along which every core must hold a point of `grid`."""
        return ()

    def rings(self, placement: Placement) -> Sequence[int]:
        """The axes along which data circulates in one direction, over the wrap-around link."""
        return ()

    def wraps(self, placement: Placement) -> bool:
        """Whether any message passes from one end of an axis to the other."""
        return any(placement.cores[axis] > 2 for axis in self.rings(placement))

    def is_uniform_along(self, placement: Placement, axis: int) -> bool:
        """Whether neighbours with equal roles have equal timing, which `sample_of` relies on."""
        return placement.wrap == "folded" or axis not in self.rings(placement)

    def stages(self, placement: Placement, axis: int) -> Sequence[Stage]:
        """The messages of a tree along `axis`, which a sample of the cores must keep connected."""
        return ()

    def relays(self, placement: Placement) -> tuple[int, int]:
        """How many cores relay the longest message, and how many tiles it crosses; for ranking."""
        return 0, 0

    def multicast_hops(self, placement: Placement) -> int:
        """The length of the longest multicast, which a sample of the cores would shorten."""
        return 0

    def turns(self, placement: Placement) -> int:
        """How many cores work one after another, to rank placements by."""
        return 1

    def buffers(self, placement: Placement) -> tuple[Buffer, ...]:
        return tuple(layout.buffer(n, placement) for n, layout in enumerate(self.arguments))


class MovingRoutine(Routine):
    """A routine that moves tiles between cores, also through cores that hold none."""

    waits_for = "collective_wait"
    involves_empty_cores = True
    keeps_tiles = False


@dataclass(frozen=True)
class IdleRoutine(Routine):
    """Nothing at all. A call of it only counts launches."""

    arguments: tuple[TileLayout, ...] = ()

    @property
    def grid(self) -> Triple:
        return UNIT

    @property
    def results(self) -> Sequence[int]:
        return ()

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        return []


@dataclass(frozen=True, kw_only=True)
class SetupRoutine(IdleRoutine):
    """Before a loop: load the registers that one of its routines keeps. The back end says how."""

    of: Routine

    kind = "pointwise kernels"

    @property
    def name(self) -> str:
        return "loop set-up"

    def role(self, placement: Placement, axis: int, tile: int) -> AxisRole:
        return self.of.role(placement, axis, tile)


@dataclass(frozen=True)
class LoopRoutine(Routine):
    """The end of a loop iteration: increment the counter, and branch back."""

    arguments: tuple[TileLayout, ...] = (TileLayout(UNIT, INT32, Halo()),)

    kind = "pointwise kernels"

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        counter = self.arguments[0].buffer(0, placement).whole()
        return [int_op(Op.ADD, counter, counter, 1), Branch()]
