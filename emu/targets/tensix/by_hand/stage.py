"""All that the kernels of one launch share."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from emu.targets.common.by_hand import mistake
from emu.targets.common.family import Family, LayoutContext
from emu.targets.tensix.by_hand.counters import Tally
from emu.targets.tensix.by_hand.handles import Buffer, CircularBuffer, DramBuffer, Semaphore
from emu.targets.tensix.by_hand.pages import Page, Values
from emu.targets.tensix.by_hand.places import Place
from emu.targets.tensix.by_hand.rings import Ring
from emu.targets.tensix.by_hand.scheduler import Scheduler
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.noc.commands import Tile
from precision.counter_random import launch_key

Stored = dict[int, Values]  # A DRAM buffer's pages that have been written.


class Ground(NamedTuple):
    """What stays from one launch to the next."""

    family: Family
    bench: LayoutContext
    chip: Chip
    tiles: Mapping[Place, Tile]  # Row by row.
    dram: Mapping[DramBuffer, Stored]
    circular_buffers: Sequence[CircularBuffer]
    semaphores: Sequence[Semaphore]


class Stage:
    """Circular buffers start empty, and semaphores at 0. DRAM changes only with `keep`."""

    def __init__(self, ground: Ground, scheduler: Scheduler, launches: int) -> None:
        self.ground, self.scheduler, self.given = ground, scheduler, ground.chip.parameters
        self._rings: dict[tuple[Buffer, Place], Ring] = {}
        self._tallies: dict[tuple[Semaphore, Place], Tally] = {}
        self._pages: dict[tuple[DramBuffer, int], Page] = {}
        self._seed, self._draws = launch_key(ground.bench.seed, launches), count()

    def ring(self, buffer: object, place: Place) -> Ring:
        if not isinstance(buffer, CircularBuffer):
            raise mistake(f"{buffer!r} is no circular buffer. Give one of layout.circular_buffer.")
        if (buffer, place) not in self._rings:
            _require_own(buffer, self.ground.circular_buffers)
            if place not in buffer._cores:
                raise mistake(f"Core {place} has no '{buffer.name}'. Widen that buffer's at=.")
            first = len(self.ground.semaphores) + 2 * self.ground.circular_buffers.index(buffer)
            self._rings[buffer, place] = Ring(buffer, place, first)
        return self._rings[buffer, place]

    def tally(self, semaphore: object, place: Place) -> Tally:
        if not isinstance(semaphore, Semaphore):
            raise mistake(f"{semaphore!r} is no semaphore. Give one of layout.semaphore.")
        if (semaphore, place) not in self._tallies:
            _require_own(semaphore, self.ground.semaphores)
            number = self.ground.semaphores.index(semaphore)
            self._tallies[semaphore, place] = Tally(semaphore.name, number)
        return self._tallies[semaphore, place]

    def dram_page(self, buffer: DramBuffer, number: int) -> Page:
        if (buffer, number) not in self._pages:
            _require_own(buffer, list(self.ground.dram))
            self._pages[buffer, number] = Page(
                f"tile {divmod(number, buffer.tiles[1])} of '{buffer.name}'",
                "Load the buffer, or wait for a semaphore that the tile's writer increments.",
                self.ground.dram[buffer].get(number),
            )
        return self._pages[buffer, number]

    def bank(self, page: int) -> Tile:
        banks = self.ground.chip.banks
        return Tile(banks[page % len(banks)])

    def key(self) -> int:
        """For the random bits of one operation. Kernels take turns in a fixed order."""
        return launch_key(self._seed, next(self._draws))

    def keep(self) -> None:
        for (buffer, number), page in self._pages.items():
            if page.values is not None:
                self.ground.dram[buffer][number] = page.values


def _require_own(handle: Buffer | Semaphore, own: Sequence[object]) -> None:
    if handle not in own:
        raise mistake(f"'{handle.name}' belongs to another layout. Make one on this.")
