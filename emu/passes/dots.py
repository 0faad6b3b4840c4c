"""Pass: sum products along z as they are made, and widen each term as it is added.

A dot product then needs no array of products, and no conversion. The roundings stay as they were.
"""

from collections import Counter
from collections.abc import Collection, Sequence

from emu.ir.operations import Apply, ColumnDot, Reduce
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.rewriting import Target, rewrite_blocks
from precision.formats import F32, Arithmetic, FloatFormat
from precision.kernel.graph import Op, Operation

_LEAST_DEPTH = 16


def fuse_dots(program: Program, target: Target) -> Program:
    return rewrite_blocks(program, _with_dots) if target.has_mixed_sums else program


def _with_dots(statements: Sequence[Statement], kept: Collection[Variable]) -> list[Statement]:
    """The kernels that it takes in stay, as dead code."""
    readers = Counter(variable for statement in statements for variable in statement.reads)
    readers.update(kept)
    makers = {s.writes[0]: s for s in statements if isinstance(s, Apply) and len(s.writes) == 1}

    def made_by(op: Op, variable: Variable) -> tuple[Operation, tuple[Variable, ...]] | None:
        """The operation and the operands of a kernel that is one `op`, for nothing but the sum."""
        if (kernel := makers.get(variable)) is None or readers[variable] > 1 or kernel.draws:
            return None
        node = kernel.on_cores.outputs[0]
        if node.op is not op or any(operand.op is not Op.INPUT for operand in node.operands):
            return None
        operands = tuple(kernel.reads[operand.slot] for operand in node.operands)
        is_whole = all(operand.grid == variable.grid for operand in operands)
        return (node.operation, operands) if is_whole else None

    def fused(total: Statement) -> Statement:
        if not (isinstance(total, Reduce) and is_plain_column_sum(total)):
            return total
        (terms,) = total.reads
        if (cast := made_by(Op.CAST, terms)) and _only_widens(cast[0], cast[1][0]):
            (terms,) = cast[1]
        multiply, reads = made_by(Op.MULTIPLY, terms) or (None, (terms,))
        if reads == total.reads:
            return total
        return ColumnDot(
            reads, total.writes, total.operation, multiply, total.parts, origin=total.origin
        )

    return list(map(fused, statements))


def is_plain_column_sum(total: Reduce) -> bool:
    operation, is_deep = total.operation, total.reads[0].grid[0] >= _LEAST_DEPTH
    format = operation.format
    is_plain = isinstance(format, FloatFormat) and operation.arithmetic == Arithmetic(format)
    return total.axis == 0 and is_deep and operation.op is Op.ADD and is_plain


def _only_widens(cast: Operation, source: Variable) -> bool:
    is_narrow = isinstance(source.format, FloatFormat) and source.format.bits == 16
    return is_narrow and cast.arithmetic == Arithmetic(F32)
