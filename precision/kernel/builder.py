"""The graph under construction, and the rules that give each node its format."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType
from typing import Any

from precision import exact
from precision.formats import (
    BOOL,
    F32,
    F64,
    INT32,
    Arithmetic,
    FloatFormat,
    Format,
    HeldBlock,
    IntegerFormat,
)
from precision.kernel.graph import (
    BITWISE,
    HERE,
    ArrayType,
    Graph,
    Node,
    Op,
    Operation,
    Signature,
    SourceLine,
    Triple,
    moved,
    needed_for,
)
from precision.policy import Setting
from precision.regions import Choice, choices, function_name, open_regions, without_regions
from waferio.errors import WaferbenchError

MAX_NODES = 20_000

COMPARISONS = frozenset({Op.LESS, Op.LESS_EQUAL, Op.EQUAL})
_VARYING = (Op.INDEX, Op.RANDOM, Op.PROBE)
_LOGICAL = frozenset({Op.AND, Op.OR, Op.NOT})
_ON_INTEGERS = COMPARISONS | {
    *(Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.NEGATE, Op.ABS, Op.MIN, Op.MAX, Op.QUOTIENT, Op.WHERE)
}
_IN_F64 = Arithmetic(F64)
_TRACER_FOLDER = str(Path(__file__).parent)
_active: ContextVar[GraphBuilder | None] = ContextVar("kernel being traced", default=None)


@dataclass(frozen=True)
class Parameter:
    """A Python number passed to a kernel. Like a literal, it takes the format of each use."""

    slot: int
    whole: bool


Operand = Node | Parameter | float


class GraphBuilder:
    def __init__(self, name: str, signature: Signature) -> None:
        self.name = name
        self.signature = signature
        self.arithmetic = signature.arithmetic
        self.scope: tuple[str, ...] = (name,)
        self.source: SourceLine | None = None  # A pass sets this; a trace looks at the stack.
        self.most_nodes = MAX_NODES
        self.has_storage_rule = False  # Whether a scope has named the format of what it stores.
        self._nodes: list[Node] = []
        self._first_number = 0
        self._stored_as: dict[Node, Format] = {}  # For results that a scope gave another format.
        self._shared: dict[tuple[Any, ...], Node] = {}

    @classmethod
    def on_points(
        cls,
        name: str,
        formats: Sequence[Format],
        arithmetic: Arithmetic = _IN_F64,
        file: str | None = None,
    ) -> GraphBuilder:
        """For a graph of the library's own, on whole arrays. Its nodes come from `file`, if any."""
        arrays = tuple(ArrayType(each, 3, (True,) * 3) for each in formats)
        builder = cls(name, Signature(arrays, 3, arithmetic))
        builder.source = None if file is None else SourceLine(file, 0)
        return builder

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _active.set(self)
        self._outermost = sys._getframe(2)  # Scopes beyond it are in the signature.
        try:
            with without_regions():
                yield
        finally:
            del self._outermost
            _active.reset(token)

    def error(self, message: str) -> WaferbenchError:
        return WaferbenchError(f"{self._here()}: in kernel {self.name}: {message}")

    def inputs(self) -> list[Node]:
        """A node for each array of the signature, in the format that it is stored in."""
        arrays = enumerate(self.signature.arrays)
        return [self.add(Operation(Op.INPUT, each.format), slot=slot) for slot, each in arrays]

    def add(self, operation: Operation, operands: Sequence[Node] = (), **attributes: Any) -> Node:
        if len(self._nodes) >= self.most_nodes:
            raise self.error(
                f"more than {self.most_nodes:,} operations a point. Split the kernel, or move "
                "its loop out to device.repeat."
            )
        varying = operation.op in _VARYING or any(each.varying for each in operands)
        if operation.op is Op.INPUT:
            varying = any(self.signature.arrays[attributes["slot"]].spans)
        number, source = self._first_number + len(self._nodes), self._here()
        if self.source is None:
            attributes["function"] = function_name(_user_frame().f_code)
        node = Node(number, operation, tuple(operands), varying, source, self.scope, **attributes)
        self._nodes.append(node)
        return node

    def continue_from(self, graph: Graph, slots: int) -> dict[Node, Node]:
        """Start with copies of its nodes. Each of its inputs has become so many `slots`."""
        copies: dict[Node, Node] = {}
        for node in graph.nodes:
            operands = tuple(copies[each] for each in node.operands)
            slot = node.slot * slots if node.op is Op.INPUT else node.slot
            copies[node] = replace(node, operands=operands, slot=slot)
        self._nodes, self._first_number = list(copies.values()), graph.nodes[-1].number
        return copies

    def operate(self, op: Op, *operands: Operand) -> Node:
        """Add an operation, in the arithmetic of its scope. Under a mask, it is done in each."""
        found = self._choices()
        if not found:
            return self._operate(op, operands)
        plain, results, excluded = self.arithmetic, list[Node](), list[tuple[Node, bool]]()
        for mask, setting, regions in found:
            condition = [] if mask is None else [self._mask(getattr(mask, "operand", mask))]
            guard = (*excluded, *((each, True) for each in condition))
            excluded += [(each, False) for each in condition]
            assert setting.format is not None and setting.rounding is not None
            self.arithmetic = replace(plain, format=setting.format, rounding=setting.rounding)
            results.append(self._operate(op, operands, guard=guard, regions=regions))
        result = results.pop()
        for (inside, _), chosen in zip(excluded[::-1], results[::-1], strict=True):
            result = self._merged(inside, chosen, result)
        self.arithmetic = plain
        if isinstance(result.format, FloatFormat):
            storage = None if self.signature.surroundings.is_carried else found[-1].setting.storage
            self._stored_as[result] = storage or plain.format
            self.has_storage_rule |= storage not in (None, plain.format)
        return result

    def choose(self, condition: Node, chosen: Node, otherwise: Operand) -> Node:
        """A `where` in the format of `chosen`, whatever the arithmetic. It changes no bit."""
        operation = Operation(Op.WHERE, chosen.format, self._arithmetic_in(chosen.format))
        return self.add(operation, [condition, chosen, self.convert(otherwise, chosen.format)])

    def stored(self, node: Node) -> Node:
        """A result is kept in its scope's storage, or else the device's, whatever computed it.

        A copy of values in a block format is kept in f32.
        """
        if isinstance(node.format, HeldBlock):
            return self.convert(node, F32)
        source = node.operands[0] if node.op is Op.SHIFT else node
        if self._stored_as.get(source, node.format) == node.format:
            return node
        self.source = node.source
        converted = self.convert(node, self._stored_as[source])
        self.source = None
        return converted

    def _choices(self) -> list[Choice]:
        """None if the builder's own arithmetic holds, as it does in a pass."""
        policy, outer, regions, _ = self.signature.surroundings
        is_governed = policy or any(outer) or regions or any(x.name for x in open_regions())
        if self.source is not None or not is_governed:
            return []
        frames, frame = [], _user_frame()
        while frame is not self._outermost and frame.f_back:
            frames.append(frame)
            frame = frame.f_back
        own = Setting(self.signature.arithmetic.format, self.signature.arithmetic.rounding)
        found = choices(policy, frames, outer.within(own))
        return [each._replace(regions=regions + each.regions) for each in found]

    def _merged(self, condition: Node, chosen: Node, otherwise: Node) -> Node:
        format = chosen.format
        if isinstance(format, FloatFormat) and isinstance(otherwise.format, FloatFormat):
            candidates = (otherwise.format, format, F32, F64)
            format = next(
                x for x in candidates if x.contains(format) and x.contains(otherwise.format)
            )
        return self.choose(condition, self.convert(chosen, format), otherwise)

    def _operate(self, op: Op, operands: Sequence[Operand], **attributes: Any) -> Node:
        """The operands are converted to the format that it works in."""
        if op in _LOGICAL:
            return self.add(Operation(op, BOOL), [self._mask(each) for each in operands])
        if op in BITWISE:
            return self.add(Operation(op, INT32), [self._bits(each) for each in operands])
        masks = [self._mask(operands[0])] if op is Op.WHERE else []
        numbers = operands[len(masks) :]
        format: Format = self.arithmetic.format
        if op is Op.WHERE and all(is_mask(each) for each in numbers):
            format = BOOL
        elif op in _ON_INTEGERS and _are_integers(numbers):
            format = INT32
        elif op is Op.QUOTIENT:
            raise self.error("// and % take integers. For floats, use emu.floor(a / b).")
        arithmetic = self.arithmetic if isinstance(format, FloatFormat) else None
        operation = Operation(op, BOOL if op in COMPARISONS else format, arithmetic)
        return self.add(
            operation, masks + [self.convert(each, format) for each in numbers], **attributes
        )

    def convert(self, operand: Operand, format: Format) -> Node:
        if isinstance(operand, Parameter):
            if isinstance(format, IntegerFormat) and not (operand.whole and format == INT32):
                return self.convert(self.convert(operand, self.arithmetic.format), format)
            return self._once(Operation(Op.PARAMETER, format), slot=operand.slot)
        if not isinstance(operand, Node):
            return self.add(
                Operation(Op.CONSTANT, format),
                constant=self._literal(operand, format),
                literal=operand,
            )
        if operand.format == format:
            return operand
        return self._once(Operation(Op.CAST, format, self._arithmetic_in(format)), (operand,))

    def shift(self, node: Node, offset: Triple) -> Node:
        if node.op is Op.SHIFT:
            node, offset = node.operands[0], moved(node.offset, offset)
        if offset == HERE or not node.varying:
            return node
        return self._once(Operation(Op.SHIFT, node.format), (node,), offset=offset)

    def finish(self, outputs: Sequence[Node]) -> Graph:
        """The graph of `outputs`, without the nodes that they do not need."""
        return Graph(self.name, self.signature, needed_for(outputs, self._nodes), tuple(outputs))

    def _arithmetic_in(self, format: Format) -> Arithmetic | None:
        return replace(self.arithmetic, format=format) if isinstance(format, FloatFormat) else None

    def _once(self, operation: Operation, operands: Sequence[Node] = (), **attributes: Any) -> Node:
        key = (operation, *operands, *attributes.values())
        if key not in self._shared:
            self._shared[key] = self.add(operation, operands, **attributes)
        return self._shared[key]

    def _literal(self, value: float, format: Format) -> float:
        if format == BOOL:
            return bool(value)
        if isinstance(format, FloatFormat):
            return exact.literal(value, format)
        if not -format.largest - 1 <= value <= format.largest:
            raise self.error(f"{value} is beyond {format.name}. Write it as a float.")
        return int(value)

    def _mask(self, operand: Operand) -> Node:
        if not is_mask(operand):
            raise self.error("emu.where needs a condition, such as (x != 0).")
        return self.convert(operand, BOOL)

    def _bits(self, operand: Operand) -> Node:
        if isinstance(operand, int):
            return self.convert(as_signed(operand), INT32)
        is_whole = isinstance(operand, Parameter) and operand.whole
        if not (is_whole or _are_integers([operand])):
            raise self.error(
                "&, |, ^, ~, << and >> need integers, or a condition, such as (x != 0). "
                'Convert floats with emu.cast(x, "int32").'
            )
        return self.convert(operand, INT32)

    def _here(self) -> SourceLine:
        if self.source is not None:
            return self.source
        frame = _user_frame()
        return SourceLine(frame.f_code.co_filename, frame.f_lineno)


