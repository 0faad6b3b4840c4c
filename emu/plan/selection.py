"""Which routine carries out each operation. A plain kernel's is built in `tasks`."""

from emu.ir.operations import (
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
from emu.plan.fourier import FourierRoutine
from emu.plan.rearranging import SliceRoutine, TransposeRoutine
from emu.plan.routines import Routine, TileLayout
from emu.plan.scans import ScanRoutine
from emu.plan.sparse import SparseProductRoutine
from emu.plan.stationary import StationaryRoutine
from emu.plan.summa import SummaRoutine


def routine_for(statement: Statement, layouts: tuple[TileLayout, ...]) -> Routine:
    """`layouts` are those of the statement's operands, and then of its results."""
    match statement:
        case Scan():
            return ScanRoutine(statement.on_cores, statement.axis, statement.reverse, layouts)
        case Reduce((source,), (result,), operation, axis, tree):
            everywhere = result.roots[axis] is None
            return ReduceRoutine(operation, axis, layouts, tree, everywhere, source.roots)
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
        case SparseProduct():
            return SparseProductRoutine(statement.operation, statement.sparsity, layouts)
        case VectorProduct((matrix, _), _, operation, axis, tree) if tree:
            adding = statement.addition
            return MatrixVectorRoutine(adding, axis, layouts, tree, True, matrix.roots, operation)
        case Fourier():
            return FourierRoutine(statement.power, statement.arithmetic, layouts)
    raise AssertionError(f"No routine carries out {statement.name}.")
