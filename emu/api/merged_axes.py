"""Sources and sinks of arrays with more than three axes, whose leading ones are merged into z."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import Sink, Source
from emu.ir.variable import Variable
from waferio.errors import WaferbenchError


def merging_source(source: Source, variable: Variable) -> Source:
    """The source for a variable's grid, from the user's, which is asked for whole first rows."""
    if not variable.stack:
        return source
    levels = math.prod(variable.stack[1:])

    def merged(box: tuple[slice, ...]) -> NDArray[Any]:
        first, end = box[0].start // levels, math.ceil(box[0].stop / levels)
        wanted = slice(first, end), *(slice(0, n) for n in variable.stack[1:]), *box[1:]
        values, shape = np.asarray(source(wanted)), tuple(x.stop - x.start for x in wanted)
        if values.shape != shape:
            raise WaferbenchError(f"A source gave shape {values.shape} for a slab of {shape}.")
        skipped = first * levels
        return values.reshape(-1, *shape[-2:])[box[0].start - skipped : box[0].stop - skipped]

    return merged


def splitting_sink(sink: Sink, variable: Variable, margin: int) -> Sink:
    """The sink for a variable's grid. It holds levels back until they make whole first rows."""
    if not variable.stack:
        return sink
    if margin:
        raise WaferbenchError("An array of more than three axes is written without a margin.")
    levels, held = math.prod(variable.stack[1:]), list[tuple[NDArray[Any], ...]]()

    def split(rows: slice, *slabs: NDArray[Any]) -> None:
        held.append(slabs)
        first, end = rows.start // levels, rows.stop // levels
        if first < end:
            joined = [np.concatenate(own) for own in zip(*held, strict=True)]
            count = (end - first) * levels
            held[:] = [tuple(own[count:] for own in joined)]
            sink(
                slice(first, end),
                *(own[:count].reshape(-1, *variable.extents[1:]) for own in joined),
            )

    return split
