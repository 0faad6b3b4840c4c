"""What the hardware cannot do. This knows the chip and the instructions, and not the scheduler.

It spells every instruction out, vector by vector and byte by byte.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.targets.lpu.chip import BANKS, QUAD, SIDES, Chip
from emu.targets.lpu.code import Block, watts
from emu.targets.lpu.instructions import Instruction, Matrix, Unit
from emu.targets.lpu.memory import Integers
from waferio.errors import ConflictError

_ROUNDING_WATTS = 1e-6


class Access(NamedTuple):
    """The vectors that an instruction read or wrote, each on `width` slices from its byte on."""

    number: int  # The instruction's.
    cycles: Integers
    quads: Integers
    bytes: Integers
    offsets: Integers
    width: int
    lanes: Callable[[int], NDArray[np.bool_]]  # Those of a vector that count.


def check_units(block: Block) -> None:
    users: dict[Unit, Instruction] = {}
    for each in sorted(block.instructions, key=lambda each: each.cycle):
        if each.cycle < 0 or each.cycle + each.cycles > block.length:
            raise _conflict("Unit", f"the block has only {block.length} cycles", each)
        for unit in each.units:
            last = users.get(unit)
            if last and each.cycle < last.cycle + last.cycles + _settling(block.chip, last, each):
                raise _conflict("Unit", f"{unit} is not free at cycle {each.cycle}", last, each)
            users[unit] = each


def _settling(chip: Chip, first: Instruction, second: Instruction) -> int:
    are_sums_due = first.detail is Matrix.MULTIPLY and second.detail is Matrix.GIVE_SUMS
    return chip.parameters.mxm_cycles.value * are_sums_due


def check_power(block: Block, cap: float) -> None:
    changes = np.zeros(max((x.cycle + x.cycles for x in block.instructions), default=0) + 1)
    for each in block.instructions:
        draw = watts(block.chip, each)
        changes[each.cycle] += draw
        changes[each.cycle + each.cycles] -= draw
    power = block.chip.parameters.idle_watts.value + changes.cumsum()
    if power.max() > cap + _ROUNDING_WATTS:
        raise ConflictError(
            f"The chip draws {power.max():.1f} W at cycle {power.argmax()}, and power_cap_watts "
            f"is {cap:g}. Spread the instructions out, or raise the cap."
        )


def check_streams(block: Block) -> None:
    """A vector must be there when it is taken, and must be taken before it is overwritten.

    Only by hand may one run off the chip's edge untaken.
    """
    runs = [
        (
            flow.heading,
            flow.stream + byte,
            each.wave(flow),
            flow.heading * each.position,
            gives,
            n,
            flow.count,
        )
        for n, each in enumerate(block.instructions)
        for gives, flows in enumerate((each.takes, each.gives))
        for flow in flows
        for byte in range(flow.width)
    ]
    if not runs:
        return
    *columns, counts = np.array(runs).T
    events = np.repeat(columns, counts, axis=1)
    events[2] += _counted(counts)
    heading, stream, wave, place, gives, number = events[:, np.lexsort(events[4::-1])]
    follows = np.zeros(len(wave), np.bool_)
    follows[1:] = (np.diff([heading, stream, wave]) == 0).all(axis=0)
    is_empty = ~follows & (gives == 0)
    is_overwritten = follows & (gives == 1) & (np.roll(gives, 1) == 1)
    is_lost = ~np.roll(follows, -1) & (gives == 1) & bool(block.homes)
    for faults, what, culprits in (
        (is_overwritten, "is overwritten before its vector is taken", (-1, 0)),
        (is_empty, "brings nothing", (0,)),
        (is_lost, "gets a vector that nothing takes", (0,)),
    ):
        if len(found := np.flatnonzero(faults)):
            at = found[(wave + place)[found].argmin()]
            name = f"S_{stream[at]}_{SIDES[heading[at]].lower()}ward"
            named = (block.instructions[number[at + each]] for each in culprits)
            raise _conflict("Stream", f"{name} {what}, at cycle {wave[at] + place[at]}", *named)


def check_memory(block: Block, accesses: Sequence[Access]) -> None:
    if not accesses:
        return
    chip, code = block.chip, block.instructions
    counts = np.array([len(each.cycles) for each in accesses])
    vectors = [np.concatenate([each[n] for each in accesses]) for n in range(1, 5)]
    owners = np.repeat(np.arange(len(accesses)), counts)
    widths = np.array([each.width for each in accesses])[owners]
    table = np.repeat([*vectors, owners, _counted(counts)], widths, axis=1)
    cycle, quad, byte, offset, owner, vector = table
    slices = QUAD * quad + byte + _counted(widths)
    number = np.array([each.number for each in accesses])[owner]
    writes = np.array([not code[each.number].gives for each in accesses])[owner]
    bank = offset // (chip.parameters.slice_vectors.value // BANKS)

    for kind, same, rule in (
        ("Unit", writes, "does one read and one write a cycle"),
        ("Bank", bank, "reads and writes the same bank"),
    ):
        for a, b in _neighbours((slices, cycle, same), number, lambda x, y: number[x] != number[y]):
            name = chip.slice_name(*divmod(int(slices[a]), QUAD))
            raise _conflict(
                kind, f"{name} {rule}, at cycle {cycle[a]}", *(code[number[x]] for x in (a, b))
            )

    # Instructions are executed whole, in order, so a vector's uses must come in that order too.
    def is_turned(x: Integers, y: Integers) -> NDArray[np.bool_]:
        return np.asarray(
            (number[x] > number[y]) & (writes[x] | writes[y]) & (quad[x] < chip.quads)
        )

    for a, b in _neighbours((slices, offset), cycle, is_turned):
        if (accesses[owner[a]].lanes(vector[a]) & accesses[owner[b]].lanes(vector[b])).any():
            name = chip.slice_name(*divmod(int(slices[a]), QUAD))
            what = f"offset {offset[a]} of {name} is used out of turn, at cycle {cycle[a]}"
            raise _conflict("Memory", what, code[number[b]], code[number[a]])


def _neighbours(
    keys: tuple[Integers, ...],
    rank: Integers,
    clash: Callable[[Integers, Integers], NDArray[np.bool_]],
) -> list[tuple[int, int]]:
    """The pairs that clash, of entries with equal keys that follow each other in rank."""
    order = np.lexsort((rank, *keys))
    firsts, seconds = order[:-1], order[1:]
    found = np.logical_and.reduce([x[firsts] == x[seconds] for x in keys]) & clash(firsts, seconds)
    return list(zip(firsts[found].tolist(), seconds[found].tolist(), strict=True))


def check_links(uses: Sequence[tuple[tuple[int, int], int, int]]) -> None:
    """Each is a link, a first cycle and a length."""
    for (link, start, length), (other, later, _) in pairwise(sorted(uses)):
        if link == other and later < start + length:
            raise ConflictError(
                f"Link conflict: the link from chip {link[0]} to chip {link[1]} is busy from cycle "
                f"{start} until {start + length}, and is used again at {later}. Send later."
            )


def _counted(counts: Integers) -> Integers:
    """0 up to each count, one after the other."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts))


def _conflict(kind: str, what: str, *culprits: Instruction) -> ConflictError:
    named = " and ".join(f"`{each.cycle}: {each.name}`" for each in culprits)
    return ConflictError(f"{kind} conflict: {what}. See {named}, and change a cycle or a place.")
