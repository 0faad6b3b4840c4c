"""Calls of the compiled routines that the profiler can redo in a narrow format.

The library still runs first: it checks the arguments, gives the result its form, and gives the
shadows and whatever is in f64. A routine is measured as one operation, by its results.
"""

import inspect
import operator
from collections.abc import Callable
from functools import cache, reduce
from typing import Any

import numpy as np

from precision.formats import F64
from precision.profiling.arrays import elementwise
from precision.profiling.arrays.callees import Callee
from precision.profiling.arrays.operators import Operators
from precision.profiling.arrays.probes import disturbed
from precision.profiling.arrays.routines import sparse
from precision.profiling.arrays.routines.rounder import Rounder
from precision.profiling.arrays.routines.solves import SOLVES
from precision.profiling.arrays.routines.sparse import BandFactors, is_sparse
from precision.profiling.arrays.routines.sums import SUMS
from precision.profiling.arrays.routines.tables import WINDOWS, WRITERS
from precision.profiling.arrays.routines.transforms import TRANSFORMS
from precision.profiling.arrays.session import Place, Session
from precision.profiling.arrays.tracked import (
    Followed,
    Given,
    Scalar,
    Values,
    has_floats,
    leaves,
    mapped,
    plain,
    suspended,
)

Steps = Callable[..., Any]  # Of a Rounder, and then the library's arguments.

ROUTINES: dict[str, Steps] = TRANSFORMS | SOLVES | SUMS | sparse.FUNCTIONS | WINDOWS

_FACTORING = ("scipy.sparse.splu", "scipy.sparse.factorized")
_FLOATS = (np.ndarray, np.inexact, float, complex)
_IS_SHADOW = Scalar.of(0.0, 1.0)  # An argument that tells a routine which plane it is given.
_signature = cache(inspect.signature)


class RoutineCalls:
    """A method that returns NotImplemented leaves the call to the library."""

    def __init__(self, session: Session, operators: Operators) -> None:
        self._session, self._operators = session, operators

    def call(self, function: Any, callee: Callee, given: Given) -> Any:
        owner = getattr(function, "__self__", None)
        if is_sparse(owner) and callee.name in sparse.METHODS:
            given = (owner, *given[0]), given[1]
            return self.computed(callee.name, function.__func__, sparse.METHODS[callee.name], given)
        if callee.key in _FACTORING and given[0] and not self._session.is_declared_wide():
            factors = SparseFactors(function(*given[0], **given[1]), given[0][0], self._operators)
            return factors if callee.name == "splu" else factors.solve
        if callee.key in WRITERS:
            with suspended():  # It fills in other arguments too.
                function(*plain(given[0]), **plain(given[1]))
            steps, position = WRITERS[callee.key]
            if self.in_place(callee.name, function, steps, given, position) is NotImplemented:
                self._session.escaped(str(callee), "opaque")
            return None
        is_set_up = callee.package == "math" and not has_floats(given, Followed)
        if callee.key not in ROUTINES or is_set_up:
            return NotImplemented
        is_transform = callee.key in TRANSFORMS
        return self.computed(callee.name, function, ROUTINES[callee.key], given, is_transform)

    def in_place(self, name: str, function: Any, steps: Steps, given: Given, position: int) -> Any:
        """For a routine that writes its result to the argument at `position`, or to `out`."""

        def target(arguments: Any, keywords: Any) -> Any:
            return keywords["out"] if "out" in keywords else arguments[position]

        def on_copies(*arguments: Any, **keywords: Any) -> Any:
            copies = mapped(
                lambda x: x.copy("K") if type(x) is np.ndarray else x, (arguments, keywords)
            )
            function(*copies[0], **copies[1])
            return target(*copies)

        result = self.computed(name, on_copies, steps, given)
        if result is NotImplemented:
            return result
        return self._operators.set(plain(target(*given)), ..., result)

    def computed(
        self, name: str, function: Any, steps: Steps, given: Given, by_norm: bool = False
    ) -> Any:
        """With `by_norm`, errors are relative to the result's root mean square, at the least."""
        session, place = self._session, self._session.places()[-1]
        arguments, keywords = given
        keywords = {k: x for k, x in keywords.items() if not k.startswith("overwrite_")}
        own_keywords = {k: x for k, x in keywords.items() if k != "check_finite"}
        if session.is_declared_wide() or not _accepts(steps, arguments, own_keywords):
            return NotImplemented
        unit = Rounder(place.arithmetic, session.random_key(place.arithmetic))
        with suspended(), np.errstate(all="ignore"):
            values = plain(arguments)
            form = function(*values, **plain(keywords))
            if not any(_holds_floats(leaf) for leaf in _parts(form)):
                return NotImplemented
            narrow = steps(unit, *values, **plain(own_keywords))
            if narrow is NotImplemented:
                return NotImplemented
            planes = [form if place.arithmetic.format == F64 else narrow]
            if session.has_shadows:
                planes += self._shadow_and_own(function, steps, (arguments, own_keywords), place)
        elementwise.count(session, place, f"steps of {name}", unit.operations, 1, 3)
        is_sound = all(np.isfinite(_entries(x)).all() for x in leaves(values) if _holds_floats(x))
        parts = [_parts(plane) for plane in planes]
        if session.has_shadows and (len(parts) == 1 or not _choose_alike(*parts[:2])):
            session.partings += 1
            parts = parts[:1] * 3
        results = [
            self._delivered(name, place, like, stack, is_sound, by_norm)
            for like, *stack in zip(_parts(form), *parts, strict=True)
        ]
        if not isinstance(form, tuple):
            return results[0]
        return getattr(form, "_make", tuple)(results)

    def _shadow_and_own(self, function: Any, steps: Steps, given: Given, place: Place) -> list[Any]:
        """Neither, if the routine cannot take the shadows."""
        arguments, keywords = self._operators.shadows(given)
        try:
            shadow = own = function(*arguments, **keywords)
        except (ArithmeticError, ValueError):
            return []
        if place.arithmetic.format != F64:
            unit = Rounder(place.arithmetic, self._session.random_key(place.arithmetic))
            own = steps(unit, *arguments, **keywords)
        return [] if own is NotImplemented else [shadow, own]

    def _delivered(
        self, name: str, place: Place, like: Any, stack: list[Any], is_sound: bool, by_norm: bool
    ) -> Any:
        """One of a routine's results, in the form that the library's own has."""
        session = self._session
        if not _holds_floats(like):
            return stack[0]
        if is_sparse(like):
            return self._delivered_sparse(name, place, like, stack, is_sound)
        kind = np.result_type(like, float)
        planes = [
            np.array(np.reshape(np.asarray(x), np.shape(like)), kind, order="C") for x in stack
        ]
        if session.has_shadows:
            measured = _lifted(planes, by_norm) if by_norm or kind.kind == "c" else planes
            elementwise.measure(session, place, name, 0, np.bool_(is_sound), measured)
        format = place.arithmetic.format
        result = self._operators.delivered(planes, np.result_type(like), place, format)
        return result.view(type(like)) if isinstance(like, np.matrix) else result

    def _delivered_sparse(
        self, name: str, place: Place, like: Any, stack: list[Any], is_sound: bool
    ) -> Any:
        session, stack = self._session, [type(like)(plane) for plane in stack]
        value = stack[0]
        if session.has_shadows:
            rows, columns = reduce(operator.add, (x.tocsr() != 0 for x in stack)).nonzero()
            if len(rows):
                planes = [np.asarray(x.tocsr()[rows, columns]).ravel() for x in stack]
                elementwise.measure(session, place, name, 0, np.bool_(is_sound), planes)
            session.planes.pair_sparse(value, stack[1])
        if session.is_noisy(place.arithmetic.format):
            noisy = value.tocsr(copy=True)
            noisy.data = disturbed(noisy.data, session.probe.noise, session.rng)
            return type(like)(noisy)
        return value


