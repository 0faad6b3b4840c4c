"""A x = b on a device: the product with A in the solver's format, and residuals in a wider one.

A system is scaled so that A and b are near 1, which narrow formats need.
"""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np

import emu
from apps.common import Source
from apps.solve.formats import Formats, as_row, magnitude, product
from apps.solve.multigrid import BOUNDARY, minus_laplacian
from apps.solve.problems import FromFile, Problem, Values, power_of_two
from waferio.array_files import Box

Solution = tuple[emu.Array, ...]  # Its parts add up to x.

_GRID = 2.0**20  # The rows of A, and b, are scaled to less than 2.


@emu.kernel
def _plus(x: emu.Value, change: emu.Value, scale: emu.Value, format: str) -> emu.Value:
    with emu.arithmetic(format):
        return x + scale * change


@emu.kernel
def _poisson_residual(b: emu.Value, x: emu.Value, wide: str, sums: str) -> emu.Value:
    with emu.arithmetic(wide):
        return emu.cast(b - minus_laplacian(x), sums)


@emu.kernel
def _in_two_parts(
    x: tuple[emu.Value, emu.Value],
    change: emu.Value,
    largest: emu.Value,
    step: emu.Value,
    wide: str,
) -> tuple[emu.Value, emu.Value]:
    """The first change is rounded to multiples of 2^-21 of its `largest`, and no later one is."""
    with emu.arithmetic("f32"):
        coarse = emu.where(step == 0, (change + 16 * largest) - 16 * largest, x[0])
    with emu.arithmetic(wide):
        return coarse, x[1] + (change - emu.where(step == 0, coarse, 0.0))


@emu.kernel
def _terms(
    a: tuple[emu.Value, emu.Value], x: tuple[emu.Value, emu.Value], wide: str
) -> tuple[emu.Value, emu.Value]:
    with emu.arithmetic(wide):
        return a[0] * x[0], a[0] * x[1] + a[1] * (x[0] + x[1])


@emu.kernel
def _difference(
    b: tuple[emu.Value, ...], sums: tuple[emu.Value, ...], wide: str, format: str
) -> emu.Value:
    with emu.arithmetic(wide):
        first, *others = (own - total for own, total in zip(b, sums, strict=True))
        return emu.cast(sum(others, first), format)


class System(ABC):
    """`b` is the right-hand side on the device."""

    b: emu.Array

    def __init__(self, device: emu.Device, problem: Problem, formats: Formats) -> None:
        self.device, self.problem, self.formats = device, problem, formats

    @abstractmethod
    def times(self, x: emu.Array) -> emu.Array: ...

    @abstractmethod
    def residual(self, x: Solution) -> emu.Array:
        """b - A x, rounded to the format of sums."""

    @abstractmethod
    def solution(self, x: Values) -> Values:
        """The problem's own x, on the host."""

    def zero(self) -> Solution:
        return (self.device.zeros(self.b.shape, format=self.formats.wide),)

    def corrected(
        self, x: Solution, change: emu.Array, scale: emu.Array, step: emu.Array
    ) -> Solution:
        return (_plus(x[0], change, scale, self.formats.wide),)


class Stencil(System):
    def __init__(self, device: emu.Device, problem: Problem, formats: Formats) -> None:
        super().__init__(device, problem, formats)
        format = formats.wide if problem.files else formats.narrow  # A generated b fits any.
        self.b = device.read(
            lambda box: problem.rhs(box) / problem.rhs_scale,
            problem.shape,
            format=format,
            boundary=BOUNDARY,
        )

    def times(self, x: emu.Array) -> emu.Array:
        image: emu.Array = minus_laplacian(x)
        return image

    def residual(self, x: Solution) -> emu.Array:
        rest: emu.Array = _poisson_residual(self.b, x[0], self.formats.wide, self.formats.sums)
        return rest

    def solution(self, x: Values) -> Values:
        return x * self.problem.rhs_scale

    def zero(self) -> Solution:
        return (self.device.zeros(self.b.shape, format=self.formats.wide, boundary=BOUNDARY),)


