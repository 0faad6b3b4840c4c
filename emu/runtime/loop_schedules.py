"""The default schedule, for stencil loops whose steps are short beside a link or their start."""

import math
from contextlib import suppress
from itertools import chain

from emu.ir.boundaries import Edge
from emu.ir.operations import Apply, Repeat
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.machines.system import System
from emu.passes.transformations import (
    MOST_TRANSFORMATIONS,
    IllegalScheduleError,
    Kind,
    Schedule,
    Transformation,
    numbered,
    transformed,
)
from emu.plan.placement import Placement
from precision.kernel.reach import reaches

Way = tuple[Kind, int]  # A transformation of a loop, without the loop's number.

_STEPS_A_PASS = (4, 8)
_LIGHT_FLOPS = 32  # A point. A heavier kernel's steps are long beside their waits.
_SMALL_GRID = 128 * 128  # On one core, such a grid's steps are short beside their start.
_LEAST_LOOP = 0.02  # A loop is scheduled if it has this share of the longest one's flops.


def loop_schedules(program: Program, placement: Placement, system: System) -> dict[Way, Schedule]:
    """For each way that is worth timing, a legal schedule that takes it in all the long loops."""
    statements = numbered(program.statements)
    least = _LEAST_LOOP * max(map(_stencil_flops, statements), default=0)
    loops = [number for number, loop in enumerate(statements) if _stencil_flops(loop) > least]
    ways = {n: _ways(statements[n], placement, system) for n in loops[:MOST_TRANSFORMATIONS]}
    schedules = dict[Way, Schedule]()
    for way in dict.fromkeys(chain(*ways.values())):
        for number in reversed(ways):  # So that the other loops keep their numbers.
            with suppress(IllegalScheduleError):
                if way in ways[number]:
                    step = Transformation(way[0], number, way[1])
                    transformed(program, step)
                    schedules[way] = (*schedules.get(way, ()), step)
    return schedules


def _ways(loop: Statement, placement: Placement, system: System) -> list[Way]:
    (kernel,), grid = loop.nested, loop.writes[0].grid
    assert isinstance(kernel, Apply)
    shares = system.shares(placement.columns, placement.rows)
    across, down = (share.parts > 1 for share in shares)
    ways: list[Way] = [("translate", 1 + down)] if across or down else []
    tile = placement.largest_tile(grid)
    is_short = tile == (1, 1, 1) or (tile == grid and math.prod(grid) <= _SMALL_GRID)
    if not (ways or is_short) or kernel.flops > _LIGHT_FLOPS * math.prod(grid):
        return ways
    # Each core that a deep halo lets see a wall or a source needs a program of its own.
    edges = {side.edge for variable in kernel.reads for side in variable.boundaries[1:]}
    is_uniform = edges == {Edge.PERIODIC} and not kernel.on_cores.index_axes
    cut = (part for part, whole in zip(tile, grid, strict=True) if part < whole)
    most = math.inf if is_uniform else min(cut, default=math.inf)
    return ways + [("tile_time", steps) for steps in _STEPS_A_PASS if steps <= most]


def _stencil_flops(loop: Statement) -> int:
    """The flops of a whole loop whose body is one stencil; 0 for any other statement."""
    if isinstance(loop, Repeat) and len(loop.body) == 1:
        kernel = loop.body[0]
        if isinstance(kernel, Apply) and any(reaches(kernel.on_cores)[1]):
            return loop.count * kernel.flops
    return 0
