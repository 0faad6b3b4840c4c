"""Element-wise operations on the planes of their operands: values, shadows and own values."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision.arrays import round_array
from precision.formats import F16, F32, F64, Arithmetic, Rounding
from precision.profiling.arrays.rules import MEASURE, STORE, Rule, compiled
from precision.profiling.arrays.session import Place, Session
from precision.simd.tallies import Measure
from waferio.errors import WaferbenchError

Values = NDArray[Any]
Stack = Sequence[Values]  # The planes of one array. Without shadows, its values alone.

NUMPY_TYPES = {Arithmetic(F32): (np.float32, np.complex64), Arithmetic(F16): (np.float16, None)}


def under_masks(
    places: Sequence[Place],
    shape: tuple[int, ...],
    where: Values | None,
    compute: Callable[[Place, Values | None], Stack],
) -> Stack:
    """Each place computes everywhere, and is counted and kept where its mask says."""
    remaining, parts = where, []
    for place in places[:-1] if math.prod(shape) > 1 else ():
        mask = _checked_mask(place.mask, shape)
        parts.append((mask, compute(place, mask if remaining is None else mask & remaining)))
        remaining = ~mask if remaining is None else remaining & ~mask
    result = compute(places[-1], remaining)
    for mask, chosen in reversed(parts):
        result = [np.where(mask, *pair) for pair in zip(chosen, result, strict=True)]
    return result


def fused(
    session: Session,
    place: Place,
    rule: Rule,
    operands: Sequence[Stack],
    guard: Values | None = None,
) -> Stack:
    """The operands are f64."""
    shape = operands[0][0].shape
    if any(each[0].shape != shape for each in operands):
        shape = np.broadcast_shapes(*(each[0].shape for each in operands))
    large = [each[0] for each in operands if each[0].size > 1]
    if guard is None and large and all(_is_by_columns(each, shape) for each in large):
        turned = fused(session, place, rule, [[plane.T for plane in each] for each in operands])
        return [each.T for each in turned]  # As NumPy keeps Fortran's order.
    kind = np.bool_ if rule.compares else np.float64
    results: list[Values] = [np.empty(shape, kind) for _ in operands[0]]
    inputs = [plane for each in operands for plane in each] + ([] if guard is None else [guard])
    _launch_anywhere(session, place, rule, shape, inputs, results, guard is not None)
    return results


def stored(session: Session, place: Place, stack: Stack) -> Stack:
    """Rounded to the place's storage format."""
    if place.storage == F64:
        return stack
    storing = place._replace(arithmetic=Arithmetic(place.storage, place.arithmetic.rounding))
    if stack[0].dtype.kind == "c":
        parts = (fused(session, storing, STORE, [_real_parts(stack, n)]) for n in range(2))
        return [_complex(*pair) for pair in zip(*parts, strict=True)]
    return fused(session, storing, STORE, [stack])


def general(
    session: Session,
    place: Place,
    ufunc: np.ufunc,
    operands: Sequence[Sequence[Any]],
    guard: Values | None,
) -> Stack:
    """Any other function: by NumPy in f32 or f16, or else in f64 and rounded once."""
    arithmetic, by_plane = place.arithmetic, list(zip(*operands, strict=True))
    with np.errstate(all="ignore"):
        results = [
            np.asarray(ufunc(*planes))
            if n == 1
            else _rounded_call(session, ufunc, planes, arithmetic)
            for n, planes in enumerate(by_plane)
        ]
    shape, parts = results[0].shape, 2 if results[0].dtype.kind == "c" else 1
    if not session.has_shadows:
        done = math.prod(shape) if guard is None else np.broadcast_to(guard, shape).sum()
        count(session, place, ufunc.__name__, done * parts, 1, 2)
        return results
    is_finite = np.logical_and.reduce(np.broadcast_arrays(*map(np.isfinite, by_plane[0])))
    measure(session, place, ufunc.__name__, 1, is_finite, results, guard)
    return results


def measure(
    session: Session,
    place: Place,
    name: str,
    flops: int,
    has_finite_operands: Any,
    results: Stack,
    guard: Values | None = None,
) -> None:
    """Tally the errors of results that were computed elsewhere."""
    stand_in = [np.where(has_finite_operands, 0, np.inf)] * len(results)  # For all the operands.
    named, guards = Rule(name, None, None, flops), [] if guard is None else [guard]
    for part in range(2 if results[0].dtype.kind == "c" else 1):
        inputs = stand_in + _real_parts(results, part) + guards
        _launch_anywhere(session, place, named, results[0].shape, inputs, [], guard is not None)


def count(
    session: Session, place: Place, name: str, elements: int, flops: int, words: float
) -> None:
    """For what NumPy itself has computed."""
    session.rows(place, name, flops, words)[0][0, Measure.COUNT] += elements
    session.launched()


