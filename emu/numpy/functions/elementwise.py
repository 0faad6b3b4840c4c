"""Ufuncs and their relatives, with NumPy's own rules for promotion."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from emu.numpy.dispatch import implements
from emu.numpy.functions.creation import as_array, assign
from emu.numpy.geometry import Shape
from emu.numpy.recording import Recording
from emu.numpy.translation.formulas import BY_KIND
from emu.numpy.views import DType, UnsupportedError, View, as_kind, as_number, result
from precision.formats import float_format

_WEAK = (int, float, complex)
_MOST_FIXED_POWER = 8
_CONDITION = np.dtype(bool)


def as_operand(value: Any) -> Any:
    is_plain = isinstance(value, (View, np.generic)) or type(value) in _WEAK
    return value if is_plain else np.bool_(value) if type(value) is bool else as_array(value)


def apply(
    ufunc: np.ufunc,
    *inputs: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    operands = list(inputs[: ufunc.nin])
    kinds: list[Any] = []
    for place, operand in enumerate(operands):
        if type(operand) in _WEAK:
            kinds.append(type(operand))
        else:
            operand = operands[place] = (
                operand if isinstance(operand, View) else as_operand(operand)
            )
            kinds.append(operand.dtype)
    dtypes, own = _loop(ufunc, tuple(kinds), None if dtype is None else np.dtype(dtype))
    exponent = operands[-1]
    if ufunc is np.power and _is_fixed_power(exponent, own):
        base = as_array(operands[0])
        values = result("power", (base,), base.shape, own, np.asarray(exponent).item())
    else:
        values = _pointwise(ufunc.__name__, operands, dtypes, own)
    out = inputs[-1] if len(inputs) > len(operands) else out
    return values if out is None else delivered(values, out, where, casting)


def delivered(values: Any, out: Any, where: Any = True, casting: Any = "same_kind") -> Any:
    """A result, in the array `out` if one is given."""
    (target,) = out if type(out) is tuple else (out,)
    if target is None:
        return values
    if values.dtype != target.dtype and not np.can_cast(values.dtype, target.dtype, casting):
        raise TypeError(casting)
    if values.ndim > target.ndim:
        raise ValueError("out has too few axes")
    assign(target, values if where is True else choose(where, values, target))
    return target


@lru_cache(maxsize=4096)
def _loop(
    ufunc: np.ufunc, kinds: tuple[Any, ...], dtype: DType | None
) -> tuple[tuple[DType, ...], DType]:
    """The dtypes that the operands are cast to, and the result's."""
    name = ufunc.__name__
    wanted: dict[str, Any] = {"signature": (*[None] * ufunc.nin, dtype)} if dtype else {}
    *dtypes, own = ufunc.resolve_dtypes((*kinds, None), **wanted)
    if name.startswith("logical"):
        dtypes = [_CONDITION] * ufunc.nin
    if own.kind == "c" and name in ("add", "subtract", "multiply", "divide"):
        for n, kind in enumerate(kinds):  # A real operand needs no imaginary part.
            is_kept = np.dtype(kind).kind != "c" and (name, n) != ("divide", 0)
            dtypes[n] = np.finfo(own).dtype if is_kept else own
        dtypes[0] = dtypes[0] if own in dtypes else own
    is_wide = any(x.kind == "u" and x.itemsize >= 4 for x in dtypes)
    is_fixed = name == "power" and own.kind in "iu"  # Only its fixed exponents have a formula.
    if is_wide or not (is_fixed or name in BY_KIND.get(np.result_type(*dtypes).kind, ())):
        raise UnsupportedError(f"dtype {dtypes[0]}")
    return tuple(dtypes), own


def _is_fixed_power(exponent: Any, dtype: DType) -> bool:
    is_number = isinstance(exponent, int | float | np.integer | np.floating)
    if dtype.kind in "iu":
        if not (is_number and 0 < exponent < 32):
            raise UnsupportedError("such a power of integers")
        return True
    unit = 0.5 if dtype.kind == "f" else 1
    return is_number and 0 < abs(exponent) <= _MOST_FIXED_POWER and exponent % unit == 0


def _pointwise(name: str, operands: list[Any], dtypes: tuple[DType, ...], dtype: DType) -> Any:
    shape: Shape = ()
    for place, operand in enumerate(operands):
        if not isinstance(operand, View):
            operands[place] = as_number(operand, dtypes[place])
        elif (own := operand.shape) != shape and own:
            shape = _broadcast(shape, own) if shape else own
    return result("pointwise", operands, shape, dtype, name, dtypes)


_broadcast = lru_cache(maxsize=1024)(np.broadcast_shapes)

for _name in {name for formulas in BY_KIND.values() for name in formulas} - {"where"}:
    implements(getattr(np, _name))(partial(apply, getattr(np, _name)))


@implements(np.where)
def choose(condition: Any, *choices: Any) -> Any:
    if not choices:
        raise UnsupportedError("a result whose shape depends on values")
    operands = list(map(as_operand, (condition, *choices)))
    dtype = np.result_type(*(getattr(own, "dtype", own) for own in operands[1:]))
    return as_kind(_pointwise("where", operands, (_CONDITION, dtype, dtype), dtype), False)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = choose(condition, choice, default)
    return default


@implements(np.clip)
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = +as_array(a) if low is None else apply(np.maximum, a, low)
    return delivered(raised if high is None else apply(np.minimum, raised, high), out)


@implements(np.divmod)
def divide_with_remainder(a: Any, b: Any) -> tuple[Any, Any]:
    return apply(np.floor_divide, a, b), apply(np.remainder, a, b)


@implements(np.round, np.around)
def around(a: Any, decimals: int = 0, out: Any = None) -> Any:
    if a.dtype.kind in "iu" and decimals >= 0:
        return delivered(+a, out)
    if a.dtype.kind != "f":
        raise UnsupportedError(f"dtype {a.dtype}")
    scale = 10.0 ** abs(decimals)
    if decimals:
        return delivered(
            np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale, out
        )
    return delivered(np.rint(a), out)


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    radians = np.arctan2(z.imag, z.real)
    return np.degrees(radians) if deg else radians


@implements(np.sinc)
def sinc(x: Any) -> Any:
    phase = np.pi * choose(x == 0, 1e-20, x)
    return choose(x == 0, 1.0, np.sin(phase) / phase)


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        raise UnsupportedError(f"dtype {x.dtype}")
    most = float_format(Recording.active().translator.fields.format_of(x.dtype)).largest
    ends = [most if posinf is None else posinf, -most if neginf is None else neginf]
    return select([x != x, x == np.inf, x == -np.inf], [nan, *ends], x)


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = as_array(a), as_array(b) * 1.0
    is_close = ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return is_close | (np.isnan(a) & np.isnan(b)) if equal_nan else is_close


@implements(np.allclose)
def allclose(*arguments: Any, **keywords: Any) -> Any:
    return bool(isclose(*arguments, **keywords).all())


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and bool(apply(np.equal, a1, a2).all())


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    total = np.zeros_like(as_array(x))
    for coefficient in p:
        total = total * x + coefficient
    return total
