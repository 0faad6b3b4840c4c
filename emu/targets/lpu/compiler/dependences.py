"""Memory dependences: when the rows of each buffer may be read, and when they may be written."""

import math
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from emu.plan.steps import Buffer
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.compiler.bundles import MemoryRef
from emu.targets.lpu.memory import SCRATCH, Allocation, Integers, row_count


class _Times(NamedTuple):
    written: Integers
    accessed: Integers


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
        times, rows = self._find(ref)
        return int((times.accessed if ref.writes else times.written)[rows].max())

    def record(self, ref: MemoryRef) -> None:
        times, rows = self._find(ref)
        for cycles in times if ref.writes else [times.accessed]:
            cycles[rows] = np.maximum(cycles[rows], ref.end)

    def _find(self, ref: MemoryRef) -> tuple[_Times, slice]:
        buffer = ref.window.view.buffer
        is_alike = self._may_alias and buffer.argument is not None
        key = (buffer.format, buffer.shape) if is_alike else buffer
        times = self._times.get(key) or self._times.setdefault(key, self._new(buffer))
        low, high = ref.window.row_range(self._chip.lanes) if self._by_rows else (0, 0)
        return times, slice(low, high + 1)

    def _new(self, buffer: Buffer) -> _Times:
        """A new buffer's times. Scratch waits for the last use of any scratch that it overlays."""
        alloc, rows = self._allocs[buffer], row_count(self._chip, buffer)
        times = _Times(*np.zeros((2, rows if self._by_rows else 1), np.int64))
        if alloc.base == SCRATCH:
            low, high = alloc.offset, alloc.offset + alloc.offsets()
            quads = {alloc.quad(self._chip, n) for n in range(math.ceil(rows / alloc.chunk))}
            earlier = (
                other.accessed.max()
                for start, end, theirs, other in self._scratch
                if start < high and low < end and not quads.isdisjoint(theirs)
            )
            times.accessed[:] = max(earlier, default=0)
            self._scratch.append((low, high, quads, times))
        return times
