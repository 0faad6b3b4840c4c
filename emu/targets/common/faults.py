"""The messages for overflows and NaNs, which are the same in every engine."""

import linecache
import math

import numpy as np

from emu.ir.callers import is_ours
from emu.ir.lookups import CheckIndex
from emu.ir.operations import Accumulation, KernelStatement
from emu.ir.statement import Statement
from precision.formats import FloatFormat, Format
from precision.kernel.compiled import Fault
from precision.kernel.graph import Node, Op
from waferio.errors import IndexRangeError, NonFiniteError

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


def kernel_fault(statement: Statement, fault: Fault, step: int | None) -> NonFiniteError:
    result = statement.writes[0]
    point = [fault.point[axis] for axis in result.axes]
    if result.stack or result.length:
        flat = min(int(np.ravel_multi_index(point, result.shape)), math.prod(result.extents) - 1)
        point = list(map(int, np.unravel_index(flat, result.extents)))
    place = during(step) + (f" at point {point}" if point else "")
    return node_fault(statement, fault.node, place, fault.is_hidden)


def core_fault(
    statement: Statement | None, routine: str, node: int | None, core: str, step: int | None
) -> NonFiniteError:
    """The error for a cycle engine's fault: at a core, and perhaps at the numbered `node`."""
    if isinstance(statement, Accumulation):
        return overflow(statement, step)
    place = f"{during(step)} at {core}"
    if isinstance(statement, KernelStatement) and node is not None:
        return node_fault(statement, {x.number: x for x in statement.on_cores.nodes}[node], place)
    return NonFiniteError(
        f"Non-finite values{place}: a constant, an argument or a message of {routine} "
        "is not finite."
    )


def node_fault(
    statement: Statement, node: Node, place: str, is_hidden: bool = False
) -> NonFiniteError:
    """A fault `is_hidden` if what the kernel would store is finite, and wrong."""
    heading = "Wrong values" if is_hidden else "Non-finite values"
    cause = _CAUSES.get(node.op, "a result is not finite in")
    source = statement.line if statement.line and is_ours(node.source.file) else node.source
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
    what, remedy = statement.overflow
    format = statement.writes[0].format
    heading = "Non-finite values" if isinstance(format, FloatFormat) else "Wrong values"
    text = f"{heading}{during(step)}: {what} overflows {format.name}. {remedy}"
    return NonFiniteError(text + (f"\nIt is at {statement.line}." if statement.line else ""))


def out_of_range(check: CheckIndex, index: int, step: int | None) -> IndexRangeError:
    text = linecache.getline(*check.line).strip() if check.line else ""
    return IndexRangeError(
        f"Index {index} is out of range{during(step)}: axis {check.axis} has {check.extent} "
        f"points, {check.line}"
        + (f"\n    {text}" if text else "")
        + f"\nKeep indices from {-check.extent} to {check.extent - 1}, as with % or emu.minimum."
    )


def during(step: int | None) -> str:
    return "" if step is None else f" in step {step}"
