"""Sparse matrices on a device, and recording their products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from emu.api.array import Array
from emu.api.complex import Complex
from emu.api.recording.shapes import checked_shape
from emu.api.workspace import Workspace
from emu.ir.composites import Choices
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

    def __init__(self, workspace: Workspace[Array], matrix: Any, format: str) -> None:
        stored, setup = _plain(format), workspace.session.setup
        setup.require_formats(stored)
        self._workspace, self._sparsity = workspace, _compressed(matrix)
        to_format(self._sparsity.values, stored, setup.checks)
        self._tables = [self._table(INT32), self._table(stored)]

    @property
    def shape(self) -> tuple[int, int]:
        return self._sparsity.shape

    @property
    def format(self) -> str:
        return self._tables[1].format

    def __repr__(self) -> str:
        return f"emu.Sparse(shape={self.shape}, format={self.format!r})"

    def __matmul__(self, other: object) -> Any:
        return multiply(self._workspace, self, other, Choices())

    def _table(self, format: Format) -> Array:
        """A table of places or of values. The cores hold it, and the ranks' blocks do not."""
        variable = replace(Variable.new((), format), table=Table(self._sparsity, format))
        with self._workspace.recorder.call(before_loops=True) as builder:
            builder.emit(Load((), (variable,), lambda box: 0, is_constant=True))
        return self._workspace.array(variable)


def multiply(
    workspace: Workspace[Array],
    a: Sparse,
    b: object,
    choices: Choices,
    widened_for: Sequence[Variable] = (),
) -> Any:
    if choices != Choices(accumulate=choices.accumulate):
        raise WaferbenchError(
            "A sparse product takes accumulate= alone. For the other keywords, make the matrix "
            "dense with device.array."
        )
    if isinstance(b, Complex):
        return Complex(*(multiply(workspace, a, part, choices, widened_for) for part in b))
    places, values, right = map(workspace.operand, (*a._tables, b))
    require_shapes(a.shape, right.shape)
    with workspace.recorder.call(widened_for) as builder:
        format = _plain(choices.accumulate or builder.arithmetic.format.name)
        if not format.contains(float_format(a.format)):
            raise WaferbenchError(
                f"A sparse matrix in {a.format} cannot be added up in {format.name}. Give it a "
                "format that the sums can hold, or a wider accumulate=."
            )
        reads = places, values, builder.within(right, format)
        result = replace(right.resized(right.axes[0], a.shape[0]), format=format)
        builder.emit(
            SparseProduct(reads, (result,), builder.operation(Op.FMA, format), a._sparsity)
        )
    return workspace.array(result)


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
