"""A loop on the tape: one body for all passes, and the way that each number changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import ref

from emu.numpy.tape.nodes import Block, Body, Path, Reference, Value

_LEAST_RUN = 4  # An index that jumps after so many even steps starts anew, as in a nest of loops.


class LoopForm(NamedTuple):
    """`links` says where in the pass before each of a pass's inputs comes from.

    A loop's numbers are its count, and then a start and a stride for each number of the body,
    or a `Table` and None.
    """

    body: Body
    links: tuple[Reference, ...]
    width: int


@dataclass(frozen=True)
class Table:
    """A number that follows no rule, by pass. The `first` entry is that of the first pass."""

    entries: Sequence[Any]
    first: Any = 0


class Loop:
    """Folded passes. Of each, only its tables' entries and the values still in use are kept."""

    def __init__(self, first: Block, second: Block, links: tuple[Reference, ...]) -> None:
        self.form = LoopForm(first.body, links, 1 + 2 * len(first.numbers))
        self.inputs, self.count = first.inputs, 1
        self._starts = first.numbers
        self._strides = [
            later - start if type(start) is int is type(later) else 0
            for start, later in zip(first.numbers, second.numbers, strict=True)
        ]
        self._moves = any(self._strides)
        self._tables: dict[int, list[Any]] = {}
        self._survivors: list[tuple[ref[Value], int, Path]] = []
        self._most_survivors = 0
        self._last: Block | None = first
        self._note_values(first)
        self.extend(second)

    @classmethod
    def of(cls, first: Block, second: Block) -> Loop | None:
        """None unless the second block is another pass of the first."""
        if first.body != second.body or not all(map(first.references.__contains__, second.inputs)):
            return None
        return cls(first, second, tuple(map(first.references.__getitem__, second.inputs)))

    def extend(self, block: Block) -> bool:
        """Take one more pass, if that is what the block is."""
        assert self._last is not None
        links = tuple(map(self._last.references.get, block.inputs))
        if block.body != self.form.body or links != self.form.links:
            return False
        if not self._take_numbers(block.numbers):
            return False
        self.count, self._last = self.count + 1, block
        self._note_values(block)
        return True

    @property
    def is_steady(self) -> bool:
        """Whether all passes have the same numbers."""
        return not (self._moves or self._tables)

    def close(self) -> None:
        self._last = None

    @property
    def numbers(self) -> list[Any]:
        numbers: list[Any] = [self.count]
        for place, pair in enumerate(zip(self._starts, self._strides, strict=True)):
            numbers += (Table(self._tables[place]), None) if place in self._tables else pair
        return numbers

    def outputs(self) -> Iterator[tuple[Value, Path]]:
        for weak, number, path in self._survivors:
            if (value := weak()) is not None:
                yield value, (number - self.count, *path)

    def _take_numbers(self, numbers: list[Any]) -> bool:
        expected, tables = self._starts, self._tables
        if self._moves:
            pairs = zip(expected, self._strides, strict=True)
            expected = [start + stride * self.count if stride else start for start, stride in pairs]
        if numbers != expected:
            odd = [n for n, x in enumerate(numbers) if n not in tables and x != expected[n]]
            if self.count >= _LEAST_RUN and any(self._strides[place] for place in odd):
                return False
            for place in odd:
                start, stride = self._starts[place], self._strides[place]
                tables[place] = [start + stride * n if stride else start for n in range(self.count)]
        for place, table in tables.items():
            table.append(numbers[place])
        return True

    def _note_values(self, block: Block) -> None:
        if len(self._survivors) > self._most_survivors:
            self._survivors = [entry for entry in self._survivors if entry[0]() is not None]
            self._most_survivors = 2 * len(self._survivors)
        self._survivors += [(ref(value), self.count - 1, path) for value, path in block.made()]
