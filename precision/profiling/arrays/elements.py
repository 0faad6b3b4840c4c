"""A short way through loops over single elements: reading, computing and assigning f64 scalars.

`Operators` is its reference, and takes all that this leaves.
"""

import sys
from collections.abc import Callable
from math import inf, isfinite, isnan
from struct import Struct
from typing import Any

import numpy as np

from precision.formats import F64, Arithmetic, Rounding
from precision.kernel.strided import address_of
from precision.profiling.arrays.elementwise import NUMPY_TYPES
from precision.profiling.arrays.operators import Operators
from precision.profiling.arrays.rules import MEASURE, RULES, STORE, Rule, compiled, function_rule
from precision.profiling.arrays.session import Place, Session
from precision.profiling.arrays.tracked import FLOAT64, Followed, Scalar, Tracked
from precision.regions import open_regions

NUMBERS = frozenset({Scalar, float, int, np.float64})

_INDICES = frozenset({int, np.int64, np.int32})
_BASIC = _INDICES | {slice}
_RESULTS = 6  # The first word of the memory after the operands' planes.
_get, _set = np.ndarray.__getitem__, np.ndarray.__setitem__
_one, _two, _three, _six = (Struct(f"{count}d") for count in (1, 2, 3, 6))


class _Plan:
    """One operation of the source in one arithmetic, bound to the memory of the operands."""

    __slots__ = (
        "counts",
        "format",
        "is_random",
        "line",
        "noise",
        "place",
        "run",
        "storage",
        "words",
    )

    def __init__(self, session: Session, place: Place, rule: Rule, memory: int) -> None:
        self.place, self.line, self.storage = place, place.line, place.storage
        if rule is STORE:
            place = place._replace(arithmetic=Arithmetic(place.storage, place.arithmetic.rounding))
        self.format, planes = place.arithmetic.format, session.plane_count
        self.is_random = place.arithmetic.rounding is Rounding.STOCHASTIC
        self.noise = session.probe.noise if session.is_noisy(self.format) else 0.0
        rows, tallies = session.rows(place, rule.name, rule.flops, (rule.arity + 1) * rule.flops)
        self.counts = rows[0].data
        if rule.function is not None:
            self.words, self.run = _bound(rule, place.arithmetic, planes, memory, tallies)
        elif session.has_shadows:
            self.words, self.run = _bound(MEASURE, place.arithmetic, planes, memory, tallies)


def _bound(
    rule: Rule, arithmetic: Arithmetic, planes: int, memory: int, tallies: int
) -> tuple[Any, Callable[[], object]]:
    inputs = planes * (rule.arity if rule.function else 2)
    slots = [*range(inputs), *range(_RESULTS, _RESULTS + planes * bool(rule.function))]
    kernel = compiled(rule, arithmetic, (False,) * inputs, planes, False)
    return kernel.on_one_point([memory + 8 * slot for slot in slots], tallies)


