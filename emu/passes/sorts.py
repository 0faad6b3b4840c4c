"""A sort as `Sort`s along axes of the grid. One that is spread takes a shearsort.

That sorts the rows in alternating directions and then the columns, once for each bit of the number
of rows (Scherson, Sen and Shamir, 1986).
"""

import math
from dataclasses import replace

from emu.ir.composites import Order
from emu.ir.lookups import Sort
from emu.ir.spreading import LONG, spread_over
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.lookups import Fixed, Lookups, index_kernel
from emu.passes.rewriting import Target
from precision.formats import INT32, FloatFormat
from precision.kernel.functions import arithmetic, cast, index
from precision.kernel.value import Value, choose

_LATE = 1 << 30  # Added to the tag of a NaN, whose key becomes infinite.


def expand(order: Order, target: Target) -> list[Statement]:
    (given,), lookups = order.reads, Lookups(order)
    is_long = len(given.axes) == 1 and given.size > LONG
    plane = target.spreading.plane(given.size) if is_long else (1, 1)
    keys = lookups.reshaped(given, spread_over(given, plane)) if plane[0] > 1 else given
    grid, width = keys.grid, plane[1] if keys.length else None
    may_be_nan = isinstance(given.format, FloatFormat) and not target.checks

    def along(axis: int, pair: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return lookups.builder.emit(Sort(pair, tuple(map(replace, pair)), axis))

    pair = lookups.kernel(_tagged, grid, keys, order.axis, width, may_be_nan)
    if keys.length:
        largest = math.inf if may_be_nan else given.format.largest
        ends = zip(pair, (largest, INT32.largest), strict=True)
        pair = tuple(lookups.without_padding(own, grid, given.size, end) for own, end in ends)
        for _ in range((plane[0] - 1).bit_length()):
            pair = along(2, lookups.kernel(_snaking, grid, *pair))
            pair = along(1, lookups.kernel(_snaking, grid, *pair))
    pair = along(order.axis, pair)
    pair = lookups.kernel(_untagged, grid, *pair) if may_be_nan else pair
    if keys.length:
        pair = tuple(map(lookups.reshaped, pair, order.writes))
    return lookups.finish(*pair)


@index_kernel
def _tagged(keys: Value, axis: Fixed, width: Fixed, may_be_nan: Fixed) -> tuple[Value, Value]:
    tags = index(1) * width.value + index(2) if width.value else index(axis.value)
    if not may_be_nan.value:
        return keys, tags
    with arithmetic(keys.node.format.name, "nearest-even"):
        is_number = keys == keys
    return choose(is_number, keys, math.inf), choose(is_number, tags, tags + _LATE)


@index_kernel
def _untagged(keys: Value, tags: Value) -> tuple[Value, Value]:
    return choose(tags < _LATE, keys, math.nan), tags & _LATE - 1


@index_kernel
def _snaking(keys: Value, tags: Value) -> tuple[Value, Value]:
    """Reverse the order that odd rows will be sorted in. A second call restores the values."""
    format, is_even = keys.node.format, index(1) & 1 == 0
    with arithmetic(format.name if isinstance(format, FloatFormat) else None, "nearest-even"):
        opposite = -keys if isinstance(format, FloatFormat) else cast(~keys, format.name)
    return choose(is_even, keys, opposite), choose(is_even, tags, ~tags)
