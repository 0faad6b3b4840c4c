"""What every kernel can do: tell where it is, and work the circular buffers."""

from typing import TYPE_CHECKING, ClassVar, NoReturn

from emu.targets.common.by_hand import mistake
from emu.targets.common.costs import Cost
from emu.targets.tensix.by_hand.handles import Buffer, CircularBuffer, Pages
from emu.targets.tensix.by_hand.instances import Instance
from emu.targets.tensix.by_hand.pages import Page
from emu.targets.tensix.by_hand.places import NoSuchCallError, whole
from emu.targets.tensix.by_hand.rings import End, Ring, RingWait
from emu.targets.tensix.by_hand.stage import Stage
from emu.targets.tensix.noc.commands import Await, Delay, Signal
from waferio.errors import unknown_name

WAIT_CAUSES = ("input_wait", "output_wait")  # In wait_front, and in reserve_back.


class Core:
    """A kernel's first argument. `x` and `y` are its core's column and row."""

    _users: ClassVar[str]

    def __init__(self, stage: Stage, instance: Instance) -> None:
        self._stage, self._me = stage, instance
        self.x, self.y = instance.place

    def reserve_back(self, buffer: CircularBuffer, count: int = 1) -> Pages:
        """Wait until so many pages are free, and return them. Only `push_back` moves on."""
        ring = self._ring("reserve_back", buffer)
        return Pages(buffer, self._claim(ring, ring.back, count))

    def push_back(self, buffer: CircularBuffer, count: int = 1) -> None:
        """Hand reserved pages, now filled, to the consumer."""
        ring = self._ring("push_back", buffer)
        self._move(ring, ring.back, count)

    def wait_front(self, buffer: CircularBuffer, count: int = 1) -> Pages:
        """Wait until so many pages are there, and return them. Only `pop_front` moves on."""
        ring = self._ring("wait_front", buffer)
        return Pages(buffer, self._claim(ring, ring.front, count))

    def pop_front(self, buffer: CircularBuffer, count: int = 1) -> None:
        """Give pages back to the producer."""
        ring = self._ring("pop_front", buffer)
        self._move(ring, ring.front, count)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            for kind in Core.__subclasses__():
                if hasattr(kind, name):
                    message = f"Only {kind._users} can call {name}. Move the call there."
                    raise mistake(message, NoSuchCallError)
            calls = [each for each in dir(self) if not each.startswith("_")]
            raise mistake(str(unknown_name("call", name, calls)), NoSuchCallError)

    def _enter(self, call: str) -> None:
        self._stage.scheduler.enter(self._me, call)

    def _finish(self) -> None:
        """After the kernel's function has returned."""

    def _ring(self, call: str, buffer: CircularBuffer) -> Ring:
        self._enter(call)
        return self._stage.ring(buffer, self._me.place)

    def _claim(self, ring: Ring, end: End, count: int) -> range:
        numbers = self._next_pages(ring, end, count)
        needed, cause = ring.needed(end, len(numbers)), int(end is ring.back)
        self._me.note(Await(ring.opposite(end).semaphore, needed, takes=False, cause=cause))
        self._stage.scheduler.wait(self._me, RingWait(ring, end, len(numbers)))
        ring.claim(end, len(numbers), self._me)
        self._issue(self._stage.given.buffer_call_cycles.value)
        return numbers

    def _move(self, ring: Ring, end: End, count: int) -> None:
        numbers = self._next_pages(ring, end, count)
        ring.move(end, numbers, self._me)
        self._issue(self._stage.given.buffer_call_cycles.value)
        self._me.note(Signal(end.semaphore, len(numbers)))
        self._stage.scheduler.wake(ring.opposite(end).owner)

    def _next_pages(self, ring: Ring, end: End, count: int) -> range:
        count = whole(count, f"The count of pages of '{ring.name}'", 1, ring.size)
        return ring.next_pages(end, count, self._me)

    def _issue(self, cycles: int) -> None:
        self._me.note(Delay(cycles))
        self._me.charge(Cost(issue=cycles))

    def _buffer(self, pages: object, what: str, kind: type[Buffer] = CircularBuffer) -> Buffer:
        """That of an argument, which must be pages of a kind of buffer."""
        if not (isinstance(pages, Pages) and isinstance(pages._buffer, kind) and len(pages)):
            wanted = "a DRAM buffer, as in a[i, j]"
            if kind is CircularBuffer:
                wanted = "a circular buffer, as reserve_back and wait_front return them"
            raise mistake(f"The {what} of {self._me.call} is {pages!r}. Give pages of {wanted}.")
        return pages._buffer

    def _held(self, pages: Pages, *, back: bool = False, front: bool = False) -> list[Page]:
        ring = self._stage.ring(pages._buffer, self._me.place)
        ends = [ring.back] * back + [ring.front] * front
        return [ring.held(number, self._me, *ends) for number in pages._numbers]
