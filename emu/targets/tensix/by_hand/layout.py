"""A rectangle of Tensix cores with buffers and semaphores, and the host's side of launches."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from numpy.typing import ArrayLike, NDArray

from emu.report.summary import Memory
from emu.targets.common.activity import StuckError
from emu.targets.common.by_hand import int_if_round, mistake
from emu.targets.common.family import LayoutContext
from emu.targets.common.measurement import Reading, measured, read_on_root
from emu.targets.common.probes import Probes
from emu.targets.tensix.by_hand.copies import size_bytes, tiled, untiled
from emu.targets.tensix.by_hand.deadlock import explain
from emu.targets.tensix.by_hand.handles import CircularBuffer, DramBuffer, Semaphore
from emu.targets.tensix.by_hand.instances import Role
from emu.targets.tensix.by_hand.inventory import Inventory
from emu.targets.tensix.by_hand.launching import Arguments, Function, run_kernels
from emu.targets.tensix.by_hand.places import NoSuchCallError, Where, rectangle, whole
from emu.targets.tensix.by_hand.scheduler import Limits, Scheduler
from emu.targets.tensix.by_hand.stage import Ground, Stage
from emu.targets.tensix.grid import tiles_of
from precision.environment import keeping_subnormals
from waferio.errors import WaferbenchError

if TYPE_CHECKING:
    from emu.targets.tensix.by_hand.books import Books
    from emu.targets.tensix.family import TensixFamily

T = TypeVar("T")

_EVERYWHERE = (slice(None), slice(None))
_MOST_CALLS = 10**12


class TensixLayout:
    """Make buffers and semaphores; then `load`, `launch` and `read` as often as you like.

    Every rank makes the same calls. Rank 0 holds the values, and runs the kernels.
    """

    def __init__(self, family: TensixFamily, bench: LayoutContext) -> None:
        if family.system.chips > 1:
            raise mistake(
                f"Kernels written by hand run on one chip, not {family.system.chips}. Use "
                "--chips 1, or chips=1."
            )
        self.columns, self.rows = bench.cores
        self._family, self._bench = family, bench
        places = rectangle(_EVERYWHERE, bench.cores)
        tiles = tiles_of(family.chip, family.system, *bench.cores)
        own = self._inventory = Inventory(family, family.chip, places, bench.arithmetic.format)
        self._ground = Ground(
            family,
            bench,
            family.chip,
            dict(zip(places, tiles, strict=True)),
            own.dram,
            own.circular_buffers,
            own.semaphores,
        )
        self._books: Books | None = None
        self._launches, self._is_running = 0, False
        self._transfer_seconds = self._seconds = 0.0

    def dram(self, name: str, shape: tuple[int, int], format: str | None = None) -> DramBuffer:
        """A matrix in tiles of 32 x 32, whose pages go round the DRAM banks row by row."""
        self._require_host()
        return self._inventory.add_dram(str(name), shape, format)

    def circular_buffer(
        self, name: str, pages: int, format: str | None = None, *, at: Where = _EVERYWHERE
    ) -> CircularBuffer:
        """A queue of so many tiles, in the SRAM of each core of a rectangle."""
        self._require_host()
        places = rectangle(at, self._bench.cores)
        return self._inventory.add_circular_buffer(str(name), pages, format, places)

    def semaphore(self, name: str) -> Semaphore:
        """A counter on each core, which is 0 at the start of a launch."""
        self._require_host()
        return self._inventory.add_semaphore(str(name))

    @keeping_subnormals()
    def load(self, buffer: DramBuffer, values: ArrayLike) -> None:
        """Copy from the host, rounding to the buffer's format."""
        stored = self._inventory.stored(buffer)
        self._on_root("load", lambda: stored.update(tiled(buffer, values, self._bench.checks)))
        self._transfer_seconds += self._family.transfer_seconds(size_bytes(buffer), inward=True)

    def read(self, buffer: DramBuffer) -> NDArray[Any]:
        """Copy to the host, on every rank, as float32."""
        stored = self._inventory.stored(buffer)
        values = self._on_root("read", lambda: untiled(buffer, stored))
        self._transfer_seconds += self._family.transfer_seconds(size_bytes(buffer), inward=False)
        return values

    @keeping_subnormals()
    def launch(
        self,
        *unnamed: NoReturn,
        reader: Function | None = None,
        compute: Function | None = None,
        writer: Function | None = None,
        arguments: Arguments | None = None,
        max_calls: int = 10**6,
        patience_seconds: float = 10.0,
    ) -> int:
        """Run `kernel(core, *arguments[x, y])` for each kernel and core, and return the cycles.

        The kernels may make `max_calls` together, and go `patience_seconds` without any.
        """
        self._require_host()
        if unnamed:
            raise mistake(
                "launch cannot tell which kernel is which. Name each, as in "
                "launch(reader=..., compute=..., writer=...)."
            )
        given = {Role.READER: reader, Role.COMPUTE_KERNEL: compute, Role.WRITER: writer}
        functions = {role: function for role, function in given.items() if function is not None}
        limits = _checked_limits(max_calls, patience_seconds)
        self._bench.when_loaded()
        try:
            return self._on_root("launch", lambda: self._launch(functions, arguments, limits))
        except WaferbenchError as error:
            self._bench.when_failed(error)
            raise

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            calls = ", ".join(each for each in vars(TensixLayout) if not each.startswith("_"))
            raise mistake(
                f"A Tensix layout has no {name}, but {calls}. A wafer's program needs a wafer "
                "as its --machine.",
                NoSuchCallError,
            )

    def _launch(
        self, functions: Mapping[Role, Function], arguments: Arguments | None, limits: Limits
    ) -> int:
        started, self._is_running = time.perf_counter(), True
        stage = Stage(self._ground, Scheduler(limits), self._launches)
        try:
            instances = run_kernels(stage, functions, arguments)
        finally:
            self._is_running = False
        if not all(each.has_ended for each in instances):
            error = StuckError(explain(instances))
            if self._bench.probes.trace:
                error.spans = self._opened_books().timeline_of_deadlock(instances)
            raise error
        self._inventory.add_code(instances)
        cycles = self._opened_books().add(instances)
        stage.keep()
        self._launches += 1
        self._seconds += time.perf_counter() - started
        return cycles

    def _read(self) -> Reading:
        def read() -> Reading:
            activity, memory = self._opened_books().activity(), self._memory()
            measurement = measured(self._family, activity, memory, self._transfer_seconds)
            flops = int(activity.per_core["flops"].sum())
            return Reading(measurement, flops, self._seconds, Probes())

        self._require_host()
        return read_on_root(self._bench.world, read)

    def _memory(self) -> Memory:
        return Memory(*self._inventory.fullest(), self._family.reserved_bytes)

    def _opened_books(self) -> Books:
        from emu.targets.tensix.by_hand.books import Books  # Numba: only its users pay for it.

        self._books = self._books or Books(self._ground)
        return self._books

    def _on_root(self, place: str, work: Callable[[], T]) -> T:
        self._require_host()
        return self._bench.world.on_root(place, work)

    def _require_host(self) -> None:
        if self._is_running:
            raise mistake("A kernel cannot call the layout. Do that before or after the launch.")


def _checked_limits(calls: float, seconds: float) -> Limits:
    if not (isinstance(seconds, Real) and 0 < seconds <= math.inf):
        raise mistake(f"patience_seconds is {seconds!r}. Give a positive number.")
    return Limits(whole(int_if_round(calls), "max_calls", 1, _MOST_CALLS), seconds)
