"""Pass: choose each product's algorithm and unit. Ozaki's schemes wait for `split_words`."""

from dataclasses import replace

from emu.ir.composites import EmulatedMatmul, Matmul
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.passes.emulated_products import by_splitting, multiplier_for
from emu.passes.rewriting import Target, rewrite
from precision.formats import FloatFormat


def lower_products(program: Program, target: Target) -> Program:
    methods = list(program.methods)

    def rule(product: Statement) -> list[Statement]:
        if isinstance(product, Matmul):
            multiplier, format = multiplier_for(product, target), product.writes[0].format
            assert isinstance(format, FloatFormat)
            how = (
                multiplier.multiply_transposed
                if product.choices.transposed
                else multiplier.multiply
            )
            result = how(product.reads[0], product.reads[1], format)
            return multiplier.builder.finish([result], product.writes)
        if isinstance(product, EmulatedMatmul) and not product.is_ozaki:
            statements, figures = by_splitting(product, target)
            methods.append((product.line, figures))
            return statements
        return [product]

    return replace(rewrite(program, rule), methods=tuple(methods))
