"""Sparse matrices on a device, and recording their products."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from emu.api.complex import Complex
from emu.api.recording.application import new_variable
from emu.api.recording.matrices import Multiplier
from emu.api.recording.products import Choices
from emu.api.recording.recorder import Recorder, checked_shape
from emu.ir.host_values import to_format
from emu.ir.operations import Load, SparseProduct
from emu.ir.sparsity import Sparsity, Table
from emu.ir.variable import Variable
from precision.arrays import real_array
from precision.formats import F32X2, INT32, FloatFormat, Format, float_format
from precision.kernel.graph import Op
from precision.products.matmul import require_shapes
from waferio.errors import WaferbenchError


class Sparse:
    """A sparse matrix, which `device.sparse` makes. It can be the left factor of a product."""

    def __init__(self, recorder: Recorder, matrix: Any, format: str) -> None:
        stored = _plain(format)
        if recorder.runner.family is not None:
            recorder.runner.family.check([stored])
        self._recorder, self._sparsity = recorder, _compressed(matrix)
        to_format(self._sparsity.values, stored, recorder.runner.checks)
        self._tables = [recorder.handle(self._loaded(each)) for each in (INT32, stored)]

    @property
    def shape(self) -> tuple[int, int]:
        return self._sparsity.shape

    @property
    def format(self) -> str:
        return self._tables[1].format

    def __repr__(self) -> str:
        return f"emu.Sparse(shape={self.shape}, format={self.format!r})"

    def __matmul__(self, other: object) -> Any:
        return multiply(self._recorder, self, other, Choices())

    def _loaded(self, format: Format) -> Variable:
        """Before any loop that is being recorded. The ranks' blocks hold nothing of it."""
        variable = replace(new_variable((), format), table=Table(self._sparsity, format))
        self._recorder.runner.add(Load((variable,), lambda box: 0))
        return variable


def multiply(recorder: Recorder, a: Sparse, b: object, choices: Choices) -> Any:
    if choices != Choices(accumulate=choices.accumulate):
        raise WaferbenchError(
            "A sparse product takes accumulate= alone. For the other keywords, make the matrix "
            "dense with device.array."
        )
    if isinstance(b, Complex):
        return Complex(*(multiply(recorder, a, part, choices) for part in b))
    places, values, right = map(recorder.operand, (*a._tables, b))
    require_shapes(a.shape, right.shape)
    format = _plain(choices.accumulate or recorder.arithmetic.format.name)
    if not format.contains(float_format(a.format)):
        raise WaferbenchError(
            f"A sparse matrix in {a.format} cannot be added up in {format.name}. Give it a format "
            "that the sums can hold, or a wider accumulate=."
        )
    multiplier, axes = Multiplier(recorder), (1, 2)[: len(right.axes)]
    right = multiplier.laid_flat(multiplier.within(right, format), is_left=False)
    result = replace(right, grid=(1, a.shape[0], right.grid[2]), axes=axes, format=format)
    operation = recorder.operation(Op.FMA, format)
    statement = SparseProduct(operation, a._sparsity, (places, values, right), (result,))
    return recorder.handle(recorder.emit(statement)[0])


def _plain(name: str) -> FloatFormat:
    if (format := float_format(name)) == F32X2:
        raise WaferbenchError(
            'A sparse product has no f32x2. Give format="f32" and accumulate="f32", or make the '
            "matrix dense with device.array."
        )
    return format


def _compressed(matrix: Any) -> Sparsity:
    from scipy import sparse

    given = matrix if sparse.issparse(matrix) else real_array(matrix)
    if len(checked_shape(given.shape)) != 2:
        raise WaferbenchError(f"A sparse matrix has two axes, not shape {given.shape}.")
    real_array(np.zeros(0, given.dtype))
    rows = sparse.csr_array(given.astype(np.float64))
    rows.sum_duplicates()
    rows.eliminate_zeros()
    height, depth = map(int, rows.shape)
    starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
    return Sparsity((height, depth), starts, columns, rows.data)
