"""The functions that instrumented code calls. Without a profile they do what Python would."""

import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from precision.profiling.arrays import holders, instrument
from precision.profiling.arrays.callbacks import for_compiler
from precision.profiling.arrays.callees import module_of
from precision.profiling.arrays.elements import NUMBERS
from precision.profiling.arrays.rules import RULES
from precision.profiling.arrays.tracked import Followed, Scalar, Tracked

_NEEDING_NOTHING = frozenset({Tracked, Scalar, int, list, tuple, dict, str})


class _Updated:
    """The owner of the item or attribute that an augmented assignment reads and writes."""

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __getitem__(self, key: Any) -> "_OldValue":
        return _OldValue(object.__getattribute__(self, "owner")[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        _target(object.__getattribute__(self, "owner"))[key] = _stored(value)

    def __getattribute__(self, name: str) -> "_OldValue":
        return _OldValue(getattr(object.__getattribute__(self, "owner"), name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(object.__getattribute__(self, "owner"), name, _stored(value))


class _OldValue:
    """A value whose in-place operators go through the hook."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def update(self, name: str, other: Any) -> Any:
        handler = Followed.handler
        return (handler.operated if handler is not None else _unfollowed)(name, self._value, other)


for _name in instrument.OPERATORS.values():
    setattr(_OldValue, f"__i{_name}__", functools.partialmethod(_OldValue.update, f"i{_name}"))


class Site:
    """What is the same at every use of an operator in the source."""

    __slots__ = ("function", "is_in_place", "keeps_integers", "rule", "source")

    def __init__(self, label: str) -> None:
        self.source = instrument.Operator.of(label)
        name = self.source.name.removeprefix("i")
        self.function, self.rule = (
            getattr(operator, self.source.name),
            RULES.get(holders.UFUNCS[name]),
        )
        self.is_in_place = name != self.source.name
        self.keeps_integers = name not in ("truediv", "pow")


_sites: dict[str, Site] = {}


def _operand(value: Any) -> Any:
    if type(value) in _NEEDING_NOTHING or Followed.handler is None:
        return value
    return Followed.handler.adopted(value)


def _operate(label: str, left: Any, right: Any) -> Any:
    site = _sites.get(label) or _sites.setdefault(label, Site(label))
    handler, left_type, right_type = Followed.handler, type(left), type(right)
    if left_type is int and right_type is int and site.keeps_integers:
        return site.function(left, right)
    if handler is None:
        return _unfollowed(site.source.name, left, right)
    if left_type in NUMBERS and right_type in NUMBERS and site.rule is not None:
        is_followed = left_type is Scalar or right_type is Scalar
        if not is_followed and handler.session.follows_floats:
            is_followed = left_type is not int or right_type is not int
        if is_followed:
            result = handler.elements.operate(label, site.rule, left, right)
            if result is not None:
                return result
        elif handler.floats.repeats_set_up(label, left, right):
            return site.function(left, right)
    return handler.operate(label, site, left, right)


def _unfollowed(name: str, left: Any, right: Any) -> Any:
    Followed.missed_operations += isinstance(left, np.ndarray) or isinstance(right, np.ndarray)
    return getattr(operator, name)(left, right)


def _target(owner: Any) -> Any:
    if type(owner) in _NEEDING_NOTHING or Followed.handler is None:
        return owner
    return Followed.handler.target(owner)


def _updated(owner: Any) -> Any:
    return _operand(owner) if type(owner) in (np.ndarray, Tracked) else _Updated(owner)


def _decorator(decorator: Any) -> Any:
    return for_compiler(decorator) if module_of(decorator).startswith("numba") else decorator


def hooked_callee(function: Any) -> Any:
    return Followed.handler.callee(function) if Followed.handler is not None else function


def _stored(value: Any) -> Any:
    handler = Followed.handler
    if type(value) is int or handler is None:
        return value
    if type(value) is tuple:
        return tuple(map(handler.operators.stored, value))
    return handler.operators.stored(value) if isinstance(value, Followed) else value


def _goes_on() -> Callable[[Any], bool]:
    return Followed.handler.goes_on() if Followed.handler is not None else bool


def _entered() -> None:
    if Followed.handler is not None and Followed.handler.session.kept_locals:
        Followed.handler.session.keep_frame(sys._getframe(1))


HOOKS = {
    instrument.IN_USERS.operand: _operand,
    instrument.IN_USERS.operate: _operate,
    instrument.IN_USERS.callee: hooked_callee,
    instrument.IN_USERS.stored: _stored,
    instrument.IN_USERS.goes_on: _goes_on,
    instrument.IN_USERS.target: _target,
    instrument.IN_USERS.updated: _updated,
    instrument.IN_USERS.decorator: _decorator,
    instrument.IN_USERS.entered: _entered,
}
