"""Finding an overflow in a whole operation, and saying where any fault came from."""

import linecache
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from emu.callers import is_ours
from emu.host import reductions
from emu.host.share import Share
from emu.program import Accumulation, AnyProduct, Apply, Fourier, Reduce, Statement, Work
from precision.formats import FloatFormat, Format, Rounding
from precision.kernel.block import Block
from precision.kernel.compiled import Fault
from precision.kernel.graph import Node, Op, Operation
from precision.kernel.screening import screened, stops_at_largest
from waferio.errors import NonFiniteError

_CAUSES = {
    Op.INPUT: "an input is not finite in",
    Op.PARAMETER: "a scalar argument overflows",
    Op.CONSTANT: "a constant or an undefined result is not finite in",
    Op.CAST: "a conversion overflows",
    Op.ADD: "an addition overflows",
    Op.SUBTRACT: "a subtraction overflows",
    Op.MULTIPLY: "a multiplication overflows",
    Op.FMA: "a multiply-add overflows",
    Op.DIVIDE: "a division is by zero, or overflows",
    Op.SQRT: "a square root is of a negative number in",
    Op.DOT: "the matrix engine's sum overflows",
    Op.EXP: "an exponential overflows",
    Op.LOG: "a logarithm is of zero or of a negative number in",
    Op.POWER: "a power is undefined, or overflows",
    Op.SIN: "an angle is too large for",
    Op.COS: "an angle is too large for",
    Op.SHIFT: "a boundary is not finite in",
    Op.NEGATE: "a negation overflows",
    Op.ABS: "a magnitude overflows",
    Op.QUOTIENT: "a division is by zero, or overflows",
}


def may_overflow_unseen(statement: Statement) -> bool:
    """Whether a fault in it could leave all its results finite."""
    if isinstance(statement, Apply):
        return screened(statement.graph) is not statement.graph or has_infinite_halos(statement)
    return _sums_integers(statement) or rounded_to_nearest(statement) is not None


def has_infinite_halos(statement: Statement) -> bool:
    arrays = statement.graph.signature.arrays if isinstance(statement, Apply) else ()
    return any(array.beyond is not None for array in arrays)


@lru_cache(maxsize=64)
def rounded_to_nearest(statement: Statement) -> Accumulation | None:
    """For a sum whose overflows stop at the largest number: a twin in which they are infinite."""
    if isinstance(statement, Fourier):
        own = statement.arithmetic
        if stops_at_largest(Operation(Op.ADD, own.format, own)):
            return replace(statement, arithmetic=replace(own, rounding=Rounding.NEAREST_EVEN))
    elif isinstance(statement, Reduce | AnyProduct) and stops_at_largest(statement.operation):
        assert statement.operation.arithmetic is not None
        nearest = replace(statement.operation.arithmetic, rounding=Rounding.NEAREST_EVEN)
        return replace(statement, operation=replace(statement.operation, arithmetic=nearest))
    return None


def has_overflowed(
    share: Share, statement: Accumulation, blocks: Sequence[Block], is_known_finite: bool
) -> bool:
    """`blocks` are those that it has read and then those that it has written. All ranks ask."""
    if isinstance(statement, Reduce) and _sums_integers(statement):
        return reductions.wraps(share, statement, blocks[0])
    results = [block.values for block in blocks[len(statement.reads) :]]
    return not (is_known_finite or all(np.isfinite(values).all() for values in results))


def _sums_integers(statement: Statement) -> bool:
    is_sum = isinstance(statement, Reduce) and statement.operation.op is Op.ADD
    return is_sum and not isinstance(statement.writes[0].format, FloatFormat)


def kernel_fault(statement: Apply, fault: Fault, step: int | None) -> NonFiniteError:
    point = [fault.point[axis] for axis in statement.writes[0].axes]
    place = during(step) + (f" at point {point}" if point else "")
    return node_fault(statement, fault.node, place, fault.is_hidden)


def core_fault(
    statement: Work | None, routine: str, node: int | None, core: str, step: int | None
) -> NonFiniteError:
    """As a cycle engine finds it: at a core, and perhaps at the node with this number."""
    if isinstance(statement, Accumulation):
        return overflow(statement, step)
    place = f"{during(step)} at {core}"
    if isinstance(statement, Apply) and node is not None:
        return node_fault(statement, {x.number: x for x in statement.graph.nodes}[node], place)
    return NonFiniteError(
        f"Non-finite values{place}: a constant, an argument or a message of {routine} "
        "is not finite."
    )


def node_fault(statement: Apply, node: Node, place: str, is_hidden: bool = False) -> NonFiniteError:
    """A fault `is_hidden` if what the kernel would store is finite, and wrong."""
    heading = "Wrong values" if is_hidden else "Non-finite values"
    cause = _CAUSES.get(node.op, "a result is not finite in")
    source = statement.caller if statement.caller and is_ours(node.source.file) else node.source
    text = linecache.getline(*source).strip()
    if node.scope[-1] == "splitting_out_of_range" and node.op is Op.CONSTANT:
        return NonFiniteError(
            f"A product would lose entries{place}: a row of its left factor or a column of its "
            f"right one spans more than the splitting holds, {source}"
            + (f"\n    {text}" if text else "")
            + '\nUse method="ozaki2", which holds any range.'
        )
    return NonFiniteError(
        f"{heading}{place}: {cause} {node.format.name} (largest "
        f"{node.format.largest:.6g}) in {node.scope[-1]}, {source}"
        + (f"\n    {text}" if text else "")
        + (f"\n{_way_out(node.format)}" if is_hidden else "")
    )


def _way_out(format: Format) -> str:
    if isinstance(format, FloatFormat):
        return (
            "That changes the result. Scale the values, widen the format, or guard with emu.where."
        )
    return (
        "That changes the result. Compute with floats, as in 1.0 * step, or with smaller integers."
    )


def overflow(statement: Accumulation, step: int | None) -> NonFiniteError:
    what, remedy = "a Fourier transform", 'Scale the values, or use norm="forward" or "ortho".'
    if isinstance(statement, Reduce):
        what, remedy = "a sum", "Scale the terms, or give sum() a wider format."
    elif isinstance(statement, AnyProduct):
        what, remedy = "a product", "Scale the matrices, or accumulate in a wider format."
    format = statement.writes[0].format
    heading = "Non-finite values" if isinstance(format, FloatFormat) else "Wrong values"
    return NonFiniteError(f"{heading}{during(step)}: {what} overflows {format.name}. {remedy}")


def during(step: int | None) -> str:
    return "" if step is None else f" in step {step}"
