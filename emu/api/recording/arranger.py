"""Moving an array's axes onto other axes of the grid."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from emu.api.recording.axes import resized
from emu.ir.operations import Apply, IndexMap, Slice, Statement, Swap, Transpose
from emu.ir.variable import Variable, upright_axes
from emu.plan.tasks import copy_graph
from precision.kernel.graph import Triple, triple

Exchange = tuple[int, int]

_EXCHANGES: tuple[Exchange, ...] = ((0, 1), (0, 2), (1, 2))


@dataclass(frozen=True)
class Arranger:
    """Only cores that `may_be_square` can exchange y and x directly."""

    emit: Callable[[Statement], tuple[Variable, ...]]
    may_be_square: bool

    def upright(self, variable: Variable) -> Variable:
        return self.along(variable, upright_axes(len(variable.axes)))

    def along(self, variable: Variable, axes: tuple[int, ...]) -> Variable:
        moves = dict(zip(variable.axes, axes, strict=True))
        return self.seen_as(self.moved(variable, moves), axes)

    def moved(self, variable: Variable, moves: Mapping[int, int]) -> Variable:
        """What lies along each key of `moves` goes to its value, the cheapest way."""
        needed = {old: new for old, new in moves.items() if variable.grid[old] > 1}
        if all(old == new for old, new in needed.items()):
            return variable
        allowed = _EXCHANGES if self.may_be_square else _EXCHANGES[:2]
        ways = (way for length in (1, 2, 3) for way in product(allowed, repeat=length))
        right = (way for way in ways if all(_after(way, a) == b for a, b in needed.items()))
        for exchange in min(right, key=lambda way: _cost(way, variable.grid)):
            (variable,) = self.exchanged((variable,), exchange)
        return variable

    def exchanged(self, alike: tuple[Variable, ...], exchange: Exchange) -> tuple[Variable, ...]:
        """Users see the same arrays afterwards. An axis that meets none is gathered or spread."""
        first, second = (alike[0].grid[axis] for axis in exchange)
        if first == second == 1:
            return alike
        order = [_after([exchange], axis) for axis in range(3)]
        results = tuple(
            replace(
                each,
                grid=triple(each.grid[axis] for axis in order),
                axes=tuple(order[axis] for axis in each.axes),
                boundaries=tuple(each.boundaries[axis] for axis in order),
            )
            for each in alike
        )
        if exchange != (1, 2) and first > 1 and second > 1:
            return self.emit(Swap(exchange[1], alike, results))
        index_map = IndexMap(folds=first == 1, unfolds=second == 1)
        for ends in zip(zip(alike), zip(results), strict=True):
            self.emit(
                Transpose(*ends) if exchange == (1, 2) else Slice(exchange[1], index_map, *ends)
            )
        return results

    def seen_as(self, variable: Variable, axes: tuple[int, ...]) -> Variable:
        """The same points, with other axes shown. Cores do nothing if the old array is spent."""
        if axes == variable.axes:
            return variable
        result = replace(variable, axes=axes)
        return self.emit(Apply(copy_graph((variable.format,)), (variable,), (), (result,)))[0]

    def cut(self, variable: Variable, axis: int, extent: int, index_map: IndexMap) -> Variable:
        if extent == variable.grid[axis] and index_map == IndexMap():
            return variable
        return self.emit(Slice(axis, index_map, (variable,), (resized(variable, axis, extent),)))[0]

    def folded(self, variable: Variable, axis: int, levels: int, points: int) -> Variable:
        result = resized(resized(variable, 0, levels), axis, points)
        return self.emit(Slice(axis, IndexMap(folds=True), (variable,), (result,)))[0]

    def unfolded(self, variable: Variable, axis: int, like: Variable) -> Variable:
        return self.emit(Slice(axis, IndexMap(unfolds=True), (variable,), (replace(like),)))[0]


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