def _user_frame() -> FrameType:
    """The innermost frame of neither the tracer nor a module that sets `_IS_LIBRARY`."""
    frame = sys._getframe()
    while frame.f_back and (
        frame.f_code.co_filename.startswith(_TRACER_FOLDER) or "_IS_LIBRARY" in frame.f_globals
    ):
        frame = frame.f_back
    return frame


def is_tracing() -> bool:
    return _active.get() is not None


def active_builder() -> GraphBuilder:
    builder = _active.get()
    if builder is None:
        raise WaferbenchError(
            "A kernel function or value was used outside a kernel. Put the expression in a "
            "function decorated with @emu.kernel, and call that."
        )
    return builder


def as_signed(bits: int) -> int:
    """The int32 with the bits of a mask such as 0xFFFF0000. Other numbers stay as they are."""
    return bits - 2**32 if 2**31 <= bits < 2**32 else bits


def is_mask(operand: Operand) -> bool:
    return operand.format == BOOL if isinstance(operand, Node) else isinstance(operand, bool)


def _are_integers(operands: Sequence[Operand]) -> bool:
    """Python ints alone are computed as floats, so that `dx * dx` cannot wrap round."""
    nodes = [each for each in operands if isinstance(each, Node)]
    return (
        bool(nodes)
        and all(isinstance(node.format, IntegerFormat) for node in nodes)
        and all(each.whole for each in operands if isinstance(each, Parameter))
        and not any(isinstance(each, float) for each in operands)
    )
