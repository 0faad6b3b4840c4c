"""A short way through the commonest operation: + - * / of contiguous f64 arrays and constants.

`Operators.elementwise` is its reference, and takes all that this leaves.
"""

from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from precision.kernel.strided import StridedKernel
from precision.profiling.arrays.elementwise import Values
from precision.profiling.arrays.rules import RULES, compiled
from precision.profiling.arrays.session import Place, Session
from precision.profiling.arrays.tracked import Tracked
from precision.regions import open_regions
from precision.simd.tallies import Measure

_RULES = {
    "add": RULES[np.add],
    "sub": RULES[np.subtract],
    "mul": RULES[np.multiply],
    "truediv": RULES[np.divide],
}
_FLOAT64 = np.dtype(np.float64)
_CONSTANTS = (float, int, np.float64)


class _Plan(NamedTuple):
    place: Place
    line: object
    kernel: StridedKernel
    rows: Values
    tallies: int


class Shortcut:
    def __init__(self, session: Session) -> None:
        self._session, self._planes = session, session.plane_count
        self._plans: dict[object, _Plan] = {}
        self._constant = np.zeros(1)
        self._constant_planes = [self._constant.ctypes.data] * self._planes

    def operate(self, frame: FrameType, name: str, left: Any, right: Any) -> Tracked | None:
        session, kinds = self._session, (type(left) is Tracked, type(right) is Tracked)
        if name not in _RULES or not any(kinds) or session.policy.has_rules or open_regions():
            return None
        if session.probe.noise:
            return None
        key = frame.f_code.co_filename, frame.f_lineno, frame.f_lasti, name, kinds
        plan = self._plans.get(key) or self._plans.setdefault(key, self._plan(name, kinds))
        shape, format = (left if kinds[0] else right).shape, plan.place.arithmetic.format
        addresses: list[int] = []
        for each, is_array in zip((left, right), kinds, strict=True):
            if not is_array and type(each) in _CONSTANTS:
                self._constant[0] = each
                addresses += self._constant_planes
            elif is_array and _is_plain(each, shape) and (each.held is format or each.held is None):
                addresses += (
                    session.planes.addresses(each, plan.line)
                    if session.has_shadows
                    else [each.ctypes.data]
                )
            else:
                return None
        results = [np.empty(shape) for _ in range(self._planes)]
        addresses += [each.ctypes.data for each in results]
        value = results[0]
        plan.kernel.on_one_row(
            value.size, addresses, plan.tallies, session.random_key(plan.place.arithmetic)
        )
        plan.rows[0, Measure.COUNT] += value.size
        session.launched()
        if session.has_shadows:
            session.planes.add_result(results, addresses[-3], plan.line)
        result: Tracked = value.view(Tracked)
        result.held, result.is_fresh = format, True
        return result

    def _plan(self, name: str, kinds: tuple[bool, bool]) -> _Plan:
        (place,), rule = self._session.places(), _RULES[name]
        spans = tuple(is_array for is_array in kinds for _ in range(self._planes))
        kernel = compiled(rule, place.arithmetic, spans, self._planes, False)
        rows, tallies = self._session.rows(place, rule.name, rule.flops, 3)
        return _Plan(place, place.line, kernel, rows, tallies)


def _is_plain(array: Tracked, shape: tuple[int, ...]) -> bool:
    is_alike = array.dtype is _FLOAT64 and array.shape == shape
    return is_alike and array.size > 1 and array.flags.c_contiguous
