"""The state that a layout keeps, and the state that the kernels of one launch share."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import count
from typing import Any

from emu.targets.common.by_hand import mistake
from emu.targets.common.family import Family, LayoutContext
from emu.targets.tensix.by_hand.fifos import Fifo
from emu.targets.tensix.by_hand.handles import Buffer, CircularBuffer, DramBuffer, Semaphore
from emu.targets.tensix.by_hand.indices import EVERYWHERE, Coord, checked_int, rectangle
from emu.targets.tensix.by_hand.instances import Instance
from emu.targets.tensix.by_hand.pages import Page, Values
from emu.targets.tensix.by_hand.scheduler import Scheduler
from emu.targets.tensix.by_hand.semaphores import SemaphoreState
from emu.targets.tensix.chip import Chip, Tile
from precision.counter_random import launch_key
from precision.formats import F32, BlockFormat, FloatFormat, HeldBlock, any_format
from waferio.errors import DoesNotFitError, WaferbenchError

DramPages = dict[int, Values]  # A DRAM buffer's pages that have been written.

BUFFER_IDS = 32  # For the circular buffers of a core.

_SEMAPHORE_BYTES = 16  # A word, aligned for the network.
_MOST = 2**40


class LayoutState:
    """What stays from one launch to the next: the buffers and semaphores, which must fit."""

    def __init__(self, family: Family, chip: Chip, context: LayoutContext) -> None:
        self.family, self.chip, self.context = family, chip, context
        coords = rectangle(EVERYWHERE, context.cores)
        tiles = chip.tiles(family.system, *context.cores)
        self.tiles = dict(zip(coords, tiles, strict=True))  # Row by row.
        self.dram: dict[DramBuffer, DramPages] = {}
        self.circular_buffers: list[CircularBuffer] = []
        self.semaphores: list[Semaphore] = []
        self._data, self._code = Counter[Coord](), Counter[Coord]()  # In bytes.
        self._bank_bytes = 0  # Taken in each bank.

    def add_dram(self, name: str, shape: Any, format: str | None) -> DramBuffer:
        if not (isinstance(shape, tuple | list) and len(shape) == 2):
            raise mistake(f"The shape of '{name}' is {shape!r}. Give (rows, columns).")
        rows, columns = (checked_int(side, f"A side of '{name}'", 1, _MOST) for side in shape)
        buffer, banks = DramBuffer(name, self._format(format), (rows, columns)), self.chip.banks
        size = math.ceil(math.prod(buffer.tiles) / len(banks)) * buffer._page_bytes
        if size > (free := self.chip.parameters.bank_bytes.value - self._bank_bytes):
            raise mistake(
                f"'{name}' needs {size * len(banks):,} bytes of DRAM; {self.family.name} has "
                f"{free * len(banks):,} free. Use a smaller shape or a narrower format.",
                DoesNotFitError,
            )
        self._bank_bytes += size
        self.dram[buffer] = {}
        return buffer

    def add_circular_buffer(
        self, name: str, pages: int, format: str | None, coords: Sequence[Coord]
    ) -> CircularBuffer:
        pages = checked_int(pages, f"The number of pages of '{name}'", 1, _MOST)
        buffer = CircularBuffer(name, self._format(format), pages, frozenset(coords))
        for coord in coords:
            if sum(coord in other._cores for other in self.circular_buffers) == BUFFER_IDS:
                raise mistake(
                    f"Core {coord} has ids for {BUFFER_IDS} circular buffers, and '{name}' is one "
                    "more. Use one buffer for several things.",
                    DoesNotFitError,
                )
        self._take(f"'{name}'", dict.fromkeys(coords, pages * buffer._page_bytes))
        self.circular_buffers.append(buffer)
        return buffer

    def add_semaphore(self, name: str) -> Semaphore:
        self._take(f"'{name}'", dict.fromkeys(self.tiles, _SEMAPHORE_BYTES))
        self.semaphores.append(Semaphore(name))
        return self.semaphores[-1]

    def add_code(self, instances: Sequence[Instance]) -> None:
        """Make room for the kernels' code: an instruction for each call site that was reached."""
        sizes, call_bytes = Counter[Coord](), self.chip.parameters.instruction_bytes.value
        for instance in instances:
            sizes[instance.coord] += len(set(instance.origins)) * call_bytes
        self._require_room("The kernels' code", sizes)
        self._code |= sizes

    def stored(self, buffer: object) -> DramPages:
        if not (isinstance(buffer, DramBuffer) and buffer in self.dram):
            raise mistake(f"{buffer!r} is not in this layout's DRAM. Give what layout.dram made.")
        return self.dram[buffer]

    def fullest(self) -> tuple[int, int]:
        """The bytes of data and of code on the fullest core."""
        return max(((self._data[coord], self._code[coord]) for coord in self.tiles), key=sum)

    def _take(self, what: str, sizes: dict[Coord, int]) -> None:
        self._require_room(what, sizes)
        self._data.update(sizes)

    def _require_room(self, what: str, sizes: dict[Coord, int]) -> None:
        room = self.family.capacity_bytes - self.family.reserved_bytes
        for coord, size in sizes.items():
            if size > (free := room - self._data[coord]):
                raise mistake(
                    f"{what} needs {size:,} bytes of SRAM; core {coord} has {free:,} of {room:,} "
                    "free. Give the circular buffers fewer pages, or a narrower format.",
                    DoesNotFitError,
                )

    def _format(self, name: str | None) -> FloatFormat:
        try:
            format = self.context.arithmetic.format if name is None else any_format(name)
            self.family.check([format])
        except WaferbenchError as error:
            raise mistake(str(error)) from None
        if isinstance(format, BlockFormat):
            return HeldBlock.of(format)
        if not (isinstance(format, FloatFormat) and F32.contains(format)):
            raise mistake(f"A tile cannot hold {format.name}. Use a float, such as f32 or bf16.")
        return format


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
