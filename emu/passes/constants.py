"""Pass: load constants, such as twiddle factors, once before the loops that use them."""

from dataclasses import replace

from emu.ir.operations import Load, Repeat
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.passes.rewriting import Target, rewrite


def hoist_constants(program: Program, target: Target) -> Program:
    return rewrite(program, _hoist)


def _hoist(loop: Statement) -> list[Statement]:
    if not isinstance(loop, Repeat):
        return [loop]
    constants = [inner for inner in loop.body if isinstance(inner, Load) and inner.is_constant]
    body = tuple(inner for inner in loop.body if inner not in constants)
    return [*constants, replace(loop, body=body)]
