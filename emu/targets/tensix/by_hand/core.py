"""What every kernel can do: tell where it is, and work the circular buffers."""

from typing import TYPE_CHECKING, ClassVar, NoReturn

from emu.targets.common.by_hand import mistake
from emu.targets.common.costs import Cost
from emu.targets.tensix.by_hand.fifos import End, Fifo, FifoWait
from emu.targets.tensix.by_hand.handles import Buffer, CircularBuffer, Pages
from emu.targets.tensix.by_hand.indices import NoSuchCallError, checked_int
from emu.targets.tensix.by_hand.instances import Instance
from emu.targets.tensix.by_hand.pages import Page
from emu.targets.tensix.by_hand.state import LaunchState
from emu.targets.tensix.noc.commands import Await, Delay, Signal
from waferio.errors import unknown_name

WAIT_CAUSES = ("input_wait", "output_wait")  # In wait_front, and in reserve_back.


class Core:
    """A kernel's first argument. `x` and `y` are its core's column and row."""

    _callers: ClassVar[str]

    def __init__(self, state: LaunchState, instance: Instance) -> None:
        self._state, self._kernel, self._record = state, instance, instance.record
        self.x, self.y = instance.coord

    def reserve_back(self, buffer: CircularBuffer, count: int = 1) -> Pages:
        """Wait until so many pages are free, and return them. Only `push_back` moves on."""
        fifo = self._fifo("reserve_back", buffer)
        return Pages(buffer, self._claim(fifo, fifo.back, count))

    def push_back(self, buffer: CircularBuffer, count: int = 1) -> None:
        """Hand reserved pages, now filled, to the consumer."""
        fifo = self._fifo("push_back", buffer)
        self._move(fifo, fifo.back, count)

    def wait_front(self, buffer: CircularBuffer, count: int = 1) -> Pages:
        """Wait until so many pages are there, and return them. Only `pop_front` moves on."""
        fifo = self._fifo("wait_front", buffer)
        return Pages(buffer, self._claim(fifo, fifo.front, count))

    def pop_front(self, buffer: CircularBuffer, count: int = 1) -> None:
        """Give pages back to the producer."""
        fifo = self._fifo("pop_front", buffer)
        self._move(fifo, fifo.front, count)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            for kind in Core.__subclasses__():
                if hasattr(kind, name):
                    message = f"Only {kind._callers} can call {name}. Move the call there."
                    raise mistake(message, NoSuchCallError)
            calls = [call for call in dir(self) if not call.startswith("_")]
            raise mistake(str(unknown_name("call", name, calls)), NoSuchCallError)

    def _enter(self, call: str) -> None:
        self._state.scheduler.enter(self._kernel, call)

    def _finish(self) -> None:
        """Called after the kernel's function has returned."""

    def _fifo(self, call: str, buffer: CircularBuffer) -> Fifo:
        self._enter(call)
        return self._state.fifo(buffer, self._kernel.coord)

    def _claim(self, fifo: Fifo, end: End, count: int) -> range:
        numbers = self._next_pages(fifo, end, count)
        needed, cause = fifo.needed(end, len(numbers)), int(end is fifo.back)
        self._record(Await(fifo.opposite(end).semaphore, needed, takes=False, cause=cause))
        self._state.scheduler.wait(self._kernel, FifoWait(fifo, end, len(numbers)))
        fifo.claim(end, len(numbers), self._kernel)
        self._issue(self._state.params.buffer_call_cycles.value)
        return numbers

    def _move(self, fifo: Fifo, end: End, count: int) -> None:
        numbers = self._next_pages(fifo, end, count)
        fifo.move(end, numbers, self._kernel)
        self._issue(self._state.params.buffer_call_cycles.value)
        self._record(Signal(end.semaphore, len(numbers)))
        self._state.scheduler.wake(fifo.opposite(end).owner)

    def _next_pages(self, fifo: Fifo, end: End, count: int) -> range:
        count = checked_int(count, f"The count of pages of '{fifo.name}'", 1, fifo.size)
        return fifo.next_pages(end, count, self._kernel)

    def _issue(self, cycles: int) -> None:
        self._record(Delay(cycles))
        self._kernel.charge(Cost(issue=cycles))

    def _buffer(self, pages: object, what: str, kind: type[Buffer] = CircularBuffer) -> Buffer:
        """The buffer of an argument, which must be pages of that `kind` of buffer."""
        if not (isinstance(pages, Pages) and isinstance(pages._buffer, kind) and len(pages)):
            wanted = "a DRAM buffer, as in a[i, j]"
            if kind is CircularBuffer:
                wanted = "a circular buffer, as reserve_back and wait_front return them"
            raise mistake(
                f"The {what} of {self._kernel.call} is {pages!r}. Give pages of {wanted}."
            )
        return pages._buffer

    def _held(self, pages: Pages, *, back: bool = False, front: bool = False) -> list[Page]:
        fifo = self._state.fifo(pages._buffer, self._kernel.coord)
        ends = [end for end, is_allowed in ((fifo.back, back), (fifo.front, front)) if is_allowed]
        return [fifo.held(number, self._kernel, *ends) for number in pages._numbers]
