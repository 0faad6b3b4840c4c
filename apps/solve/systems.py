"""A x = b on a device: the product with A in the solver's format, and residuals in a wider one.

A system is scaled so that A and b are near 1, which narrow formats need.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

import emu
from apps.solve.formats import Formats
from apps.solve.multigrid import BOUNDARY, minus_laplacian
from apps.solve.problems import FromFile, Problem, Values, power_of_two
from waferio.array_files import Box

_RESIDUAL_BITS = 58  # Enough beyond f64's 53 for a residual to be measured at that level.


@emu.kernel
def _plus(x: emu.Value, change: emu.Value, scale: emu.Value, format: str) -> emu.Value:
    with emu.arithmetic(format):
        return x + scale * change


@emu.kernel
def _poisson_residual(b: emu.Value, x: emu.Value, wide: str, sums: str) -> emu.Value:
    with emu.arithmetic(wide):
        return emu.cast(b - minus_laplacian(x), sums)


@emu.kernel
def _plus_in_column(
    x: emu.Value, change: emu.Value, scale: emu.Value, column: emu.Value, format: str
) -> emu.Value:
    with emu.arithmetic(format):
        return emu.where(emu.index(1) == emu.minimum(column, 1), x + scale * change, x)


class System(ABC):
    """`b` is the right-hand side on the device. x is held as the system likes."""

    b: emu.Array

    def __init__(self, device: emu.Device, problem: Problem, formats: Formats) -> None:
        self.device, self.problem, self.formats = device, problem, formats

    @abstractmethod
    def times(self, x: emu.Array) -> emu.Array: ...

    @abstractmethod
    def residual(self, x: emu.Array) -> emu.Array:
        """b - A x, rounded to the format of sums."""

    @abstractmethod
    def solution(self, x: Values) -> Values:
        """The problem's own x, on the host."""

    def zero(self) -> emu.Array:
        return self.device.zeros(self.b.shape, format=self.formats.wide)

    def corrected(
        self, x: emu.Array, change: emu.Array, scale: emu.Array, step: emu.Array
    ) -> emu.Array:
        total: emu.Array = _plus(x, change, scale, self.formats.wide)
        return total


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
        product: emu.Array = minus_laplacian(x)
        return product

    def residual(self, x: emu.Array) -> emu.Array:
        rest: emu.Array = _poisson_residual(self.b, x, self.formats.wide, self.formats.sums)
        return rest

    def solution(self, x: Values) -> Values:
        return x * self.problem.rhs_scale

    def zero(self) -> emu.Array:
        return self.device.zeros(self.b.shape, format=self.formats.wide, boundary=BOUNDARY)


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
        product: emu.Array = self.device.matmul(self._matrix, x, accumulate=self.formats.sums)
        return product if product.format == x.format else product.astype(x.format)

    def residual(self, x: emu.Array) -> emu.Array:
        def residual_in_f64(y: Values) -> Values:
            return np.asarray(self._scales * self.problem.residual(self.solution(y)) / self._unit)

        rest: emu.Array
        (rest,) = self.device.on_host(
            residual_in_f64, x, shapes=[x.shape], format=self.formats.sums
        )
        return rest

    def solution(self, x: Values) -> Values:
        return np.asarray(self._scales * self._unit * x)


class DenseMatrix(System):
    """A, padded by the identity to `size` rows. b is its next column, and x's last row is -1.

    So one product gives a residual, with no rounding before the terms cancel. Where x is in f32x2,
    that is by Ozaki's scheme, and x has two columns: the first solution, and all corrections.
    """

    def __init__(self, device: emu.Device, problem: Problem, formats: Formats, size: int) -> None:
        super().__init__(device, problem, formats)
        self._size, self._unit = size, power_of_two(problem.norm)
        self._is_emulated = formats.wide == "f32x2" != formats.narrow
        held = "f64" if self._is_emulated else formats.wide
        self._augmented = device.read(self._entries, (size, size + 1), format=held)
        self.b = self._augmented[:, size:].astype(formats.sums)

    @property
    def norm(self) -> float:
        return self.problem.norm / self._unit

    @cached_property
    def matrix(self) -> emu.Array:
        return self.device.read(self._entries, (self._size,) * 2)

    def times(self, x: emu.Array) -> emu.Array:
        product: emu.Array = self.device.matmul(self.matrix, x, accumulate=self.formats.sums)
        return product if product.format == x.format else product.astype(x.format)

    def residual(self, x: emu.Array) -> emu.Array:
        last = self.device.zeros((1, 2), format=x.format).at[0, 0].set(-1)
        how: dict[str, Any] = (
            {"method": "ozaki2", "normwise": True, "bits": _RESIDUAL_BITS}
            if self._is_emulated
            else {}
        )
        extended = self.device.concatenate([x, last])
        parts = self.device.matmul(self._augmented, extended, accumulate=x.format, **how)
        return _negated(self.device.sum(parts, 1, keepdims=True), self.formats.sums)  # type: ignore[no-any-return]

    def solution(self, x: Values) -> Values:
        own = x[: self.problem.size].sum(axis=1).reshape(self.problem.shape)
        return np.asarray(own * (self.problem.rhs_scale / self._unit))

    def zero(self) -> emu.Array:
        return self.device.zeros((self._size, 2), format=self.formats.wide)

    def corrected(
        self, x: emu.Array, change: emu.Array, scale: emu.Array, step: emu.Array
    ) -> emu.Array:
        total: emu.Array = _plus_in_column(x, change, scale, step, self.formats.wide)
        return total

    def _entries(self, box: Box) -> Values:
        problem, (rows, columns) = self.problem, (np.arange(own.start, own.stop) for own in box)
        block = np.asarray(rows[:, None] == columns, np.float64)
        own = tuple(slice(min(x.start, problem.size), min(x.stop, problem.size)) for x in box)
        height, width = (x.stop - x.start for x in own)
        if height and width:
            block[:height, :width] = problem.entries(own) / self._unit
        if columns[-1] == self._size:
            block[:height, -1] = problem.whole_rhs.reshape(-1)[own[0]] / problem.rhs_scale
        return block


@emu.kernel
def _negated(x: emu.Value, format: str) -> emu.Value:
    with emu.arithmetic(format):
        return -x
