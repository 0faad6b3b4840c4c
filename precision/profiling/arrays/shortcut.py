"""A short way through the commonest operations on f64 arrays of one shape, and numbers.

`Operators.elementwise` is its reference, and takes all that this leaves.
"""

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from precision.formats import Rounding
from precision.kernel.strided import StridedKernel, address_of
from precision.profiling.arrays.operators import Operators
from precision.profiling.arrays.planes import root_of
from precision.profiling.arrays.rules import Rule, compiled
from precision.profiling.arrays.sampling import ALWAYS_COUNTED, Sampler
from precision.profiling.arrays.session import Place, Session
from precision.profiling.arrays.tracked import FLOAT64, Scalar, Tracked, Values
from precision.regions import open_regions
from precision.simd.tallies import Measure

_WORTH_A_KERNEL = 4096  # With fewer elements, compiling costs more than it saves.
_CONSTANTS = (float, int, np.float64)


class _Plan(NamedTuple):
    place: Place
    line: object
    kernel: StridedKernel
    rows: Values
    tallies: int
    spans: tuple[bool, ...]
    variants: dict[object, StridedKernel]  # By the planes not to round, and by what they measure.
    sampler: Sampler


class Shortcut:
    def __init__(self, session: Session, operators: Operators) -> None:
        self._session, self._operators, self._count = session, operators, session.plane_count
        self._plans: dict[object, _Plan] = {}
        self._random = Random(0)
        self._numbers = np.zeros((2, 3))  # The planes of the operands that are no arrays.
        self._number_words = [
            [word for plane in range(self._count) for word in (address_of(row[plane:]), 0, 0)]
            for row in self._numbers
        ]

    def operate(
        self,
        label: str | None,
        rule: Rule,
        operands: Sequence[Any],
        temporaries: Sequence[int] = (),
        is_in_place: bool = False,
    ) -> Tracked | None:
        """None if it does not apply. `label` names the site.

        The operands at the places `temporaries` are results of this class that may be overwritten.
        """
        session, first, last = self._session, operands[0], operands[-1]
        arrays = type(first) is Tracked, type(last) is Tracked
        like = first if arrays[0] else last
        if not _are_alike(operands, like) or (plan := self._plan(label, rule, arrays)) is None:
            return None
        place, line, format = plan.place, plan.line, plan.place.arithmetic.format
        if is_in_place and not (place.storage is format and _can_update(first, last)):
            return None
        kernel, before = plan.kernel, None
        if like.size >= _WORTH_A_KERNEL:
            skips = self._count > 1 and plan.sampler.skips(like.size)
            before = plan.sampler.before(like.size) if self._count > 1 and not skips else None
            key = self._rounded(plan, operands, temporaries), ALWAYS_COUNTED if skips else None
            if key not in plan.variants:
                shape = plan.spans, self._count, False
                plan.variants[key] = compiled(rule, place.arithmetic, *shape, *key)
            kernel = plan.variants[key]
        is_flat = (not arrays[0] or first.flags.c_contiguous) and (
            not arrays[1] or last.flags.c_contiguous
        )
        words = [session.random_key(place.arithmetic) >> 1, plan.tallies]
        words += (1, 1, like.size) if is_flat else (1, 1, *like.shape)[-3:]
        is_converted = False
        for number, operand in enumerate(operands):
            if type(operand) is Tracked:
                words += self._words(operand, line, is_flat)
            else:
                is_followed = type(operand) is Scalar
                self._numbers[number] = operand.planes(line) if is_followed else operand
                words += self._number_words[number]
            is_converted |= getattr(operand, "held", format) is not format
        spare = operands[temporaries[0]] if temporaries else None
        target = first if is_in_place else spare
        result: Tracked = np.empty(like.shape).view(Tracked) if target is None else target
        address, strides = address_of(result), (0, 0) if is_flat else _outer_strides(result)
        words += address, *strides
        if self._count > 1:
            planes = session.planes
            plane = planes.add_fresh(result.base) if target is None else planes.plane(target)
            # The own plane of a temporary is nobody else's.
            own = plane.carry[2] if plane.carry and target is spare else np.empty(like.shape)
            plane.carry, plane.element = (line, (address, like.shape, result.strides), own), None
            words += plane.address + address - plane.first, *strides
            words += address_of(own), *_outer_strides(own)
        kernel.run(words)
        if before is not None:
            plan.sampler.after(like.size, before)
        plan.rows[0, Measure.COUNT] += like.size
        session.launched()
        if is_converted:
            self._operators.count_conversions(operands, place)
        if not is_in_place:
            result.held, result.is_fresh = format, True
        return result

    def _rounded(
        self, plan: _Plan, operands: Sequence[Any], temporaries: Sequence[int]
    ) -> tuple[int, ...]:
        """The planes that the line has just rounded, and that need not be rounded again."""
        arithmetic, rounded = plan.place.arithmetic, list[int]()
        if arithmetic.rounding is Rounding.STOCHASTIC:  # Its random numbers go by the node.
            return ()
        for number in temporaries:
            if operands[number].held is arithmetic.format:
                rounded.append(number * self._count)
                carry = self._count > 1 and self._session.planes.plane(operands[number]).carry
                if carry and carry[0] == plan.line:
                    rounded.append(number * self._count + 2)
        return tuple(rounded)

    def _words(self, array: Tracked, line: object, is_flat: bool) -> tuple[int, ...]:
        """The address and the two outer strides of each of an array's planes."""
        address = address_of(array)
        strides = (0, 0) if is_flat else _outer_strides(array)
        if self._count == 1:
            return address, *strides
        plane = self._session.planes.plane(array)
        shadow, carry = (plane.address + address - plane.first, *strides), plane.carry
        if carry is None or carry[0] != line or carry[1] != (address, array.shape, array.strides):
            return address, *strides, *shadow, *shadow
        return address, *strides, *shadow, address_of(carry[2]), *_outer_strides(carry[2])

    def _plan(self, label: str | None, rule: Rule, arrays: tuple[bool, bool]) -> _Plan | None:
        session = self._session
        is_fixed = session.is_uniform and not open_regions()
        if is_fixed and (plan := self._plans.get((label, arrays))):
            return plan
        place, *masked = session.places()
        if masked or session.probe.noise:
            return None
        key = place.key, rule, arrays
        if key not in self._plans:
            spans = tuple(x for x in arrays[: rule.arity] for _ in range(self._count))
            kernel = compiled(rule, place.arithmetic, spans, self._count, False)
            words = rule.arity + 1 if rule.flops else 0
            rows, tallies = session.rows(place, rule.name, rule.flops, words)
            variants: dict[object, StridedKernel] = {((), None): kernel}
            sampler = Sampler(rows, self._random)
            self._plans[key] = _Plan(
                place, place.line, kernel, rows, tallies, spans, variants, sampler
            )
        if is_fixed and label is not None:
            self._plans[label, arrays] = self._plans[key]
        return self._plans[key]


def _outer_strides(array: Values) -> tuple[int, ...]:
    return (0, 0, *array.strides)[-3:-1]


def _are_alike(operands: Sequence[Any], like: Any) -> bool:
    """Whether each is a number, or an f64 array of one shape with contiguous rows."""
    if type(like) is not Tracked or like.ndim > 3 or like.size < 2 or like.shape[-1] < 2:
        return False
    for operand in operands:
        if type(operand) is Tracked:
            is_plain = operand.dtype is FLOAT64 and operand.shape == like.shape
            if not (is_plain and operand.strides[-1] == 8 and root_of(operand).dtype is FLOAT64):
                return False
        elif type(operand) is not Scalar and type(operand) not in _CONSTANTS:
            return False
    return True


def _can_update(target: Any, other: Any) -> bool:
    if type(target) is not Tracked or not target.flags.writeable:
        return False
    return type(other) is not Tracked or root_of(other) is not root_of(target)