class SparseFactors:
    """Stands in for SciPy's `SuperLU`. The matrix is factored in the format of each solve."""

    def __init__(self, factors: Any, matrix: Any, operators: Operators) -> None:
        self._wide = factors
        self._matrix = matrix.copy()
        self._shadow = operators.shadows(matrix).copy()
        self._narrow: dict[object, BandFactors] = {}
        self._shadow_factors: Any = None

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        handler, solve = Followed.handler, getattr(self._wide, "solve", self._wide)
        arguments = (rhs,) if trans == "N" else (rhs, trans)
        if handler is None:
            return solve(*plain(arguments))
        given: Given = (_IS_SHADOW, *arguments), {}
        result = handler.routines.computed("solve", self._by_library, self._by_steps, given)
        return handler.call(solve, *arguments) if result is NotImplemented else result

    def __getattr__(self, name: str) -> Any:
        if name in ("L", "U") and Followed.handler is not None:
            Followed.handler.session.escaped("scipy.sparse.linalg.splu", "opaque")
        return getattr(object.__getattribute__(self, "_wide"), name)

    def _by_library(self, is_shadow: Any, rhs: Any) -> Any:
        from scipy.sparse.linalg import splu

        if not is_shadow:
            return getattr(self._wide, "solve", self._wide)(rhs)
        self._shadow_factors = self._shadow_factors or splu(self._shadow.tocsc())
        return self._shadow_factors.solve(rhs)

    def _by_steps(self, unit: Rounder, is_shadow: Any, rhs: Any) -> Any:
        key = unit.arithmetic, bool(is_shadow)
        if key not in self._narrow:
            self._narrow[key] = BandFactors(unit, self._shadow if is_shadow else self._matrix)
        return self._narrow[key].solve(unit, rhs)


def _accepts(steps: Steps, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    try:
        _signature(steps).bind(None, *arguments, **keywords)
    except TypeError:
        return False
    return True


def _parts(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple) else [result]


def _holds_floats(value: Any) -> bool:
    is_numbers = isinstance(value, _FLOATS) or is_sparse(value)
    return is_numbers and np.dtype(getattr(value, "dtype", type(value))).kind in "fc"


def _entries(value: Any) -> Values:
    return np.asarray(value.tocsr().data if is_sparse(value) else value)


def _choose_alike(values: list[Any], shadows: list[Any]) -> bool:
    """Whether two calls of a routine came to the same pivots and ranks."""
    pairs = zip(values, shadows, strict=True)
    return all(np.array_equal(*pair) for pair in pairs if not _holds_floats(pair[0]))


def _lifted(planes: list[Values], by_norm: bool) -> list[Values]:
    """The same errors, about shadows that are as large as the number that each is a part of.

    With `by_norm`, they are also as large as the root mean square of all.
    """
    parts = [plane.reshape(-1, 1).view(float) for plane in planes]
    with np.errstate(all="ignore"):
        floor = abs(planes[1]).reshape(-1, 1)
        floor = np.maximum(floor, np.sqrt(np.mean(floor**2))) if by_norm else floor
        return [np.where(abs(parts[1]) < floor, x - parts[1] + floor, x) for x in parts]
