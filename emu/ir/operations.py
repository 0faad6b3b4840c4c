"""The operations that the planner and the engines know. Each class declares its own facts.

An `axis` is one of the (z, y, x) grid.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Literal, NamedTuple, Self

from numpy.typing import ArrayLike

from emu.ir.sparse_blocks import Blocks
from emu.ir.sparsity import SparsePattern, Sparsity
from emu.ir.statement import LABEL, Statement, last_uses
from emu.ir.trees import AnyTree
from emu.ir.variable import Variable
from precision.formats import F64, Arithmetic, FloatFormat, Format, Rounding
from precision.kernel import shadow
from precision.kernel.builder import GraphBuilder
from precision.kernel.chains import term_graph
from precision.kernel.graph import Graph, Op, Operation, Triple

Source = Callable[[tuple[slice, ...]], ArrayLike]
Sink = Callable[..., Any]
Algorithm = Literal["summa", "cannon", "stationary"]


@dataclass(frozen=True, eq=False)
class HostTransfer(Statement):
    is_checkpoint: bool = field(default=False, kw_only=True)

    is_transfer = True

    @property
    def is_free(self) -> bool:
        return self.is_checkpoint


@dataclass(frozen=True, eq=False)
class Load(HostTransfer):
    """Values from the host. For several variables, the source gives their slabs stacked.

    All ranks call `prepare` together, before each reading. A constant is the same at every reading.
    """

    source: Source | None = field(metadata=LABEL)
    prepare: Callable[[], None] | None = field(default=None, metadata=LABEL)
    is_constant: bool = False

    def without_callbacks(self) -> Self:
        return replace(self, source=None, prepare=None)


@dataclass(frozen=True, eq=False)
class Store(HostTransfer):
    """Values to the host, in slabs that overlap by `margin` rows.

    A `window` is the start and the shape of the part of the grid that goes, if not all does.
    """

    sink: Sink | None = field(metadata=LABEL)
    margin: int = 0
    window: tuple[Triple, Triple] | None = None

    def without_callbacks(self) -> Self:
        return replace(self, sink=None)


@dataclass(frozen=True, eq=False)
class KernelStatement(Statement):
    """A kernel's `graph`, with `numbers` for its scalar arguments."""

    graph: Graph
    numbers: tuple[float, ...] = ()
    # A graph with the same values for the cores, where a pass has found them another.
    core_graph: Graph | None = field(default=None, kw_only=True, metadata=LABEL)

    @property
    def kernel(self) -> Graph:
        return self.graph

    @property
    def on_cores(self) -> Graph:
        return self.core_graph or self.graph

    @property
    def flops(self) -> int:
        return self.on_cores.flops_per_point * self.writes[0].size

    @property
    def identity(self) -> Hashable:
        return super().identity, repr(self.numbers)  # 0.0 and -0.0 are equal as numbers.


@dataclass(frozen=True, eq=False)
class Apply(KernelStatement):
    """A kernel at every point of the grid. A conversion is one that only changes the format."""

    is_conversion: bool = field(default=False, metadata=LABEL)

    works_in_place = True

    @classmethod
    def copy(cls, reads: tuple[Variable, ...], writes: tuple[Variable, ...]) -> Self:
        return cls(reads, writes, _copy_graph(tuple(variable.format for variable in reads)))

    @property
    def converts_operands(self) -> bool:
        return self.is_conversion


@lru_cache(maxsize=64)
def _copy_graph(formats: tuple[Format, ...]) -> Graph:
    builder = GraphBuilder.on_points("copy", formats)
    return builder.finish(builder.inputs())


@dataclass(frozen=True, eq=False, kw_only=True)
class Scan(KernelStatement):
    """A kernel on each layer along `axis` in turn. Its first operands are the initial layers."""

    axis: int
    reverse: bool

    rounds, noun = True, "scan"

    def in_f64(self) -> Self:
        return replace(self, graph=shadow.in_f64(self.graph))


@dataclass(frozen=True, eq=False)
class Skip(Statement):
    """No work, counted as so many launches. It keeps the random bits of an optimised program."""

    count: int

    @property
    def launches(self) -> int:
        return self.count


@dataclass(frozen=True, eq=False)
class Take(Statement):
    """The layer at `index` along `axis`."""

    axis: int
    index: int

    only_moves = True


@dataclass(frozen=True, eq=False)
class Swap(Statement):
    """Arrays of one grid, with z and `axis` exchanged: an all-to-all."""

    axis: int

    only_moves = True


