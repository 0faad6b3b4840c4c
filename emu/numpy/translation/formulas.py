"""NumPy's ufuncs at one point of a kernel, for each kind of operand."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import emu
from emu import Complex, Value, where

_IS_LIBRARY = True  # A kernel's operations get the lines of the callers of this module.

Formulas = dict[str, Callable[..., Any]]

_LN2, _LN10 = math.log(2), math.log(10)
_TERMS = {"f64": 11, "f32x2": 10}  # Of the arctangent's series, for |x| < tan(pi / 16).
_FEW_TERMS = 5


def choose(condition: Value, chosen: Any, otherwise: Any) -> Any:
    if isinstance(chosen, Complex):
        return Complex(*(where(condition, *pair) for pair in zip(chosen, otherwise, strict=True)))
    return where(condition, chosen, otherwise)


def convert(x: Any, format: str, is_complex: bool) -> Any:
    if format == "bool":
        return (x.real != 0) | (x.imag != 0) if isinstance(x, Complex) else x != 0
    real, imag = x if isinstance(x, Complex) else (x, 0.0)
    if is_complex:
        return Complex(emu.cast(real, format), emu.cast(imag, format))
    return emu.cast(real, format)


def wrap(x: Value, bits: int, is_signed: bool) -> Value:
    """An int32 as an integer of fewer bits holds it."""
    return (x << 32 - bits) >> 32 - bits if is_signed else x & (1 << bits) - 1


def fixed_power(x: Any, exponent: float) -> Any:
    """For a whole exponent, or for floats one that is half of a whole number."""
    if exponent < 0:
        return 1.0 / fixed_power(x, -exponent)
    if exponent % 1:
        return emu.sqrt(x) if exponent < 1 else fixed_power(x, exponent - 0.5) * emu.sqrt(x)
    if exponent == 1:
        return x
    root = fixed_power(x, exponent // 2)
    square = _complex_square(root) if isinstance(root, Complex) else root * root
    return square * x if exponent % 2 else square


def _is_negative(x: Value) -> Value:
    return (x < 0) | ((x == 0) & (1 / x < 0))


def _with_sign(x: Value, sign: Value) -> Value:
    return where(_is_negative(sign), -abs(x), abs(x))


def _truncate(x: Value) -> Value:
    return where(x < 0, -emu.floor(-x), emu.floor(x))


def _round_to_even(x: Value) -> Value:
    low = emu.floor(x)
    rest, is_odd = x - low, emu.floor(low * 0.5) * 2 != low
    return where((rest > 0.5) | ((rest == 0.5) & is_odd), low + 1, low)


def _truncated_rest(a: Value, b: Value) -> Value:
    """Exact while the quotient is. One that was rounded up to a whole number is put right."""
    rest = emu.fma(-emu.floor(abs(a) / abs(b)), abs(b), abs(a))
    rest = where(abs(a) < abs(b), abs(a), where(rest < 0, rest + abs(b), rest))
    return where(a < 0, -rest, rest)


def _remainder(a: Value, b: Value) -> Value:
    rest = _truncated_rest(a, b)
    return where((rest != 0) & ((rest < 0) ^ (b < 0)), rest + b, rest)


def _floor_divide(a: Value, b: Value) -> Value:
    return where(b == 0, a / b, emu.floor((a - _remainder(a, b)) / b + 0.5))


def _small_arctan(x: Any) -> Any:
    """For |x| <= 1. Halving the angle twice leaves a short series."""
    for _ in range(2):
        x = x / (1 + emu.sqrt(1 + x * x))
    count = _TERMS.get(x.node.format.name, _FEW_TERMS)
    *lower, highest = ((-1) ** n * 4 / (2 * n + 1) for n in range(count))
    square = x * x
    return x * reduce(lambda total, term: total * square + term, reversed(lower), highest)


def _arctan2(y: Value, x: Value) -> Value:
    small, large = emu.minimum(abs(x), abs(y)), emu.maximum(abs(x), abs(y))
    ratio = where(large == 0, 0.0, where(small == large, 1.0, small / large))
    angle = _small_arctan(ratio)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return _with_sign(where(_is_negative(x), math.pi - angle, angle), y)


def _arctan(x: Value) -> Value:
    is_steep = abs(x) > 1
    angle = _small_arctan(where(is_steep, 1 / x, x))
    return where(is_steep, _with_sign(math.pi / 2 - abs(angle), x), angle)


def _log1p(x: Value) -> Value:
    """Kahan's form, in which the rounding of 1 + x cancels."""
    total = 1 + x
    return where((total == 1) | (x == math.inf), x, emu.log(total) * (x / (total - 1)))


