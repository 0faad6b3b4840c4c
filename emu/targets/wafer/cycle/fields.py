"""The fields of `records.INSTRUCTION` and `records.OPERAND`, while they are being assembled."""

from collections.abc import Sequence
from typing import TypedDict

from precision.kernel.graph import Triple


class Fields(TypedDict, total=False):
    """An instruction's fields, less its opcode and its cost. Those left out have defaults."""

    a: int
    b: int
    operands: int
    arity: int
    size: int
    shape: Triple
    counted: Triple
    chunk: int
    function: int
    draws: bool
    node: int
    corner: Triple
    has_corner: bool
    slide: int
    slide_axis: int
    tracked: bool
    checked: bool

    incoming: int
    outgoing: int
    input_queue: int
    output_queue: int
    wavelet: int
    per_wavelet: int
    interval: int
    relay: int
    background: bool
    background_arithmetic: int


class OperandFields(TypedDict, total=False):
    source: int
    value: int
    wide: bool
    mask: int
    largest: int

    base: int
    offset: int
    strides: Sequence[int]
    index_base: int
    index_offset: int
    pitch: int
    least: int
    most: int
