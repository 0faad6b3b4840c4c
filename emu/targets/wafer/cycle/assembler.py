"""Instructions as the engine's records."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from emu.machines.schema import WaferParameters
from emu.plan.steps import Branch, Buffer, Coordinate, Immediate, View, Wait
from emu.targets.common.costs import Cost
from emu.targets.common.elements import element_function
from emu.targets.wafer.costs import cost, duration
from emu.targets.wafer.cycle.records import (
    CHUNK,
    FRACTION,
    INSTRUCTION,
    NONE,
    OPERAND,
    Opcode,
    Records,
    Source,
    Wavelet,
)
from emu.targets.wafer.instructions import (
    WAVELET_BYTES,
    AnyInstruction,
    Conditional,
    Control,
    CountedLoop,
    FabricDsd,
    Instruction,
    Operand,
    Preload,
    Reroute,
    RewriteRoutes,
    Signal,
    element_bytes,
)
from precision import exact
from precision.encoding import encode
from precision.formats import INT32, FloatFormat, Format
from precision.kernel.graph import Op
from precision.simd.encoding import largest_code

Fields = dict[str, Any]  # Some fields of an `INSTRUCTION` or an `OPERAND`, by name.

_WORD_CODES = 2**32

_DEFAULTS = {"incoming": NONE, "outgoing": NONE, "b": NONE, "slide": NONE, "chunk": CHUNK}


@dataclass(frozen=True)
class Scope:
    """What a piece of code refers to. `name` says in messages which task or kernel it is."""

    name: str
    address: Callable[[Buffer], tuple[int, int]]  # A word of the frame, and bytes beyond that.
    argument: Callable[[Immediate], int] = lambda scalar: 0  # The frame's word that holds a scalar.
    is_result: Callable[[Buffer], bool] = lambda buffer: False  # If so, it must stay finite.
    is_free: bool = False  # If so, the code takes no cycles.
    checks_sends: bool = False  # If so, what it computes onto the fabric must be finite too.


class Origin(NamedTuple):
    instruction: AnyInstruction | None
    scope: Scope


@dataclass
class Assembler:
    """Builds the code table. `channels` numbers the channels used; `depth` counts loop counters."""

    parameters: WaferParameters
    tracks_non_finite: bool
    channels: dict[Hashable, int] = field(default_factory=dict)
    origins: list[Origin] = field(default_factory=list)
    depth: int = 0
    level: int = 0
    _records: list[Fields] = field(default_factory=list)
    _operands: list[Fields] = field(default_factory=list)

    @property
    def next_pc(self) -> int:
        return len(self._records)

    def tables(self) -> tuple[Records, Records]:
        return _table(self._records, INSTRUCTION), _table(self._operands, OPERAND)

    def channel(self, channel: Hashable) -> int:
        return self.channels.setdefault(channel, len(self.channels))

    def emit(
        self,
        opcode: Opcode,
        scope: Scope,
        origin: AnyInstruction | None = None,
        **fields: Any,
    ) -> Fields:
        """Add a record, which costs what its `origin` does."""
        spent = Cost() if origin is None or scope.is_free else cost(origin, self.parameters)
        self._records.append({**_DEFAULTS, **spent._asdict(), "opcode": opcode, **fields})
        self.origins.append(Origin(origin, scope))
        return self._records[-1]

    def add_scalar(self, view: View, scope: Scope) -> int:
        """Add the one operand of a jump or a log entry, and return its number."""
        self._operands.append(self._operand(view, view.buffer.format, scope))
        return len(self._operands) - 1

    @contextmanager
    def loop(self, count: int, scope: Scope) -> Iterator[None]:
        counter, self.level = self.level, self.level + 1
        self.depth = max(self.depth, self.level)
        self.emit(Opcode.LOOP_START, scope, a=count, b=counter)
        start = self.next_pc
        yield
        self.emit(Opcode.LOOP_END, scope, Branch(), a=start, b=counter)
        self.level = counter

    def add(self, code: Iterable[AnyInstruction], scope: Scope) -> None:
        for instruction in code:
            match instruction:
                case Instruction():
                    self._vector(instruction, scope)
                case CountedLoop(count, body) if count:
                    with self.loop(count, scope):
                        self.add(body, scope)
                case Conditional():
                    self._conditional(instruction, scope)
                case Wait() | Branch() | Preload() | RewriteRoutes():
                    opcode = Opcode.WAIT if isinstance(instruction, Wait) else Opcode.DELAY
                    self.emit(opcode, scope, instruction)
                case Signal(action, task):
                    self.emit(Opcode.SIGNAL, scope, instruction, a=action, b=task)
                case Reroute(colour, position):
                    self.emit(Opcode.DELAY, scope, instruction)
                    self.emit(Opcode.REROUTE, scope, a=colour, b=position)
                case Control(end, advance):
                    kind = Wavelet.ADVANCE if advance else Wavelet.CONTROL
                    self.control(instruction, scope, kind, outgoing=end)

    def control(
        self,
        origin: Control | None,
        scope: Scope,
        kind: Wavelet,
        incoming: FabricDsd | None = None,
        outgoing: FabricDsd | None = None,
    ) -> None:
        """Send or take one control wavelet."""
        self._operands += [{"source": Source.FABRIC}, {"source": Source.CONSTANT}]
        fields = self._ends(incoming, outgoing)
        fields |= {"operands": len(self._operands) - 2, "arity": 1, "shape": (1, 1, 1), "size": 1}
        fields |= {"wavelet": kind, "per_wavelet": 1, "interval": self._least_interval(outgoing)}
        self.emit(Opcode.STREAM, scope, origin, **fields)

    def _conditional(self, choice: Conditional, scope: Scope) -> None:
        start, condition = self.next_pc, self.add_scalar(choice.condition, scope)
        test = self.emit(Opcode.JUMP_IF, scope, choice, b=0, operands=condition)
        self.add(choice.body, scope)
        leaving = self.emit(Opcode.JUMP, scope, a=start)
        test["a"] = self.next_pc
        self.add(choice.otherwise, scope)
        if not choice.loops:
            leaving["a"] = self.next_pc

    def _vector(self, instruction: Instruction, scope: Scope) -> None:
        operation, place, target = instruction.operation, instruction.place, instruction.target
        format = instruction.fabric_format
        fields: Fields = {"operands": len(self._operands), "arity": len(instruction.operands)}
        for operand in (target, *instruction.operands):
            self._operands.append(self._operand(operand, format, scope))
        if operation and operation.op is Op.INDEX and place:
            self._operands.append({"source": Source.INDEX, "value": place.axis})
            fields["arity"] = 1
        elif operation:
            formats = tuple(_format(operand, format) for operand in instruction.operands)
            fields |= {"function": element_function(operation, formats).address}
            fields |= {"draws": operation.draws, "node": place.node if place else 0}
        if place and place.corner:
            fields |= {"corner": place.corner, "has_corner": True}
        if place and place.slide:
            axis, offset = place.slide
            fields |= {"slide_axis": axis, "slide": self.add_scalar(offset, scope)}
        if self.tracks_non_finite and isinstance(_format(target, format), FloatFormat):
            fields |= {"tracked": True, "checked": _is_checked(instruction, scope)}
        fields |= {"size": instruction.size, "shape": instruction.shape}
        fields["counted"] = (place and place.counted) or instruction.shape
        fields["chunk"] = _independent_elements(instruction)
        if instruction.wavelets:
            fields |= self._stream(instruction)
        opcode = Opcode.STREAM if instruction.wavelets else Opcode.VECTOR
        self.emit(opcode, scope, instruction, **fields)

    def _stream(self, instruction: Instruction) -> Fields:
        is_paced = instruction.operation is not None or not instruction.background
        cycles = duration(instruction, self.parameters) if is_paced else 0
        interval = (cycles << FRACTION) // instruction.wavelets
        fields = self._ends(instruction.incoming, instruction.outgoing) | {
            "background": instruction.background,
            "per_wavelet": WAVELET_BYTES // element_bytes(instruction.fabric_format),
            "interval": max(self._least_interval(instruction.outgoing), interval),
            "relay": self.parameters.relay_cycles.value if instruction.relays else 0,
        }
        if instruction.background and instruction.operation is not None:
            fields["background_arithmetic"] = cycles
        signal = instruction.on_completion
        return fields | {"a": signal.action, "b": signal.task} if signal else fields

    def _least_interval(self, outgoing: FabricDsd | None) -> int:
        link = word_time(self.parameters)
        return link if outgoing else min(link, 1 << FRACTION)

    def _ends(self, incoming: FabricDsd | None, outgoing: FabricDsd | None) -> Fields:
        fields: Fields = {}
        if incoming:
            fields |= {"incoming": self.channel(incoming.channel), "input_queue": incoming.queue}
        if outgoing:
            fields |= {"outgoing": self.channel(outgoing.channel), "output_queue": outgoing.queue}
        return fields

    def _operand(self, operand: Operand, fabric_format: Format, scope: Scope) -> Fields:
        format = _format(operand, fabric_format)
        fields: Fields = {
            "wide": element_bytes(format) == 4,
            "mask": _WORD_CODES - 1,
            "largest": _WORD_CODES,
        }
        if isinstance(format, FloatFormat):
            fields |= {"mask": 2 ** (format.bits - 1) - 1, "largest": largest_code(format)}
        match operand:
            case View():
                return fields | _descriptor(operand, scope)
            case Immediate(slot=None):
                return fields | {"source": Source.CONSTANT, "value": code_of(operand.value, format)}
            case Immediate():
                return fields | {"source": Source.ARGUMENT, "value": scope.argument(operand)}
            case Coordinate(axis):
                return fields | {"source": Source.COORDINATE, "value": axis}
        return fields | {"source": Source.FABRIC}


def word_time(parameters: WaferParameters) -> int:
    return round(parameters.cycles_per_wavelet.value * (1 << FRACTION))


def code_of(value: float, format: Format) -> int:
    return int(encode(np.array(exact.literal(value, format), format.carrier), format))


def _format(operand: Operand, fabric_format: Format) -> Format:
    if isinstance(operand, View):
        return operand.buffer.format
    if isinstance(operand, Immediate):
        return operand.format
    return INT32 if isinstance(operand, Coordinate) else fabric_format


def _is_checked(instruction: Instruction, scope: Scope) -> bool:
    if isinstance(instruction.target, View):
        return scope.is_result(instruction.target.buffer)
    return scope.checks_sends and instruction.operation is not None


def _descriptor(view: View, scope: Scope) -> Fields:
    def start(view: View) -> tuple[int, int]:
        base, beyond = scope.address(view.buffer)
        return base, (beyond + view.offset * element_bytes(view.buffer.format)) // 2

    words = element_bytes(view.buffer.format) // 2
    strides = [words * stride for stride in view.strides]
    fields: Fields = {"source": Source.MEMORY, "strides": strides}
    fields["base"], fields["offset"] = start(view)
    if view.index is not None:
        low, high = view.ends
        fields["index_base"], fields["index_offset"] = start(view.index)
        fields["least"] = math.ceil(-low / view.pitch)
        fields["most"] = (view.buffer.size - 1 - high) // view.pitch
        if view.index_count is not None:
            fields["least"], fields["most"] = 0, view.index_count - 1
        fields["pitch"] = words * view.pitch
    return fields


def _independent_elements(instruction: Instruction) -> int:
    """How many consecutive elements can be computed at once, as none needs another's result."""
    target = instruction.target
    if not isinstance(target, View):
        return CHUNK
    own = [view for view in instruction.views[1:] if view.buffer == target.buffer]
    if any(view != target for view in own):
        return 1
    fixed = [axis for axis in range(3) if target.shape[axis] > 1 and not target.strides[axis]]
    return min(CHUNK, math.prod(target.shape[fixed[-1] + 1 :])) if own and fixed else CHUNK


def _table(rows: Sequence[Fields], kind: np.dtype[Any]) -> Records:
    table = np.zeros(len(rows) + 1, kind)
    for record, fields in zip(table, rows, strict=False):
        for name, value in fields.items():
            record[name] = value
    return table
