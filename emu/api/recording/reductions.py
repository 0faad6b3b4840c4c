"""Recording sums, minima and maxima: one `Reduce` for each axis."""

from dataclasses import replace

from emu.api.recording.shapes import checked_axis
from emu.ir.builder import Builder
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
