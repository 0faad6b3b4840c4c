"""When the rows of each buffer may be read, and when they may be written."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from emu.plan.steps import Buffer
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.compiler.drafts import Touch
from emu.targets.lpu.memory import SCRATCH, Home, Integers, row_count


class _Times(NamedTuple):
    written: Integers
    touched: Integers


class Readiness:
    """Without `by_rows`, a buffer is ready when all of it is.

    With `may_alias`, arguments that look alike may be one array.
    """

    def __init__(
        self, chip: Chip, homes: Mapping[Buffer, Home], by_rows: bool, may_alias: bool
    ) -> None:
        self._chip, self._homes = chip, homes
        self._by_rows, self._may_alias = by_rows, may_alias
        self._times: dict[Hashable, _Times] = {}
        self._scratch: list[tuple[int, int, set[int], _Times]] = []  # Offsets, and quads.

    def cycle(self, touch: Touch) -> int:
        times, rows = self._find(touch)
        return int((times.touched if touch.writes else times.written)[rows].max())

    def note(self, touch: Touch) -> None:
        times, rows = self._find(touch)
        for each in times if touch.writes else [times.touched]:
            each[rows] = np.maximum(each[rows], touch.end)

    def _find(self, touch: Touch) -> tuple[_Times, slice]:
        buffer = touch.window.view.buffer
        is_alike = self._may_alias and buffer.argument is not None
        key = (buffer.format, buffer.shape) if is_alike else buffer
        times = self._times.get(key) or self._times.setdefault(key, self._new(buffer))
        low, high = touch.window.reach(self._chip.lanes) if self._by_rows else (0, 0)
        return times, slice(low, high + 1)

    def _new(self, buffer: Buffer) -> _Times:
        """Scratch waits for the last use of any that it takes the place of."""
        home, rows = self._homes[buffer], row_count(self._chip, buffer)
        times = _Times(*np.zeros((2, rows if self._by_rows else 1), np.int64))
        if home.base == SCRATCH:
            low, high = home.offset, home.offset + home.offsets()
            quads = {home.quad(self._chip, n) for n in range(-(-rows // home.chunk))}
            earlier = (
                other.touched.max()
                for start, end, theirs, other in self._scratch
                if start < high and low < end and not quads.isdisjoint(theirs)
            )
            times.touched[:] = max(earlier, default=0)
            self._scratch.append((low, high, quads, times))
        return times