@dataclass(frozen=True, eq=False)
class Transpose(Statement):
    """An array with y and x exchanged."""

    only_moves = True


class IndexMap(NamedTuple):
    """Point i of a slice is point `start + step * i` of its operand, or zero if there is none.

    With `folds`, it goes to level `i % Z` of point `i // Z`, and `unfolds` takes it from there.
    With `repeats`, it is point `(start + i) // repeats`.
    """

    start: int = 0
    step: int = 1
    folds: bool = False
    unfolds: bool = False
    repeats: int = 1


@dataclass(frozen=True, eq=False)
class Slice(Statement):
    """Other points along `axis`: a slice, padding, or the axis folded into z or out of it."""

    axis: int
    index_map: IndexMap

    only_moves = True


@dataclass(frozen=True, eq=False)
class Accumulation(Statement):
    """An operation that joins many points into each result, by `operation`."""

    operation: Operation

    # For the message about an overflow: what overflowed, and the way out.
    overflow: ClassVar[tuple[str, str]]

    @property
    def rounds(self) -> bool:  # type: ignore[override]
        return self.operation.op not in (Op.MIN, Op.MAX, Op.AND, Op.OR)

    @property
    def draws(self) -> bool:
        arithmetic = self.operation.arithmetic
        return arithmetic is not None and arithmetic.rounding is Rounding.STOCHASTIC

    def in_f64(self) -> Self:
        if not isinstance(self.operation.format, FloatFormat):
            return self
        return replace(self, operation=Operation(self.operation.op, F64, Arithmetic(F64)))


@dataclass(frozen=True, eq=False)
class Reduce(Accumulation):
    """A reduction along `axis`, whose tiles are joined in the order of `tree`.

    A sum along z is taken in so many equal `parts`, whose totals are then added up in order.
    """

    axis: int
    tree: AnyTree
    parts: int = 1

    noun = "sum"
    overflow = "a sum", "Scale the terms, or give sum() a wider format."

    @property
    def flops(self) -> int:
        return self.operation.flops * (self.reads[0].size - self.writes[0].size)

    @property
    def depends_on_placement(self) -> bool:
        return self.rounds and isinstance(self.operation.format, FloatFormat)


@dataclass(frozen=True, eq=False)
class ColumnDot(Accumulation):
    """The optimiser's sum along z of its operand, or of what `multiply` gives for two."""

    multiply: Operation | None
    parts: int

    overflow = Reduce.overflow

    @property
    def flops(self) -> int:
        return self.reads[0].size - self.writes[0].size


class AnyProduct(Accumulation):
    noun = "product"
    overflow = "a product", "Scale the matrices, or accumulate in a wider format."


@dataclass(frozen=True, eq=False)
class Product(AnyProduct):
    """The product of two matrices that lie along (y, x). Without an `algorithm`, BLAS does it.

    Only BLAS takes a left factor that `is_transposed`. In f32x2, each matrix is two variables.
    """

    algorithm: Algorithm | None
    is_transposed: bool = False

    @property
    def depth(self) -> int:
        """The length of each sum."""
        return self.reads[-1].grid[1]

    @property
    def is_symmetric(self) -> bool:
        return self.is_transposed and self.reads[0] is self.reads[1]

    @property
    def flops(self) -> int:
        _, rows, columns = self.writes[0].grid
        sums = rows * (rows + 1) // 2 if self.is_symmetric else rows * columns
        return term_graph(self.operation).flops_per_point * sums * self.depth

    @property
    def depends_on_placement(self) -> bool:
        return self.algorithm in ("cannon", "stationary")

    def in_f64(self) -> Self:
        return replace(super().in_f64(), algorithm=None)


@dataclass(frozen=True, eq=False)
class SparseProduct(AnyProduct):
    """A sparse matrix times a dense one. It reads tables of places and values, then that factor."""

    sparsity: Sparsity

    @property
    def flops(self) -> int:
        return 2 * self.sparsity.count * self.writes[0].grid[2]

    @property
    def depends_on_placement(self) -> bool:
        return self.operation.draws


@dataclass(frozen=True, eq=False)
class BlockSparseProduct(AnyProduct):
    """A `SparseProduct` in which cores exchange only the points that they need.

    The factor and the result are vectors that are spread over the grids of `blocks`, or matrices.
    """

    blocks: Blocks

    @property
    def sparsity(self) -> Sparsity | SparsePattern:
        return self.blocks.matrix

    @property
    def flops(self) -> int:
        return 2 * self.sparsity.count * self.writes[0].grid[2] // self.blocks.result[1]

    @property
    def depends_on_placement(self) -> bool:
        return self.blocks.right[1] > 1


