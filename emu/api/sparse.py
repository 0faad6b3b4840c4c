"""Sparse matrices on a device, and recording their products."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from emu.api.array import Array
from emu.api.complex import Complex
from emu.api.recording.shapes import checked_shape
from emu.api.workspace import Workspace
from emu.ir.builder import Builder
from emu.ir.composites import Choices, Reshape
from emu.ir.host_values import to_format
from emu.ir.operations import BlockSparseProduct, Load, SparseProduct
from emu.ir.sparse_blocks import Blocks, BlockTable
from emu.ir.sparsity import SparsePattern, Sparsity, Table
from emu.ir.spreading import spread_over
from emu.ir.variable import Variable
from precision.arrays import real_array
from precision.formats import F32X2, INT32, FloatFormat, float_format
from precision.kernel.graph import Op, Operation
from precision.policy import Setting
from precision.products.matmul import require_shapes
from waferio.errors import WaferbenchError

_BANDED_ROWS = 1024  # A matrix of more columns than this is banded if its band has at most so many.


class Sparse:
    """A sparse matrix, which `device.sparse` makes. It can be the left factor of a product.

    Its entries go to the cores with the first product, which decides how they are cut.
    """

    def __init__(self, workspace: Workspace[Array], matrix: Any, format: str) -> None:
        self._format, setup = _plain(format), workspace.session.setup
        setup.require_formats(self._format)
        self._workspace, self._loaded = (
            workspace,
            dict[tuple[Blocks | None, FloatFormat], list[Array]](),
        )
        if isinstance(matrix, SparsePattern):
            if setup.computes_values:
                raise WaferbenchError(
                    "A sparse pattern has no values. Add --estimate, or give the matrix itself."
                )
            self._matrix: Sparsity | SparsePattern = matrix
        else:
            self._matrix = _compressed(matrix)
            to_format(self._matrix.values, self._format, setup.checks)

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.shape

    @property
    def format(self) -> str:
        return self._format.name

    def __repr__(self) -> str:
        return f"emu.Sparse(shape={self.shape}, format={self.format!r})"

    def __matmul__(self, other: object) -> Any:
        return multiply(self._workspace, self, other, Choices())

    def _times(self, builder: Builder, right: Variable, operation: Operation) -> Variable:
        result = replace(right.resized(right.axes[0], self.shape[0]), format=operation.format)
        blocks = self._blocks(len(right.axes) == 1, operation)
        format = cast(FloatFormat, operation.format)
        tables = self._tables(blocks, self._format if format.contains(self._format) else format)
        if blocks is None:
            assert isinstance(self._matrix, Sparsity)
            return builder.emit(
                SparseProduct((*tables, right), (result,), operation, self._matrix)
            )[0]
        if len(right.axes) == 2 or blocks.right[0] == blocks.result[0] == 1:
            return builder.emit(BlockSparseProduct((*tables, right), (result,), operation, blocks))[
                0
            ]
        terms = builder.emit(Reshape((right,), (spread_over(right, blocks.right),)))
        sums = (spread_over(result, blocks.result),)
        builder.emit(BlockSparseProduct((*tables, *terms), sums, operation, blocks))
        return builder.emit(Reshape(sums, (result,)))[0]

    def _blocks(self, is_vector: bool, operation: Operation) -> Blocks | None:
        """How the matrix is cut, unless every core is to see all rows of the right factor."""
        is_described = isinstance(self._matrix, SparsePattern)
        if not is_described and (
            operation.draws or self._workspace.session.setup.options.spread == "off"
        ):
            return None
        if is_vector:
            return self._for_vectors
        return self._for_matrices if is_described or self._is_banded else None

    @cached_property
    def _for_vectors(self) -> Blocks:
        result, right = map(self._workspace.session.setup.spreading.plane, self.shape)
        return Blocks(self._matrix, right, result)

    @cached_property
    def _for_matrices(self) -> Blocks:
        return Blocks(self._matrix, (self.shape[1], 1), (self.shape[0], 1))

    @cached_property
    def _is_banded(self) -> bool:
        if min(self.shape) <= _BANDED_ROWS:
            return False
        band = self._for_matrices.census.displacements[0]
        return band is not None and band.most - band.least <= _BANDED_ROWS < self.shape[1] // 2

    def _tables(self, blocks: Blocks | None, entries: FloatFormat) -> list[Variable]:
        """The tables of places and of values. The cores hold them, and the ranks' blocks do not."""
        workspace, matrix, key = self._workspace, self._matrix, (blocks, entries)
        if key not in self._loaded or self._loaded[key][0]._variable in workspace.session.dropped:
            if entries != self._format and isinstance(matrix, Sparsity):
                to_format(matrix.values, entries, workspace.session.setup.checks)
            self._loaded[key] = []
            for format in (INT32, entries):
                table = (
                    BlockTable(blocks, format) if blocks else Table(cast(Sparsity, matrix), format)
                )
                variable = replace(Variable.new((), format), table=table)
                with workspace.recorder.call(before_loops=True) as builder:
                    builder.emit(Load((), (variable,), lambda box: 0, is_constant=True))
                self._loaded[key].append(workspace.array(variable))
        return list(map(workspace.operand, self._loaded[key]))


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
    right = workspace.operand(b)
    workspace.require_own(a._workspace)
    require_shapes(a.shape, right.extents)

    def record(rule: Setting) -> Sequence[Variable]:
        """Under a narrower rule, the cores get a copy of the entries in its format."""
        with workspace.recorder.call(widened_for) as builder:
            format = _plain(choices.accumulate or builder.arithmetic.format.name)
            if not (rule.format or format.contains(float_format(a.format))):
                raise WaferbenchError(
                    f"A sparse matrix in {a.format} cannot be added up in {format.name}. Give it "
                    "a format that the sums can hold, or a wider accumulate=."
                )
            operation = builder.operation(Op.FMA, format)
            return [a._times(builder, builder.within(right, format), operation)]

    return workspace.governed(record, widened_for, has_format=bool(choices.accumulate))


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
