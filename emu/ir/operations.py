"""What a device records: a list of operations on variables that are each written once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from numpy.typing import ArrayLike

from emu.ir.sparsity import Sparsity
from emu.ir.trees import Tree
from emu.ir.variable import Variable
from precision.formats import Arithmetic
from precision.kernel.chains import term_graph
from precision.kernel.graph import Graph, Op, Operation, SourceLine, Triple

Source = Callable[[tuple[slice, ...]], ArrayLike]
Sink = Callable[..., Any]
Algorithm = Literal["summa", "cannon", "stationary"]


@dataclass(eq=False)
class Load:
    """Values from the host. `source` is dropped once it has been read.

    All ranks call `prepare` together, before each reading. For several variables, which are the
    words of one array, the source gives their slabs stacked.
    """

    writes: tuple[Variable, ...]
    source: Source | None
    prepare: Callable[[], None] | None = None
    reads: tuple[()] = ()


@dataclass(eq=False)
class Store:
    """Values to the host, in slabs that overlap by `margin` rows."""

    reads: tuple[Variable, ...]
    sink: Sink | None
    margin: int = 0
    writes: tuple[()] = ()


@dataclass(eq=False)
class Apply:
    graph: Graph
    reads: tuple[Variable, ...]
    numbers: tuple[float, ...]
    writes: tuple[Variable, ...]
    caller: SourceLine | None = None


@dataclass(eq=False, kw_only=True)
class Scan(Apply):
    """A kernel on each layer in turn. It first reads one layer for each output: the initial one."""

    axis: int
    reverse: bool


@dataclass(eq=False)
class Reduce:
    """A reduction along one grid axis; the result keeps that axis with extent 1."""

    operation: Operation
    axis: int
    tree: Tree
    reads: tuple[Variable]
    writes: tuple[Variable]


@dataclass(eq=False)
class Take:
    """One layer along a grid axis, which the result keeps with extent 1."""

    axis: int
    index: int
    reads: tuple[Variable]
    writes: tuple[Variable]


@dataclass(eq=False)
class Swap:
    """The same values, with z and another grid axis exchanged. Like arrays may go together."""

    axis: int
    reads: tuple[Variable, ...]
    writes: tuple[Variable, ...]


@dataclass(eq=False)
class Transpose:
    """The same values, with y and x exchanged."""

    reads: tuple[Variable]
    writes: tuple[Variable]


class IndexMap(NamedTuple):
    """Point i of the result is point `start + step * i`, or zero if there is none.

    With `folds`, it goes to level `i % Z` of point `i // Z`, and `unfolds` takes it from there.
    """

    start: int = 0
    step: int = 1
    folds: bool = False
    unfolds: bool = False


@dataclass(eq=False)
class Slice:
    """Other points along one grid axis: a slice, padding, or the axis folded into z or out."""

    axis: int
    index_map: IndexMap
    reads: tuple[Variable]
    writes: tuple[Variable]


@dataclass(eq=False)
class Product:
    """Two matrices that lie along (y, x). Without an `algorithm`, BLAS multiplies them.

    Only BLAS takes a left one that `is_transposed`. In f32x2, each matrix is two variables.
    """

    operation: Operation
    algorithm: Algorithm | None
    reads: tuple[Variable, ...]
    writes: tuple[Variable, ...]
    is_transposed: bool = False

    @property
    def depth(self) -> int:
        return self.reads[-1].grid[1]

    @property
    def is_symmetric(self) -> bool:
        return self.is_transposed and self.reads[0] is self.reads[1]


@dataclass(eq=False)
class SparseProduct:
    """It reads the matrix's tables of places and of values, and the right factor along (y, x)."""

    operation: Operation
    sparsity: Sparsity
    reads: tuple[Variable, Variable, Variable]
    writes: tuple[Variable]


@dataclass(eq=False)
class VectorProduct:
    """A matrix, and a vector along `axis`. `tree` adds the tiles' sums; without one, BLAS does."""

    operation: Operation
    axis: int
    tree: Tree | None
    reads: tuple[Variable, Variable]
    writes: tuple[Variable]

    @property
    def addition(self) -> Operation:
        return replace(self.operation, op=Op.ADD)


@dataclass(eq=False)
class Fourier:
    """A transform along z, times `length ** -power`, of two parts. The third read is its table.

    In f32x2, each of those is two variables.
    """

    power: float
    arithmetic: Arithmetic
    flops: int
    reads: tuple[Variable, ...]
    writes: tuple[Variable, ...]


