"""Operations as users state them. A pass replaces each by those of `operations`, for a machine.

An `axis` is one of the array, as in NumPy.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

from emu.ir.operations import Algorithm
from emu.ir.statement import Statement, walk
from emu.ir.trees import AnyTree, tree_for
from emu.ir.variable import Variable
from precision.formats import F32X2, Format
from precision.kernel.graph import Operation
from precision.products.methods import OZAKI, method_name
from waferio.errors import WaferbenchError, unknown_name

FEW_REQUESTS = 256  # So many points can be looked up by all cores together.
ALGORITHMS: dict[str, Algorithm] = {name: name for name in get_args(Algorithm)}
# The forward transform is scaled by `length ** -power`, and the inverse by the rest.
FORWARD_POWERS = {"backward": 0.0, "ortho": 0.5, "forward": 1.0}


@dataclass(frozen=True, eq=False)
class Permute(Statement):
    """An array with its axes in `order`, where None is a new axis, and in the standard layout."""

    order: tuple[int | None, ...]

    only_moves = True


@dataclass(frozen=True, eq=False)
class Reshape(Statement):
    """The same points in row-major order, in another shape. Only their padding may differ."""

    only_moves = True


class Pick(NamedTuple):
    """Which point along one of an array's axes each point of a selection is.

    It is given by one of the index arrays, or is `start + step * i` for place i along an `axis` of
    the selection. If it `is_inverse`, it is the nearest to `(i - start) / step`.
    """

    axis: int | None = None
    start: int = 0
    step: int = 1
    array: int | None = None
    is_inverse: bool = False


@dataclass(frozen=True, eq=False)
class Indexing(Statement):
    """Points of the first operand that form a selection of `shape`, by a pick for each axis.

    The index arrays are the last operands. They broadcast to the selection's grid.
    """

    shape: tuple[int, ...]
    picks: tuple[Pick, ...]

    @property
    def suits_any_form(self) -> bool:
        """Whether it names a few points of a vector, which costs as much if that is spread."""
        return len(self.reads[0].extents) == 1 and math.prod(self.shape) <= FEW_REQUESTS

    @property
    def array_count(self) -> int:
        return sum(pick.array is not None for pick in self.picks)


@dataclass(frozen=True, eq=False)
class Select(Indexing):
    """The selection's values."""

    only_moves = True


@dataclass(frozen=True, eq=False)
class Update(Indexing):
    """The array with the second operand in its selection, or joined to that by `operation`."""

    operation: Operation | None = None

    @property
    def only_moves(self) -> bool:  # type: ignore[override]
        return self.operation is None


@dataclass(frozen=True, eq=False)
class Order(Statement):
    """An array sorted stably along an `axis` of the grid, and each point's old place."""

    axis: int


@dataclass(frozen=True)
class Choices:
    """The keywords of `Device.matmul`."""

    method: str = "native"
    accumulate: str | None = None
    algorithm: str | None = None
    group: int | None = None
    unit: str | None = None
    slices: int | None = None
    moduli: int | None = None
    bits: int | None = None
    normwise: bool = False
    transposed: bool = False

    @property
    def is_native(self) -> bool:
        return method_name(self.method) == "native"


@dataclass(frozen=True, eq=False)
class Matmul(Statement):
    """The product of two real matrices or vectors, added up in the result's format."""

    choices: Choices

    @property
    def converts_operands(self) -> bool:
        return True


def product_axes(has_rows: bool, has_columns: bool) -> tuple[int, ...]:
    """The layout in which a product leaves its result: rows along y, and columns along x."""
    return tuple(axis for axis, has in ((1, has_rows), (2, has_columns)) if has)


def product_result(left: Variable, right: Variable, format: Format) -> Variable:
    """A variable for `left @ right`, with the left factor's boundaries."""
    rows, columns = (left.shape[:-1] or (1,))[0], (right.shape[1:] or (1,))[0]
    axes = product_axes(len(left.axes) == 2, len(right.axes) == 2)
    return replace(left, grid=(1, rows, columns), axes=axes, format=format)


def product_tree(
    left: tuple[int, ...],
    right: tuple[int, ...],
    format: Format,
    algorithm: str | None,
    group: int | None,
) -> AnyTree | None:
    """Check a product's keywords against its shapes. If a side is 1, give its reduction's tree."""
    if 1 in (*left, *right) or len(left + right) < 4:
        return tree_for(None if algorithm in tuple(ALGORITHMS) else algorithm, group, "two-phase")
    if (algorithm or "summa") not in ALGORITHMS:
        raise unknown_name("algorithm for two matrices", str(algorithm), ALGORITHMS)
    if group is not None:
        raise WaferbenchError("Only a product with a vector has groups of cores. Leave out group.")
    if algorithm == "stationary" and format == F32X2:
        raise WaferbenchError("A stationary product has no f32x2. Use summa or cannon.")
    return None


@dataclass(frozen=True, eq=False)
class EmulatedMatmul(Statement):
    """A product of matrices by splitting or by Ozaki's schemes.

    It reads `left_parts` variables for the left factor, two if that is complex, and then the right
    factor's. A result lacks the rows or the columns if its factor was a vector.
    """

    choices: Choices
    left_parts: int
    has_rows: bool
    has_columns: bool
    is_surveyed: bool = False  # A `SurveyFactors` comes just before it.

    @property
    def is_ozaki(self) -> bool:
        return self.choices.method in OZAKI

    @property
    def converts_operands(self) -> bool:
        return self.is_ozaki


def states_an_algorithm(statements: Iterable[Statement]) -> bool:
    """Whether the user has said how to do any product among them."""
    products = (s for s in walk(statements) if isinstance(s, Matmul | EmulatedMatmul))
    return any(product.choices.algorithm or product.choices.group for product in products)


@dataclass(frozen=True, eq=False)
class SurveyFactors(Statement):
    """A point of evaluation: what follows cannot be compiled until these factors have values.

    The host measures their exponent span there, which decides how many products Ozaki's schemes
    need. The runtime cuts the program at this statement, so no pass meets it.
    """

    left_parts: int

    @property
    def converts_operands(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Transform(Statement):
    """A Fourier transform along `axes`. A real array is one variable, and a complex one two.

    With `is_half`, the spectrum is that of real values, and has half of the last of `axes`.
    """

    axes: tuple[int, ...]
    norm: str
    inverse: bool = False
    is_half: bool = False

    @property
    def converts_operands(self) -> bool:
        return True