def _expm1(x: Value) -> Value:
    half = emu.tanh(0.5 * x)
    return where(abs(x) < 0.5, 2 * half / (1 - half), emu.exp(x) - 1)


def _sinh(x: Value) -> Value:
    grown = _expm1(abs(x))
    return _with_sign(0.5 * (grown + 1 / (1 + 1 / grown)), x)


def _cosh(x: Value) -> Value:
    grown = emu.exp(abs(x))
    return 0.5 * grown + 0.5 / grown


def _arcsinh(x: Value) -> Value:
    size = abs(x)
    return _with_sign(_log1p(size + size / (1 / size + _hypot(1 / size, size / size))), x)


def _hypot(a: Value, b: Value) -> Value:
    small, large = emu.minimum(abs(a), abs(b)), emu.maximum(abs(a), abs(b))
    ratio = where(small == large, 1.0, small / large)
    return large * emu.sqrt(1 + ratio * ratio)


def _is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def _sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, x))


def _complex_square(z: Complex) -> Complex:
    mixed = z.real * z.imag
    return Complex(z.real * z.real - z.imag * z.imag, mixed + mixed)


def _complex_quotient(a: Complex, b: Any) -> Any:
    """Smith's method, as in NumPy."""
    if not isinstance(b, Complex):
        return a * (1 / b)
    is_flat = abs(b.real) >= abs(b.imag)
    large, small = where(is_flat, b.real, b.imag), where(is_flat, b.imag, b.real)
    first, second = where(is_flat, a.real, a.imag), where(is_flat, a.imag, a.real)
    ratio = small / large
    scale, imag = 1 / (large + small * ratio), second - first * ratio
    return Complex((first + second * ratio) * scale, where(is_flat, imag, -imag) * scale)


def _complex_exp(z: Complex) -> Complex:
    size = emu.exp(z.real)
    return Complex(size * emu.cos(z.imag), size * emu.sin(z.imag))


def _complex_log(z: Complex) -> Complex:
    return Complex(emu.log(_hypot(*z)), _arctan2(z.imag, z.real))


def _complex_sqrt(z: Complex) -> Complex:
    large = emu.sqrt(0.5 * (_hypot(*z) + abs(z.real)))
    small = where(large == 0, 0.0, 0.5 * abs(z.imag) / large)
    is_right = z.real >= 0
    return Complex(where(is_right, large, small), _with_sign(where(is_right, small, large), z.imag))


def _complex_equal(a: Complex, b: Complex) -> Any:
    return (a.real == b.real) & (a.imag == b.imag)


