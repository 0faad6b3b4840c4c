"""The instructions of a hand-written schedule. Each is given its cycle, and waits for nothing."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from emu.lpu.by_hand import functions
from emu.lpu.by_hand.functions import Function, Values
from emu.lpu.by_hand.operands import address_of, array_of, flow_named, side_named, type_named, whole
from emu.lpu.chip import ACCUMULATORS, PLANES, QUAD, SUPERLANE, Chip
from emu.lpu.instructions import (
    Instruction,
    Kind,
    Lanewise,
    Matrix,
    Unit,
    Word,
    on_matrix_unit,
)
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
        """With a `map` it gathers: a superlane's first uint16 on that stream is its offset."""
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
        """With a `map` it scatters."""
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
        """The last stream takes the result, in the same type unless it goes `to` another."""
        chip, source, target = self._chip, type_named(type), type_named(to or type)
        if not streams:
            raise WaferbenchError(
                "vxm needs streams. Give its inputs, and then one for the result."
            )
        function = functions.pointwise(str(operation).lower(), len(streams) - 1, source, target)
        unit = Unit(Kind.VXM, 0, whole(alu, "The ALU", chip.parameters.vxm_alus.value))
        takes = tuple(flow_named(chip, each, source.itemsize) for each in streams[:-1])
        gives = (flow_named(chip, streams[-1], target.itemsize, chip.vxm_cycles),)
        work = chip.lanes * (source.kind == "f"), chip.lanes * source.itemsize / QUAD
        name = f"{operation} {type}"
        self._add(
            device,
            repeat,
            Instruction(name, Lanewise(function), cycle, 1, 0, (unit,), takes, gives, *work),
        )

    def shift(
        self, cycle: int, hemisphere: str, unit: int, by: int, *streams: str, **more: Any
    ) -> None:
        """Up by so many lanes, or down if negative. Like the others of the SXM, it moves bytes."""
        lanes = self._chip.lanes
        sources = functions.shifted_lanes(lanes, whole(by, "The shift", lanes, 1 - lanes))
        self._sxm(
            "shift", functions.picking(sources), (1, 1), cycle, hemisphere, unit, streams, **more
        )

    def permute(
        self, cycle: int, hemisphere: str, unit: int, map: Sequence[int], *streams: str, **more: Any
    ) -> None:
        """Lane n takes lane `map[n]`."""
        sources = _lane_map(map, self._chip.lanes, 0)
        if len(set(sources.tolist())) < len(sources):
            raise WaferbenchError("A permutation takes each lane once. To copy lanes, distribute.")
        self._sxm(
            "permute", functions.picking(sources), (1, 1), cycle, hemisphere, unit, streams, **more
        )

    def distribute(
        self, cycle: int, hemisphere: str, unit: int, map: Sequence[int], *streams: str, **more: Any
    ) -> None:
        """In each superlane, lane n takes lane `map[n]`, or zero for -1."""
        sources = functions.distributed_lanes(self._chip.lanes, _lane_map(map, SUPERLANE, -1))
        self._sxm(
            "distribute",
            functions.picking(sources),
            (1, 1),
            cycle,
            hemisphere,
            unit,
            streams,
            **more,
        )

    def rotate(
        self, cycle: int, hemisphere: str, unit: int, side: int, *streams: str, **more: Any
    ) -> None:
        """A square of 3 or 4 a side in each superlane, rolled in every way, each onto a stream."""
        function = functions.rotations(self._chip.lanes, whole(side, "The square's side", 5, 3))
        self._sxm("rotate", function, (1, side**2), cycle, hemisphere, unit, streams, **more)

    def transpose(self, cycle: int, hemisphere: str, unit: int, *streams: str, **more: Any) -> None:
        """Sixteen streams from the first on, onto sixteen from the second on."""
        self._sxm(
            "transpose",
            functions.transposed,
            (SUPERLANE,) * 2,
            cycle,
            hemisphere,
            unit,
            streams,
            **more,
        )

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
        """A vector for each term. f16 takes both planes of a side, and half as many terms."""
        units, width = self._planes(Kind.WEIGHTS, hemisphere, plane, type)
        flow = flow_named(
            self._chip, stream, width, 0, whole(repeat, "repeat", self._chip.lanes // width + 1, 1)
        )
        self._add(
            device,
            1,
            on_matrix_unit(self._chip, Matrix.LOAD_WEIGHTS, cycle, repeat, units, takes=(flow,)),
        )

    def install_weights(
        self, cycle: int, hemisphere: str, plane: int, type: str = "int8", *, device: int = 0
    ) -> None:
        planes, buffers = (
            self._planes(x, hemisphere, plane, type)[0] for x in (Kind.PLANE, Kind.WEIGHTS)
        )
        cycles = self._chip.parameters.install_cycles.value
        self._add(
            device,
            1,
            on_matrix_unit(self._chip, Matrix.INSTALL_WEIGHTS, cycle, cycles, planes + buffers),
        )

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
        """Each vector times the weights is added to one of the accumulator's."""
        chip, (units, width) = self._chip, self._planes(Kind.PLANE, hemisphere, plane, type)
        units += (self._accumulator(hemisphere, accumulator, repeat),)
        flow, flops = (
            flow_named(chip, stream, width, 0, repeat),
            2 * repeat * chip.lanes**2 // width,
        )
        self._add(
            device,
            1,
            on_matrix_unit(
                self._chip, Matrix.MULTIPLY, cycle, repeat, units, takes=(flow,), flops=flops
            ),
        )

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
        """All the accumulator's vectors, as int32 or f32. It is then empty."""
        unit = self._accumulator(hemisphere, accumulator, repeat)
        flow = flow_named(self._chip, stream, QUAD, 0, repeat)
        self._add(
            device,
            1,
            on_matrix_unit(self._chip, Matrix.GIVE_SUMS, cycle, repeat, (unit,), gives=(flow,)),
        )

    def send(self, cycle: int, hemisphere: str, stream: str, *, device: int, to: int) -> None:
        """One vector of bytes, to a neighbouring chip."""
        link = self._link(device, to)

        def sending(codes: Values) -> list[Values]:
            self._wires[link].append(codes)
            return []

        self._c2c("send", sending, cycle, hemisphere, stream, link)
        self._sent[link].append(cycle)

    def receive(
        self, cycle: int, hemisphere: str, stream: str, *, device: int, source: int
    ) -> None:
        """The next vector from that chip, which must have come."""
        link = self._link(source, device)
        self._c2c("receive", lambda: [self._wires[link].popleft()], cycle, hemisphere, stream, link)
        self._received[link].append(cycle)

    def _clear(self) -> None:
        self._code: list[list[Instruction]] = [[] for _ in range(self._devices)]
        self._wires = defaultdict[tuple[int, int], deque[Values]](deque)
        self._sent = defaultdict[tuple[int, int], list[int]](list)
        self._received = defaultdict[tuple[int, int], list[int]](list)

    def _add(self, device: int, repeat: int, instruction: Instruction) -> None:
        code = self._code[whole(device, "The device", self._devices)]
        cycle = whole(instruction.cycle, "The cycle", _LAST_CYCLE)
        if len(code) + whole(repeat, "repeat", _LAST_CYCLE, 1) > _MOST_INSTRUCTIONS:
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
        cycle, repeat = (
            whole(cycle, "The cycle", _LAST_CYCLE),
            whole(repeat, "repeat", _LAST_CYCLE, 1),
        )
        device, quad, first, offset = address_of(
            chip, self._devices, address, width, 1 if map else repeat
        )
        whole_flow = flow_named(chip, stream, width, 0 if writes else chip.read_cycles)
        maps = (flow_named(chip, map, 2),) if map else ()
        name = ("read", "write", "gather", "scatter")[writes + 2 * bool(map)]
        for turn, byte in np.ndindex(repeat, width):
            flow = (whole_flow._replace(stream=whole_flow.stream + byte, width=1),)
            word = Word(quad, first + byte, None if map else offset + turn)
            flows = flow * writes + maps, flow * (not writes)
            self._add(
                device,
                1,
                Instruction(
                    name, word, cycle + turn, 1, chip.positions[quad], (), *flows, bytes=chip.lanes
                ),
            )

    def _sxm(
        self,
        name: str,
        function: Function,
        counts: tuple[int, int],
        cycle: int,
        hemisphere: str,
        number: int,
        streams: Sequence[str],
        repeat: int = 1,
        device: int = 0,
        **unknown: Any,
    ) -> None:
        chip, side = self._chip, side_named(hemisphere)
        for keyword in unknown:
            raise unknown_name(f"keyword of {name}", keyword, ("repeat", "device"))
        if len(streams) != 2:
            raise WaferbenchError(f"{name} needs two streams. Give one in, and one out.")
        unit = Unit(Kind.SXM, side, whole(number, "The unit", chip.parameters.sxm_units.value))
        delays = 0, chip.parameters.sxm_cycles.value
        firsts = (
            flow_named(chip, x, SUPERLANE if n > 1 else 1, d)
            for x, n, d in zip(streams, counts, delays, strict=True)
        )
        takes, gives = (
            tuple(x._replace(stream=x.stream + n, width=1) for n in range(count))
            for x, count in zip(firsts, counts, strict=True)
        )
        size = chip.lanes * counts[1]
        self._add(
            device,
            repeat,
            Instruction(
                name,
                Lanewise(function),
                cycle,
                1,
                side * chip.sxm,
                (unit,),
                takes,
                gives,
                bytes=size,
            ),
        )

    def _planes(
        self, kind: Kind, hemisphere: str, plane: int, type: str
    ) -> tuple[tuple[Unit, ...], int]:
        held, side = type_named(type), side_named(hemisphere)
        if held not in (np.int8, np.float16):
            raise WaferbenchError(f"The MXM does not multiply {type}. Give it int8 or f16.")
        first = whole(plane, f"The plane for {type}", PLANES // held.itemsize)
        return tuple(Unit(kind, side, first + n) for n in range(held.itemsize)), held.itemsize

    def _accumulator(self, hemisphere: str, number: int, vectors: int) -> Unit:
        whole(vectors, "repeat", self._chip.parameters.accumulator_vectors.value + 1, 1)
        return Unit(
            Kind.ACCUMULATOR, side_named(hemisphere), whole(number, "The accumulator", ACCUMULATORS)
        )

    def _link(self, source: int, target: int) -> tuple[int, int]:
        return whole(source, "The sender", self._devices), whole(
            target, "The receiver", self._devices
        )

    def _c2c(
        self,
        name: str,
        function: Function,
        cycle: int,
        hemisphere: str,
        stream: str,
        link: tuple[int, int],
    ) -> None:
        sends, side, flow = (
            name == "send",
            side_named(hemisphere),
            (flow_named(self._chip, stream, 1),),
        )
        unit = Unit(Kind.LINK, side, link[sends])
        flows = flow * sends, flow * (not sends)
        self._add(
            link[not sends],
            1,
            Instruction(name, Lanewise(function), cycle, 1, side * self._chip.c2c, (unit,), *flows),
        )


def _lane_map(given: Sequence[int], count: int, least: int) -> Values:
    if (shape := array_of(given).shape) != (count,):
        raise WaferbenchError(f"The map has the shape {shape}. Give it {count} lanes.")
    return np.array([whole(each, "A lane of the map", count, least) for each in given])
