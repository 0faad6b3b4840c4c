"""Which routine carries out each operation. A plain kernel's is built in `tasks`."""

from emu.ir.lookups import Gather, Overwrite, Scatter, Sort
from emu.ir.operations import (
    BlockSparseProduct,
    ColumnDot,
    Fourier,
    Product,
    Reduce,
    Scan,
    Slice,
    SparseProduct,
    Swap,
    Take,
    Transpose,
    VectorProduct,
)
from emu.ir.statement import Statement
from emu.plan.all_to_all import AllToAllRoutine
from emu.plan.cannon import CannonRoutine
from emu.plan.collectives import BroadcastRoutine, MatrixVectorRoutine, ReduceRoutine
from emu.plan.dots import ColumnDotRoutine
from emu.plan.fourier import FourierRoutine
from emu.plan.lookups import GatherRoutine, ScatterRoutine
from emu.plan.rearranging import SliceRoutine, TransposeRoutine
from emu.plan.routines import LookupSizes, Routine, TileLayout
from emu.plan.scans import ScanRoutine
from emu.plan.sorting import SortRoutine
from emu.plan.sparse import SparseProductRoutine
from emu.plan.sparse_blocks import BlockSparseRoutine
from emu.plan.stationary import StationaryRoutine
from emu.plan.summa import SummaRoutine


def routine_for(
    statement: Statement, layouts: tuple[TileLayout, ...], is_in_place: bool, sizes: LookupSizes
) -> Routine:
    """`layouts` are those of the statement's operands, and then of its results.

    If it `is_in_place`, the first result has the storage of the first operand.
    """
    match statement:
        case Scan():
            return ScanRoutine(statement.on_cores, statement.axis, statement.reverse, layouts)
        case Reduce(parts=parts) if parts > 1:
            return ColumnDotRoutine(statement.operation, None, parts, layouts)
        case Reduce((source,), (result,), operation, axis, tree):
            everywhere = result.roots[axis] is None
            return ReduceRoutine(operation, axis, layouts, tree, everywhere, source.roots)
        case ColumnDot():
            return ColumnDotRoutine(
                statement.operation, statement.multiply, statement.parts, layouts
            )
        case Take():
            return BroadcastRoutine(statement.axis, statement.index, layouts)
        case Swap():
            return AllToAllRoutine(statement.axis, layouts)
        case Transpose():
            return TransposeRoutine(layouts)
        case Slice():
            return SliceRoutine(statement.axis, statement.index_map, layouts)
        case Product(algorithm="cannon"):
            return CannonRoutine(statement.operation, layouts)
        case Product(algorithm="summa"):
            return SummaRoutine(statement.operation, layouts)
        case Product(algorithm="stationary"):
            return StationaryRoutine(statement.operation, layouts)
        case Gather(axes=axes, displacements=known, tree=tree):
            return GatherRoutine(
                axes=axes,
                displacements=known,
                arguments=layouts,
                sizes=sizes,
                tree=tree,
                keeps_order=statement.keeps_order,
            )
        case Scatter(axes=axes, displacements=known) | Overwrite(axes=axes, displacements=known):
            return ScatterRoutine(
                axes=axes,
                displacements=known,
                arguments=layouts,
                sizes=sizes,
                operation=statement.operation if isinstance(statement, Scatter) else None,
                is_in_place=is_in_place,
            )
        case Sort():
            return SortRoutine(statement.axis, layouts, sizes.lanes > LookupSizes().lanes)
        case BlockSparseProduct():
            return BlockSparseRoutine(statement.operation, statement.blocks, layouts)
        case SparseProduct():
            return SparseProductRoutine(statement.operation, statement.sparsity, layouts)
        case VectorProduct((matrix, _), _, operation, axis, tree) if tree:
            adding = statement.addition
            return MatrixVectorRoutine(adding, axis, layouts, tree, True, matrix.roots, operation)
        case Fourier():
            return FourierRoutine(statement.power, statement.arithmetic, layouts)
    raise AssertionError(f"No routine carries out {statement.name}.")
