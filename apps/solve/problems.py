"""A x = b as the host sees it: where A and b come from, and the true residual in f64."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from apps.common import Source, extents, on_root, open_inputs, spell, uniform
from apps.solve.options import Options
from waferio.array_files import ArrayFile, Box

Values = NDArray[np.float64]

DEFAULT_SHAPE = "64x64"
MOST_DENSE_ROWS = 1 << 15  # Of a matrix that is made dense, or read as a dense one.

_SLAB_POINTS = 1 << 20


class Problem(ABC):
    """`shape` is that of x and b. Each rank reads only its own part of b and of a dense A."""

    is_symmetric = is_dominant = True

    def __init__(self, name: str, shape: tuple[int, ...], seed: int) -> None:
        self.name, self.shape, self.size = name, shape, math.prod(shape)
        self.files: list[ArrayFile] = []
        draws = uniform(shape, seed, stream=1)
        # Sixteenths, so that every format starts from the same b.
        self.rhs: Source = lambda box: np.floor(32 * draws(box)) / 16 - 31 / 32
        self.rhs_scale = 1.0  # A power of two near b's largest magnitude.

    @property
    @abstractmethod
    def norm(self) -> float:
        """A's largest sum of magnitudes along a row."""

    @abstractmethod
    def times(self, x: Values) -> Values: ...

    @abstractmethod
    def entries(self, box: Box) -> Values:
        """A block of A."""

    def take_rhs(self, values: Values) -> None:
        self.rhs, self.rhs_scale = values.__getitem__, power_of_two(float(np.abs(values).max()))

    def residual(self, x: Values) -> Values:
        return self.whole_rhs - self.times(x)

    def errors(self, x: Values) -> tuple[float, float]:
        """The residual beside b in the 2-norm, and the backward error in the largest magnitudes."""
        r, b = self.residual(x) / self.rhs_scale, self.whole_rhs / self.rhs_scale
        size = self.norm * np.abs(x).max() / self.rhs_scale + np.abs(b).max()
        return float(np.linalg.norm(r) / (np.linalg.norm(b) or 1)), float(
            np.abs(r).max() / (size or 1)
        )

    @cached_property
    def whole_rhs(self) -> Values:
        return self.rhs(tuple(slice(0, n) for n in self.shape))


class Poisson(Problem):
    """Minus the Laplacian on cells of side 1, with x zero on the outer faces."""

    def __init__(self, shape: tuple[int, ...], seed: int) -> None:
        super().__init__(f"Poisson's equation on {spell(shape)} cells", shape, seed)

    @property
    def norm(self) -> float:
        return 4.0 * len(self.shape)

    def times(self, x: Values) -> Values:
        cells, total = x.reshape(self.shape), np.zeros(self.shape)
        for axis in range(cells.ndim):
            first, last = (np.take(cells, [end], axis) for end in (0, -1))
            total -= np.diff(cells, 2, axis, prepend=-first, append=-last)
        return total.reshape(x.shape)

    def entries(self, box: Box) -> Values:
        return np.asarray(self._matrix[box].toarray())

    @cached_property
    def _matrix(self) -> Any:
        from scipy import sparse

        def line(n: int) -> Any:
            walls = np.bincount([0, n - 1])
            return sparse.diags_array([-1.0, 2.0 + walls, -1.0], offsets=[-1, 0, 1], shape=(n, n))

        return sparse.csr_array(reduce(sparse.kronsum, map(line, self.shape[::-1])))


class RandomDense(Problem):
    """As in HPL-MxP: entries in [-1/2, 1/2), and a diagonal that outweighs the rest of its row."""

    is_symmetric = False

    def __init__(self, size: int, seed: int) -> None:
        super().__init__(f"a random dense matrix of {size:,} rows", (size,), seed)
        self._draws = uniform((size, size), seed)

    @property
    def norm(self) -> float:
        """The expected sum of magnitudes along a row, which needs no pass over the matrix."""
        return self.size / 2 + (self.size - 1) / 4

    def times(self, x: Values) -> Values:
        return np.concatenate([self.entries(box) @ x for box in self._slabs()])

    def entries(self, box: Box) -> Values:
        rows, columns = (np.arange(self.size)[own] for own in box)
        return np.where(rows[:, None] == columns, self.size / 2, self._draws(box) - 0.5)

    def _slabs(self) -> Iterator[Box]:
        rows = math.ceil(_SLAB_POINTS / self.size)
        return ((slice(top, top + rows), slice(None)) for top in range(0, self.size, rows))


