"""Recording sums, minima and maxima: one `Reduce` for each axis."""

from dataclasses import replace

from emu.api.recording import indexing, kernels, reshaping, updates
from emu.api.recording.shapes import checked_axis
from emu.ir.builder import Builder
from emu.ir.composites import Pick
from emu.ir.operations import Reduce
from emu.ir.trees import AnyTree
from emu.ir.variable import Variable
from precision.formats import BOOL, F32, F32X2, HeldBlock
from precision.kernel.graph import Op


def reduce(
    builder: Builder,
    terms: Variable,
    op: Op,
    axis: int | None,
    keepdims: bool,
    tree: AnyTree,
    everywhere: bool,
) -> Variable:
    """Unless the result is wanted `everywhere`, it gets `roots`, and is not broadcast."""
    if isinstance(terms.format, HeldBlock):
        terms = builder.converted(terms, F32)
    if terms.stack:
        return _of_stack(builder, terms, op, axis, keepdims, tree)
    return _along_grid(builder, terms, op, axis, keepdims, tree, everywhere)


def _of_stack(
    builder: Builder, terms: Variable, op: Op, axis: int | None, keepdims: bool, tree: AnyTree
) -> Variable:
    """One of several axes that are merged into z is reduced by a scatter within each core."""
    extents, merged = terms.extents, len(terms.stack)
    axes = range(len(extents)) if axis is None else [checked_axis(axis, len(extents))]
    if axis is None or axes[0] >= merged or extents[axis] == terms.grid[0]:
        on_grid = None if axis is None else max(0, axes[0] + 1 - merged)
        result = _along_grid(builder, terms, op, on_grid, True, tree, everywhere=True)
    else:
        result = indexing.take(builder, terms, 0, axis, keepdims=True)
        result = (
            updates.update(builder, result, ..., kernels.number(builder, 0, terms.format), None)
            if op is Op.ADD
            else result
        )
        picks = tuple(Pick(None if own in axes else own) for own in range(len(extents)))
        result = (
            updates.scattered(builder, (result, terms), extents, picks, op)
            if extents[axis] > 1
            else terms
        )
    shape = [
        1 if own in axes else n for own, n in enumerate(extents) if keepdims or own not in axes
    ]
    return reshaping.reshaped(builder, result, tuple(shape))


def _along_grid(
    builder: Builder,
    terms: Variable,
    op: Op,
    axis: int | None,
    keepdims: bool,
    tree: AnyTree,
    everywhere: bool,
) -> Variable:
    if terms.format == BOOL:
        op = Op.OR if op is Op.MAX else Op.AND
    ndim, operation = len(terms.axes), builder.operation(op, terms.format)
    for own in range(ndim) if axis is None else [checked_axis(axis, ndim)]:
        along = terms.axes[own - ndim]  # Counted from the end, as earlier axes may be gone.
        result = terms.collapsed(along, keepdims)
        if not everywhere and terms.grid[along] > 1 and terms.format != F32X2:
            roots = (tree if n == along else root for n, root in enumerate(result.roots))
            result = replace(result, roots=tuple(roots))
        (terms,) = builder.emit(Reduce((terms,), (result.standard(),), operation, along, tree))
    return terms
