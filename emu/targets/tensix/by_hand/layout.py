"""A rectangle of Tensix cores with buffers and semaphores, and the host's copies and launches."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

import precision
from emu.ir.host_values import to_format
from emu.report.summary import Memory
from emu.targets.common.activity import StuckError
from emu.targets.common.by_hand import mistake
from emu.targets.common.family import Family, LayoutContext
from emu.targets.common.measurement import Reading, measured, read_on_root
from emu.targets.common.probes import Probes
from emu.targets.tensix.by_hand.deadlock import explain
from emu.targets.tensix.by_hand.handles import CircularBuffer, DramBuffer, Semaphore
from emu.targets.tensix.by_hand.indices import EVERYWHERE, CoreRange, NoSuchCallError, rectangle
from emu.targets.tensix.by_hand.instances import Role
from emu.targets.tensix.by_hand.launching import Arguments, Function, run_kernels
from emu.targets.tensix.by_hand.pages import Values
from emu.targets.tensix.by_hand.scheduler import Scheduler
from emu.targets.tensix.by_hand.state import DramPages, LaunchState, LayoutState
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.costs import TILE_SIDE
from precision.arrays import real_array
from precision.environment import keeping_subnormals
from precision.formats import HeldBlock
from waferio.errors import WaferbenchError

if TYPE_CHECKING:
    from emu.targets.tensix.by_hand.timing import LaunchTimer

T = TypeVar("T")


class TensixLayout:
    """Make buffers and semaphores; then `load`, `launch` and `read` as often as you like.

    Every rank makes the same calls. Rank 0 holds the values, and runs the kernels.
    """

    def __init__(self, family: Family, chip: Chip, context: LayoutContext) -> None:
        if family.system.chips > 1:
            raise mistake(
                f"Kernels written by hand run on one chip, not {family.system.chips}. Use "
                "--chips 1, or chips=1."
            )
        self.columns, self.rows = context.cores
        self._family, self._context = family, context
        self._layout = LayoutState(family, chip, context)
        self._timer: LaunchTimer | None = None
        self._launches, self._is_running = 0, False
        self._transfer_seconds = self._seconds = 0.0

    def dram(self, name: str, shape: tuple[int, int], format: str | None = None) -> DramBuffer:
        """A matrix in tiles of 32 x 32, whose pages go round the DRAM banks row by row."""
        self._require_host()
        return self._layout.add_dram(str(name), shape, format)

    def circular_buffer(
        self, name: str, pages: int, format: str | None = None, *, at: CoreRange = EVERYWHERE
    ) -> CircularBuffer:
        """A queue of so many tiles, in the SRAM of each core of a rectangle."""
        self._require_host()
        coords = rectangle(at, self._context.cores)
        return self._layout.add_circular_buffer(str(name), pages, format, coords)

    def semaphore(self, name: str) -> Semaphore:
        """A counter on each core, which is 0 at the start of a launch."""
        self._require_host()
        return self._layout.add_semaphore(str(name))

    @keeping_subnormals()
    def load(self, buffer: DramBuffer, values: ArrayLike) -> None:
        """Copy from the host, rounding to the buffer's format."""
        stored = self._layout.stored(buffer)
        self._on_root("load", lambda: stored.update(_tiled(buffer, values, self._context.checks)))
        self._transfer_seconds += self._family.transfer_seconds(buffer._bytes, inward=True)

    def read(self, buffer: DramBuffer) -> NDArray[Any]:
        """Copy to the host, on every rank, as float32."""
        stored = self._layout.stored(buffer)
        values = self._on_root("read", lambda: _untiled(buffer, stored))
        self._transfer_seconds += self._family.transfer_seconds(buffer._bytes, inward=False)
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
        named = {Role.READER: reader, Role.COMPUTE_KERNEL: compute, Role.WRITER: writer}
        functions = {role: function for role, function in named.items() if function is not None}
        scheduler = Scheduler(max_calls, patience_seconds)
        self._context.when_loaded()
        try:
            return self._on_root("launch", lambda: self._launch(functions, arguments, scheduler))
        except WaferbenchError as error:
            self._context.when_failed(error)
            raise

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            calls = ", ".join(call for call in vars(TensixLayout) if not call.startswith("_"))
            raise mistake(
                f"A Tensix layout has no {name}, but {calls}. A wafer's program needs a wafer "
                "as its --machine.",
                NoSuchCallError,
            )

    def _launch(
        self, functions: Mapping[Role, Function], arguments: Arguments | None, scheduler: Scheduler
    ) -> int:
        started, self._is_running = time.perf_counter(), True
        state = LaunchState(self._layout, scheduler, self._launches)
        try:
            instances = run_kernels(state, functions, arguments)
        finally:
            self._is_running = False
        if not all(instance.has_ended for instance in instances):
            error = StuckError(explain(instances))
            if self._context.probes.trace:
                error.spans = self._launch_timer().timeline_of_deadlock(instances)
            raise error
        self._layout.add_code(instances)
        cycles = self._launch_timer().add(instances)
        state.commit()
        self._launches += 1
        self._seconds += time.perf_counter() - started
        return cycles

    def _read(self) -> Reading:
        def read() -> Reading:
            activity = self._launch_timer().activity()
            memory = Memory(*self._layout.fullest(), self._family.reserved_bytes)
            measurement = measured(self._family, activity, memory, self._transfer_seconds)
            flops = int(activity.per_core["flops"].sum())
            return Reading(measurement, flops, self._seconds, Probes())

        self._require_host()
        return read_on_root(self._context.world, read)

    def _launch_timer(self) -> LaunchTimer:
        from emu.targets.tensix.by_hand.timing import LaunchTimer  # Late, as it imports Numba.

        self._timer = self._timer or LaunchTimer(self._layout)
        return self._timer

    def _on_root(self, call: str, work: Callable[[], T]) -> T:
        self._require_host()
        return self._context.world.on_root(call, work)

    def _require_host(self) -> None:
        if self._is_running:
            raise mistake("A kernel cannot call the layout. Do that before or after the launch.")