class FromFile(Problem):
    """Every rank holds the matrix, as its entries."""

    def __init__(self, file: ArrayFile, seed: int) -> None:
        self.matrix = on_root(lambda: _read_matrix(file))
        size, count = self.matrix.shape[0], self.matrix.nnz
        super().__init__(f"{file.spec}, of {size:,} rows and {count:,} entries", (size,), seed)
        self.files.append(file)
        sums, diagonal = abs(self.matrix).sum(axis=1), np.abs(self.matrix.diagonal())
        if not sums.all():
            raise emu.WaferbenchError(
                f"Row {sums.argmin() + 1} of {file.spec} is all zeros, so the matrix is singular."
            )
        self.is_symmetric = bool(abs(self.matrix - self.matrix.T).max() <= 1e-12 * sums.max())
        self.is_dominant, self._norm = bool((2 * diagonal > sums).all()), float(sums.max())

    @property
    def norm(self) -> float:
        return self._norm

    def times(self, x: Values) -> Values:
        return np.asarray(self.matrix @ x)

    def entries(self, box: Box) -> Values:
        return np.asarray(self.matrix[box].toarray())


def pose(options: Options) -> Problem:
    specs = [spec for spec in (options.file, options.rhs) if spec]
    files = open_inputs(specs, options) if specs else []
    problem: Problem
    if options.file:
        problem = FromFile(files[0], options.seed)
        problem.take_rhs(problem.times(np.ones(problem.size)))
    elif options.size:
        problem = RandomDense(options.size, options.seed)
    else:
        problem = Poisson(extents(options.shape or DEFAULT_SHAPE), options.seed)
    if options.rhs:
        _take_rhs(problem, files[-1])
    return problem


def power_of_two(size: float) -> float:
    """Within a factor of two of `size`, or 1 for zero. Dividing by it changes no digit."""
    return math.ldexp(1, math.frexp(size)[1] - 1) if size else 1.0


def _take_rhs(problem: Problem, file: ArrayFile) -> None:
    long_axes = tuple(n for n in file.shape if n > 1)
    if file.is_complex or long_axes not in (
        tuple(n for n in problem.shape if n > 1),
        (problem.size,),
    ):
        raise emu.WaferbenchError(
            f"{file.spec} holds {'complex' if file.is_complex else 'real'} values of shape "
            f"{file.shape}. For --rhs, give {spell(problem.shape)} real ones."
        )
    problem.take_rhs(on_root(file.read).reshape(problem.shape))
    problem.files.append(file)


def _read_matrix(file: ArrayFile) -> Any:
    from scipy import sparse

    size = file.shape[0]
    if file.is_complex or file.shape not in ((size, size), (1,)):
        raise emu.WaferbenchError(
            f"{file.spec} holds {'a complex' if file.is_complex else 'an'} array of shape "
            f"{file.shape}. Give a real, square matrix; --skip-columns leaves columns out."
        )
    held = file.store.load() if file.store.load else None
    if not sparse.issparse(held):
        if size > MOST_DENSE_ROWS:
            raise emu.WaferbenchError(
                f"{file.spec} is dense, and has over {MOST_DENSE_ROWS:,} rows. Save it as sparse."
            )
        held = sparse.vstack([sparse.csr_array(x.reshape(len(x), -1)) for x in file.slabs()])
    entries = sparse.coo_array(held, dtype=np.float64, copy=True)
    if (is_missing := ~np.isfinite(entries.data)).any():
        if file.fill is None:
            row, column = (own[is_missing.argmax()] + 1 for own in entries.coords)
            raise emu.WaferbenchError(
                f"{file.spec}, row {row}, column {column} is not finite. {file.remedy}"
            )
        entries.data[is_missing] = file.fill
    return sparse.csr_array(entries)
