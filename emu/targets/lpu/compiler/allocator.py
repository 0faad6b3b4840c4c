"""Placing a program's scratch buffers: their offsets, and the quads at which they start."""

from collections import defaultdict
from functools import lru_cache

from emu.plan.steps import Buffer, counted_steps
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.memory import Allocation, allocation_of, buffer_bytes, spread_allocation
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
    half, shifts, allocs = chip.quads // 2, dict[Buffer, int](), {}
    for buffer, offset in scratch_offsets(chip, program)[0].items():
        taken = frozenset(shifts.get(other, 0) for other in (buffer, *partners[buffer]))
        shifts[buffer] = _farthest(half, taken)
        crosses, turn = divmod(shifts[buffer], half)
        alloc = spread_allocation(chip, buffer)
        first_quad = (alloc.first_quad + crosses * half) % chip.quads
        allocs[buffer] = alloc._replace(offset=offset, first_quad=first_quad, turn=turn)
    return allocs


@lru_cache(maxsize=1024)
def _farthest(half: int, taken: frozenset[int]) -> int:
    """The shift farthest from those taken. Shifts from `half` on go to the chip's other side."""

    def distance(first: int, second: int) -> int:
        if first // half != second // half:
            return half
        return min((first - second) % half, (second - first) % half)

    return max(range(2 * half), key=lambda shift: min(distance(shift, other) for other in taken))
