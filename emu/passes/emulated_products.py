"""Splitting and Ozaki's schemes as statements. The schemes are in `precision.products`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from emu.ir.builder import variable_of
from emu.ir.composites import EmulatedMatmul, Matmul
from emu.ir.statement import Statement
from emu.passes.multiplier import Multiplier
from emu.passes.product_backend import ProductBackend
from emu.passes.rewriting import Target, builder_for
from emu.passes.transposes import Transposer
from emu.report.summary import MethodFigures
from precision.formats import F32, FloatFormat, any_format
from precision.products import ozaki, splitting
from precision.products.factors import Factors
from precision.products.matmul import host_unit
from precision.products.methods import OZAKI, Method, checked_method
from precision.products.remainders import LARGEST_RESIDUE
from precision.products.schemes import choose
from precision.products.survey import Survey
from precision.products.units import MatrixUnit
from precision.products.wide import Wide
from waferio.errors import WaferbenchError


def multiplier_for(product: Matmul | EmulatedMatmul, target: Target) -> Multiplier:
    moves, choices = Transposer(builder_for(product), target), product.choices
    return Multiplier(moves, choices.algorithm, choices.group, target.matrix_engine)


def method_of(product: EmulatedMatmul, target: Target) -> Method:
    choices, format = product.choices, product.writes[0].format
    counts = choices.slices, choices.moduli, choices.bits
    method = checked_method(choices.method, partial(_unit, product, target), *counts)
    assert isinstance(format, FloatFormat)
    return replace(method, bits=choices.bits or format.precision)


def require_count(product: EmulatedMatmul, target: Target) -> None:
    """Refuse a product by Ozaki's schemes that has no survey, and no other way to its count."""
    choices, method = product.choices, product.choices.method
    has_count = choices.slices or choices.moduli or choices.normwise
    if product.is_ozaki and target.computes_values and not has_count:
        raise WaferbenchError(
            f"{method} takes its count from the factors' values, which the body of a loop "
            f"does not have yet, nor replayed work. Give "
            f"{'slices' if method == OZAKI[0] else 'moduli'}=, or "
            "normwise=True."
        )


def by_splitting(product: EmulatedMatmul, target: Target) -> tuple[list[Statement], MethodFigures]:
    multiplier, method = multiplier_for(product, target), method_of(product, target)
    builder, rule = multiplier.builder, splitting.SPLITTINGS[method.name]
    factors = list(map(builder.operand, product.reads))
    left, right = factors[: product.left_parts], factors[product.left_parts :]
    backend = ProductBackend(multiplier, method.unit, "chain")  # That needs the fewest colours.
    parts = map(variable_of, splitting.multiply(backend, rule, left, right))
    results = [builder.with_axes(part, product.writes[0].axes) for part in parts]
    figures = MethodFigures(method.name, rule.format, len(rule.pairs) * len(left) * len(right))
    return builder.finish(results, product.writes), figures


def by_ozaki(
    multiplier: Multiplier, product: EmulatedMatmul, numbers: Sequence[Wide]
) -> tuple[list[Wide], MethodFigures]:
    """Emit the product of `numbers`, which are the words of what `product` reads."""
    target, left = multiplier.moves.target, product.left_parts
    method, survey = method_of(product, target), target.survey if product.is_surveyed else None
    if survey is None:
        require_count(product, target)
    factors = Factors.unpacked(numbers[:left], numbers[left:])
    unseen = Survey.of_norms if product.choices.normwise else Survey.assumed
    scheme, warning = choose(method, survey or unseen(factors.length))
    backend, count = (
        ProductBackend(multiplier, method.unit),
        scheme.products * left * len(numbers[left:]),
    )
    if scheme.moduli and backend.cuts_in_two(product.reads[0], product.reads[-1], LARGEST_RESIDUE):
        count *= 2
    if product.choices.normwise or survey:
        basis = "norms" if product.choices.normwise else "values"
    else:
        basis, warning = "given" if method.count else "assumed", None
    counts = count, scheme.slices, scheme.moduli or None
    figures = MethodFigures(method.name, method.unit.operands, *counts, basis, warning)
    is_finite = target.checks if survey is None else survey.is_finite
    return ozaki.multiply(backend, factors, scheme, is_finite), figures


def _unit(product: EmulatedMatmul, target: Target, needed: str | None) -> MatrixUnit:
    """By default, the unit for the device's own format, or else the machine's first."""
    method, given = product.choices.method, product.choices.unit
    if target.is_host:
        return host_unit(method, given, needed)
    units, own = {unit.operands: unit for unit in target.units}, builder_for(product).arithmetic
    default = own.format.name if own.format.bits <= 16 else next(iter(units), F32.name)
    if (name := any_format(given or needed or default).name) not in units:
        raise WaferbenchError(
            f"{method} needs a unit that multiplies {name} exactly, and {target.name} has "
            f"none. Its units take {', '.join(units) or 'nothing into f32 sums'}; --machine host "
            "has them all, without timing."
        )
    return units[name]
