"""The state of a loop: one array, or tuples, named tuples and lists of them."""

from collections.abc import Callable, Iterable
from typing import Any


def leaves(state: Any) -> list[Any]:
    if isinstance(state, tuple | list):
        return [leaf for member in state for leaf in leaves(member)]
    return [state]


def map_leaves(function: Callable[[Any], Any], state: Any) -> Any:
    if isinstance(state, tuple | list):
        make = getattr(type(state), "_make", type(state))
        return make([map_leaves(function, member) for member in state])
    return function(state)


def shaped_like(state: Any, new_leaves: Iterable[Any]) -> Any:
    remaining = iter(new_leaves)
    return map_leaves(lambda _: next(remaining), state)
