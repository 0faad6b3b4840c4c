"""Which recorded statements the host can run ahead of the machine, with the same values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from emu.ir.operations import (
    Load,
    Product,
    Reduce,
    Repeat,
    Source,
    SparseProduct,
    Statement,
    Store,
    VectorProduct,
    walk,
)
from emu.ir.variable import Variable
from precision.formats import FloatFormat
from precision.kernel.graph import Op


def can_rehearse(statements: Sequence[Statement], wanted: Sequence[Variable]) -> bool:
    """Not if the host takes part in them, nor if the wanted values depend on the placement."""
    needed = set(wanted)
    for statement in reversed(statements):
        if _involves_the_host(statement):
            return False
        if needed.intersection(statement.writes):
            if any(map(_depends_on_placement, walk([statement]))):
                return False
            needed.update(statement.reads)
    return True


def rehearsal(statements: Sequence[Statement]) -> list[Statement]:
    """Copies, without the stores. From now on, each source is asked for a slab only once."""
    for each in statements:
        if isinstance(each, Load) and each.source and not isinstance(each.source, _Remembered):
            each.source = _Remembered(each.source)
    return [replace(each) for each in statements if not isinstance(each, Store)]


class _Remembered:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._slabs: dict[str, ArrayLike] = {}

    def __call__(self, box: tuple[slice, ...]) -> ArrayLike:
        if str(box) not in self._slabs:
            self._slabs[str(box)] = np.array(self._source(box), subok=True)
        return self._slabs[str(box)]


def _involves_the_host(statement: Statement) -> bool:
    if isinstance(statement, Repeat):
        inside = list(walk([statement]))
        return any(
            isinstance(x, Load | Store) or (isinstance(x, Repeat) and x.stop) for x in inside
        )
    return isinstance(statement, Load) and statement.prepare is not None


def _depends_on_placement(statement: Statement) -> bool:
    if isinstance(statement, Reduce):
        operation = statement.operation
        return operation.op is Op.ADD and isinstance(operation.format, FloatFormat)
    if isinstance(statement, Product):
        return statement.algorithm in ("cannon", "stationary")
    if isinstance(statement, SparseProduct):
        return statement.operation.draws
    return isinstance(statement, VectorProduct)
