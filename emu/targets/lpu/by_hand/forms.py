"""The instructions that a hand-written call stands for, on each kind of slice."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from emu.targets.lpu.by_hand import functions
from emu.targets.lpu.by_hand.functions import Function
from emu.targets.lpu.by_hand.operands import Address, flow_named, type_named, whole
from emu.targets.lpu.chip import QUAD, SUPERLANE, Chip
from emu.targets.lpu.instructions import Flow, Instruction, Kind, Lanewise, Unit, Word
from waferio.errors import WaferbenchError


class Shuffle(NamedTuple):
    """What the SXM does, from so many streams of bytes onto so many."""

    name: str
    function: Function
    inputs: int = 1
    outputs: int = 1


def on_memory(
    chip: Chip, cycle: int, address: Address, flow: Flow, map: Flow | None, writes: bool
) -> Iterator[Instruction]:
    """One for each byte of the values, as each has a slice of its own."""
    name = ("read", "write", "gather", "scatter")[writes + 2 * bool(map)]
    position, maps = chip.positions[address.quad], (map,) if map else ()
    for byte, own in enumerate(_by_bytes(flow, flow.width)):
        word = Word(address.quad, address.byte + byte, None if map else address.offset)
        takes, gives = ((own, *maps), ()) if writes else (maps, (own,))
        yield Instruction(name, word, cycle, 1, position, (), takes, gives, bytes=chip.lanes)


def on_vxm(
    chip: Chip, cycle: int, alu: int, operation: str, types: tuple[str, str], streams: Sequence[str]
) -> Instruction:
    """`types` are those of the operands and of the result."""
    source, target = map(type_named, types)
    if not streams:
        raise WaferbenchError("vxm needs streams. Give its inputs, and then one for the result.")
    function = functions.pointwise(str(operation).lower(), len(streams) - 1, source, target)
    return Instruction(
        f"{operation} {types[0]}",
        Lanewise(function),
        cycle,
        cycles=1,
        position=0,
        units=(Unit(Kind.VXM, 0, whole(alu, "The ALU", chip.parameters.vxm_alus.value)),),
        takes=tuple(flow_named(chip, each, source.itemsize) for each in streams[:-1]),
        gives=(flow_named(chip, streams[-1], target.itemsize, chip.vxm_cycles),),
        flops=chip.lanes * (source.kind == "f"),
        operations=chip.lanes * source.itemsize / QUAD,
    )


def on_sxm(
    chip: Chip, cycle: int, side: int, number: int, shuffle: Shuffle, streams: Sequence[str]
) -> Instruction:
    def flows(first: str, count: int, delay: int) -> tuple[Flow, ...]:
        return _by_bytes(flow_named(chip, first, SUPERLANE if count > 1 else 1, delay), count)

    if len(streams) != 2:
        raise WaferbenchError(f"{shuffle.name} needs two streams. Give one in, and one out.")
    return Instruction(
        shuffle.name,
        Lanewise(shuffle.function),
        cycle,
        cycles=1,
        position=side * chip.sxm,
        units=(Unit(Kind.SXM, side, whole(number, "The unit", chip.parameters.sxm_units.value)),),
        takes=flows(streams[0], shuffle.inputs, 0),
        gives=flows(streams[1], shuffle.outputs, chip.parameters.sxm_cycles.value),
        bytes=chip.lanes * shuffle.outputs,
    )


def on_link(
    chip: Chip, cycle: int, side: int, peer: int, function: Function, stream: str, sends: bool
) -> Instruction:
    flow, units = flow_named(chip, stream, 1), (Unit(Kind.LINK, side, peer),)
    name, takes, gives = ("send", (flow,), ()) if sends else ("receive", (), (flow,))
    return Instruction(name, Lanewise(function), cycle, 1, side * chip.c2c, units, takes, gives)


def _by_bytes(first: Flow, count: int) -> tuple[Flow, ...]:
    return tuple(first._replace(stream=first.stream + n, width=1) for n in range(count))
