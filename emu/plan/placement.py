"""Where the points of a grid live: y and x are cut into tiles, and z stays inside a core."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal, NamedTuple

from emu.ir.split import Split
from precision.kernel.graph import Triple, triple

Wrap = Literal["long", "folded"]

_UNSTRETCHED = Fraction(1), Fraction(1)


class Resident(NamedTuple):
    """A `share` of the pages of a routine's argument, which stays in the cores' own memory."""

    routine: Hashable
    argument: int
    share: float


@dataclass(frozen=True)
class Placement:
    """`columns` x `rows` cores, which the chips of a system share out evenly.

    With a `long` wrap, tiles lie in order and a periodic axis is closed by one long route back.
    A `folded` ring runs out on the even cores and back on the odd ones, so no link exceeds two
    hops. With `overlap`, a tile's interior is computed while its halo travels. With a `block`,
    halos are streamed, that many levels at a time. With `room`, the placement spills: arrays are
    in DRAM, but for the `residents`, and a core has that many bytes of local memory for buffers.

    With `reroutes`, routines share a wafer's colours, and each sets its own routes as it starts.

    `stretch` scales every array along (y, x), to ask what a problem of another size would need.

    Unless it is `optimized`, routines and back ends give straightforward code. The rest are choices
    of the optimiser. With `exchanges_rims`, a kernel's values that are read at an offset come from
    the neighbours, and are not computed again on a rim. With `overlaps_operations`, what overlaps
    the halo is the operations that need no ghosts. A kernel takes its tile in so many `strips` of
    rows, which need smaller temporaries. A core can itself send `stream_words` without waiting.
    """

    columns: int
    rows: int
    wrap: Wrap = "folded"
    overlap: bool = False
    block: int = 0
    room: int = 0
    stretch: tuple[Fraction, Fraction] = _UNSTRETCHED
    optimized: bool = False
    exchanges_rims: bool = False
    stream_words: int = 0
    strips: int = 1
    overlaps_operations: bool = False
    residents: frozenset[Resident] = frozenset()
    reroutes: bool = False
    # Whether its wrap is long, or it reroutes, only because a faster one had too few colours.
    lacks_colours: bool = field(default=False, compare=False)

    @property
    def cores(self) -> Triple:
        return (1, self.rows, self.columns)

    @property
    def spills(self) -> bool:
        return self.room > 0

    def straightforward(self) -> Placement:
        """The same cores and layout, without the optimiser's code."""
        return replace(
            self,
            optimized=False,
            overlaps_operations=False,
            exchanges_rims=False,
            stream_words=0,
            strips=1,
        )

    def shares_kept(self, routine: Hashable) -> dict[int, float]:
        """By argument of a routine: the share that is resident, if any is."""
        return {number: share for owner, number, share in self.residents if owner == routine}

    def split(self, axis: int, extent: int) -> Split:
        """Split an axis among the cores. An axis of extent 1 is replicated on all of them."""
        if axis == 0 or extent == 1:
            return Split(extent, 1)
        if self.stretch is _UNSTRETCHED:
            return Split(extent, self.cores[axis])
        stretch = self.stretch[axis - 1]
        return Split(-(-extent * stretch.numerator // stretch.denominator), self.cores[axis])

    def largest_tile(self, grid: Triple) -> Triple:
        return triple(self.split(axis, grid[axis]).largest for axis in range(3))

    def positions(self, axis: int) -> list[int]:
        """The physical position along `axis` of each tile, in the tiles' order."""
        count = self.cores[axis]
        if self.wrap == "long":
            return list(range(count))
        return [*range(0, count, 2), *reversed(range(1, count, 2))]

    def tiles(self, axis: int) -> list[int]:
        """The tile at each physical position."""
        return sorted(range(self.cores[axis]), key=self.positions(axis).__getitem__)

    def role(self, grid: Triple, axis: int, tile: int) -> AxisRole:
        split = self.split(axis, grid[axis])
        part = tile % split.parts
        return AxisRole(split.size(part), split.smallest, part == 0, part == split.parts - 1)

    def role_among_holders(self, grid: Triple, axis: int, tile: int) -> AxisRole:
        """The role on a line that ends with the last core that holds a point."""
        role, split = self.role(grid, axis, tile), self.split(axis, grid[axis])
        if split.smallest:
            return role
        return replace(role, shortest=1, last=tile == split.extent - 1, members=split.extent)


@dataclass(frozen=True)
class AxisRole:
    """A core's role along one axis. `shortest` is the smallest tile extent of any core along it.

    `variant` is whatever else a routine needs to know, such as the core's place in a tree.
    If only the first cores along the axis take part, `members` counts them.
    """

    extent: int
    shortest: int
    first: bool
    last: bool
    variant: Hashable = None
    members: int | None = None

    @property
    def alone(self) -> bool:
        return self.first and self.last


@dataclass(frozen=True)
class CoreRole:
    """All that a core's program depends on. Cores with equal roles share one program."""

    roles: tuple[AxisRole, ...]

    @property
    def tile(self) -> Triple:
        return triple(role.extent for role in self.roles)

    def with_depth(self, levels: int) -> CoreRole:
        return CoreRole((replace(self.roles[0], extent=levels), *self.roles[1:]))
