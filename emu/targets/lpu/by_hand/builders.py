"""The instructions that a hand-written call stands for, on each kind of slice."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from emu.targets.lpu.by_hand import functions
from emu.targets.lpu.by_hand.functions import Function
from emu.targets.lpu.by_hand.operands import Address, checked_int, flow_named, type_named
from emu.targets.lpu.chip import QUAD, SUPERLANE, Chip
from emu.targets.lpu.instructions import Flow, Instruction, Kind, Lanewise, Unit, WordAccess
from emu.targets.lpu.memory import access_name
from waferio.errors import WaferbenchError


class Shuffle(NamedTuple):
    """An operation of the SXM, from `inputs` streams of bytes onto `outputs` streams."""

    name: str
    function: Function
    inputs: int = 1
    outputs: int = 1


def on_memory(
    chip: Chip, cycle: int, address: Address, flow: Flow, map: Flow | None, writes: bool
) -> Iterator[Instruction]:
    """A read or a write for each byte of the values, as each byte has a slice of its own."""
    name = access_name(writes, is_indexed=bool(map))
    position, maps = chip.positions[address.quad], (map,) if map else ()
    for byte, single in enumerate(_by_bytes(flow, flow.width)):
        word = WordAccess(address.quad, address.byte + byte, None if map else address.offset)
        inputs, outputs = ((single, *maps), ()) if writes else (maps, (single,))
        yield Instruction(name, word, cycle, 1, position, (), inputs, outputs, bytes=chip.lanes)


def on_vxm(
    chip: Chip, cycle: int, alu: int, operation: str, types: tuple[str, str], streams: Sequence[str]
) -> Instruction:
    """A pointwise instruction. `types` has the operands' type and the result's."""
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
        units=(Unit(Kind.VXM, 0, checked_int(alu, "The ALU", chip.parameters.vxm_alus.value)),),
        inputs=tuple(flow_named(chip, name, source.itemsize) for name in streams[:-1]),
        outputs=(flow_named(chip, streams[-1], target.itemsize, chip.vxm_cycles),),
        flops=chip.lanes if source.kind == "f" else 0,
        operations=chip.lanes * source.itemsize / QUAD,
    )


def on_sxm(
    chip: Chip, cycle: int, side: int, unit: int, shuffle: Shuffle, streams: Sequence[str]
) -> Instruction:
    def flows(first: str, count: int, delay: int) -> tuple[Flow, ...]:
        return _by_bytes(flow_named(chip, first, SUPERLANE if count > 1 else 1, delay), count)

    if len(streams) != 2:
        raise WaferbenchError(f"{shuffle.name} needs two streams. Give one in, and one out.")
    number = checked_int(unit, "The unit", chip.parameters.sxm_units.value)
    return Instruction(
        shuffle.name,
        Lanewise(shuffle.function),
        cycle,
        cycles=1,
        position=side * chip.sxm,
        units=(Unit(Kind.SXM, side, number),),
        inputs=flows(streams[0], shuffle.inputs, 0),
        outputs=flows(streams[1], shuffle.outputs, chip.parameters.sxm_cycles.value),
        bytes=chip.lanes * shuffle.outputs,
    )


def on_link(
    chip: Chip, cycle: int, side: int, peer: int, function: Function, stream: str, sends: bool
) -> Instruction:
    flow, units = flow_named(chip, stream, 1), (Unit(Kind.LINK, side, peer),)
    name, inputs, outputs = ("send", (flow,), ()) if sends else ("receive", (), (flow,))
    return Instruction(name, Lanewise(function), cycle, 1, side * chip.c2c, units, inputs, outputs)


def _by_bytes(first: Flow, count: int) -> tuple[Flow, ...]:
    return tuple(first._replace(stream=first.stream + n, width=1) for n in range(count))
