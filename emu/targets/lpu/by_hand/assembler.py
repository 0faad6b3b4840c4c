"""The instructions of a hand-written schedule. Each is given its cycle, and waits for nothing."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from emu.machines.topologies import Pair
from emu.targets.lpu.by_hand import functions
from emu.targets.lpu.by_hand.builders import Shuffle, on_link, on_memory, on_sxm, on_vxm
from emu.targets.lpu.by_hand.functions import Values
from emu.targets.lpu.by_hand.operands import (
    address_of,
    array_of,
    checked_int,
    flow_named,
    side_named,
    type_named,
)
from emu.targets.lpu.chip import ACCUMULATORS, PLANES, QUAD, SUPERLANE, Chip
from emu.targets.lpu.instructions import Instruction, Kind, MatrixOp, Unit
from waferio.errors import WaferbenchError, unknown_name

_LAST_CYCLE = 10**7
_MOST_INSTRUCTIONS = 10**6


class Assembler:
    """`repeat` does an instruction again in the next cycles, and on memory at the next offsets."""

    def __init__(self, chip: Chip, devices: int) -> None:
        self._chip, self._devices = chip, devices
        self._clear()

    def read(
        self,
        cycle: int,
        address: Sequence[Any],
        stream: str,
        type: str = "int8",
        *,
        repeat: int = 1,
        map: str | None = None,
    ) -> None:
        """Read memory onto a stream. A `map` stream gathers, at each superlane's first uint16."""
        self._access(cycle, address, stream, type, repeat, map, writes=False)

    def write(
        self,
        cycle: int,
        address: Sequence[Any],
        stream: str,
        type: str = "int8",
        *,
        repeat: int = 1,
        map: str | None = None,
    ) -> None:
        """Write a stream to memory. A `map` stream scatters, as it gathers in `read`."""
        self._access(cycle, address, stream, type, repeat, map, writes=True)

    def vxm(
        self,
        cycle: int,
        alu: int,
        operation: str,
        type: str,
        *streams: str,
        to: str | None = None,
        repeat: int = 1,
        device: int = 0,
    ) -> None:
        """Compute on an ALU. The last stream gets the result, as `type` or as the type `to`."""
        instruction = on_vxm(self._chip, cycle, alu, operation, (type, to or type), streams)
        self._add(device, instruction, repeat)

    def shift(
        self, cycle: int, hemisphere: str, unit: int, by: int, *streams: str, **more: Any
    ) -> None:
        """Shift up by so many lanes, or down if negative. Every SXM instruction moves bytes."""
        lanes = self._chip.lanes
        sources = functions.shifted_lanes(lanes, checked_int(by, "The shift", lanes, 1 - lanes))
        shuffle = Shuffle("shift", functions.index_map(sources))
        self._sxm(shuffle, cycle, hemisphere, unit, streams, more)

    def permute(
        self, cycle: int, hemisphere: str, unit: int, map: Sequence[int], *streams: str, **more: Any
    ) -> None:
        """Lane n takes lane `map[n]`."""
        sources = _lane_map(map, self._chip.lanes, 0)
        if len(set(sources.tolist())) < len(sources):
            raise WaferbenchError("A permutation takes each lane once. To copy lanes, distribute.")
        shuffle = Shuffle("permute", functions.index_map(sources))
        self._sxm(shuffle, cycle, hemisphere, unit, streams, more)

    def distribute(
        self, cycle: int, hemisphere: str, unit: int, map: Sequence[int], *streams: str, **more: Any
    ) -> None:
        """In each superlane, lane n takes lane `map[n]`, or zero for -1."""
        sources = functions.distributed_lanes(self._chip.lanes, _lane_map(map, SUPERLANE, -1))
        shuffle = Shuffle("distribute", functions.index_map(sources))
        self._sxm(shuffle, cycle, hemisphere, unit, streams, more)

    def rotate(
        self, cycle: int, hemisphere: str, unit: int, side: int, *streams: str, **more: Any
    ) -> None:
        """Roll each superlane's square of 3 or 4 a side in every way, each onto a stream."""
        side = checked_int(side, "The square's side", 5, 3)
        shuffle = Shuffle("rotate", functions.rotations(self._chip.lanes, side), outputs=side**2)
        self._sxm(shuffle, cycle, hemisphere, unit, streams, more)

    def transpose(self, cycle: int, hemisphere: str, unit: int, *streams: str, **more: Any) -> None:
        """Transpose the 16 streams from the first named onto the 16 from the second."""
        shuffle = Shuffle("transpose", functions.transposed, SUPERLANE, SUPERLANE)
        self._sxm(shuffle, cycle, hemisphere, unit, streams, more)

    def load_weights(
        self,
        cycle: int,
        hemisphere: str,
        plane: int,
        stream: str,
        type: str = "int8",
        *,
        repeat: int = 1,
        device: int = 0,
    ) -> None:
        """Buffer a vector for each term. f16 takes both planes of a side, and half the terms."""
        chip, (units, width) = self._chip, self._planes(Kind.WEIGHTS, hemisphere, plane, type)
        terms = checked_int(repeat, "repeat", chip.lanes // width + 1, 1)
        inputs = (flow_named(chip, stream, width, 0, terms),)
        self._add(device, MatrixOp.LOAD_WEIGHTS.issue(chip, cycle, repeat, units, inputs))

    def install_weights(
        self, cycle: int, hemisphere: str, plane: int, type: str = "int8", *, device: int = 0
    ) -> None:
        planes, _ = self._planes(Kind.PLANE, hemisphere, plane, type)
        buffers, _ = self._planes(Kind.WEIGHTS, hemisphere, plane, type)
        cycles, units = self._chip.parameters.install_cycles.value, planes + buffers
        self._add(device, MatrixOp.INSTALL_WEIGHTS.issue(self._chip, cycle, cycles, units))

    def multiply(
        self,
        cycle: int,
        hemisphere: str,
        plane: int,
        stream: str,
        type: str = "int8",
        *,
        repeat: int = 1,
        accumulator: int = 0,
        device: int = 0,
    ) -> None:
        """Multiply each vector by the weights, and add it to a vector of the accumulator."""
        chip, (units, width) = self._chip, self._planes(Kind.PLANE, hemisphere, plane, type)
        units += (self._accumulator(hemisphere, accumulator, repeat),)
        inputs = (flow_named(chip, stream, width, 0, repeat),)
        flops = 2 * repeat * chip.lanes**2 // width
        self._add(device, MatrixOp.MULTIPLY.issue(chip, cycle, repeat, units, inputs, flops=flops))

    def take_sums(
        self,
        cycle: int,
        hemisphere: str,
        stream: str,
        *,
        repeat: int = 1,
        accumulator: int = 0,
        device: int = 0,
    ) -> None:
        """Empty the accumulator onto a stream, as int32 or f32."""
        chip, units = self._chip, (self._accumulator(hemisphere, accumulator, repeat),)
        outputs = (flow_named(chip, stream, QUAD, 0, repeat),)
        self._add(device, MatrixOp.TAKE_SUMS.issue(chip, cycle, repeat, units, outputs=outputs))

    def send(self, cycle: int, hemisphere: str, stream: str, *, device: int, to: int) -> None:
        """Send one vector of bytes to a neighbouring chip."""
        link = self._link(device, to)

        def sending(codes: Values) -> list[Values]:
            self._wires[link].append(codes)
            return []

        side = side_named(hemisphere)
        self._add(device, on_link(self._chip, cycle, side, link[1], sending, stream, sends=True))
        self._sent[link].append(cycle)

    def receive(
        self, cycle: int, hemisphere: str, stream: str, *, device: int, source: int
    ) -> None:
        """Receive the next vector from the chip `source`. The vector must have arrived."""
        link = self._link(source, device)

        def receiving() -> list[Values]:
            return [self._wires[link].popleft()]

        side = side_named(hemisphere)
        self._add(device, on_link(self._chip, cycle, side, link[0], receiving, stream, sends=False))
        self._received[link].append(cycle)

    def _clear(self) -> None:
        self._code: list[list[Instruction]] = [[] for _ in range(self._devices)]
        self._wires = defaultdict[Pair, deque[Values]](deque)
        self._sent = defaultdict[Pair, list[int]](list)
        self._received = defaultdict[Pair, list[int]](list)

    def _add(self, device: int, instruction: Instruction, repeat: int = 1) -> None:
        code = self._code[checked_int(device, "The device", self._devices)]
        cycle = checked_int(instruction.cycle, "The cycle", _LAST_CYCLE)
        if len(code) + checked_int(repeat, "repeat", _LAST_CYCLE, 1) > _MOST_INSTRUCTIONS:
            raise WaferbenchError(
                f"A launch has at most {_MOST_INSTRUCTIONS:,} instructions a chip. Launch in parts."
            )
        code += (instruction._replace(cycle=cycle + n) for n in range(repeat))

    def _access(
        self,
        cycle: int,
        address: Sequence[Any],
        stream: str,
        type: str,
        repeat: int,
        map: str | None,
        writes: bool,
    ) -> None:
        chip, width = self._chip, type_named(type).itemsize
        cycle = checked_int(cycle, "The cycle", _LAST_CYCLE)
        repeat = checked_int(repeat, "repeat", _LAST_CYCLE, 1)
        first = address_of(chip, self._devices, address, width, 1 if map else repeat)
        flow = flow_named(chip, stream, width, 0 if writes else chip.read_cycles)
        offsets = flow_named(chip, map, 2) if map else None
        for n in range(repeat):
            place = first._replace(offset=first.offset + n)
            for instruction in on_memory(chip, cycle + n, place, flow, offsets, writes):
                self._add(first.device, instruction)

    def _sxm(
        self,
        shuffle: Shuffle,
        cycle: int,
        hemisphere: str,
        unit: int,
        streams: Sequence[str],
        more: dict[str, Any],
    ) -> None:
        side = side_named(hemisphere)
        device, repeat = more.pop("device", 0), more.pop("repeat", 1)
        for keyword in more:
            raise unknown_name(f"keyword of {shuffle.name}", keyword, ("repeat", "device"))
        self._add(device, on_sxm(self._chip, cycle, side, unit, shuffle, streams), repeat)

    def _planes(
        self, kind: Kind, hemisphere: str, plane: int, type: str
    ) -> tuple[tuple[Unit, ...], int]:
        dtype, side = type_named(type), side_named(hemisphere)
        if dtype not in (np.int8, np.float16):
            raise WaferbenchError(f"The MXM does not multiply {type}. Give it int8 or f16.")
        first = checked_int(plane, f"The plane for {type}", PLANES // dtype.itemsize)
        return tuple(Unit(kind, side, first + n) for n in range(dtype.itemsize)), dtype.itemsize

    def _accumulator(self, hemisphere: str, number: int, vectors: int) -> Unit:
        checked_int(vectors, "repeat", self._chip.parameters.accumulator_vectors.value + 1, 1)
        side = side_named(hemisphere)
        return Unit(Kind.ACCUMULATOR, side, checked_int(number, "The accumulator", ACCUMULATORS))

    def _link(self, source: int, target: int) -> Pair:
        count = self._devices
        return checked_int(source, "The sender", count), checked_int(target, "The receiver", count)


def _lane_map(given: Sequence[int], count: int, least: int) -> Values:
    if (shape := array_of(given).shape) != (count,):
        raise WaferbenchError(f"The map has the shape {shape}. Give it {count} lanes.")
    return np.array([checked_int(lane, "A lane of the map", count, least) for lane in given])
