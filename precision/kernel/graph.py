"""A kernel as a graph of scalar operations.

Inside the graph every grid has three axes, (z, y, x); arrays with fewer gain leading ones.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from precision.fidelity import MatrixEngine
from precision.formats import Arithmetic, FloatFormat, Format, Rounding
from precision.regions import NO_SURROUNDINGS, Surroundings
from precision.simd.tallies import Measure

Triple = tuple[int, int, int]
HERE: Triple = (0, 0, 0)
NO_CULPRIT = 2**31 - 1


class Op(Enum):
    INPUT = auto()  # `slot` numbers the array.
    PARAMETER = auto()  # `slot` numbers the scalar argument.
    CONSTANT = auto()
    INDEX = auto()  # `slot` is the axis.
    RANDOM = auto()
    SHIFT = auto()
    CAST = auto()

    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    FMA = auto()
    DOT = auto()  # On the matrix engine, of a coefficient and a value for each term in turn.
    SQRT = auto()
    NEGATE = auto()
    ABS = auto()
    MIN = auto()
    MAX = auto()
    FLOOR = auto()
    QUOTIENT = auto()  # Of integers, rounded down.
    POWER_OF_TWO = auto()  # 2^k, for whole k in the normal range of f32 or f64.
    EXPONENT = auto()  # floor(log2 |x|), for normal f32 or f64.

    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    AND = auto()
    OR = auto()
    NOT = auto()
    WHERE = auto()

    # On the bits of int32. As in NumPy, a shift by less than 0 or over 31 moves all bits out.
    BIT_AND = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    SHIFT_LEFT = auto()
    SHIFT_RIGHT = auto()
    BIT_COUNT = auto()  # The bits that are set, of all 32.

    PROBE = auto()  # The profiler's: it measures a result, into the row `slot` of its tallies.

    # `transcendentals.expand` rewrites these. Only emulated cores meet them, as library calls.
    EXP = auto()
    LOG = auto()
    SIN = auto()
    COS = auto()
    TANH = auto()
    POWER = auto()

    FAULT = auto()  # Its first operand, or NaN unless its second is NO_CULPRIT. See `judging`.


TRANSCENDENTAL = frozenset({Op.EXP, Op.LOG, Op.SIN, Op.COS, Op.TANH, Op.POWER})
BIT_LOGIC = frozenset({Op.BIT_AND, Op.BIT_OR, Op.BIT_XOR})
BITWISE = BIT_LOGIC | {Op.SHIFT_LEFT, Op.SHIFT_RIGHT, Op.BIT_COUNT}
ROUNDED = frozenset({Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.FMA, Op.SQRT, Op.CAST})
_FLOPS = dict.fromkeys(ROUNDED - {Op.CAST} | {Op.MIN, Op.MAX} | TRANSCENDENTAL, 1) | {Op.FMA: 2}


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Operation:
    """What one instruction does to its operands. `format` is the result's.

    With an `engine`, FMA stands for a whole matrix product, which is added up 16 terms at a time.
    With `terms` it does too, and so many of them are added exactly and rounded once.
    """

    op: Op
    format: Format
    arithmetic: Arithmetic | None = None
    engine: MatrixEngine | None = None
    terms: int = 0  # Of a DOT, or of a product.

    @property
    def is_product(self) -> bool:
        return self.op is Op.FMA and bool(self.engine or self.terms)

    @property
    def flops(self) -> int:
        if self.op is Op.DOT:
            return 2 * self.terms
        return _FLOPS.get(self.op, 0) if isinstance(self.format, FloatFormat) else 0

    @property
    def draws(self) -> bool:
        """Whether it consumes random bits."""
        stochastic = self.arithmetic is not None and self.arithmetic.rounding is Rounding.STOCHASTIC
        return self.op is Op.RANDOM or (stochastic and self.op in ROUNDED | TRANSCENDENTAL)


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One operation of a kernel. A node that is not `varying` is the same at every point."""

    number: int
    operation: Operation
    operands: tuple[Node, ...]
    varying: bool
    source: SourceLine
    scope: tuple[str, ...]
    slot: int = 0
    constant: float = 0.0
    offset: Triple = HERE
    literal: float = 0.0  # A constant, before it was rounded.
    probed: Op | None = None
    function: str = ""
    regions: tuple[str, ...] = ()
    guard: tuple[tuple[Node, bool], ...] = ()  # Its result is used where these masks are so.

    @property
    def op(self) -> Op:
        return self.operation.op

    @property
    def format(self) -> Format:
        return self.operation.format


