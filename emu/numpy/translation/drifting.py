"""Passes that come one by one, because the script waits for the device in each.

Their moving indices become the device's integers, so that all passes share their routines. As
constants they would need new code in every pass, and soon fill a core's memory.
"""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import emu
from emu.numpy.tape.nodes import Body, Form, Scalar
from emu.numpy.translation.counters import Counter, Integer, Moving, largest
from emu.numpy.translation.fields import Field
from emu.numpy.translation.layouts import Layout

MOST_UNROLLED = 9  # Passes with moving indices, as over a lattice's directions or a few stages.


class Drift:
    """Remembers the numbers that each instruction came with in the first batch that had it."""

    def __init__(self, device: emu.Device) -> None:
        self._device, self._first = device, dict[Form, list[Any]]()

    def numbers(self, body: Body, numbers: Sequence[Any]) -> list[Any] | None:
        """With a counter for each distance that indices have moved; None if none has."""
        counters: dict[int, Moving] = {}

        def moved(first: int, now: int) -> Integer:
            if (distance := abs(now - first)) and distance not in counters:
                array = self._device.full((), distance, format="int32")
                counters[distance] = Moving.of(Counter(array, distance, distance))
            return counters[distance] * ((now - first) // distance) + first if distance else now

        found, remaining, new = list[Any](), iter(numbers), dict[Form, list[Any]]()
        for form, _ in body:
            own = list(islice(remaining, form.width))
            if not isinstance(form, Form):
                if own[0] > MOST_UNROLLED:  # Its state needs fixed shapes.
                    return None
            elif form in self._first:
                pairs = zip(self._first[form], own, strict=True)
                own = [now if first is None else moved(first, now) for first, now in pairs]
            elif form.site.users_loops:
                pairs = zip(own, _indices(form), strict=True)
                new[form] = [number if is_index else None for number, is_index in pairs]
            found += own
        self._first |= new
        return found if counters else None


def _indices(form: Form) -> list[bool]:
    """Which of an instruction's numbers are indices or lengths."""
    flags = list[bool]()
    for place, operand in enumerate(form.operands):
        if isinstance(operand, Scalar):
            first = {"assign": 2, "scatter": 2, "gather": 1, "full": 1}.get(form.primitive)
            flags.append(first is not None and place >= first)
        elif operand is not None:
            flags += [True] * (operand.rank + len(operand.axes))
    return flags


def at_rest(result: Any) -> Any:
    """A field with the present values of its counters, each of which has only one."""
    if not isinstance(result, Field):
        return result
    spans = tuple(span._replace(start=largest(span.start)) for span in result.layout.spans)
    return result._replace(layout=Layout(tuple(map(largest, result.shape)), spans))
