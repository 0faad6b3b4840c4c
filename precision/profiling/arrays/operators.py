"""Ufuncs, indexing and assignment on followed arrays."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from precision.formats import F64, FloatFormat
from precision.profiling.arrays import accumulations, elementwise
from precision.profiling.arrays.elementwise import Stack, Values
from precision.profiling.arrays.planes import part_of
from precision.profiling.arrays.probes import disturbed
from precision.profiling.arrays.routines.sparse import is_sparse
from precision.profiling.arrays.rules import RULES
from precision.profiling.arrays.session import Place, Session
from precision.profiling.arrays.tracked import (
    FLOAT64,
    Followed,
    Scalar,
    Tracked,
    holds_floats,
    mapped,
    plain,
    type_of,
)
from precision.regions import open_regions

_HARMLESS = {"dtype", "casting", "order", "subok"}  # If the type is the one that NumPy would take.
_BASIC = (int, np.integer, slice, type(None), type(...))


class Operators:
    """A method that returns NotImplemented leaves the call to NumPy."""

    def __init__(self, session: Session) -> None:
        self._session, self._planes = session, session.planes

    def elementwise(
        self,
        ufunc: np.ufunc,
        inputs: Sequence[Any],
        out: Any = None,
        where: Any = True,
        **others: Any,
    ) -> Any:
        inputs = [np.asarray(each) if isinstance(each, list | tuple) else each for each in inputs]
        kinds = [type(x) if type(x) in (int, float, complex) else type_of(x) for x in inputs]
        if others.keys() - _HARMLESS or ufunc.nout > 1 or ufunc.signature:
            return NotImplemented
        *given, kind = ufunc.resolve_dtypes((*kinds, None))
        is_fused = ufunc in RULES and given[0].kind == "f"
        if not (is_fused or kind.kind in "fc") or np.dtype(others.get("dtype") or kind) != kind:
            return NotImplemented
        session, places = self._session, self._session.places()
        line, guard = places[0].line, None if where is True else np.asarray(plain(where))
        if is_fused:
            stacks = [self.stack(x, line, own) for x, own in zip(inputs, given, strict=True)]
        else:
            is_f64 = all(each.arithmetic.format == F64 for each in places)
            stacks = [self._loose_stack(each, line, is_f64) for each in inputs]

        def compute(place: Place, mask: Values | None) -> Stack:
            if is_fused:
                return elementwise.fused(session, place, RULES[ufunc], stacks, mask)
            return elementwise.general(session, place, ufunc, stacks, mask)

        if len(places) == 1 and guard is None:
            result = compute(places[0], None)
        else:
            shape = np.broadcast_shapes(*(np.shape(each[0]) for each in stacks))
            result = elementwise.under_masks(places, shape, guard, compute)
        format = places[-1].arithmetic.format
        self.count_conversions(inputs, places[-1])
        return self.delivered(result, kind, places[-1], format, out, guard)

    def reduce(
        self,
        ufunc: np.ufunc,
        array: Any,
        axis: Any = 0,
        keepdims: bool = False,
        out: Any = None,
        **others: Any,
    ) -> Any:
        if not _can_accumulate(ufunc, array, others):
            return NotImplemented
        place = self._session.places()[-1]
        axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
        terms, rule = self.stack(array, place.line), accumulations.step_of(ufunc)
        result = accumulations.reduced(self._session, place, rule, terms, axes)
        by_numpy = partial(ufunc.reduce, axis=axes, keepdims=keepdims)
        return self._beside_numpy(result, by_numpy, [array], place, out)

    def accumulate(
        self, ufunc: np.ufunc, array: Any, axis: int = 0, out: Any = None, **others: Any
    ) -> Any:
        if not _can_accumulate(ufunc, array, others):
            return NotImplemented
        place, axis = self._session.places()[-1], normalize_axis_index(axis, array.ndim)
        terms, rule = self.stack(array, place.line), accumulations.step_of(ufunc)
        result = accumulations.accumulated(self._session, place, rule, terms, axis)
        return self._beside_numpy(result, partial(ufunc.accumulate, axis=axis), [array], place, out)

    def matmul(self, left: Any, right: Any, out: Any = None, **others: Any) -> Any:
        left, right = np.asanyarray(left), np.asanyarray(right)
        has_terms = left.ndim and right.ndim and left.size and right.size
        if others or np.result_type(left.dtype, right.dtype).kind != "f" or not has_terms:
            return NotImplemented
        if left.shape[-1] != right.shape[-2:][0]:
            return NotImplemented
        place = self._session.places()[-1]
        stacks = (self.stack(each, place.line) for each in (left, right))
        result = accumulations.multiplied(self._session, place, *stacks)
        return self._beside_numpy(result, np.matmul, [left, right], place, out)

    def get(self, array: Values, key: Any) -> Any:
        index = self._index(key)
        value = array[index]
        if isinstance(value, np.ndarray) and value.base is not None and _is_basic(index):
            return value.view(Tracked)
        if not self._session.has_shadows:
            return self.paired(value, value)
        return self.paired(value, self._planes.shadow(array)[index])

    def set(self, array: Values, key: Any, source: Any) -> None:
        index, session = self._index(key), self._session
        if array.dtype.kind not in "fc":
            array[index] = plain(source)
            if session.has_shadows and array.dtype.kind == "b":
                self._planes.shadow(array)[index] = self.shadows(source)
            return
        target = _view(array, index) if _is_basic(index) else None
        if target is not None and isinstance(source, np.ndarray) and _is_same(target, source):
            return  # It is the end of `array[key] += ...`.
        place = session.places()[-1]
        stack = self.stack(source, place.line)
        if not (isinstance(source, Followed) and source.is_fresh and source.held == place.storage):
            stack = elementwise.stored(session, place, stack)
        array[index] = stack[0]
        if session.has_shadows:
            self._planes.shadow(array)[index] = stack[1]
            is_whole = target is not None and target.shape == stack[2].shape
            is_own = is_whole and not np.may_share_memory(stack[2], self._planes.shadow(array))
            # An own plane is never written again, unless it is a shadow standing in for one.
            own = stack[2].copy() if is_own and stack[2] is stack[1] else stack[2]
            self._planes.written(
                array if target is None else target, place.line, own if is_own else None
            )

    def stored(self, value: Any) -> Any:
        """A fresh result, as it is given a name."""
        if not (isinstance(value, Followed) and value.is_fresh):
            return value
        if value.held is self._session.fixed_storage and not open_regions():
            value.is_fresh = False
            return value
        place = self._session.places()[-1]
        value = value if value.held == place.storage else self.in_storage(value, place)
        value.is_fresh = False
        return value

    def in_storage(self, value: Any, place: Place) -> Any:
        stack = elementwise.stored(self._session, place, self.stack(value, place.line))
        if isinstance(value, np.ndarray) and not value.ndim:  # It stays an array.
            return self.paired(stack[0].astype(value.dtype), stack[min(1, len(stack) - 1)])
        return self.delivered(stack, type_of(value), place, place.storage)

    def stack(self, value: Any, line: object, through: np.dtype[Any] = FLOAT64) -> Stack:
        """In f64 or complex128. NumPy would first convert a constant to the type `through`."""
        planes: Sequence[Any]
        if type(value) is Scalar:
            planes = value.planes(line)
        elif isinstance(value, np.ndarray):
            array = value.view(np.ndarray)
            planes = [array]
            if self._session.has_shadows:
                shadow, own = self._planes.shadow(array), self._planes.own(array, line)
                planes = array, shadow, shadow if own is None else own
        elif isinstance(value, list | tuple):
            shadow = self.shadows(value)
            planes = plain(value), shadow, shadow
        else:
            planes = [value if through.itemsize >= 8 else np.asarray(value, through)] * 3
        first = np.asarray(planes[0])
        kind = np.complex128 if first.dtype.kind == "c" else np.float64
        return [
            np.asarray(each, kind) for each in (planes if self._session.has_shadows else [first])
        ]

    def delivered(
        self,
        stack: Stack,
        kind: np.dtype[Any],
        place: Place,
        format: FloatFormat,
        out: Any = None,
        where: Values | None = None,
    ) -> Any:
        value, *others = stack
        value = value.astype(kind, copy=False)
        if self._session.is_noisy(format):
            value = disturbed(value, self._session.probe.noise, self._session.rng)
        shadow = others[0] if others else value
        result = self.paired(value, shadow) if value.ndim else self.paired(value[()], shadow[()])
        if isinstance(result, Followed) and kind.kind != "b":
            result.held, result.is_fresh = format, True
            if isinstance(result, Scalar) and others:
                result.own, result.line = float(others[1]), place.line
            elif others:
                self._planes.written(result.view(np.ndarray), place.line, others[1])  # type: ignore[attr-defined]
        return result if out is None else self._into(out, result, kind, where)

    def paired(self, value: Any, shadow: Any) -> Any:
        """A result of NumPy's, followed from here on. `shadow` is its like, or else itself."""
        if type(value) is np.ndarray:
            if self._session.has_shadows and shadow is not value:
                is_alike = value.shape == np.shape(shadow)
                is_exact = value.dtype.kind not in "fcb"
                if not is_alike or (is_exact and not np.array_equal(value, shadow)):
                    self._session.partings += 1
                if is_alike:
                    self._planes.pair(value, np.asarray(shadow))
            return value.view(Tracked)
        if is_sparse(value) and shadow is not value:
            self._planes.pair_sparse(value, shadow)
        if isinstance(value, float | np.floating):
            return Scalar.of(value, shadow)
        if isinstance(value, np.complexfloating):  # Only an array has room for its shadow.
            return self.paired(np.array(value), np.array(shadow))
        if isinstance(value, int | complex | np.integer | np.bool_):
            self._session.partings += bool(value != shadow)
        return value

    def shadows(self, value: Any) -> Any:
        def shadow(each: Any) -> Any:
            if type(each) is Scalar:
                return np.float64(each.shadow)
            if is_sparse(each):
                return self._planes.sparse_shadow(each)
            is_followed = type(each) in (Tracked, np.ndarray)
            return self._planes.shadow(each.view(np.ndarray)) if is_followed else each

        return mapped(shadow, value) if self._session.has_shadows else plain(value)

    def _into(self, out: Any, result: Any, kind: np.dtype[Any], where: Values | None) -> Any:
        (target,) = out
        if not np.can_cast(kind, target.dtype, "same_kind"):
            raise TypeError(f"Cannot cast a ufunc's output from {kind} to {target.dtype}")
        mask = None if where is None else np.broadcast_to(where, target.shape)
        source = result if mask is None else np.broadcast_to(result, target.shape)[mask]
        self.set(target.view(np.ndarray), ... if mask is None else mask, source)
        return target

    def count_conversions(self, inputs: Sequence[Any], place: Place) -> None:
        format = place.arithmetic.format
        for each in inputs:
            if isinstance(each, Followed) and each.held not in (None, format):
                size, words = np.size(plain(each)), 1 + each.held.bits / format.bits
                elementwise.count(self._session, place, "conversion", size, 0, words)

    def _loose_stack(self, value: Any, line: object, keeps_type: bool) -> Sequence[Any]:
        """Python's numbers and NumPy's integers keep their types."""
        if isinstance(value, Followed | np.ndarray) and holds_floats(value):
            stack = self.stack(value, line)
            return [plain(value), *stack[1:]] if keeps_type else stack
        planes = [plain(value), self.shadows(value), plain(value)]
        return planes[: self._session.plane_count]

    def _index(self, key: Any) -> Any:
        """Both planes take the same elements, which the values choose."""
        if type(key) in _BASIC:
            return key
        index = plain(key)
        if index is not key and self._session.has_shadows:
            sides = (each if type(key) is tuple else (each,) for each in (index, self.shadows(key)))
            pairs = (pair for pair in zip(*sides, strict=True) if isinstance(pair[0], np.ndarray))
            self._session.partings += not all(np.array_equal(*pair) for pair in pairs)
        return index

    def _beside_numpy(
        self, result: Stack, by_numpy: Any, operands: list[Any], place: Place, out: Any
    ) -> Any:
        """The order of a sum matters, so whatever is in f64 is NumPy's own."""
        with np.errstate(all="ignore"):
            value = np.asarray(by_numpy(*plain(operands)))
            planes = [value]
            if self._session.has_shadows:
                planes.append(np.asarray(by_numpy(*self.shadows(operands))))
        if place.arithmetic.format == F64:
            planes += planes[1:]
        else:
            planes[0] = result[0].reshape(value.shape)
            planes += [each.reshape(value.shape) for each in result[2:]]
        return self.delivered(planes, value.dtype, place, place.arithmetic.format, out)


def _can_accumulate(ufunc: np.ufunc, array: Any, others: dict[str, Any]) -> bool:
    has_terms = isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.size > 1
    return (
        ufunc in (np.add, np.multiply)
        and has_terms
        and others.get("where", True) is True
        and others.get("dtype") in (None, float, np.float64)
        and others.get("initial", np._NoValue) is np._NoValue
    )


def _is_basic(index: Any) -> bool:
    parts = index if type(index) is tuple else (index,)
    return all(isinstance(each, _BASIC) and not isinstance(each, bool) for each in parts)


def _view(array: Values, index: Any) -> Values:
    """Of a single element too."""
    parts = index if type(index) is tuple else (index,)
    return array[parts if ... in parts else (*parts, ...)]


def _is_same(a: Values, b: Values) -> bool:
    return a.dtype == b.dtype and part_of(a) == part_of(b)
