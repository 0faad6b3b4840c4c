"""What follows for each pass of a loop from its form and its numbers."""

from collections import Counter as Tally
from collections.abc import Sequence
from itertools import accumulate, cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from emu.numpy.tape.loops import LoopForm, Table
from emu.numpy.tape.nodes import Contents, Form, Reference
from emu.numpy.translation.counters import Counter, Integer, Moving, MustUnrollError
from emu.numpy.translation.fields import Field, Fields

_LARGEST_INTEGER = 2**31 - 1


class Passes:
    """`links` are the form's, but an input that each pass overwrites alike is not handed on."""

    def __init__(self, form: LoopForm, numbers: Sequence[Any]) -> None:
        self.form, self.count = form, numbers[0]
        self._rules = list(zip(numbers[1::2], numbers[2::2], strict=True))
        self.moves = any(stride != 0 for _, stride in self._rules)
        has_loops = any(isinstance(own, LoopForm) for own, _ in form.body)
        self.is_in_nest = has_loops or any(isinstance(number, Moving) for number in numbers)
        self.links = tuple(
            number if self._is_overwritten(number, link) else link
            for number, link in enumerate(form.links)
        )

    def _is_overwritten(self, number: int, link: Reference) -> bool:
        """Whether an input is only the target of assignments to fixed windows, which end in `link`.

        What earlier passes have put into those windows then makes no difference.
        """
        body = self.form.body
        target: Reference = number
        readers = Tally(reference for _, reads in body for reference in reads)
        ends = accumulate(form.width for form, _ in body)
        for place, ((form, reads), end) in enumerate(zip(body, ends, strict=True)):
            if target == link:
                break
            if target in reads:
                if not (isinstance(form, Form) and form.primitive == "assign"):
                    return False
                window = self._rules[end - len(form.operands[2:]) : end]
                is_handed_on = target in self.form.links
                if (
                    readers[target] > 1
                    or is_handed_on
                    or reads[0] != target
                    or any(x != 0 for _, x in window)
                ):
                    return False
                target = (place,)
        return target == link

    def period(self, inputs: Sequence[Field]) -> int:
        """After so many passes, arrays that take turns are back in their places."""

        def turns(number: int, seen: tuple[int, ...]) -> int:
            link = self.links[number]
            is_moved = isinstance(link, int) and link not in seen and bool(inputs[number].shape)
            return 1 + turns(link, (*seen, link)) if is_moved else 1  # type: ignore[arg-type]

        return max((turns(number, (number,)) for number in range(len(inputs))), default=1)

    def numbers_at(self, number: Integer, fields: Fields) -> list[Any]:
        """In the body of a `repeat`, a table gives a field or a moving integer."""
        counters: dict[object, Counter] = {}

        def entry(start: Any, stride: Any) -> Any:
            if stride is not None:
                return start + stride * number if stride != 0 else start
            if isinstance(place := start.first + number, int):
                return start.entries[place]
            return _looked_up(start.entries, place, fields, counters)

        return [entry(start, stride) for start, stride in self._rules]


def _looked_up(
    entries: Sequence[Any], number: Moving, fields: Fields, known: dict[object, Counter]
) -> Integer | Table | Field:
    """Tables of integers that differ by a constant share a counter, so that it cancels."""
    if len(set(map(type, entries))) > 1:
        raise MustUnrollError
    if isinstance(entries[0], Table):  # An inner loop has a table for each pass of this one.
        joined = [entry for table in entries for entry in table.entries]
        if isinstance(joined[0], Contents) or len({len(table.entries) for table in entries}) > 1:
            raise MustUnrollError
        return Table(joined, number * len(entries[0].entries))
    if isinstance(entries[0], Contents):
        return _from_host([entry.array for entry in entries], number, fields)

    def look_up(values: Sequence[Any]) -> Field:
        table = fields.uploaded(np.array(values), constant=True)
        return fields.held(fields.exact(table)[fields.index(number)], table.dtype)

    if type(entries[0]) is not int:
        return look_up(entries)
    rises = tuple(entry - entries[0] for entry in entries)
    if max(map(abs, rises)) > _LARGEST_INTEGER:
        raise MustUnrollError
    if (key := (number, rises)) not in known:
        known[key] = Counter(fields.exact(look_up(rises)), min(rises), max(rises), (rises, number))
    return Moving.of(known[key]) + entries[0]


def _from_host(arrays: list[NDArray[Any]], number: Moving, fields: Fields) -> Field:
    """The host sends the next array in each pass of the `repeat` whose step gives `number`."""
    (counter, factor), *others = number.multiples
    if others or len({array.shape for array in arrays}) > 1:
        raise MustUnrollError
    remaining = cycle(arrays[number.constant :: factor][: counter.most + 1])
    dtype, shapes = arrays[0].dtype, [arrays[0].shape] * (1 + np.iscomplexobj(arrays[0]))

    def next_input() -> tuple[NDArray[Any], ...]:
        values = next(remaining)
        return (values.real, values.imag) if shapes[1:] else (values,)

    parts = fields.device.on_host(next_input, shapes=shapes, format=fields.format_of(dtype))
    return fields.held(emu.Complex(*parts) if shapes[1:] else parts[0], dtype)