def _tiled(buffer: DramBuffer, values: ArrayLike, checks: bool) -> DramPages:
    """A matrix as rounded tiles, padded with zeros. `checks` refuses values that are not finite."""
    try:
        rounded = _rounded(buffer, real_array(values), checks)
    except WaferbenchError as error:
        raise mistake(f"'{buffer.name}' cannot take these values. {error}", type(error)) from None
    rows, columns = buffer.tiles
    padded = np.zeros((rows * TILE_SIDE, columns * TILE_SIDE), np.float32)
    padded[: buffer.shape[0], : buffer.shape[1]] = rounded
    tiles = padded.reshape(rows, TILE_SIDE, columns, TILE_SIDE).swapaxes(1, 2)
    return dict(enumerate(tiles.reshape(-1, TILE_SIDE, TILE_SIDE)))


def _untiled(buffer: DramBuffer, stored: DramPages) -> Values:
    rows, columns = buffer.tiles
    if missing := rows * columns - len(stored):
        first = next(number for number in range(rows * columns) if number not in stored)
        more = f", nor were {missing - 1:,} more" if missing > 1 else ""
        raise mistake(
            f"Tile {divmod(first, columns)} of '{buffer.name}' was never written{more}. Have a "
            "kernel write every tile, or load the buffer first."
        )
    tiles = np.array([stored[number] for number in range(rows * columns)])
    padded = tiles.reshape(rows, columns, TILE_SIDE, TILE_SIDE).swapaxes(1, 2)
    return padded.reshape(rows * TILE_SIDE, -1)[: buffer.shape[0], : buffer.shape[1]].copy()


def _rounded(buffer: DramBuffer, values: Values, checks: bool) -> Values:
    if values.shape != buffer.shape:
        raise WaferbenchError(f"Their shape is {values.shape}. Give {buffer.shape}.")
    if isinstance(buffer._format, HeldBlock):
        values = precision.round(values, buffer._format.name)
    return to_format(values, buffer._format, checks)
