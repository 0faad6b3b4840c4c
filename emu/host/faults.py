"""Saying where an infinity or a NaN came from."""

import linecache

from emu.callers import is_ours
from emu.program import Accumulation, AnyProduct, Apply, Reduce, Work
from precision.formats import FloatFormat
from precision.kernel.compiled import Fault
from precision.kernel.graph import Node, Op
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
}


def kernel_fault(statement: Apply, fault: Fault, step: int | None) -> NonFiniteError:
    point = [fault.point[axis] for axis in statement.writes[0].axes]
    return node_fault(statement, fault.node, f"{during(step)} at point {point}")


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


def node_fault(statement: Apply, node: Node, place: str) -> NonFiniteError:
    assert isinstance(node.format, FloatFormat)
    source = statement.caller if statement.caller and is_ours(node.source.file) else node.source
    text = linecache.getline(*source).strip()
    return NonFiniteError(
        f"Non-finite values{place}: {_CAUSES[node.op]} {node.format.name} (largest "
        f"{node.format.largest:.6g}) in {node.scope[-1]}, {source}"
        + (f"\n    {text}" if text else "")
    )


def overflow(statement: Accumulation, step: int | None) -> NonFiniteError:
    what, remedy = "a Fourier transform", 'Scale the values, or use norm="forward" or "ortho".'
    if isinstance(statement, Reduce):
        what, remedy = "a sum", "Scale the terms, or give sum() a wider format."
    elif isinstance(statement, AnyProduct):
        what, remedy = "a product", "Scale the matrices, or accumulate in a wider format."
    format = statement.writes[0].format.name
    return NonFiniteError(f"Non-finite values{during(step)}: {what} overflows {format}. {remedy}")


def during(step: int | None) -> str:
    return "" if step is None else f" in step {step}"
