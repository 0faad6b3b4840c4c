"""Memory dependences: when the rows of each buffer may be read, and when they may be written."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from emu.plan.steps import Buffer
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.compiler.bundles import MemoryRef
from emu.targets.lpu.memory import SCRATCH, Allocation, Integers, row_count, rows_of


class _Times(NamedTuple):
    """By row: when the last write and the last access end, and the first turns after theirs."""

    written: Integers
    accessed: Integers
    write_turn: Integers
    access_turn: Integers


def alias_class(buffer: Buffer, may_alias: bool) -> Hashable:
    """What buffers have in common if they may be one array: arguments of one format and shape."""
    return (buffer.format, buffer.shape) if may_alias and buffer.argument is not None else buffer


class Dependences:
    """The last write and the last access of each row or, without `by_rows`, of each buffer.

    With `may_alias`, arguments of the same format and shape may be one array.
    """

    def __init__(
        self, chip: Chip, allocs: Mapping[Buffer, Allocation], by_rows: bool, may_alias: bool
    ) -> None:
        self._chip, self._allocs = chip, allocs
        self._by_rows, self._may_alias = by_rows, may_alias
        self._times: dict[Hashable, _Times] = {}
        self._scratch: list[tuple[int, int, set[int], _Times]] = []  # Offsets, and quads.

    def earliest(self, ref: MemoryRef) -> int:
        """The first cycle at which an access may start. With a pace, it may trail another."""
        times, rows = self._find(ref)
        ends = (times.accessed if ref.writes else times.written)[rows]
        if ref.pace is None:
            return int(ends.max())
        turns = (times.access_turn if ref.writes else times.write_turn)[rows]
        return int(max((ends - np.arange(len(ends))).max(), turns.max() + ref.pace.lead))

    def record(self, ref: MemoryRef) -> None:
        times, rows = self._find(ref)
        ends, turn = np.array(ref.end), ref.end
        if ref.pace:
            # A row's quad may lie as far downstream as any other of the access.
            ends = ref.start + ref.pace.reach + np.arange(1, ref.pace.count + 1)
            turn = ref.start - ref.pace.lead + 1
        updates: list[tuple[Integers, Integers | int]]
        updates = [(times.accessed, ends), (times.access_turn, turn)]
        if ref.writes:
            updates += [(times.written, ends), (times.write_turn, turn)]
        for cycles, new in updates:
            cycles[rows] = np.maximum(cycles[rows], new)

    def _find(self, ref: MemoryRef) -> tuple[_Times, slice | Integers]:
        buffer = ref.window.view.buffer
        key = alias_class(buffer, self._may_alias)
        times = self._times.get(key) or self._times.setdefault(key, self._new(buffer))
        if ref.pace:
            first, rows = rows_of(ref.window.view, self._chip.lanes)
            return times, first + rows[ref.pace.first :][: ref.pace.count]
        low, high = ref.window.row_range(self._chip.lanes) if self._by_rows else (0, 0)
        return times, slice(low, high + 1)

    def _new(self, buffer: Buffer) -> _Times:
        """A new buffer's times. Scratch waits for the last use of any scratch that it overlays."""
        alloc, rows = self._allocs[buffer], row_count(self._chip, buffer)
        times = _Times(*np.zeros((4, rows if self._by_rows else 1), np.int64))
        if alloc.base == SCRATCH:
            low, high = alloc.offset, alloc.offset + alloc.offsets()
            quads = {alloc.quad(self._chip, n) for n in range(math.ceil(rows / alloc.chunk))}
            earlier = (
                other.accessed.max()
                for start, end, theirs, other in self._scratch
                if start < high and low < end and not quads.isdisjoint(theirs)
            )
            times.accessed[:] = times.access_turn[:] = max(earlier, default=0)
            self._scratch.append((low, high, quads, times))
        return times
