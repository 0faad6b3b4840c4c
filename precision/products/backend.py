"""What splitting and Ozaki's schemes need of whatever holds the matrices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from precision.formats import F32, Rounding
from precision.kernel.functions import arithmetic
from precision.kernel.trace import Kernel, LibraryKernel

Matrix = Any  # It has two axes and a `shape`, and kernels can be called on it.

EXACT_IN_A_WORD = 1 << F32.precision


class Backend(Protocol):
    holds: str  # The format in which the unit's operands are kept.

    def largest(self, matrix: Matrix, axis: int) -> Matrix:
        """The axis stays, with one point."""

    def total(self, matrix: Matrix, axis: int) -> Matrix:
        """As `largest`, rounded to nearest in the matrix's own format."""

    def product(self, left: Matrix, right: Matrix) -> Matrix:
        """On the matrix unit."""

    def rough_product(self, left: Matrix, right: Matrix, format: str) -> Matrix:
        """In IEEE arithmetic, in any order."""

    def exact_sum(self, pairs: Sequence[tuple[Matrix, Matrix]], largest: int) -> tuple[Matrix, ...]:
        """The sum of the pairs' products, as f32 words. The entries are whole, up to `largest`."""


class EvaluatingBackend(Backend, Protocol):
    def number(self, matrix: Matrix) -> float:
        """The value of a matrix with one point."""


def words_for(bound: int) -> int:
    """The f32 words that hold any whole number up to `bound`, with room to add to the last."""
    return 1 if bound <= EXACT_IN_A_WORD else 2 if bound <= 2**46 else 3


def word_kernel(function: Callable[..., Any]) -> Kernel:
    """A kernel that computes in f32, whatever the device's own arithmetic is.

    Numbers are scalar arguments of a kernel, so one that shapes the graph is passed as a range.
    """

    @functools.wraps(function)
    def in_f32(*arguments: Any) -> Any:
        with arithmetic(F32.name, Rounding.NEAREST_EVEN):
            return function(*arguments)

    return LibraryKernel(in_f32, minds_its_range=True)
