"""Sharing colours in time, for a program whose routes do not fit the routers all at once.

The routes between neighbours and those of a barrier stay in place. A routine that needs others
waits for all cores, writes its routes over those of the last such routine, and waits again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import product

from emu.ir.trees import Tree
from emu.machines.schema import WaferParameters
from emu.plan.channels import BACKWARD, FORWARD, Chain, Channel
from emu.plan.collectives import LineReduction, disjoint_join
from emu.plan.core_roles import Kinds, distinct
from emu.plan.memory import MemoryMap
from emu.plan.placement import Placement
from emu.plan.steps import UNIT, AnyStep, Buffer, move
from emu.targets.wafer.instructions import RewriteRoutes
from emu.targets.wafer.lowering import CoreProgram, Lowered, ProgramBuilder
from emu.targets.wafer.routes import Route, Routes, colour_count
from precision.formats import INT32

_TOKEN = Buffer("barrier", INT32, UNIT).whole()


def colours_needed(routes: Routes, programs: Iterable[Lowered], placement: Placement) -> int:
    """For the `routes` of some routines that reroute: those that stay, and the most that pass."""
    passing = (_passing_colours(lowered, placement) for lowered in programs)
    return colour_count(routes.all & _staying(placement)) + max(passing, default=0)


@lru_cache(maxsize=16)
def _staying(placement: Placement) -> set[Route]:
    """The routes that are kept in place for the whole program, if it uses them."""
    channels = [
        Channel(axis, pattern)
        for axis in (1, 2)
        for pattern in (FORWARD, BACKWARD, Chain(placement.cores[axis] - 1, broadcasts=True))
    ]
    return Routes(placement, channels).all


def _passing_colours(lowered: Lowered, placement: Placement) -> int:
    own = Routes(placement, lowered.channels, lowered.senders)
    return colour_count(own.all - _staying(placement))


def with_rerouting(lowered: Lowered, placement: Placement, parameters: WaferParameters) -> Lowered:
    """A routine that first sets its passing routes, if it has any."""
    if not (colours := _passing_colours(lowered, placement)):
        return lowered
    rows, row_kinds = _kinds(lowered.row_kinds, placement.tiles(1))
    columns, column_kinds = _kinds(lowered.column_kinds, placement.tiles(2))
    width, programs = int(lowered.column_kinds.max()) + 1, []
    for (row, down), (column, across) in product(rows, columns):
        barrier = ProgramBuilder(parameters).build(_barrier((down, across), placement))
        programs.append(_after(barrier, colours, lowered.programs[row * width + column]))
    return Lowered(programs, row_kinds, column_kinds)


def _kinds(own: Kinds, tiles: list[int]) -> tuple[list[tuple[int, int]], Kinds]:
    """Each kind is a routine's own, and a tile of the barrier: the first, second or last."""
    alike = (tile if tile in (0, len(tiles) - 1) else 1 for tile in tiles)
    return distinct(zip(own.tolist(), alike, strict=True))


def _barrier(tiles: tuple[int, int], placement: Placement) -> Iterator[AnyStep]:
    """One core's part in an all-reduce of a word."""
    operation, blank = disjoint_join(INT32)
    yield move(_TOKEN, blank)
    for axis, tile in enumerate(tiles, 1):
        line = LineReduction(axis, Tree("chain"), placement.cores[axis])
        yield from line.steps(line.node(tile), operation, _TOKEN, _TOKEN)


def _after(barrier: CoreProgram, colours: int, program: CoreProgram) -> CoreProgram:
    """The barrier's word is dead before the program starts, so their scratch overlaps."""
    opening = (*barrier.instructions, RewriteRoutes(colours), *barrier.instructions)
    first, second = barrier.scratch, program.scratch
    scratch = MemoryMap(
        first.addresses | second.addresses, max(first.bytes, second.bytes), second.lifetimes
    )
    return replace(
        program,
        instructions=(*opening, *program.instructions),
        scratch=scratch,
        runtime_instructions=len(opening) - 1,
    )
