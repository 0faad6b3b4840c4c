"""Checks for what the hardware cannot do, which know the instructions but not the scheduler.

Every instruction is expanded, vector by vector and byte by byte.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.machines.system import System
from emu.plan.channels import Channel
from emu.targets.lpu.chip import BANKS, QUAD, SIDES, Chip
from emu.targets.lpu.code import Block, watts
from emu.targets.lpu.compiler.sections import Section, wire_cycles
from emu.targets.lpu.instructions import Calculation, Flow, Instruction, MatrixOp, Unit
from emu.targets.lpu.memory import Integers
from waferio.errors import ConflictError

_ROUNDING_WATTS = 1e-6


class Access(NamedTuple):
    """The vectors that an instruction read or wrote, each on `width` slices from its byte on."""

    number: int  # The instruction's index in its block.
    cycles: Integers
    quads: Integers
    bytes: Integers
    offsets: Integers
    width: int
    lanes: Callable[[int], NDArray[np.bool_]]  # The mask of the lanes used in the nth vector.


def check_units(block: Block) -> None:
    users: dict[Unit, Instruction] = {}
    for op in sorted(block.instructions, key=lambda op: op.cycle):
        if op.cycle < 0 or op.cycle + op.cycles > block.length:
            raise _conflict("Unit", f"the block has only {block.length} cycles", op)
        for unit in op.units:
            last = users.get(unit)
            if last and op.cycle < last.cycle + last.cycles + _latency(block.chip, last, op):
                raise _conflict("Unit", f"{unit} is not free at cycle {op.cycle}", last, op)
            users[unit] = op


def _latency(chip: Chip, first: Instruction, second: Instruction) -> int:
    are_sums_due = first.detail is MatrixOp.MULTIPLY and second.detail is MatrixOp.TAKE_SUMS
    return chip.parameters.mxm_cycles.value if are_sums_due else 0


def check_chains(block: Block) -> None:
    """An ALU has no queue: its operands come as it starts, and its result leaves when it is ready.

    A result that goes on no stream must be taken by another ALU, in that very cycle.
    """
    ready: dict[tuple[Unit, int, int], Instruction] = {}  # By ALU, first cycle and length.
    wanted: dict[tuple[Unit, int, int], Instruction] = {}
    for op in block.instructions:
        if not isinstance(op.detail, Calculation):
            continue
        latency = len(op.units) * block.chip.vxm_cycles
        for source in op.detail.sources:
            if not _follow([op.inputs[n] for n in source if n < len(op.inputs)], 0):
                raise _conflict("Chain", "an operand does not come as the ALU needs it", op)
        if not _follow(op.outputs, latency + op.cycles - sum(flow.count for flow in op.outputs)):
            raise _conflict("Chain", "a result does not leave as the ALU makes it", op)
        if not op.outputs:
            ready[op.units[-1], op.cycle + latency, op.cycles] = op
        wanted |= {(feeder, op.cycle, op.cycles): op for feeder in op.feeders}
    for ours, theirs, what in (
        (wanted, ready, "has no result"),
        (ready, wanted, "has a result that nothing takes"),
    ):
        for (unit, cycle, cycles), op in ours.items():
            if (unit, cycle, cycles) not in theirs:
                raise _conflict("Chain", f"{unit} {what}, at cycle {cycle}", op)


def _follow(flows: Sequence[Flow], delay: int) -> bool:
    """Whether the flows follow each other without a gap, from `delay` on."""
    starts = accumulate((flow.count for flow in flows), initial=delay)
    return all(flow.delay == start for flow, start in zip(flows, starts, strict=False))


def check_shuffle(chip: Chip, op: Instruction, sources: Integers, targets: Integers) -> None:
    """A vector leaves the SXM only after its lanes have come, and the SXM holds only so many.

    `sources` and `targets` give each element's vector, in the input and in the output.
    """
    comings = np.concatenate([flow.delay + np.arange(flow.count) for flow in op.inputs])
    sources, leavings = sources.ravel(), op.outputs[0].delay + targets.ravel()
    if (leavings <= comings[sources] + chip.parameters.sxm_cycles.value).any():
        raise _conflict("Shuffle", "a vector leaves the SXM before its lanes have come", op)
    last_uses = comings.copy()
    np.maximum.at(last_uses, sources, leavings)
    gone = np.searchsorted(np.sort(last_uses), comings, side="right")
    if (held := (np.arange(1, len(comings) + 1) - gone).max()) > chip.parameters.sxm_vectors.value:
        raise _conflict("Shuffle", f"the SXM has no room for {held} vectors", op)


def check_power(block: Block, cap: float) -> None:
    changes = np.zeros(max((op.cycle + op.cycles for op in block.instructions), default=0) + 1)
    for op in block.instructions:
        draw = watts(block.chip, op)
        changes[op.cycle] += draw
        changes[op.cycle + op.cycles] -= draw
    power = block.chip.parameters.idle_watts.value + changes.cumsum()
    if power.max() > cap + _ROUNDING_WATTS:
        raise ConflictError(
            f"The chip draws {power.max():.1f} W at cycle {power.argmax()}, and power_cap_watts "
            f"is {cap:g}. Spread the instructions out, or raise the cap."
        )


def check_streams(block: Block) -> None:
    """A vector must be there when it is taken, and must be taken before it is overwritten.

    Only in a hand-written block may a vector run off the chip's edge untaken.
    """
    runs = []
    for n, op in enumerate(block.instructions):
        for is_output, flows in enumerate((op.inputs, op.outputs)):
            for flow in flows:
                where = op.time_at_vxm(flow), flow.direction * op.position
                for stream in range(flow.stream, flow.stream + flow.width):
                    runs.append((flow.direction, stream, *where, is_output, n, flow.count))
    if not runs:
        return
    *columns, counts = np.array(runs).T
    events = np.repeat(columns, counts, axis=1)
    events[2] += _ranges(counts)
    direction, stream, time, place, is_output, number = events[:, np.lexsort(events[4::-1])]
    follows = np.zeros(len(time), np.bool_)
    follows[1:] = (np.diff([direction, stream, time]) == 0).all(axis=0)
    is_empty = ~follows & (is_output == 0)
    is_overwritten = follows & (is_output == 1) & (np.roll(is_output, 1) == 1)
    is_lost = ~np.roll(follows, -1) & (is_output == 1) & bool(block.allocs)
    for faults, what, culprits in (
        (is_overwritten, "is overwritten before its vector is taken", (-1, 0)),
        (is_empty, "brings nothing", (0,)),
        (is_lost, "gets a vector that nothing takes", (0,)),
    ):
        if len(found := np.flatnonzero(faults)):
            at = found[(time + place)[found].argmin()]
            name = f"S_{stream[at]}_{SIDES[direction[at]].lower()}ward"
            named = (block.instructions[number[at + n]] for n in culprits)
            raise _conflict("Stream", f"{name} {what}, at cycle {time[at] + place[at]}", *named)


def check_memory(block: Block, accesses: Sequence[Access]) -> None:
    if not accesses:
        return
    chip, code = block.chip, block.instructions
    counts = np.array([len(access.cycles) for access in accesses])
    vectors = [np.concatenate([access[n] for access in accesses]) for n in range(1, 5)]
    owners = np.repeat(np.arange(len(accesses)), counts)
    widths = np.array([access.width for access in accesses])[owners]
    table = np.repeat([*vectors, owners, _ranges(counts)], widths, axis=1)
    cycle, quad, byte, offset, owner, vector = table
    slices = QUAD * quad + byte + _ranges(widths)
    number = np.array([access.number for access in accesses])[owner]
    writes = np.array([not code[access.number].outputs for access in accesses])[owner]
    bank = offset // (chip.parameters.slice_vectors.value // BANKS)

    for kind, same, rule in (
        ("Unit", writes, "does one read and one write a cycle"),
        ("Bank", bank, "reads and writes the same bank"),
    ):
        for a, b in _neighbours((slices, cycle, same), number, lambda a, b: number[a] != number[b]):
            name = chip.slice_name(*divmod(int(slices[a]), QUAD))
            what = f"{name} {rule}, at cycle {cycle[a]}"
            raise _conflict(kind, what, code[number[a]], code[number[b]])

    # Instructions are executed whole, in order, so a vector's uses must come in that order too.
    def is_reordered(a: Integers, b: Integers) -> NDArray[np.bool_]:
        is_dependent = (writes[a] | writes[b]) & (quad[a] < chip.quads)
        return np.asarray((number[a] > number[b]) & is_dependent)

    for a, b in _neighbours((slices, offset), cycle, is_reordered):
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
    are_equal = np.logical_and.reduce([key[firsts] == key[seconds] for key in keys])
    found = are_equal & clash(firsts, seconds)
    return list(zip(firsts[found].tolist(), seconds[found].tolist(), strict=True))


def check_links(uses: Sequence[tuple[tuple[int, int], int, int]]) -> None:
    """No link carries two messages at once. A use is a link, a first cycle and a length."""
    for (link, start, length), (other, later, _) in pairwise(sorted(uses)):
        if link == other and later < start + length:
            raise ConflictError(
                f"Link conflict: the link from chip {link[0]} to chip {link[1]} is busy from cycle "
                f"{start} until {start + length}, and is used again at {later}. Send later."
            )


def check_section(chip: Chip, system: System, section: Section) -> None:
    """No link carries two messages at once, and nothing leaves or is read before it is there."""
    sent, arrivals = _departures(section), defaultdict[tuple[Channel, int], deque[int]](deque)
    uses = []
    for message in section.messages:
        length = wire_cycles(chip, system, message.vectors)
        heads = {message.source: sent[message.channel, message.source].popleft()}
        for (source, target), start in message.hops:
            if target not in system.neighbours[source] or start < heads.get(source, start + 1):
                raise ConflictError(
                    f"Link conflict: chip {source} has nothing to send to chip {target} at cycle "
                    f"{start}, or no link to it."
                )
            heads[target] = start + chip.hop_cycles
            uses.append(((source, target), start, length))
        for target in message.targets:
            arrivals[message.channel, target].append(heads[target] + length)
    check_links(uses)
    for number, (rounds, starts) in enumerate(zip(section.rounds, section.starts, strict=True)):
        for code, (_, _, closing) in zip(rounds, starts, strict=True):
            due = (arrivals[message.channel, number].popleft() for message in code.round.receives)
            if any(cycle > closing for cycle in due):
                raise ConflictError(
                    f"Link conflict: chip {number} reads a message at cycle {closing}, before it "
                    "has come."
                )


def _departures(section: Section) -> dict[tuple[Channel, int], deque[int]]:
    """By channel and chip: the cycle at which each message is complete in its link's buffer."""
    ready = defaultdict[tuple[Channel, int], deque[int]](deque)
    for number, (rounds, starts) in enumerate(zip(section.rounds, section.starts, strict=True)):
        for code, (start, _, _) in zip(rounds, starts, strict=True):
            for message in code.round.sends:
                ready[message.channel, number].append(start + code.before.length)
    return ready


def _ranges(counts: Integers) -> Integers:
    """The ranges from 0 up to each count, concatenated."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts))


def _conflict(kind: str, what: str, *culprits: Instruction) -> ConflictError:
    named = " and ".join(f"`{op.cycle}: {op.name}`" for op in culprits)
    return ConflictError(f"{kind} conflict: {what}. See {named}, and change a cycle or a place.")