AnySparseProduct = SparseProduct | BlockSparseProduct


@dataclass(frozen=True, eq=False)
class VectorProduct(AnyProduct):
    """A matrix times a vector along `axis`. `tree` adds the tiles' sums; without one, BLAS does."""

    axis: int
    tree: AnyTree | None

    @property
    def addition(self) -> Operation:
        return replace(self.operation, op=Op.ADD)

    @property
    def flops(self) -> int:
        return 2 * self.reads[0].size

    @property
    def depends_on_placement(self) -> bool:
        return True

    def in_f64(self) -> Self:
        return replace(super().in_f64(), tree=None)


@dataclass(frozen=True, eq=False)
class AnyFourier(Accumulation):
    flop_count: int = field(metadata=LABEL)

    noun = "transform"
    overflow = "a Fourier transform", 'Scale the values, or use norm="forward" or "ortho".'

    @property
    def flops(self) -> int:
        return self.flop_count


@dataclass(frozen=True, eq=False)
class Fourier(AnyFourier):
    """A forward transform along z, scaled by `length ** -power`.

    It reads a real part, an imaginary part and a table of twiddle factors: in f32x2, two of each.
    """

    power: float

    works_in_place = True

    @property
    def arithmetic(self) -> Arithmetic:
        assert self.operation.arithmetic is not None
        return self.operation.arithmetic


@dataclass(frozen=True, eq=False)
class LibraryFourier(AnyFourier):
    """SciPy's transform along `axes`. A real array is one variable, and a complex one two."""

    axes: tuple[int, ...]
    inverse: bool
    norm: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Repeat(Statement):
    """The counted loop: `count` passes through `body`, or fewer if one of them sets `stop`.

    The state `carried` starts as `initial`, becomes `returned` after each pass, and ends as
    `writes`. `step` counts from `start`, and is the one variable that no pass ever replaces.
    """

    reads: tuple[Variable, ...] = field(init=False, metadata=LABEL)
    count: int
    start: int
    step: Variable
    initial: tuple[Variable, ...]
    carried: tuple[Variable, ...]
    body: tuple[Statement, ...]
    returned: tuple[Variable, ...]
    stop: Variable | None

    def __post_init__(self) -> None:
        object.__setattr__(self, "reads", self.initial + self.captured)

    @property
    def nested(self) -> tuple[Statement, ...]:
        return self.body

    @property
    def launches(self) -> int:
        return self.count * sum(statement.launches for statement in self.body)

    @cached_property
    def draws(self) -> bool:
        return any(statement.draws for statement in self.body)

    @cached_property
    def is_counted(self) -> bool:
        return self.stop is not None or any(statement.is_counted for statement in self.body)

    @cached_property
    def is_pinned(self) -> bool:
        return self.stop is not None or any(statement.is_pinned for statement in self.body)

    @cached_property
    def kept(self) -> tuple[Variable, ...]:
        """The variables that must outlive a pass through the body."""
        return (*self.returned, self.step, *([self.stop] if self.stop else []))

    @cached_property
    def captured(self) -> tuple[Variable, ...]:
        """The variables from outside that the body uses."""
        inside = {self.step, *self.carried, *(v for inner in self.body for v in inner.writes)}
        used = [*(v for inner in self.body for v in inner.reads), *self.kept]
        return tuple(dict.fromkeys(v for v in used if v not in inside))

    @cached_property
    def deaths(self) -> list[list[Variable]]:
        return last_uses(self.body, {*self.kept, *self.captured})

    @cached_property
    def unused(self) -> tuple[Variable, ...]:
        """The carried variables that the body never looks at."""
        used = {*self.kept, *(v for inner in self.body for v in inner.reads)}
        return tuple(v for v in self.carried if v not in used)

    def without_callbacks(self) -> Self:
        return replace(self, body=tuple(inner.without_callbacks() for inner in self.body))

    def renamed(self, names: Mapping[Variable, Variable]) -> Self:
        def new(*variables: Variable) -> tuple[Variable, ...]:
            return tuple(names.get(variable, variable) for variable in variables)

        return replace(
            self,
            initial=new(*self.initial),
            body=tuple(inner.renamed(names) for inner in self.body),
            returned=new(*self.returned),
            stop=self.stop and new(self.stop)[0],
            writes=new(*self.writes),
        )


# For a loop with `stop`, by its `step`: the passes that each of its executions took.
Trips = Mapping[Variable, Sequence[int]]
