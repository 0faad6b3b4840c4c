"""Placing a program's scratch buffers: their offsets, and the quads at which they start."""

import math
from collections import defaultdict
from functools import lru_cache

from emu.plan.steps import Buffer, counted_steps
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.memory import (
    Allocation,
    allocation_of,
    buffer_bytes,
    row_count,
    spread_allocation,
)
from emu.targets.rounds.program import CoreProgram, step_views


def scratch_offsets(chip: Chip, program: CoreProgram) -> tuple[dict[Buffer, int], int]:
    """The offset of each scratch buffer, and the number of offsets that they take together."""
    scratch = program.scratch_map(lambda buffer: buffer_bytes(chip, buffer))
    offsets = {buffer: at // chip.offset_bytes for buffer, at in scratch.addresses.items()}
    return offsets, scratch.bytes // chip.offset_bytes


def plain_scratch(chip: Chip, program: CoreProgram) -> dict[Buffer, Allocation]:
    offsets = scratch_offsets(chip, program)[0]
    return {buffer: allocation_of(chip, buffer, at) for buffer, at in offsets.items()}


def spread_scratch(chip: Chip, program: CoreProgram) -> dict[Buffer, Allocation]:
    """Put each scratch buffer's rows far from the same rows of the buffers it meets in a step.

    Arguments cannot move, for one schedule serves every call.
    """
    partners = defaultdict[Buffer, set[Buffer]](set)
    for round, _ in program.rounds():
        for step, _ in counted_steps([*round.opening, *round.meanwhile]):
            buffers = {view.buffer for view in step_views(step)}
            for buffer in buffers:
                partners[buffer] |= buffers
    shifts, allocs = dict[Buffer, int](), {}
    for buffer, offset in scratch_offsets(chip, program)[0].items():
        alloc = spread_allocation(chip, buffer)
        taken = frozenset(shifts.get(other, 0) for other in (buffer, *partners[buffer]))
        chunks = math.ceil(row_count(chip, buffer) / alloc.chunk)
        shifts[buffer] = _best_shift(chip, alloc, chunks, taken)
        allocs[buffer] = _shifted(chip, alloc, shifts[buffer])._replace(offset=offset)
    return allocs


def _shifted(chip: Chip, alloc: Allocation, shift: int) -> Allocation:
    """Turn a buffer round each side. Shifts from half the quads on also exchange the sides."""
    crosses, turn = divmod(shift, chip.quads // 2)
    first_quad = (alloc.first_quad + crosses * (chip.quads // 2)) % chip.quads
    return alloc._replace(first_quad=first_quad, turn=turn)


@lru_cache(maxsize=1024)
def _best_shift(chip: Chip, alloc: Allocation, chunks: int, taken: frozenset[int]) -> int:
    """The shift that best clears those taken, and of such, the one nearest to the VXM."""
    half = chip.quads // 2

    def distance(first: int, second: int) -> int:
        if first // half != second // half:
            return half
        return min((first - second) % half, (second - first) % half)

    def merit(shift: int) -> tuple[int, int]:
        quads = (_shifted(chip, alloc, shift).quad(chip, chunk) for chunk in range(chunks))
        clearance = min(chunks, *(distance(shift, other) for other in taken))
        return clearance, -sum(abs(chip.positions[quad]) for quad in quads)

    return max(range(chip.quads), key=merit)
