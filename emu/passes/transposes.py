"""Changing a variable's layout, by the cheapest exchanges of the grid's axes."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from emu.ir.builder import Builder
from emu.ir.operations import Apply, IndexMap, Slice, Swap, Transpose
from emu.ir.variable import ONLY_ON_ROOTS, Variable, standard_axes
from emu.passes.rewriting import Target
from precision.kernel.graph import SourceLine, Triple, triple
from waferio.errors import WaferbenchError

Exchange = tuple[int, int]

_EXCHANGES: tuple[Exchange, ...] = ((0, 1), (0, 2), (1, 2))


@dataclass(frozen=True)
class Transposer:
    """Emits the exchanges. Only a square of cores can exchange y and x directly."""

    builder: Builder
    target: Target

    def standard(self, variable: Variable) -> Variable:
        return self.along(variable, standard_axes(len(variable.axes)))

    def along(self, variable: Variable, axes: tuple[int, ...]) -> Variable:
        """The same array, in the layout `axes`."""
        moves = dict(zip(variable.axes, axes, strict=True))
        moved = self.moved(variable, moves)
        if moved.axes == axes:
            return moved
        # Axes of one point have not moved, and their boundaries must follow them.
        result = replace(moved.laid_along(axes), grid=moved.grid)
        return self.builder.emit(Apply.copy((moved,), (result,)))[0]

    def permuted(self, variable: Variable, order: Sequence[int | None]) -> Variable:
        """The array with its axes in `order`, where None is a new axis, in the standard layout."""
        axes = standard_axes(len(order))
        pairs = zip(order, axes, strict=True)
        moves = {variable.axes[own]: axis for own, axis in pairs if own is not None}
        return self.builder.with_axes(self.moved(variable, moves), axes)

    def moved(self, variable: Variable, moves: Mapping[int, int]) -> Variable:
        """Move what lies along each key of `moves` to the grid axis that is its value."""
        needed = {old: new for old, new in moves.items() if variable.grid[old] > 1}
        if all(old == new for old, new in needed.items()):
            return variable
        if any(variable.roots):
            raise WaferbenchError(f"{SourceLine(*self.builder.origin.caller[:2])}: {ONLY_ON_ROOTS}")
        allowed = _EXCHANGES if self.target.may_be_square else _EXCHANGES[:2]
        ways = (way for length in (1, 2, 3) for way in product(allowed, repeat=length))
        right = (way for way in ways if all(_after(way, a) == b for a, b in needed.items()))
        for exchange in min(right, key=lambda way: _cost(way, variable.grid)):
            (variable,) = self.exchanged((variable,), exchange)
        return variable

    def exchanged(self, alike: tuple[Variable, ...], exchange: Exchange) -> tuple[Variable, ...]:
        """Exchange two grid axes of variables that have one grid.

        If one of the axes has extent 1, the other is gathered into each core, or spread from it.
        """
        first, second = (alike[0].grid[axis] for axis in exchange)
        if first == second == 1:
            return alike
        order = [_after([exchange], axis) for axis in range(3)]
        results = tuple(
            replace(
                variable,
                grid=triple(variable.grid[axis] for axis in order),
                axes=tuple(order[axis] for axis in variable.axes),
                boundaries=tuple(variable.boundaries[axis] for axis in order),
            )
            for variable in alike
        )
        if exchange != (1, 2) and first > 1 and second > 1:
            return self.builder.emit(Swap(alike, results, exchange[1]))
        index_map = IndexMap(folds=first == 1, unfolds=second == 1)
        for ends in zip(zip(alike), zip(results), strict=True):
            self.builder.emit(
                Transpose(*ends) if exchange == (1, 2) else Slice(*ends, exchange[1], index_map)
            )
        return results


def _after(way: Sequence[Exchange], axis: int) -> int:
    for first, second in way:
        axis = {first: second, second: first}.get(axis, axis)
    return axis


def _cost(way: Sequence[Exchange], grid: Triple) -> tuple[int, int, int]:
    """Gathering an axis into every core costs memory, and a transpose ties the cores' shape."""
    extents, gathers = list(grid), 0
    for first, second in way:
        gathers += first == 0 and extents[0] == 1 < extents[second]
        extents[first], extents[second] = extents[second], extents[first]
    return gathers, len(way), operator.countOf(way, (1, 2))
