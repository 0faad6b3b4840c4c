"""What the reader and the writer can do: transfers, barriers and semaphores."""

from collections import defaultdict
from collections.abc import Sequence

from emu.targets.common.by_hand import counted, mistake
from emu.targets.common.costs import Cost
from emu.targets.tensix.by_hand.core import Core
from emu.targets.tensix.by_hand.handles import Buffer, CircularBuffer, DramBuffer, Pages, Semaphore
from emu.targets.tensix.by_hand.indices import Coord, CoreRange, checked_int, rectangle
from emu.targets.tensix.by_hand.instances import Access, Instance
from emu.targets.tensix.by_hand.pages import Page, Values
from emu.targets.tensix.by_hand.semaphores import Increment, SemaphoreWait
from emu.targets.tensix.by_hand.state import LaunchState
from emu.targets.tensix.chip import Tile
from emu.targets.tensix.noc.commands import Await, Barrier, Multicast, Signal, Transfer

_WORD_BYTES = 4
_MOST_COUNT = 2**32 - 1


class DataMovementCore(Core):
    """The reader's and writer's calls. A transfer's pages may be reused only after a barrier."""

    _callers = "the reader and the writer"

    def __init__(self, state: LaunchState, instance: Instance) -> None:
        super().__init__(state, instance)
        self._reads: list[Access] = []
        self._writes: list[Access] = []
        # By receiver and whether multicast: the writes that the next increment will follow.
        self._unsignalled: defaultdict[tuple[Coord, bool], list[Access]] = defaultdict(list)
        self._has_transfers = False  # Since the last barrier.

    def read(self, source: Pages, target: Pages) -> None:
        """Read from DRAM into pages that this kernel has reserved."""
        self._enter("read")
        size = self._page_bytes(source, DramBuffer, target, CircularBuffer)
        access = self._kernel.begin()
        self._reads.append(access)
        for there, here in zip(self._in_dram(source), self._held(target, back=True), strict=True):
            here.write(access, there.read(access))
        self._record_dram(source, size, is_read=True)

    def write(self, source: Pages, target: Pages, *, at: Coord | None = None) -> None:
        """Write pages that this kernel holds to DRAM, or to a circular buffer of the core `at`."""
        self._enter("write")
        if at is None:
            if isinstance(target, Pages) and isinstance(target._buffer, CircularBuffer):
                raise mistake("A write to a circular buffer needs its core. Give at=(x, y).")
            size = self._page_bytes(source, CircularBuffer, target, DramBuffer)
            access, tiles = self._start_write(source)
            for page, values in zip(self._in_dram(target), tiles, strict=True):
                page.write(access, values)
            self._record_dram(target, size, is_read=False)
            return
        coords = self._one_core(at, instead="multicast")
        size, times = self._deliver(source, target, coords, is_multicast=False)
        self._record(Transfer(self._tiles(coords)[0], size, times=times, counted=True))

    def multicast(self, source: Pages, target: Pages, *, at: CoreRange) -> None:
        """Write to the same pages on every core of a rectangle, except the sender."""
        self._enter("multicast")
        coords = self._others(at)
        size, times = self._deliver(source, target, coords, is_multicast=True)
        if coords:
            self._record(Multicast(self._tiles(coords), size, times, linked=True, counted=True))

    def read_barrier(self) -> None:
        """Wait until this kernel's reads have arrived."""
        self._enter("read_barrier")
        self._barrier(self._reads)

    def write_barrier(self) -> None:
        """Wait until this kernel's writes and multicasts have arrived."""
        self._enter("write_barrier")
        self._barrier(self._writes)
        self._unsignalled.clear()

    def semaphore_inc(self, semaphore: Semaphore, amount: int = 1, *, at: Coord) -> None:
        """Add to the semaphore of one core. It arrives after this kernel's writes to that core."""
        self._enter("semaphore_inc")
        coords = self._one_core(at, instead="semaphore_multicast")
        number, amount = self._increment(semaphore, amount, coords, is_multicast=False)
        if coords == [self._kernel.coord] and not self._has_transfers:
            self._issue(self._state.params.buffer_call_cycles.value)
            self._record(Signal(number, amount))
        else:
            self._record(Transfer.increment(self._tiles(coords)[0], number, amount))

    def semaphore_multicast(self, semaphore: Semaphore, amount: int = 1, *, at: CoreRange) -> None:
        """Add to the semaphore on a rectangle's other cores. It arrives after the multicasts."""
        self._enter("semaphore_multicast")
        coords = self._others(at)
        number, amount = self._increment(semaphore, amount, coords, is_multicast=True)
        if coords:
            self._record(Multicast(self._tiles(coords), _WORD_BYTES, signal=number, amount=amount))

    def semaphore_wait(self, semaphore: Semaphore, count: int = 1) -> None:
        """Wait until this core's semaphore holds at least `count`, and subtract that."""
        self._enter("semaphore_wait")
        counter = self._state.counter(semaphore, self._kernel.coord)
        count = checked_int(count, "The count", 0, _MOST_COUNT)
        counter.reserve_for(self._kernel)
        self._record(Await(counter.semaphore, count))
        self._state.scheduler.wait(self._kernel, SemaphoreWait(counter, count))
        counter.take(count, self._kernel)
        self._issue(self._state.params.buffer_call_cycles.value)

    def _finish(self) -> None:
        """A launch lasts until the last transfer has arrived."""
        if self._has_transfers:
            self._kernel.call = "last transfers"
            self._record(Barrier())

    def _barrier(self, accesses: list[Access]) -> None:
        self._kernel.end(*accesses)
        accesses.clear()
        self._record(Barrier())
        self._has_transfers = False

    def _page_bytes(
        self, source: Pages, source_kind: type[Buffer], target: Pages, target_kind: type[Buffer]
    ) -> int:
        """The page size of a transfer, whose two ends must match."""
        start = self._buffer(source, "source", source_kind)
        end = self._buffer(target, "target", target_kind)
        if len(source) != len(target):
            raise mistake(
                f"{self._kernel.call} got {counted(len(source), 'page')} of '{start.name}' for "
                f"{len(target)} of '{end.name}'. Give as many of each."
            )
        if start._format != end._format:
            raise mistake(
                f"'{start.name}' holds {start._format.name} and '{end.name}' {end._format.name}, "
                "but a transfer moves bytes. Give them one format, and convert with pack_tile."
            )
        return start._page_bytes

    def _in_dram(self, pages: Pages) -> list[Page]:
        assert isinstance(pages._buffer, DramBuffer)
        return [self._state.dram_page(pages._buffer, number) for number in pages._numbers]

    def _record_dram(self, pages: Pages, size: int, is_read: bool) -> None:
        for bank in map(self._state.bank, pages._numbers):
            self._record(Transfer(bank, size, is_read, paged=True, counted=True))
        self._count(len(pages) * size, is_sent=not is_read)

    def _start_write(self, source: Pages) -> tuple[Access, list[Values]]:
        access = self._kernel.begin()
        self._writes.append(access)
        return access, [page.read(access) for page in self._held(source, back=True, front=True)]

    def _deliver(
        self, source: Pages, target: Pages, coords: Sequence[Coord], is_multicast: bool
    ) -> tuple[int, int]:
        """Copy pages to cores. Returns the transfers' size and count; adjacent pages go as one."""
        size = self._page_bytes(source, CircularBuffer, target, CircularBuffer)
        leaving, tiles = self._start_write(source)
        for coord in coords:
            fifo, arriving = self._state.fifo(target._buffer, coord), self._kernel.begin()
            for number, values in zip(target._numbers, tiles, strict=True):
                fifo.vacant(number, self._kernel).write(arriving, values)
            self._writes.append(arriving)
            self._unsignalled[coord, is_multicast] += [leaving, arriving]
        if coords:
            self._count(len(source) * size, is_sent=True, receivers=len(coords))
        ends = source._numbers, target._numbers
        is_run = all(numbers[-1] - numbers[0] == len(numbers) - 1 for numbers in ends)
        return (len(source) * size, 1) if is_run else (size, len(source))

    def _increment(
        self, semaphore: Semaphore, amount: int, coords: Sequence[Coord], is_multicast: bool
    ) -> tuple[int, int]:
        """Add to a semaphore on cores. Returns its number in the simulator, and the amount."""
        number = self._state.counter(semaphore, self._kernel.coord).semaphore
        amount = checked_int(amount, "The amount", 1, _MOST_COUNT)
        clock = self._kernel.copy_clock()
        for coord in coords:
            counter = self._state.counter(semaphore, coord)
            follows = self._unsignalled.pop((coord, is_multicast), [])
            counter.add((self._kernel, is_multicast), Increment(amount, clock, follows))
            self._state.scheduler.wake(counter.waiter)
        return number, amount

    def _count(self, size: int, is_sent: bool, receivers: int = 0) -> None:
        """Charge the SRAM that a transfer touches, here and on other cores, and the words sent."""
        self._has_transfers = True
        words = size // _WORD_BYTES if is_sent else 0
        self._kernel.charge(Cost(bytes=size * (1 + receivers), words_sent=words))

    def _one_core(self, at: Coord, instead: str) -> list[Coord]:
        coords = rectangle(at, self._state.context.cores)
        if len(coords) != 1:
            call, count = self._kernel.call, len(coords)
            raise mistake(f"{call} goes to one core, and at={at!r} is {count}. Use {instead}.")
        return coords

    def _others(self, at: CoreRange) -> list[Coord]:
        coords = rectangle(at, self._state.context.cores)
        return [coord for coord in coords if coord != self._kernel.coord]

    def _tiles(self, coords: Sequence[Coord]) -> tuple[Tile, ...]:
        return tuple(self._state.layout.tiles[coord] for coord in coords)
