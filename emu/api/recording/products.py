"""Recording a product by the method that the user chose, of real or complex factors."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from emu.api.complex import Complex
from emu.api.recording.matrices import Multiplier, result_axes
from emu.api.recording.on_device import DeviceBackend
from emu.api.recording.words import CANNOT_PROFILE, Words
from emu.ir.variable import Variable
from emu.report.summary import MethodFigures
from precision.formats import F32, F32X2, F64, INT32, FloatFormat, any_format, float_format
from precision.pairs import require_nearest_even
from precision.products import ozaki, splitting, wide
from precision.products.factors import Factors, by_parts
from precision.products.matmul import host_unit, require_shapes
from precision.products.methods import OZAKI, AccuracyWarning, Method, checked_method, method_name
from precision.products.remainders import LARGEST_RESIDUE
from precision.products.schemes import choose
from precision.products.splitting import SPLITTINGS
from precision.products.survey import Survey, survey
from precision.products.units import MatrixUnit
from precision.products.wide import Wide
from waferio.errors import WaferbenchError

if TYPE_CHECKING:
    from emu.api.recording.recorder import Recorder

Parts = Sequence[Variable]  # One, or the real and the imaginary.


@dataclass(frozen=True)
class Choices:
    """The keywords of `Device.matmul`."""

    method: str = "native"
    accumulate: str | None = None
    algorithm: str | None = None
    group: int | None = None
    unit: str | None = None
    slices: int | None = None
    moduli: int | None = None
    bits: int | None = None
    normwise: bool = False
    transposed: bool = False


def multiply(recorder: Recorder, a: Any, b: object, choices: Choices) -> Any:
    is_plain = method_name(choices.method) == "native" and not choices.accumulate
    with recorder.operating_on(*((a, b) if is_plain else ())):
        return _multiply(recorder, a, b, choices)


def _multiply(recorder: Recorder, a: Any, b: object, choices: Choices) -> Any:
    left, right = recorder.parts(a), recorder.parts(b)
    if choices.transposed and left[0].shape[:1] != right[0].shape[:1]:
        raise WaferbenchError(
            f"A transposed product got shapes {left[0].shape} and {right[0].shape}. Give the "
            "factors as many rows as each other."
        )
    require_shapes(left[0].shape[:: -1 if choices.transposed else 1], right[0].shape)
    multiplier = Multiplier(recorder, choices.algorithm, choices.group, recorder.matrix_engine)
    name = method_name(choices.method)
    unit_for = partial(_unit, recorder, name, choices.unit)
    method = checked_method(name, unit_for, choices.slices, choices.moduli, choices.bits)
    format = float_format(choices.accumulate) if choices.accumulate else None
    native = format or recorder.arithmetic.format
    if choices.transposed:
        is_real = name == "native" and len(left) == len(right) == 1
        if is_real and multiplier.takes_transposed(left[0], right[0], native):
            return recorder.handle(multiplier.multiply_transposed(left[0], right[0], native))
        left = recorder.parts(a.T)
    if name == "native":
        parts = _natively(multiplier, left, right, native)
    else:
        axes = result_axes(left[0], right[0])
        left, right = _flat(multiplier, left, is_left=True), _flat(multiplier, right, is_left=False)
        if name in OZAKI:
            format = format or _widest(recorder, [*left, *right])
            method = replace(method, bits=choices.bits or format.precision)
            parts = _by_ozaki(multiplier, method, (left, right), format, choices.normwise)
        else:
            parts = _by_splitting(multiplier, method, (left, right), format)
        parts = [recorder.arranger.seen_as(each, axes) for each in parts]
    arrays = list(map(recorder.handle, parts))
    return Complex(*arrays) if len(arrays) == 2 else arrays[0]


def _flat(multiplier: Multiplier, side: Parts, is_left: bool) -> list[Variable]:
    """As matrices along (y, x), even if they are vectors."""
    arranger = multiplier.recorder.arranger
    return [arranger.seen_as(multiplier.laid_flat(part, is_left), (1, 2)) for part in side]


def _unit(recorder: Recorder, method: str, given: str | None, needed: str | None) -> MatrixUnit:
    """By default, the one for the device's own format, or else the machine's first."""
    family = recorder.runner.family
    if given is not None and method == "native":
        raise WaferbenchError(
            "The native method takes no unit: the factors' own format chooses it. Store them in "
            "that format, or choose another method."
        )
    if not isinstance(given, str | None):
        raise WaferbenchError(
            'A device has its own units. Name one by its operands, such as "f16".'
        )
    if method != "native":
        if recorder.runner.options.profile:
            raise WaferbenchError(CANNOT_PROFILE.format(method))
        require_nearest_even(method, recorder.arithmetic)
    if family is None or method == "native":
        return host_unit(method, given, needed)
    units, own = {each.operands: each for each in family.units}, recorder.arithmetic.format
    wanted = given or needed or (own.name if own.bits <= 16 else next(iter(units), F32.name))
    if (name := any_format(wanted).name) not in units:
        raise WaferbenchError(
            f"{method} needs a unit that multiplies {name} exactly, and {family.name} has none. "
            f"Its units take {', '.join(units) or 'nothing into f32 sums'}; --machine host has "
            "them all, without timing."
        )
    return units[name]


def _natively(multiplier: Multiplier, left: Parts, right: Parts, format: FloatFormat) -> Parts:
    recorder = multiplier.recorder

    def product(a: Variable, b: Variable) -> Any:
        return recorder.handle(multiplier.multiply(a, b, format))

    return list(map(recorder.variable, by_parts(product, left, right)))


def _by_splitting(
    multiplier: Multiplier, method: Method, sides: Sequence[Parts], format: FloatFormat | None
) -> Parts:
    recorder, rule = multiplier.recorder, SPLITTINGS[method.name]
    if format not in (None, F32):
        raise WaferbenchError(f"{method.name} adds up in f32. Leave out accumulate.")
    left, right = (list(map(recorder.handle, side)) for side in sides)
    backend = DeviceBackend(multiplier, method.unit, "chain")  # It needs fewest colours.
    parts = splitting.multiply(backend, rule, left, right)
    recorder.runner.methods.append(
        MethodFigures(method.name, rule.format, len(rule.pairs) * len(left) * len(right))
    )
    return list(map(recorder.variable, parts))


def _widest(recorder: Recorder, factors: Parts) -> FloatFormat:
    has_f64 = recorder.runner.family is None or any(each.format == F64 for each in factors)
    return F64 if has_f64 else F32X2


def _by_ozaki(
    multiplier: Multiplier,
    method: Method,
    sides: Sequence[Parts],
    format: FloatFormat,
    normwise: bool,
) -> Parts:
    recorder = multiplier.recorder
    sides = [[_floating(recorder, part) for part in side] for side in sides]
    found = None if normwise else _surveyed(recorder, method, sides)
    factors = _factors(recorder, recorder.words, sides)
    unseen = Survey.of_norms if normwise else Survey.assumed
    scheme, warning = choose(method, found or unseen(factors.length))
    backend = DeviceBackend(multiplier, method.unit)
    products = scheme.products * len(sides[0]) * len(sides[1])
    if scheme.moduli and backend.cuts_in_two(sides[0][0], sides[1][0], LARGEST_RESIDUE):
        products *= 2
    counts = products, scheme.slices, scheme.moduli or None
    basis = "norms" if normwise else "values" if found else "given" if method.count else "assumed"
    warning = warning if found or normwise else None
    figures = MethodFigures(method.name, method.unit.operands, *counts, basis, warning)
    recorder.runner.methods.append(figures)
    if figures.warning and recorder.runner.world.rank == 0:
        warnings.warn(figures.warning, AccuracyWarning, stacklevel=4)
    is_finite = recorder.runner.checks if found is None else found.is_finite
    totals = ozaki.multiply(backend, factors, scheme, is_finite)
    return [_packed(recorder, each, format) for each in totals]


def _floating(recorder: Recorder, variable: Variable) -> Variable:
    if isinstance(variable.format, FloatFormat):
        return variable
    return recorder.converted(variable, F32X2 if variable.format == INT32 else F32)


def _factors(recorder: Recorder, words: Words, sides: Sequence[Parts]) -> Factors:
    def number(variable: Variable) -> Wide:
        arrays = tuple(map(recorder.handle, words.of(variable)))
        return Wide(arrays[:-1], arrays[-1]) if words.holds_f64(variable) else Wide(arrays)

    return Factors.unpacked(*(list(map(number, side)) for side in sides))


def _surveyed(recorder: Recorder, method: Method, sides: Sequence[Parts]) -> Survey | None:
    """On the host, which costs the machine nothing. None if there are no values to look at."""
    if not recorder.runner.computes_values:
        return None
    if not recorder.has_values and method.count is None:
        raise WaferbenchError(
            f"{method.name} takes its count from the factors' values, which the body of a loop "
            f"does not have yet. Give {'slices' if method.name == OZAKI[0] else 'moduli'}=, or "
            "normwise=True."
        )
    if not recorder.has_values:
        return None
    aside = recorder.aside([part for side in sides for part in side])
    backend = DeviceBackend(Multiplier(aside), method.unit)
    return survey(backend, _factors(aside, recorder.words, sides))


def _packed(recorder: Recorder, total: Wide, format: FloatFormat) -> Variable:
    result = replace(recorder.variable(total.exponent), format=format)
    if not recorder.words.holds_f64(result):
        through = F32X2 if recorder.runner.family else F64
        return recorder.variable(wide.rounded_product(total, format.name, through.name))
    recorder.words.assign(result, map(recorder.variable, (*total.words, total.exponent)))
    return result