@dataclass(frozen=True)
class ArrayType:
    """An array argument. It is broadcast along the axes where `spans` is false."""

    format: Format
    ndim: int
    spans: tuple[bool, ...]
    # The magnitude of a fixed boundary that is not finite in the format.
    beyond: float | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Signature:
    """All that a trace depends on, apart from the function and its fixed arguments."""

    arrays: tuple[ArrayType, ...]
    ndim: int
    arithmetic: Arithmetic
    periodic: tuple[bool, ...] = (True, True, True)  # Where `index` wraps beyond the edges.
    surroundings: Surroundings = NO_SURROUNDINGS
    minds_its_range: bool = False  # True of the library's kernels that handle infinities by design.
    stack: tuple[int, ...] = ()  # With more than three axes: the extents of those merged into z.


@dataclass(frozen=True, eq=False)
class Graph:
    """The nodes that the outputs depend on, in the order written.

    Outputs that are probes are not stored, nor are the last ones if it has `tallies` to add them
    to, or if they are `alarms`, which are only tested for NaN. After a pass, `written` is the graph
    that was traced, and what each of its nodes became.
    """

    name: str
    signature: Signature
    nodes: tuple[Node, ...]
    outputs: tuple[Node, ...]
    tallies: tuple[Measure, ...] = ()
    written: tuple[Graph, Mapping[Node, Node]] | None = None
    alarms: int = 0

    @property
    def as_written(self) -> tuple[Graph, Mapping[Node, Node]]:
        """`written`, also for a graph that no pass has changed."""
        return self.written or (self, {node: node for node in self.nodes})

    @property
    def stored(self) -> tuple[Node, ...]:
        outputs = self.outputs[: len(self.outputs) - len(self.tallies) - self.alarms]
        return tuple(node for node in outputs if node.op is not Op.PROBE)

    @cached_property
    def has_probes(self) -> bool:
        return any(node.op is Op.PROBE for node in self.outputs)

    @cached_property
    def parameters(self) -> tuple[Node, ...]:
        return tuple(node for node in self.nodes if node.op is Op.PARAMETER)

    @cached_property
    def flops_per_point(self) -> int:
        return sum(node.operation.flops for node in self.nodes if node.varying)

    @cached_property
    def index_axes(self) -> frozenset[int]:
        """The axes along which the kernel reads a point's index."""
        return frozenset(node.slot for node in self.nodes if node.op is Op.INDEX)

    @cached_property
    def draws(self) -> bool:
        return any(node.operation.draws for node in self.nodes)

    def offset_into(self, source: Node, offset: Triple) -> Triple:
        """`offset`, less its parts along which `source` is broadcast."""
        if source.op is not Op.INPUT:
            return offset
        spans = self.signature.arrays[source.slot].spans
        return (offset[0] * spans[0], offset[1] * spans[1], offset[2] * spans[2])


def moved(a: Triple, b: Triple) -> Triple:
    return (a[0] + b[0], a[1] + b[1], a[2] + b[2])


def triple(values: Iterable[int]) -> Triple:
    """Any iterable of three integers, typed as such."""
    z, y, x = values
    return (int(z), int(y), int(x))


def needed_for(outputs: Sequence[Node], nodes: Sequence[Node]) -> tuple[Node, ...]:
    """Those of `nodes` that the outputs depend on, in their order."""
    needed = set(outputs)
    for node in reversed(nodes):
        if node in needed:
            needed.update(node.operands)
    return tuple(node for node in nodes if node in needed)