class Elements:
    """A method that returns None leaves the operation to `Operators`."""

    def __init__(self, session: Session, operators: Operators) -> None:
        self._session, self._operators, self._planes = session, operators, session.planes
        self._has_shadows = session.has_shadows
        self._array = np.zeros(_RESULTS + 3)
        self._memory, self._address = self._array.data.cast("B"), address_of(self._array)
        self._plans: dict[object, _Plan] = {}
        self._roundings: dict[int, tuple[Any, Any]] = {}

    def operate(self, site: object, rule: Rule, left: Any, right: Any) -> Any:
        """Apply a rule to two NUMBERS. A rule of one operand is given that one twice."""
        plan = self._plans.get(site)
        if plan is None or open_regions():
            plan = self._plan(site, rule)
        line, format, memory = plan.line, plan.format, self._memory
        is_converted = False
        if type(left) is Scalar:
            if left.kind is not FLOAT64:
                return None
            a_shadow, is_converted = left.shadow, left.held is not format and left.held is not None
            a_own = left.own if left.line == line else a_shadow
        else:
            a_shadow = a_own = left
        if type(right) is Scalar:
            if right.kind is not FLOAT64:
                return None
            b_shadow = right.shadow
            b_own = right.own if right.line == line else b_shadow
            is_converted |= right.held is not format and right.held is not None
        else:
            b_shadow = b_own = right
        if self._has_shadows:
            _six.pack_into(memory, 0, left, a_shadow, a_own, right, b_shadow, b_own)
        else:
            _two.pack_into(memory, 0, left, right)
        if plan.is_random:
            plan.words[0] = self._session.random_key(plan.place.arithmetic) >> 1
        plan.run()
        plan.counts[0] += 1
        self._session.launched()
        if is_converted:
            self._operators.count_conversions((left, right)[: rule.arity], plan.place)
        if rule.compares:
            return self._condition(left, right)
        value, shadow, own = _three.unpack_from(memory, 8 * _RESULTS)
        result = Scalar(self._disturbed(value, plan) if plan.noise else value)
        result.held, result.is_fresh = format, True
        if self._has_shadows:
            result.shadow, result.own, result.line = shadow, own, line
        else:
            result.shadow = value
        return result

    def ufunc(self, ufunc: np.ufunc, operands: tuple[Any, ...], depth: int) -> Any:
        """Apply a ufunc of one or two operands, for the frame that is `depth` above this one."""
        left, right = operands[0], operands[-1]
        if type(left) not in NUMBERS or type(right) not in NUMBERS:
            return None
        frame = sys._getframe(depth)
        site = id(frame.f_code), frame.f_lasti, ufunc
        if rule := RULES.get(ufunc):
            return self.operate(site, rule, left, right)
        rule = function_rule(ufunc)
        return rule and self._function(site, rule, ufunc, operands)

    def get(self, array: Tracked, key: Any) -> Any:
        kind = type(key)
        if kind in _BASIC or (kind is tuple and _BASIC.issuperset(map(type, key))):
            part = _get(array, key)
            if type(part) is np.float64:
                result = Scalar(part)
                result.held = array.held
                if not self._has_shadows:
                    result.shadow = float(part)
                    return result
                _, _, shadows, plane, layout = self._twin(array)
                result.shadow = shadows.item(key)
                last = plane.element
                if last and type(last[0]) is kind and last[0] == key and last[1] == layout:
                    result.line, result.own = last[2:]
                return result
            if type(part) is Tracked:
                part.held = array.held
                return part
        part = self._operators.get(array.view(np.ndarray), key)
        if isinstance(part, Followed):
            part.held = array.held
        return part

    def set(self, array: Tracked, key: Any, source: Any) -> None:
        if type(key) is tuple:
            is_element = len(key) == array.ndim and _INDICES.issuperset(map(type, key))
        else:
            is_element = type(key) in _INDICES and array.ndim == 1
        if not (is_element and type(source) in NUMBERS and array.dtype is FLOAT64):
            self._operators.set(array.view(np.ndarray), key, source)
            return
        frame = sys._getframe(2)
        site = id(frame.f_code), frame.f_lasti
        plan = self._plans.get(site)
        if plan is None or open_regions():
            plan = self._plan(site, STORE)
        is_followed = type(source) is Scalar
        is_ready = is_followed and source.is_fresh and source.held is plan.storage
        value, shadow, own = source.planes(plan.line) if is_followed else (float(source),) * 3
        if not is_ready and plan.storage is not F64:
            _three.pack_into(self._memory, 0, value, shadow, own)
            if plan.is_random:
                plan.words[0] = self._session.random_key(plan.place.arithmetic) >> 1
            plan.run()
            plan.counts[0] += 1
            self._session.launched()
            value, shadow, own = _three.unpack_from(self._memory, 8 * _RESULTS)
        if self._has_shadows:
            _, _, shadows, plane, layout = self._twin(array)
            shadows[key] = shadow
            plane.carry, plane.element = None, (key, layout, plan.line, own)
        _set(array, key, value)

    def _disturbed(self, value: float, plan: _Plan) -> float:
        """As `probes.disturbed` does it."""
        shift = (value or 1.0) * plan.noise * self._session.rng.uniform(0.5, 1)
        return value + shift if isfinite(value) else 1.0

    def _twin(self, array: Tracked) -> tuple[Any, ...]:
        """The array's shadow, with what tells whether that is still valid, and where it is."""
        twin = array.twin
        if twin is None or twin[0] is not self._planes or twin[1] != array.shape:
            values = array.view(np.ndarray)
            shadows, layout = self._planes.shadow(values), (address_of(array), array.strides)
            twin = array.twin = (
                self._planes,
                array.shape,
                shadows,
                self._planes.plane(values),
                layout,
            )
        return twin

    def _condition(self, left: Any, right: Any) -> np.bool_:
        session, value = self._session, self._memory[8 * _RESULTS]
        session.partings += self._has_shadows and value != self._memory[8 * _RESULTS + 8]
        session.comparisons_with_nan += isnan(left) or isnan(right)
        return np.True_ if value else np.False_

    def _function(self, site: object, rule: Rule, ufunc: np.ufunc, operands: Any) -> Any:
        """As `elementwise.general`: by NumPy in f32 or f16, or else in f64 and rounded once."""
        if any(type(x) is Scalar and x.kind is not FLOAT64 for x in operands):
            return None
        plan = self._plans.get(site)
        if plan is None or open_regions():
            plan = self._plan(site, rule)
        arithmetic, line = plan.place.arithmetic, plan.line
        if arithmetic.rounding is not Rounding.NEAREST_EVEN:
            return None
        values, shadows, owns = zip(
            *(x.planes(line) if type(x) is Scalar else (x, x, x) for x in operands), strict=True
        )
        with np.errstate(all="ignore"):
            value = shadow = own = self._rounded_call(ufunc, values, arithmetic)
            if self._has_shadows:
                shadow, own = float(ufunc(*shadows)), self._rounded_call(ufunc, owns, arithmetic)
        if self._has_shadows:
            stand_in = 0.0 if all(map(isfinite, values)) else inf
            _six.pack_into(self._memory, 0, stand_in, stand_in, stand_in, value, shadow, own)
            plan.run()
        plan.counts[0] += 1
        self._session.launched()
        self._operators.count_conversions(operands, plan.place)
        result = Scalar(self._disturbed(value, plan) if plan.noise else value)
        result.shadow, result.own, result.line = shadow, own, line
        result.held, result.is_fresh = plan.format, True
        return result

    def _rounded_call(self, ufunc: np.ufunc, operands: Any, arithmetic: Arithmetic) -> float:
        if id(arithmetic) not in self._roundings:
            self._roundings[id(arithmetic)] = (
                NUMPY_TYPES.get(arithmetic, (None,))[0],
                _bound(STORE, arithmetic, 1, self._address, 0),
            )
        native, (_, run) = self._roundings[id(arithmetic)]

        def rounded(number: float) -> Any:
            _one.pack_into(self._memory, 0, number)
            run()
            return _one.unpack_from(self._memory, 8 * _RESULTS)[0]

        narrow = native or rounded
        return float(rounded(ufunc(*[x if type(x) is int else narrow(x) for x in operands])))

    def _plan(self, site: Any, rule: Rule) -> _Plan:
        """A rule's plan, which is kept if `site` is the user's and has only one arithmetic."""
        session = self._session
        place = session.places()[-1]
        key = place.key, rule
        if key not in self._plans:
            self._plans[key] = _Plan(session, place, rule, self._address)
        is_users = isinstance(site, str) or site[0] == id(place.code)
        if is_users and session.is_uniform and not open_regions():
            self._plans[site] = self._plans[key]
        return self._plans[key]
