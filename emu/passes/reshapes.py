"""Pass: turn each reshape into a gather, along those axes of the grid on which points move."""

import math
from dataclasses import replace

from emu.ir.composites import Reshape
from emu.ir.coordinates import Coordinate, Digit
from emu.ir.lookups import Gather
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.passes.lookups import Index, Lookups
from emu.passes.rewriting import Target, rewrite


def lower_reshapes(program: Program, target: Target) -> Program:
    return rewrite(program, _lowered)


def _lowered(reshape: Statement) -> list[Statement]:
    if not isinstance(reshape, Reshape):
        return [reshape]
    (source,), (result,), lookups = reshape.reads, reshape.writes, Lookups(reshape)
    formulas = {}
    for own, axis in enumerate(
        source.axes if source.grid != result.grid or not source.is_standard else ()
    ):
        digit = math.prod(source.shape[own + 1 :]), source.shape[own]
        if result.size > source.size:  # The padding repeats the last point.
            whole = replace(Digit.flat(result.grid), limit=source.size)
            formulas[axis] = Index(Coordinate(0, (whole,), (), *digit))
        else:
            formulas[axis] = Index(Coordinate(0, (Digit.flat(result.grid, *digit),)))
    statements = lookups.finish(lookups.rearranged(source, formulas, result.grid))
    return [
        replace(own, keeps_order=True) if isinstance(own, Gather) and source.is_standard else own
        for own in statements
    ]
