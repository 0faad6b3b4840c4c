"""The triangular factor of the centred samples, by a tall and skinny QR.

Each chunk is folded into the factor by Householder reflections: the flat tree of Demmel, Grigori,
Hoemmen and Langou (2012). A reflection touches one row of the factor, and all of the chunk.
"""

from typing import Any

import emu
from apps.xtx.passes import Centre, Passes, Words
from emu import Array, Value


@emu.kernel
def only(matrix: Value, number: Value, axis: str, work: str) -> Value:
    """One row or column among zeros, which a sum then spreads over the cores."""
    with emu.arithmetic(work):
        return emu.where(emu.index(0 if axis == "row" else 1) == number, matrix, 0.0)


@emu.kernel
def times(first: Value, second: Value, work: str) -> Value:
    with emu.arithmetic(work):
        return first * second


@emu.kernel
def reflection(
    row: Value, dots: Value, pivot: Value, squares: Value, number: Value, work: str
) -> tuple[Value, Value]:
    """The factor's new row, and how much of the chunk's column to add to each other one."""
    with emu.arithmetic(work):
        norm = emu.sqrt(pivot * pivot + squares)
        diagonal = emu.where(pivot < 0.0, norm, -norm)
        lead = pivot - diagonal
        is_due = (emu.index(1) > number) & (norm > 0.0)
        shares = emu.where(is_due, (row + dots / lead) / diagonal, 0.0)
        return emu.where(emu.index(1) == number, diagonal, row + lead * shares), shares


@emu.kernel
def with_row(factor: Value, row: Value, number: Value, work: str) -> Value:
    with emu.arithmetic(work):
        return emu.where(emu.index(0) == number, row, factor)


@emu.kernel
def reflected(chunk: Value, column: Value, shares: Value, work: str) -> Value:
    with emu.arithmetic(work):
        return chunk + column * shares


def triangular_factor(passes: Passes, centre: Centre) -> Array:
    device, work, width = passes.device, passes.formats.work, passes.data.shape[1]

    def picked(matrix: Array, number: Array, axis: str) -> Array:
        return device.sum(only(matrix, number, axis, work), int(axis == "column"), keepdims=True)

    def reflect(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        factor, chunk = state
        row, column = picked(factor, number, "row"), picked(chunk, number, "column")
        dots = device.sum(times(chunk, column, work), 0, keepdims=True)
        pivot, squares = (picked(each, number, "column") for each in (row, dots))
        row, shares = reflection(row, dots, pivot, squares, number, work)
        return with_row(factor, row, number, work), reflected(chunk, column, shares, work)

    def fold(chunks: list[Words], factor: Any) -> Any:
        return device.repeat(width, reflect, (factor, passes.centred(chunks[0], centre, work)))[0]

    factor: Array = passes.stream(passes.panels, fold, device.zeros((width, width), format=work))
    return factor
