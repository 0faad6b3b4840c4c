"""A device holds NumPy's int64 in 32 bits. Runs on the host see to it that no value needs more."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import emu
from emu.numpy.tape.nodes import Form
from emu.numpy.translation import primitives
from emu.numpy.translation.fields import CONDITION, Field, Fields
from waferio.errors import NonFiniteError

_FLOAT = np.dtype(float)
_GROWING = ("add", "subtract", "multiply", "square", "left_shift", "sum", "cumsum")


class IntegerRangeError(NonFiniteError):
    pass


def watch_range(fields: Fields, form: Form, operands: Sequence[Any]) -> None:
    """Record a test of an instruction with an int64 result, by doing it in floats too."""
    can_tell = (fields.format_of(_FLOAT), fields.integers) == ("f64", "int32")
    wide = _in_floats(fields, form, operands) if can_tell else None
    if wide is not None:
        term = fields.formula(_fits, (wide.term,), _FLOAT, is_costly=True)
        axes = tuple(range(len(wide.shape)))
        fits = primitives.reduce(
            fields, CONDITION, [Field(term, wide.layout, CONDITION)], "min", axes
        )
        message = "An integer needs more than a device's 32 bits. Use floats, or keep it smaller"
        primitives.require(fields, CONDITION, [fits], IntegerRangeError, message)


def _in_floats(fields: Fields, form: Form, operands: Sequence[Any]) -> Field | None:
    """None if the result cannot outgrow the operands."""
    primitive, attributes = form.primitive, form.attributes
    kinds = "".join(own.dtype.kind for own in operands if isinstance(own, Field))
    if primitive in ("copy", "full", "assign"):
        source = operands[primitive == "assign"]
        return source if isinstance(source, Field) and source.dtype.kind == "f" else None
    if "i" not in kinds or not (primitive == "power" or any(x in _GROWING for x in attributes[:1])):
        return None
    if primitive == "pointwise":
        if attributes[0] == "left_shift":
            factor = primitives.pointwise(fields, _FLOAT, operands[1:], "exp2", (_FLOAT,))
            operands, attributes = (operands[0], factor), ("multiply",)
        attributes = attributes[0], (_FLOAT,) * len(operands)
    if primitive in ("along_axis", "scatter"):
        operands = [fields.converted(operands[0], _FLOAT), *operands[1:]]
    return primitives.PRIMITIVES[primitive](fields, _FLOAT, operands, *attributes)


def _fits(x: emu.Value) -> emu.Value:
    return ~((x < -(2.0**31)) | (x >= 2.0**31))
