"""The operations that a device does on whole arrays, beside kernels."""

from collections.abc import Sequence
from typing import Any, TypedDict, TypeVar, Unpack

from emu.api import builtin_kernels
from emu.api.array import Array
from emu.api.complex import Complex
from emu.api.recording import indexing, products, reductions, scanning, sparse
from emu.api.recording.recorder import Recorder
from emu.api.recording.spectral import Spectral
from emu.ir.trees import Tree
from precision.formats import INT32, IntegerFormat, storage_format
from precision.kernel.graph import Op
from precision.kernel.trace import Kernel

A = TypeVar("A", Array, Complex)
Axes = int | Sequence[int] | None


class Reduction(TypedDict, total=False):
    keepdims: bool
    algorithm: str  # chain, tree or two-phase.
    group: int | None  # The cores in each group of two-phase.
    everywhere: bool  # If false, the result is not broadcast, and only the host can read it.


class Operations:
    _recorder: Recorder

    def sum(
        self,
        array: Array,
        axis: int | None = None,
        *,
        format: str | None = None,
        **how: Unpack[Reduction],
    ) -> Array:
        """Added up in `format`: by default the array's own, or int32 for any kind of integer."""
        held = self._recorder.variable(array).format
        default = INT32 if isinstance(held, IntegerFormat) else held
        name = storage_format(format or default.name).name
        return self._reduce(Op.ADD, array if name == held.name else array.astype(name), axis, **how)

    def min(self, array: Array, axis: int | None = None, **how: Unpack[Reduction]) -> Array:
        return self._reduce(Op.MIN, array, axis, **how)

    def max(self, array: Array, axis: int | None = None, **how: Unpack[Reduction]) -> Array:
        return self._reduce(Op.MAX, array, axis, **how)

    def argmin(self, array: Array, axis: int | None = None, **how: Unpack[Reduction]) -> Array:
        """The first index of the least value; without an axis, in the flattened array."""
        least = self.min(array, axis, **(how | Reduction(keepdims=True, everywhere=True)))
        return self.min(builtin_kernels.places_of(least, array, axis), axis, **how)

    def take(
        self, array: Array, index: int, axis: int | None = None, *, keepdims: bool = False
    ) -> Array:
        """As `numpy.take` with one index. The cores that hold it broadcast it."""
        return indexing.take(self._recorder, array, index, axis, keepdims)

    def transpose(self, array: A, axes: Sequence[int] | None = None) -> A:
        """As `numpy.transpose`. The values cross the fabric."""
        if isinstance(array, Complex):
            return Complex(*(self.transpose(part, axes) for part in array))
        return indexing.transpose(self._recorder, array, axes)

    def all_to_all(self, array: Array, axis: int) -> Array:
        """As `numpy.swapaxes(array, 0, axis)` on three axes, of which the first is in each core."""
        return indexing.all_to_all(self._recorder, array, axis)

    def scan(
        self, kernel: Kernel, initial: Any, *arguments: Any, axis: int = 0, reverse: bool = False
    ) -> Any:
        """`carried = kernel(carried, *arguments)` on each layer along `axis`; gives all layers.

        What is carried is a number, an array without that axis, or a tuple of them.
        """
        return scanning.scan(self._recorder, kernel, initial, arguments, axis, reverse)

    def matmul(
        self,
        a: Array | Complex | sparse.Sparse,
        b: Array | Complex,
        *,
        transposed: bool = False,
        method: str = "native",
        accumulate: str | None = None,
        algorithm: str | None = None,
        group: int | None = None,
        unit: str | None = None,
        slices: int | None = None,
        moduli: int | None = None,
        bits: int | None = None,
        normwise: bool = False,
    ) -> Any:
        """`a @ b` of matrices and vectors. Each sum is kept in `accumulate`, as is the result.

        With `transposed`, it is `a.T @ b`. The algorithm is summa, cannon or stationary; with a
        vector, it and `group` are a reduction's. `method`, `unit`, `slices`, `moduli` and `bits`
        are those of `precision.matmul`. With `normwise`, Ozaki's count needs no values: each entry
        is accurate beside the norms of its row and its column.
        """
        choices = products.Choices(
            method, accumulate, algorithm, group, unit, slices, moduli, bits, normwise, transposed
        )
        if isinstance(a, sparse.Sparse):
            with self._recorder.operating_on(b):
                return sparse.multiply(self._recorder, a, b, choices)
        return products.multiply(self._recorder, a, b, choices)

    def fft(self, array: Array | Complex, axes: Axes = None, norm: str = "backward") -> Complex:
        """As `numpy.fft.fftn`."""
        with self._recorder.operating_on(array):
            return Spectral(self._recorder, array, axes, norm, inverse=False).complex()

    def ifft(self, array: Array | Complex, axes: Axes = None, norm: str = "backward") -> Complex:
        """As `numpy.fft.ifftn`."""
        with self._recorder.operating_on(array):
            return Spectral(self._recorder, array, axes, norm, inverse=True).complex()

    def rfft(self, array: Array, axes: Axes = None, norm: str = "backward") -> Complex:
        """As `numpy.fft.rfftn`."""
        with self._recorder.operating_on(array):
            return Spectral(self._recorder, array, axes, norm, inverse=False).of_real()

    def irfft(
        self,
        array: Array | Complex,
        axes: Axes = None,
        norm: str = "backward",
        *,
        length: int | None = None,
    ) -> Array:
        """As `numpy.fft.irfftn`. `length` is that of the last axis; by default it is even."""
        with self._recorder.operating_on(array):
            return Spectral(self._recorder, array, axes, norm, inverse=True).to_real(length)

    def _reduce(
        self,
        op: Op,
        array: Array,
        axis: int | None,
        keepdims: bool = False,
        algorithm: str = "chain",
        group: int | None = None,
        everywhere: bool = True,
    ) -> Array:
        recorder, tree = self._recorder, Tree(algorithm, group)
        terms = recorder.operand(array)
        return recorder.handle(
            reductions.reduce(recorder, op, terms, axis, keepdims, tree, everywhere)
        )
