"""Pass: add up a deep column in two halves, side by side.

Each addition to a running total waits for the one before. Two totals keep a wafer's adder busy.
"""

from dataclasses import replace

from emu.ir.operations import Reduce
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.passes.dots import is_plain_column_sum
from emu.passes.rewriting import Target, rewrite

_LEAST_DEPTH = 256


def halve_deep_sums(program: Program, target: Target) -> Program:
    def rule(total: Statement) -> list[Statement]:
        if not (isinstance(total, Reduce) and is_plain_column_sum(total)):
            return [total]
        depth = total.reads[0].grid[0]
        return [replace(total, parts=2) if depth >= _LEAST_DEPTH and depth % 2 == 0 else total]

    return rewrite(program, rule) if target.has_mixed_sums else program
