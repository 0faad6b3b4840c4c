"""What the reader and the writer can do: transfers, barriers and semaphores."""

from collections import defaultdict
from collections.abc import Sequence

from emu.targets.common.by_hand import counted, mistake
from emu.targets.common.costs import Cost
from emu.targets.tensix.by_hand.core import Core
from emu.targets.tensix.by_hand.counters import Increment, TallyWait
from emu.targets.tensix.by_hand.handles import Buffer, CircularBuffer, DramBuffer, Pages, Semaphore
from emu.targets.tensix.by_hand.instances import Access, Instance
from emu.targets.tensix.by_hand.pages import Page, Values
from emu.targets.tensix.by_hand.places import Place, Where, rectangle, whole
from emu.targets.tensix.by_hand.stage import Stage
from emu.targets.tensix.noc.commands import Await, Barrier, Multicast, Signal, Tile, Transfer

_WORD_BYTES = 4
_MOST_COUNT = 2**32 - 1


class Mover(Core):
    """Transfers are asynchronous: their pages may be used again only after a barrier."""

    _users = "the reader and the writer"

    def __init__(self, stage: Stage, instance: Instance) -> None:
        super().__init__(stage, instance)
        self._reads: list[Access] = []
        self._writes: list[Access] = []
        # By receiver and whether multicast: the writes that the next increment will follow.
        self._ahead: defaultdict[tuple[Place, bool], list[Access]] = defaultdict(list)
        self._has_transfers = False  # Since the last barrier.

    def read(self, source: Pages, target: Pages) -> None:
        """From DRAM into pages that this kernel has reserved."""
        self._enter("read")
        size = self._page_bytes(source, DramBuffer, target, CircularBuffer)
        access = self._me.begin()
        self._reads.append(access)
        for there, here in zip(self._in_dram(source), self._held(target, back=True), strict=True):
            here.write(access, there.read(access))
        self._note_dram(source, size, is_read=True)

    def write(self, source: Pages, target: Pages, *, at: Place | None = None) -> None:
        """From pages that this kernel holds to DRAM, or to a circular buffer of the core `at`."""
        self._enter("write")
        if at is None:
            if isinstance(target, Pages) and isinstance(target._buffer, CircularBuffer):
                raise mistake("A write to a circular buffer needs its core. Give at=(x, y).")
            size = self._page_bytes(source, CircularBuffer, target, DramBuffer)
            access, tiles = self._start_write(source)
            for page, values in zip(self._in_dram(target), tiles, strict=True):
                page.write(access, values)
            self._note_dram(target, size, is_read=False)
            return
        places = rectangle(at, self._stage.ground.bench.cores)
        if len(places) != 1:
            raise mistake(f"write goes to one core, and at={at!r} is {len(places)}. Use multicast.")
        size, times = self._deliver(source, target, places, is_multicast=False)
        self._me.note(Transfer(self._tiles(places)[0], size, times=times, counted=True))

    def multicast(self, source: Pages, target: Pages, *, at: Where) -> None:
        """To the same pages on every core of a rectangle, but for the sender's own."""
        self._enter("multicast")
        places = self._others(at)
        size, times = self._deliver(source, target, places, is_multicast=True)
        if places:
            self._me.note(Multicast(self._tiles(places), size, times, linked=True, counted=True))

    def read_barrier(self) -> None:
        """Wait until this kernel's reads have arrived."""
        self._enter("read_barrier")
        self._barrier(self._reads)

    def write_barrier(self) -> None:
        """Wait until this kernel's writes and multicasts have arrived."""
        self._enter("write_barrier")
        self._barrier(self._writes)
        self._ahead.clear()

    def semaphore_inc(self, semaphore: Semaphore, amount: int = 1, *, at: Place) -> None:
        """Add to the semaphore of one core. It arrives after this kernel's writes to that core."""
        self._enter("semaphore_inc")
        places = rectangle(at, self._stage.ground.bench.cores)
        if len(places) != 1:
            raise mistake(
                f"semaphore_inc goes to one core, and at={at!r} is {len(places)}. Use "
                "semaphore_multicast."
            )
        number, amount = self._increment(semaphore, amount, places, is_multicast=False)
        if places == [self._me.place] and not self._has_transfers:
            self._issue(self._stage.given.buffer_call_cycles.value)
            self._me.note(Signal(number, amount))
        else:
            peer = self._tiles(places)[0]
            self._me.note(Transfer(peer, _WORD_BYTES, signal=number, amount=amount, posted=True))

    def semaphore_multicast(self, semaphore: Semaphore, amount: int = 1, *, at: Where) -> None:
        """Add to those of a rectangle, as `multicast` does. It arrives after the multicasts."""
        self._enter("semaphore_multicast")
        places = self._others(at)
        number, amount = self._increment(semaphore, amount, places, is_multicast=True)
        if places:
            self._me.note(Multicast(self._tiles(places), _WORD_BYTES, signal=number, amount=amount))

    def semaphore_wait(self, semaphore: Semaphore, count: int = 1) -> None:
        """Wait until this core's semaphore holds at least `count`, and subtract that."""
        self._enter("semaphore_wait")
        tally = self._stage.tally(semaphore, self._me.place)
        count = whole(count, "The count", 0, _MOST_COUNT)
        tally.reserve_for(self._me)
        self._me.note(Await(tally.semaphore, count))
        self._stage.scheduler.wait(self._me, TallyWait(tally, count))
        tally.take(count, self._me)
        self._issue(self._stage.given.buffer_call_cycles.value)

    def _finish(self) -> None:
        """A launch lasts until the last transfer has arrived."""
        if self._has_transfers:
            self._me.call = "last transfers"
            self._me.note(Barrier())

    def _barrier(self, accesses: list[Access]) -> None:
        self._me.end(*accesses)
        accesses.clear()
        self._me.note(Barrier())
        self._has_transfers = False

    def _page_bytes(
        self, source: Pages, source_kind: type[Buffer], target: Pages, target_kind: type[Buffer]
    ) -> int:
        """The two ends of a transfer must match."""
        start = self._buffer(source, "source", source_kind)
        end = self._buffer(target, "target", target_kind)
        if len(source) != len(target):
            raise mistake(
                f"{self._me.call} got {counted(len(source), 'page')} of '{start.name}' for "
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
        return [self._stage.dram_page(pages._buffer, number) for number in pages._numbers]

    def _note_dram(self, pages: Pages, size: int, is_read: bool) -> None:
        for bank in map(self._stage.bank, pages._numbers):
            self._me.note(Transfer(bank, size, is_read, paged=True, counted=True))
        self._count(len(pages) * size, is_sent=not is_read)

    def _start_write(self, source: Pages) -> tuple[Access, list[Values]]:
        access = self._me.begin()
        self._writes.append(access)
        return access, [page.read(access) for page in self._held(source, back=True, front=True)]

    def _deliver(
        self, source: Pages, target: Pages, places: Sequence[Place], is_multicast: bool
    ) -> tuple[int, int]:
        """Returns the size of a transfer, and their number: pages in a row go as one."""
        size = self._page_bytes(source, CircularBuffer, target, CircularBuffer)
        leaving, tiles = self._start_write(source)
        for place in places:
            ring, arriving = self._stage.ring(target._buffer, place), self._me.begin()
            for number, values in zip(target._numbers, tiles, strict=True):
                ring.vacant(number, self._me).write(arriving, values)
            self._writes.append(arriving)
            self._ahead[place, is_multicast] += [leaving, arriving]
        if places:
            self._count(len(source) * size, is_sent=True, receivers=len(places))
        is_run = all(x._numbers[-1] - x._numbers[0] == len(x) - 1 for x in (source, target))
        return (len(source) * size, 1) if is_run else (size, len(source))

    def _increment(
        self, semaphore: Semaphore, amount: int, places: Sequence[Place], is_multicast: bool
    ) -> tuple[int, int]:
        """Returns the engine's semaphore, and the amount."""
        number = self._stage.tally(semaphore, self._me.place).semaphore
        amount, clock = whole(amount, "The amount", 1, _MOST_COUNT), self._me.tell()
        for place in places:
            tally = self._stage.tally(semaphore, place)
            follows = self._ahead.pop((place, is_multicast), [])
            tally.add((self._me, is_multicast), Increment(amount, clock, follows))
            self._stage.scheduler.wake(tally.waiter)
        return number, amount

    def _count(self, size: int, is_sent: bool, receivers: int = 0) -> None:
        """The SRAM that a transfer touches, here and on other cores, and the words it sends."""
        self._has_transfers = True
        self._me.charge(
            Cost(bytes=size * (1 + receivers), words_sent=is_sent * size // _WORD_BYTES)
        )

    def _others(self, at: Where) -> list[Place]:
        return [x for x in rectangle(at, self._stage.ground.bench.cores) if x != self._me.place]

    def _tiles(self, places: Sequence[Place]) -> tuple[Tile, ...]:
        return tuple(self._stage.ground.tiles[place] for place in places)
