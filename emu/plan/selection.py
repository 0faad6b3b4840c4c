"""Which routine carries out each kind of statement. Plain kernels are the schedule's own affair."""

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
    Work,
)
from emu.plan.all_to_all import AllToAllRoutine
from emu.plan.cannon import CannonRoutine
from emu.plan.collectives import BroadcastRoutine, ReduceRoutine
from emu.plan.fourier import FourierRoutine
from emu.plan.matrix_vector import MatrixVectorRoutine
from emu.plan.rearranging import SliceRoutine, TransposeRoutine
from emu.plan.routines import Routine, TileLayout
from emu.plan.scans import ScanRoutine
from emu.plan.sparse import SparseProductRoutine
from emu.plan.stationary import StationaryRoutine
from emu.plan.summa import SummaRoutine


def routine_for(statement: Work, layouts: tuple[TileLayout, ...]) -> Routine:
    """`layouts` are those of what it reads, and then of what it writes."""
    match statement:
        case Scan(graph, axis=axis, reverse=reverse):
            return ScanRoutine(graph, axis, reverse, layouts)
        case Reduce(operation, axis, tree, (source,), (target,)):
            everywhere = target.roots[axis] is None
            return ReduceRoutine(operation, axis, layouts, tree, everywhere, source.roots)
        case Take(axis, index):
            return BroadcastRoutine(axis, index, layouts)
        case Swap(axis):
            return AllToAllRoutine(axis, layouts)
        case Transpose():
            return TransposeRoutine(layouts)
        case Slice(axis, index_map):
            return SliceRoutine(axis, index_map, layouts)
        case Product(operation, "cannon"):
            return CannonRoutine(operation, layouts)
        case Product(operation, "summa"):
            return SummaRoutine(operation, layouts)
        case Product(operation, "stationary"):
            return StationaryRoutine(operation, layouts)
        case SparseProduct(operation, sparsity):
            return SparseProductRoutine(operation, sparsity, layouts)
        case VectorProduct(operation, axis, tree, (matrix, _)) if tree:
            adding = statement.addition
            return MatrixVectorRoutine(adding, axis, layouts, tree, True, matrix.roots, operation)
        case Fourier(power, arithmetic):
            return FourierRoutine(power, arithmetic, layouts)
    raise AssertionError(f"Only the host runs {statement}.")