@dataclass(eq=False)
class LibraryFourier:
    """SciPy's transform along grid axes. A real array is one variable, and a complex one two."""

    axes: tuple[int, ...]
    inverse: bool
    norm: str
    flops: int
    reads: tuple[Variable, ...]
    writes: tuple[Variable, ...]


@dataclass(eq=False)
class Repeat:
    """A loop. `carried` starts as `initial`, becomes `returned`, and ends as `writes`.

    With a `stop` flag, `trips` collects the number of passes that each execution took, and
    `unconverged` has the enclosing loop's step for each that ended with the flag unset.
    """

    count: int
    start: int
    step: Variable
    initial: tuple[Variable, ...]
    carried: tuple[Variable, ...]
    body: list[Statement]
    returned: tuple[Variable, ...]
    stop: Variable | None
    writes: tuple[Variable, ...]
    caller: SourceLine | None = None
    trips: list[int] = field(default_factory=list)
    unconverged: list[int | None] = field(default_factory=list)

    @cached_property
    def kept(self) -> tuple[Variable, ...]:
        """The variables that must outlive a pass through the body."""
        return (*self.returned, self.step, *([self.stop] if self.stop else []))

    @cached_property
    def captured(self) -> tuple[Variable, ...]:
        """The variables from outside that the body uses."""
        inside = {self.step, *self.carried, *(v for each in self.body for v in each.writes)}
        used = [*(v for each in self.body for v in each.reads), *self.kept]
        return tuple(dict.fromkeys(v for v in used if v not in inside))

    @cached_property
    def reads(self) -> tuple[Variable, ...]:
        return self.initial + self.captured

    @cached_property
    def deaths(self) -> list[list[Variable]]:
        return last_uses(self.body, {*self.kept, *self.captured})

    @cached_property
    def unused(self) -> tuple[Variable, ...]:
        """The carried variables that the body never looks at."""
        used = {*self.kept, *(v for each in self.body for v in each.reads)}
        return tuple(v for v in self.carried if v not in used)


Rearrangement = Take | Swap | Transpose | Slice
AnyProduct = Product | SparseProduct | VectorProduct
Accumulation = Reduce | AnyProduct | Fourier | LibraryFourier
Work = Apply | Rearrangement | Accumulation
Statement = Load | Store | Work | Repeat


def last_uses(statements: Sequence[Statement], kept: Collection[Variable]) -> list[list[Variable]]:
    """For each statement, the variables that are not needed after it."""
    seen, deaths = set(kept), []
    for statement in reversed(statements):
        touched = dict.fromkeys((*statement.reads, *statement.writes))
        deaths.append([variable for variable in touched if variable not in seen])
        seen.update(touched)
    return deaths[::-1]


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement, those inside loops too."""
    for statement in statements:
        yield statement
        if isinstance(statement, Repeat):
            yield from walk(statement.body)


def grids(statements: Sequence[Statement]) -> set[Triple]:
    return {variable.grid for each in walk(statements) for variable in each.writes}


def launches(statement: Statement) -> int:
    """How many operations a statement runs, if no loop stops early."""
    if isinstance(statement, Repeat):
        return statement.count * sum(map(launches, statement.body))
    return int(isinstance(statement, Work))


def flops(statements: Sequence[Statement]) -> int:
    """The floating-point operations that the program states. A machine may do more, on rims."""

    def count(statement: Statement, executions: int) -> int:
        if isinstance(statement, Apply):
            return executions * statement.graph.flops_per_point * statement.writes[0].size
        if isinstance(statement, Reduce):
            folded = statement.reads[0].size - statement.writes[0].size
            return executions * statement.operation.flops * folded
        if isinstance(statement, Product):
            _, rows, columns = statement.writes[0].grid
            sums = rows * (rows + 1) // 2 if statement.is_symmetric else rows * columns
            per_term = term_graph(statement.operation).flops_per_point
            return executions * per_term * sums * statement.depth
        if isinstance(statement, SparseProduct):
            return executions * 2 * len(statement.sparsity.values) * statement.writes[0].grid[2]
        if isinstance(statement, VectorProduct):
            return executions * 2 * statement.reads[0].size
        if isinstance(statement, Fourier | LibraryFourier):
            return executions * statement.flops
        if isinstance(statement, Repeat):
            passes = sum(statement.trips) if statement.trips else executions * statement.count
            return sum(count(each, passes) for each in statement.body)
        return 0

    return sum(count(statement, 1) for statement in statements)
