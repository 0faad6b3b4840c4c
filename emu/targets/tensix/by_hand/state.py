"""The state that a layout keeps, and the state that the kernels of one launch share."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from emu.targets.common.by_hand import mistake
from emu.targets.common.family import Family, LayoutContext
from emu.targets.tensix.by_hand.fifos import Fifo
from emu.targets.tensix.by_hand.handles import Buffer, CircularBuffer, DramBuffer, Semaphore
from emu.targets.tensix.by_hand.indices import Coord
from emu.targets.tensix.by_hand.pages import Page, Values
from emu.targets.tensix.by_hand.scheduler import Scheduler
from emu.targets.tensix.by_hand.semaphores import SemaphoreState
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.noc.commands import Tile
from precision.counter_random import launch_key

DramPages = dict[int, Values]  # A DRAM buffer's pages that have been written.


class LayoutState(NamedTuple):
    """What stays from one launch to the next."""

    family: Family
    context: LayoutContext
    chip: Chip
    tiles: Mapping[Coord, Tile]  # Row by row.
    dram: Mapping[DramBuffer, DramPages]
    circular_buffers: Sequence[CircularBuffer]
    semaphores: Sequence[Semaphore]


class LaunchState:
    """One launch. Circular buffers start empty, semaphores at 0, and only `commit` changes DRAM."""

    def __init__(self, layout: LayoutState, scheduler: Scheduler, launches: int) -> None:
        self.layout, self.scheduler, self.params = layout, scheduler, layout.chip.parameters
        self._fifos: dict[tuple[Buffer, Coord], Fifo] = {}
        self._counters: dict[tuple[Semaphore, Coord], SemaphoreState] = {}
        self._pages: dict[tuple[DramBuffer, int], Page] = {}
        self.context, self.family = layout.context, layout.family
        self._seed, self._draws = launch_key(layout.context.seed, launches), count()

    def fifo(self, buffer: object, coord: Coord) -> Fifo:
        if not isinstance(buffer, CircularBuffer):
            raise mistake(f"{buffer!r} is no circular buffer. Give one of layout.circular_buffer.")
        if (buffer, coord) not in self._fifos:
            _require_own(buffer, self.layout.circular_buffers)
            if coord not in buffer._cores:
                raise mistake(f"Core {coord} has no '{buffer.name}'. Widen that buffer's at=.")
            first = len(self.layout.semaphores) + 2 * self.layout.circular_buffers.index(buffer)
            self._fifos[buffer, coord] = Fifo(buffer, coord, first)
        return self._fifos[buffer, coord]

    def counter(self, semaphore: object, coord: Coord) -> SemaphoreState:
        if not isinstance(semaphore, Semaphore):
            raise mistake(f"{semaphore!r} is no semaphore. Give one of layout.semaphore.")
        if (semaphore, coord) not in self._counters:
            _require_own(semaphore, self.layout.semaphores)
            number = self.layout.semaphores.index(semaphore)
            self._counters[semaphore, coord] = SemaphoreState(semaphore.name, number)
        return self._counters[semaphore, coord]

    def dram_page(self, buffer: DramBuffer, number: int) -> Page:
        if (buffer, number) not in self._pages:
            _require_own(buffer, list(self.layout.dram))
            self._pages[buffer, number] = Page(
                f"tile {divmod(number, buffer.tiles[1])} of '{buffer.name}'",
                "Load the buffer, or wait for a semaphore that the tile's writer increments.",
                self.layout.dram[buffer].get(number),
            )
        return self._pages[buffer, number]

    def bank(self, page: int) -> Tile:
        banks = self.layout.chip.banks
        return Tile(banks[page % len(banks)])

    def key(self) -> int:
        """The key for the random bits of one operation. Kernels take turns in a fixed order."""
        return launch_key(self._seed, next(self._draws))

    def commit(self) -> None:
        for (buffer, number), page in self._pages.items():
            if page.values is not None:
                self.layout.dram[buffer][number] = page.values


def _require_own(handle: Buffer | Semaphore, own: Sequence[object]) -> None:
    if handle not in own:
        raise mistake(f"'{handle.name}' belongs to another layout. Make one on this.")