def launch(
    session: Session,
    place: Place,
    rule: Rule,
    shape: Sequence[int],
    inputs: Sequence[Values],
    outputs: Sequence[Values],
    has_guard: bool = False,
) -> None:
    """On arrays as a `StridedKernel` takes them."""
    planes, spans = session.plane_count, tuple(x.shape[2] > 1 for x in inputs)
    kernel = compiled(
        rule if rule.function else MEASURE, place.arithmetic, spans, planes, has_guard
    )
    words = len(inputs) // planes + bool(outputs) if rule.flops else 0
    rows, tallies = session.rows(place, rule.name, rule.flops, words)
    if not has_guard:
        rows[0, Measure.COUNT] += shape[0] * shape[1] * shape[2]
    kernel(shape, (*inputs, *outputs), tallies, session.random_key(place.arithmetic))
    session.launched()


def _launch_anywhere(
    session: Session,
    place: Place,
    rule: Rule,
    shape: tuple[int, ...],
    inputs: Sequence[Values],
    outputs: Sequence[Values],
    has_guard: bool,
) -> None:
    """The outputs are contiguous. Inputs are copied only if their rows are not."""
    size = math.prod(shape)
    if not size:
        return
    if len(shape) > 3 or shape[-1:] == (1,):
        inputs = [x if x.size == 1 else np.broadcast_to(x, shape).copy() for x in inputs]
    if all(x.size == 1 or (x.size == size and x.flags.c_contiguous) for x in inputs):
        grid, arrays = (1, 1, size), [each.reshape(1, 1, -1) for each in (*inputs, *outputs)]
    else:
        grid = (1, 1, *shape)[-3:]  # type: ignore[assignment]
        arrays = [each[(None,) * (3 - each.ndim)] for each in (*inputs, *outputs)]
        arrays = [x if x.shape[2] == 1 or x.strides[2] == x.itemsize else x.copy() for x in arrays]
    launch(session, place, rule, grid, arrays[: len(inputs)], arrays[len(inputs) :], has_guard)


def _is_by_columns(array: Values, shape: tuple[int, ...]) -> bool:
    return array.shape == shape and array.flags.f_contiguous and not array.flags.c_contiguous


def _checked_mask(mask: Any, shape: tuple[int, ...]) -> Values:
    values = np.asarray(mask)
    pairs = zip(values.shape[::-1], shape[::-1], strict=False)
    broadcasts = values.ndim <= len(shape) and all(m in (1, n) for m, n in pairs)
    if values.dtype != np.bool_ or not broadcasts:
        raise WaferbenchError(
            f"A region's where= is {values.dtype} of shape {values.shape}, and an operation in "
            f"it has shape {shape}. Give a condition that broadcasts, or move the operation out."
        )
    return values


def _rounded_call(
    session: Session, ufunc: np.ufunc, operands: Sequence[Any], arithmetic: Arithmetic
) -> Values:
    if arithmetic.format == F64 and ufunc is np.multiply and not any(map(np.ndim, operands)):
        # NumPy fuses a product of complex arrays, and not one of scalars.
        return np.asarray(np.asarray(operands[0])[()] * np.asarray(operands[1])[()])
    if arithmetic.format == F64:
        return np.asarray(ufunc(*operands))
    if ufunc is np.nextafter:
        start, goal = (
            _rounded(np.asarray(x, float), Arithmetic(arithmetic.format), 0) for x in operands
        )
        up, down = (Arithmetic(arithmetic.format, mode) for mode in (Rounding.UP, Rounding.DOWN))
        step = np.asarray(np.nextafter(start, goal))
        return np.where(goal > start, _rounded(step, up, 0), _rounded(step, down, 0))
    real, complex_type = NUMPY_TYPES.get(arithmetic, (None, None))
    narrow, nearest = [], Arithmetic(arithmetic.format)
    for each in operands:
        kind = np.result_type(each).kind
        own_type = {"f": real, "c": complex_type}.get(kind)
        if own_type is not None:
            narrow.append(np.asarray(each, own_type))
        else:
            narrow.append(_rounded(np.asarray(each), nearest, 0) if kind in "fc" else each)
    return _rounded(np.asarray(ufunc(*narrow)), arithmetic, session.random_key(arithmetic))


def _rounded(values: Values, arithmetic: Arithmetic, key: int) -> Values:
    if values.dtype.kind == "c":
        return _complex(
            round_array(values.real, arithmetic, key), round_array(values.imag, arithmetic, key + 1)
        )
    return round_array(values, arithmetic, key)


def _real_parts(stack: Stack, part: int) -> list[Values]:
    return [np.asarray(each.imag if part else each.real, np.float64) for each in stack]


def _complex(real: Values, imaginary: Values) -> Values:
    whole = real.astype(np.complex128)
    whole.imag = imaginary
    return whole