_ANY_NUMBERS: Formulas = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "positive": lambda x: x,
    "where": choose,
}
_REALS: Formulas = _ANY_NUMBERS | {
    "absolute": abs,
    "square": lambda x: x * x,
    "conjugate": lambda x: x,
    "sign": _sign,
    "minimum": emu.minimum,
    "maximum": emu.maximum,
    "fmin": lambda a, b: where((b < a) | (a != a), b, a),
    "fmax": lambda a, b: where((b > a) | (a != a), b, a),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "isnan": lambda x: x != x,
}
_FLOATS: Formulas = _REALS | {
    "divide": operator.truediv,
    "reciprocal": lambda x: 1 / x,
    "power": operator.pow,
    "float_power": operator.pow,
    "remainder": _remainder,
    "fmod": _truncated_rest,
    "floor_divide": _floor_divide,
    "fabs": abs,
    "sqrt": emu.sqrt,
    "cbrt": lambda x: _with_sign(abs(x) ** (1 / 3), x),
    "hypot": _hypot,
    "floor": emu.floor,
    "ceil": lambda x: -emu.floor(-x),
    "trunc": _truncate,
    "rint": _round_to_even,
    "copysign": _with_sign,
    "signbit": _is_negative,
    "heaviside": lambda x, middle: where(x == 0, middle, emu.maximum(_sign(x), 0)),
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": _is_finite,
    "exp": emu.exp,
    "exp2": lambda x: 2.0**x,
    "expm1": _expm1,
    "log": emu.log,
    "log2": lambda x: emu.log(x) / _LN2,
    "log10": lambda x: emu.log(x) / _LN10,
    "log1p": _log1p,
    "logaddexp": lambda a, b: emu.maximum(a, b) + _log1p(emu.exp(where(a == b, 0, -abs(a - b)))),
    "sin": emu.sin,
    "cos": emu.cos,
    "tan": lambda x: emu.sin(x) / emu.cos(x),
    "arctan": _arctan,
    "arctan2": _arctan2,
    "arcsin": lambda x: _arctan2(x, emu.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: _arctan2(emu.sqrt((1 - x) * (1 + x)), x),
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": emu.tanh,
    "arcsinh": lambda x: where((x == 0) | ~_is_finite(x), x, _arcsinh(x)),
    "arccosh": lambda x: _log1p((x - 1) + emu.sqrt(x - 1) * emu.sqrt(x + 1)),
    "arctanh": lambda x: 0.5 * (_log1p(x) - _log1p(-x)),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
}
_BITS: Formulas = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
}
_INTEGERS: Formulas = (
    _REALS
    | _BITS
    | dict.fromkeys(("floor", "ceil", "trunc"), lambda x: x)
    | {
        "floor_divide": lambda a, b: where(b == 0, 0, a // b),
        "remainder": lambda a, b: where(b == 0, 0, a % b),
        "left_shift": operator.lshift,
        "right_shift": operator.rshift,
        "isinf": lambda x: x != x,
        "isfinite": lambda x: x == x,
    }
)
_CONDITIONS: Formulas = (
    _BITS
    | dict.fromkeys(("add", "maximum", "logical_or"), operator.or_)
    | dict.fromkeys(("multiply", "minimum", "logical_and"), operator.and_)
    | dict.fromkeys(("not_equal", "logical_xor"), operator.xor)
    | {
        "logical_not": operator.invert,
        "equal": lambda a, b: ~(a ^ b),
        "less": lambda a, b: ~a & b,
        "greater": lambda a, b: a & ~b,
        "less_equal": lambda a, b: ~a | b,
        "greater_equal": lambda a, b: a | ~b,
        "absolute": lambda x: x,
        "where": choose,
    }
)
_COMPLEX: Formulas = _ANY_NUMBERS | {
    "divide": _complex_quotient,
    "square": _complex_square,
    "absolute": lambda z: _hypot(*z),
    "conjugate": Complex.conjugate,
    "exp": _complex_exp,
    "log": _complex_log,
    "sqrt": _complex_sqrt,
    "power": lambda a, b: _complex_exp(b * _complex_log(a)),
    "equal": _complex_equal,
    "not_equal": lambda a, b: ~_complex_equal(a, b),
    "isnan": lambda z: (z.real != z.real) | (z.imag != z.imag),
    "isinf": lambda z: (abs(z.real) == math.inf) | (abs(z.imag) == math.inf),
    "isfinite": lambda z: _is_finite(z.real) & _is_finite(z.imag),
}

# By the `kind` of the operands' common dtype, and then by NumPy's name.
BY_KIND = {"f": _FLOATS, "i": _INTEGERS, "u": _INTEGERS, "b": _CONDITIONS, "c": _COMPLEX}
