"""Finding an overflow in a whole operation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from emu.ir.lookups import Scatter
from emu.ir.operations import Accumulation, Reduce
from emu.ir.statement import Statement
from emu.targets.host import reductions
from emu.targets.host.share import Share
from precision.formats import FloatFormat, Rounding
from precision.kernel.block import Block
from precision.kernel.graph import Op
from precision.kernel.screening import screened, stops_at_largest


def may_overflow_unseen(statement: Statement) -> bool:
    """Whether a fault in a statement could leave all its results finite."""
    if graph := statement.kernel:
        return screened(graph) is not graph or has_infinite_halos(statement)
    return _sums_integers(statement) or rounded_to_nearest(statement) is not None


def has_infinite_halos(statement: Statement) -> bool:
    arrays = statement.kernel.signature.arrays if statement.kernel else ()
    return any(array.beyond is not None for array in arrays)


@lru_cache(maxsize=64)
def rounded_to_nearest(statement: Statement) -> Accumulation | None:
    """For a sum whose overflows stop at the largest number: a twin in which they are infinite."""
    if isinstance(statement, Accumulation) and stops_at_largest(statement.operation):
        assert statement.operation.arithmetic is not None
        nearest = replace(statement.operation.arithmetic, rounding=Rounding.NEAREST_EVEN)
        return replace(statement, operation=replace(statement.operation, arithmetic=nearest))
    return None


def has_overflowed(
    share: Share, statement: Accumulation, blocks: Sequence[Block], is_known_finite: bool
) -> bool:
    """`blocks` are the statement's operands, and then its results. All ranks must ask."""
    if isinstance(statement, Reduce) and _sums_integers(statement):
        return reductions.wraps(share, statement, blocks[0])
    if not isinstance(statement.operation.format, FloatFormat) and isinstance(statement, Scatter):
        return not is_known_finite
    results = [block.values for block in blocks[len(statement.reads) :]]
    return not (is_known_finite or all(np.isfinite(values).all() for values in results))


def _sums_integers(statement: Statement) -> bool:
    is_sum = isinstance(statement, Reduce | Scatter) and statement.operation.op is Op.ADD
    return is_sum and not isinstance(statement.writes[0].format, FloatFormat)
