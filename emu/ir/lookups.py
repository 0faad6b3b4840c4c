"""The operations in which values decide where points go: gathers, scatters and sorts.

An `axis` is one of the (z, y, x) grid.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from emu.ir.displacements import Displacement
from emu.ir.operations import Accumulation
from emu.ir.statement import LABEL, Statement
from emu.ir.trees import AnyTree
from emu.ir.variable import Variable
from precision.formats import FloatFormat
from precision.kernel.graph import Triple, triple

Displacements = tuple[Displacement, Displacement]  # Along y and along x.


@dataclass(frozen=True, eq=False)
class CheckIndex(Statement):
    """Stop the run if an integer is no index into `extent` points. It costs the machine nothing."""

    extent: int
    axis: int = field(metadata=LABEL)  # The user's own, for the message.

    is_check = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Statement):
    """Points of the first operand are named by the last ones: an int32 array for each of `axes`.

    The indices broadcast together, to the grid of the `requests`. Along any other axis, a request
    means the point at its own place, or all of them if the requests have one point there. A
    negative index counts from the end, and one that is still out of range names the nearest point.

    Unless `displacements` are known, any request may name any point. If there is a `count`, only
    so many requests matter, and the rest are padding.
    """

    axes: tuple[int, ...]
    displacements: Displacements | None = None
    count: int | None = None

    @property
    def indices(self) -> tuple[Variable, ...]:
        return self.reads[-len(self.axes) :]

    @property
    def requests(self) -> Triple:
        return triple(max(index.grid[axis] for index in self.indices) for axis in range(3))

    @property
    def terms(self) -> Triple:
        """The grid of all the points that are named, one request after another."""
        grid, requests = self.reads[0].grid, self.requests
        return triple(
            requests[n] if n in self.axes else max(requests[n], grid[n]) for n in range(3)
        )

    @property
    def crossing_axes(self) -> list[int]:
        """The axes along which a request may name a point on another core."""
        grid, requests = self.reads[0].grid, self.requests
        return [axis for axis in self.axes if axis and grid[axis] > 1 and requests[axis] > 1]

    @property
    def awaits_values(self) -> bool:
        return self.displacements is None and bool(self.crossing_axes)


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(Lookup):
    """The named points. Where all cores of a line ask for the same ones, `tree` joins them."""

    tree: AnyTree
    keeps_order: bool = False  # It is a reshape. Any points beyond the array's are padding.

    only_moves = True

    @property
    def shared_axes(self) -> list[int]:
        grid, requests = self.reads[0].grid, self.requests
        return [axis for axis in self.axes if axis and grid[axis] > 1 and requests[axis] == 1]


@dataclass(frozen=True, eq=False, kw_only=True)
class Overwrite(Lookup):
    """The first operand, with the second's values at the named points. The last request wins.

    Every request is made on the cores that hold its point, so nothing travels.
    """

    only_moves = works_in_place = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Scatter(Lookup, Accumulation):
    """The first operand, with the second's values joined to the named points by `operation`."""

    works_in_place = True
    noun = "sum"
    overflow = "a scattered sum", "Scale the terms, or give the array a wider format."

    @property
    def flops(self) -> int:
        return self.operation.flops * math.prod(self.terms)

    @property
    def depends_on_placement(self) -> bool:
        return self.rounds and isinstance(self.operation.format, FloatFormat)


@dataclass(frozen=True, eq=False)
class Sort(Statement):
    """Keys and their int32 tags, in ascending order along `axis`. Equal keys go by their tags."""

    axis: int
