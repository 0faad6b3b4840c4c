"""The instructions of a hand-written schedule. Each is given its cycle, and waits for nothing."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import product
from typing import Any

from emu.machines.topologies import Pair
from emu.targets.lpu.by_hand import functions
from emu.targets.lpu.by_hand.functions import Function, Values
from emu.targets.lpu.by_hand.operands import (
    accumulator_named,
    address_of,
    by_bytes,
    checked_int,
    flow_named,
    lane_map,
    planes_named,
    side_named,
    type_named,
)
from emu.targets.lpu.chip import QUAD, SUPERLANE, Chip
from emu.targets.lpu.instructions import (
    Flow,
    Instruction,
    Kind,
    Lanewise,
    MatrixOp,
    Unit,
    WordAccess,
)
from emu.targets.lpu.memory import access_name
from waferio.errors import WaferbenchError, unknown_name

_LAST_CYCLE = 10**7
_MOST_INSTRUCTIONS = 10**6


class Assembler:
    """Collects instructions. `repeat` issues one again in the next cycles, at the next offsets."""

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
        chip, source, target = self._chip, type_named(type), type_named(to or type)
        if not streams:
            raise WaferbenchError(
                "vxm needs streams. Give its inputs, and then one for the result."
            )
        function = functions.pointwise(str(operation).lower(), len(streams) - 1, source, target)
        instruction = Instruction(
            f"{operation} {type}",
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
        self._add(device, instruction, repeat)

    def shift(
        self, cycle: int, hemisphere: str, unit: int, by: int, *streams: str, **more: Any
    ) -> None:
        """Shift up by so many lanes, or down if negative. Every SXM instruction moves bytes."""
        lanes = self._chip.lanes
        sources = functions.shifted_lanes(lanes, checked_int(by, "The shift", lanes, 1 - lanes))
        self._sxm("shift", functions.index_map(sources), cycle, hemisphere, unit, streams, more)

    def permute(
        self, cycle: int, hemisphere: str, unit: int, map: Sequence[int], *streams: str, **more: Any
    ) -> None:
        """Lane n takes lane `map[n]`."""
        sources = lane_map(map, self._chip.lanes, 0)
        if len(set(sources.tolist())) < len(sources):
            raise WaferbenchError("A permutation takes each lane once. To copy lanes, distribute.")
        self._sxm("permute", functions.index_map(sources), cycle, hemisphere, unit, streams, more)

    def distribute(
        self, cycle: int, hemisphere: str, unit: int, map: Sequence[int], *streams: str, **more: Any
    ) -> None:
        """In each superlane, lane n takes lane `map[n]`, or zero for -1."""
        sources = functions.distributed_lanes(self._chip.lanes, lane_map(map, SUPERLANE, -1))
        self._sxm(
            "distribute", functions.index_map(sources), cycle, hemisphere, unit, streams, more
        )

    def rotate(
        self, cycle: int, hemisphere: str, unit: int, side: int, *streams: str, **more: Any
    ) -> None:
        """Roll each superlane's square of 3 or 4 a side in every way, each onto a stream."""
        side = checked_int(side, "The square's side", 5, 3)
        function = functions.rotations(self._chip.lanes, side)
        self._sxm("rotate", function, cycle, hemisphere, unit, streams, more, (1, side**2))

    def transpose(self, cycle: int, hemisphere: str, unit: int, *streams: str, **more: Any) -> None:
        """Transpose the 16 streams from the first named onto the 16 from the second."""
        widths = SUPERLANE, SUPERLANE
        self._sxm("transpose", functions.transposed, cycle, hemisphere, unit, streams, more, widths)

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
        chip, units = self._chip, planes_named(Kind.WEIGHTS, hemisphere, plane, type)
        terms = checked_int(repeat, "repeat", chip.lanes // len(units) + 1, 1)
        inputs = (flow_named(chip, stream, len(units), 0, terms),)
        self._add(device, MatrixOp.LOAD_WEIGHTS.issue(chip, cycle, repeat, units, inputs))

    def install_weights(
        self, cycle: int, hemisphere: str, plane: int, type: str = "int8", *, device: int = 0
    ) -> None:
        planes = planes_named(Kind.PLANE, hemisphere, plane, type)
        buffers = planes_named(Kind.WEIGHTS, hemisphere, plane, type)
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
        chip, planes = self._chip, planes_named(Kind.PLANE, hemisphere, plane, type)
        units = (*planes, accumulator_named(chip, hemisphere, accumulator, repeat))
        inputs = (flow_named(chip, stream, len(planes), 0, repeat),)
        flops = 2 * repeat * chip.lanes**2 // len(planes)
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
        chip, units = self._chip, (accumulator_named(self._chip, hemisphere, accumulator, repeat),)
        outputs = (flow_named(chip, stream, QUAD, 0, repeat),)
        self._add(device, MatrixOp.TAKE_SUMS.issue(chip, cycle, repeat, units, outputs=outputs))

    def send(self, cycle: int, hemisphere: str, stream: str, *, device: int, to: int) -> None:
        """Send one vector of bytes to a neighbouring chip."""
        link = self._link(device, to)

        def sending(codes: Values) -> list[Values]:
            self._wires[link].append(codes)
            return []

        self._add(device, self._on_link(cycle, hemisphere, link[1], sending, stream, sends=True))
        self._sent[link].append(cycle)

    def receive(
        self, cycle: int, hemisphere: str, stream: str, *, device: int, source: int
    ) -> None:
        """Receive the next vector from the chip `source`. The vector must have arrived."""
        link = self._link(source, device)

        def receiving() -> list[Values]:
            return [self._wires[link].popleft()]

        self._add(device, self._on_link(cycle, hemisphere, link[0], receiving, stream, sends=False))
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
        maps = (flow_named(chip, map, 2),) if map else ()
        name, position = access_name(writes, is_indexed=bool(map)), chip.positions[first.quad]
        # Each byte of the values has a slice, and so an instruction, of its own.
        for n, (byte, single) in product(range(repeat), enumerate(by_bytes(flow, width))):
            word = WordAccess(first.quad, first.byte + byte, None if map else first.offset + n)
            ins, outs = ((single, *maps), ()) if writes else (maps, (single,))
            op = Instruction(name, word, cycle + n, 1, position, (), ins, outs, bytes=chip.lanes)
            self._add(first.device, op)

    def _sxm(
        self,
        name: str,
        function: Function,
        cycle: int,
        hemisphere: str,
        unit: int,
        streams: Sequence[str],
        more: dict[str, Any],
        widths: tuple[int, int] = (1, 1),
    ) -> None:
        """Add a shuffle. `widths` are the streams of bytes that it takes, and that it gives."""

        def flows(first: str, count: int, delay: int) -> tuple[Flow, ...]:
            return by_bytes(flow_named(chip, first, SUPERLANE if count > 1 else 1, delay), count)

        chip, side = self._chip, side_named(hemisphere)
        device, repeat = more.pop("device", 0), more.pop("repeat", 1)
        for keyword in more:
            raise unknown_name(f"keyword of {name}", keyword, ("repeat", "device"))
        if len(streams) != 2:
            raise WaferbenchError(f"{name} needs two streams. Give one in, and one out.")
        number = checked_int(unit, "The unit", chip.parameters.sxm_units.value)
        instruction = Instruction(
            name,
            Lanewise(function),
            cycle,
            cycles=1,
            position=side * chip.sxm,
            units=(Unit(Kind.SXM, side, number),),
            inputs=flows(streams[0], widths[0], 0),
            outputs=flows(streams[1], widths[1], chip.parameters.sxm_cycles.value),
            bytes=chip.lanes * widths[1],
        )
        self._add(device, instruction, repeat)

    def _on_link(
        self, cycle: int, hemisphere: str, peer: int, function: Function, stream: str, sends: bool
    ) -> Instruction:
        side, flow = side_named(hemisphere), flow_named(self._chip, stream, 1)
        position, units = side * self._chip.c2c, (Unit(Kind.LINK, side, peer),)
        name, inputs, outputs = ("send", (flow,), ()) if sends else ("receive", (), (flow,))
        return Instruction(name, Lanewise(function), cycle, 1, position, units, inputs, outputs)

    def _link(self, source: int, target: int) -> Pair:
        count = self._devices
        return checked_int(source, "The sender", count), checked_int(target, "The receiver", count)
