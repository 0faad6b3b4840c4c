"""Recording a product by the method that the user chose, of real or complex factors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from emu.api.recording import reshaping
from emu.ir.builder import Builder, Operand, variable_of
from emu.ir.composites import (
    Choices,
    EmulatedMatmul,
    Matmul,
    SurveyFactors,
    product_result,
    product_tree,
)
from emu.ir.variable import Variable
from precision.formats import F32, F32X2, F64, INT32, FloatFormat, float_format
from precision.pairs import require_nearest_even
from precision.products.factors import by_parts, terms_of_parts
from precision.products.matmul import host_unit, require_shapes
from precision.products.methods import OZAKI, checked_method, method_name
from waferio.errors import WaferbenchError

Parts = Sequence[Variable]  # One variable, or the real and the imaginary part.


def multiply(
    builder: Builder,
    left: Parts,
    right: Parts,
    choices: Choices,
    widest: FloatFormat,
    can_survey: bool,
) -> Parts:
    """`widest` is the default format of the result of Ozaki's schemes, for factors not in f64.

    Unless it `can_survey`, the factors will have no values before the product is compiled.
    """
    if choices.transposed and max(len(left[0].axes), len(right[0].axes)) > 2:
        raise WaferbenchError("A stack of products has no transposed=. Use device.transpose.")
    if choices.transposed and left[0].shape[:1] != right[0].shape[:1]:
        raise WaferbenchError(
            f"A transposed product got shapes {left[0].shape} and {right[0].shape}. Give the "
            "factors as many rows as each other."
        )
    require_shapes(left[0].shape[:: -1 if choices.transposed else 1], right[0].shape)
    if choices.transposed and not (choices.is_native and len(left) == len(right) == 1):
        left = [reshaping.transpose(builder, part, None) for part in left]
        choices = replace(choices, transposed=False)
    if choices.is_native:
        return _natively(builder, left, right, choices)
    if any(part.format == F64 for part in (*left, *right)):
        widest = F64
    return _emulated(builder, left, right, choices, widest, can_survey)


def _natively(builder: Builder, left: Parts, right: Parts, choices: Choices) -> Parts:
    if choices.unit is not None:
        raise WaferbenchError(
            "The native method takes no unit: the factors' own format chooses it. Store them in "
            "that format, or choose another method."
        )
    any_unit = partial(host_unit, "native", None)
    checked_method("native", any_unit, choices.slices, choices.moduli, choices.bits)
    format = float_format(choices.accumulate) if choices.accumulate else builder.arithmetic.format
    if format == F32X2:
        require_nearest_even(format.name, builder.arithmetic)

    def product(a: Operand, b: Operand) -> Operand:
        first, second = reads = variable_of(a), variable_of(b)
        if choices.transposed:
            first = first.permuted(range(len(first.axes))[::-1])
        product_tree(first.shape, second.shape, format, choices.algorithm, choices.group)
        result = product_result(first, second, format).standard()
        return builder.operand(builder.emit(Matmul(reads, (result,), choices))[0])

    sides = (list(map(builder.operand, side)) for side in (left, right))
    return list(map(variable_of, by_parts(product, *sides)))


def _emulated(
    builder: Builder,
    left: Parts,
    right: Parts,
    choices: Choices,
    widest: FloatFormat,
    can_survey: bool,
) -> Parts:
    method = method_name(choices.method)
    if not isinstance(choices.unit, str | None):
        raise WaferbenchError(
            'A device has its own units. Name one by its operands, such as "f16".'
        )
    require_nearest_even(method, builder.arithmetic)
    default = widest if method in OZAKI else F32
    format = float_format(choices.accumulate) if choices.accumulate else default
    if method not in OZAKI and format != F32:
        raise WaferbenchError(f"{method} adds up in f32. Leave out accumulate.")
    result = product_result(left[0], right[0], format).standard()
    has_rows, has_columns = len(left[0].axes) == 2, len(right[0].axes) == 2
    reads = (
        *(reshaping.permuted(builder, part, (0, 1) if has_rows else (None, 0)) for part in left),
        *(
            reshaping.permuted(builder, part, (0, 1) if has_columns else (0, None))
            for part in right
        ),
    )
    product_tree(reads[0].shape, reads[-1].shape, F32, choices.algorithm, choices.group)
    if method in OZAKI:
        reads = tuple(_floating(builder, part) for part in reads)
    if is_surveyed := method in OZAKI and can_survey and not choices.normwise:
        builder.emit(SurveyFactors(reads, (), len(left)))
    writes = tuple(replace(result) for _ in terms_of_parts(len(left), len(right)))
    sides, choices = (len(left), has_rows, has_columns), replace(choices, method=method)
    return builder.emit(EmulatedMatmul(reads, writes, choices, *sides, is_surveyed))


def _floating(builder: Builder, variable: Variable) -> Variable:
    if isinstance(variable.format, FloatFormat):
        return variable
    return builder.converted(variable, F32X2 if variable.format == INT32 else F32)