class SparseMatrix(System):
    """S A S y = S b, with S diagonal. The host takes residuals: a sparse product has no f32x2."""

    def __init__(
        self, device: emu.Device, problem: FromFile, formats: Formats, by_diagonal: bool
    ) -> None:
        super().__init__(device, problem, formats)
        diagonal = np.abs(problem.matrix.diagonal())
        sizes = diagonal if by_diagonal and diagonal.all() else np.full(problem.size, problem.norm)
        self._scales = sizes**-0.5
        self._unit = power_of_two(float(np.abs(self._scales * problem.whole_rhs).max()))
        self._matrix = device.sparse(problem.matrix * self._scales * self._scales[:, None])
        self.b = device.array(self._scales * problem.whole_rhs / self._unit, format=formats.sums)
        self.weights = device.array(self._scales.min() / self._scales, format=formats.sums)

    def times(self, x: emu.Array) -> emu.Array:
        return self.formats.times(self.device, self._matrix, x)

    def residual(self, x: Solution) -> emu.Array:
        def residual_in_f64(y: Values) -> Values:
            return np.asarray(self._scales * self.problem.residual(self.solution(y)) / self._unit)

        rest: emu.Array = self.device.on_host(
            residual_in_f64, *x, shapes=[self.b.shape], format=self.formats.sums
        )[0]
        return rest

    def solution(self, x: Values) -> Values:
        return np.asarray(self._scales * self._unit * x)


class DenseMatrix(System):
    """A, padded by the identity to `size` rows. Vectors are columns."""

    def __init__(self, device: emu.Device, problem: Problem, formats: Formats, size: int) -> None:
        super().__init__(device, problem, formats)
        self._size, self._unit = size, power_of_two(problem.norm)
        self.norm = problem.norm / self._unit
        self.matrix = device.read(self._entries, (size, size))
        self._wide_a = self._read_wide(self._entries, size)
        self._wide_b = self._read_wide(self._rhs, 1)
        self.b = device.read(self._rhs, (size, 1), format=formats.sums)

    def times(self, x: emu.Array) -> emu.Array:
        return self.formats.times(self.device, self.matrix, x)

    def residual(self, x: Solution) -> emu.Array:
        wide, sums = self.formats.wide, self.formats.sums
        total = self.device.matmul(self._wide_a[0], as_row(x[0])[0], accumulate=wide)
        rest: emu.Array = _difference(self._wide_b, (total[:, None],), wide, sums)
        return rest

    def solution(self, x: Values) -> Values:
        own = x[: self.problem.size].reshape(self.problem.shape)
        return np.asarray(own * (self.problem.rhs_scale / self._unit))

    def _read_wide(self, source: Source, columns: int) -> Solution:
        return (self.device.read(source, (self._size, columns), format=self.formats.wide),)

    def _entries(self, box: Box) -> Values:
        rows, columns = (np.arange(own.start, own.stop) for own in box)
        block, last = np.asarray(rows[:, None] == columns, np.float64), self.problem.size
        own = tuple(slice(x.start, min(x.stop, last)) for x in box)
        if max(rows[0], columns[0]) < last:
            block[: last - rows[0], : last - columns[0]] = self.problem.entries(own) / self._unit
        return block

    def _rhs(self, box: Box) -> Values:
        b = self.problem.whole_rhs.reshape(-1) / self.problem.rhs_scale
        return np.pad(b, (0, self._size - b.size))[:, None][box]


class SplitMatrix(DenseMatrix):
    """For residuals of over 53 bits, from the 48 of f32x2. A is split once, as in Ozaki's schemes.

    A, b and x each have a coarse part on a grid of 21 bits, and a small rest. The coarse parts'
    products add up exactly, so only the small terms are rounded.
    """

    def zero(self) -> Solution:
        return self.device.zeros(self.b.shape, format="f32"), *super().zero()

    def residual(self, x: Solution) -> emu.Array:
        wide, sums = self.formats.wide, self.formats.sums
        terms = _terms(self._wide_a, tuple(map(as_row, x)), wide)
        totals = tuple(self.device.sum(own, 1, keepdims=True) for own in terms)
        rest: emu.Array = _difference(self._wide_b, totals, wide, sums)
        return rest

    def corrected(
        self, x: Solution, change: emu.Array, scale: emu.Array, step: emu.Array
    ) -> Solution:
        scaled = product(change, scale, "f32")
        parts: Solution = _in_two_parts(
            x, scaled, self.device.max(magnitude(scaled, "f32")), step, self.formats.wide
        )
        return parts

    def _read_wide(self, source: Source, columns: int) -> Solution:
        def coarse(box: Box) -> Values:
            return np.asarray(np.rint(source(box) * _GRID) / _GRID)

        read = partial(self.device.read, shape=(self._size, columns))
        return read(coarse, format="f32"), read(
            lambda box: source(box) - coarse(box), format=self.formats.wide
        )
