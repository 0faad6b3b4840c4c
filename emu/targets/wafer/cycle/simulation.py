"""One rank's part of the wafers, and the exchange that keeps all parts in step."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from emu.ir.split import Split
from emu.machines.schema import WaferParameters
from emu.mpi.world import World
from emu.targets.common.probes import TRACE_SPANS, Probes, traced_cores
from emu.targets.wafer.borders import Borders
from emu.targets.wafer.cycle import engine, records
from emu.targets.wafer.cycle.assembler import Assembler, word_time
from emu.targets.wafer.cycle.records import NEVER, NONE, WHEEL, Records, Remote, State, Wavelet
from emu.targets.wafer.cycle.wiring import Binding, Integers, Links, Partition, Wiring
from emu.targets.wafer.fabric import Fabric, Port, buffer_depths
from precision.counter_random import seed_key
from precision.simd.jit import Function

_NO_MESSAGES = np.zeros(0, records.MESSAGE)


@dataclass(frozen=True)
class Image:
    """All that is loaded onto the wafer. `bindings` is indexed by the assembler's channels."""

    assembler: Assembler
    fabric: Fabric
    bindings: Sequence[Binding]
    memory_bytes: int | Integers  # One size for every core, or sizes by row and column.
    microthreads: int
    colour_names: Sequence[str] = ()
    frames: Records = field(default_factory=lambda: np.zeros(1, records.FRAME))
    frame_words: Integers = field(default_factory=lambda: np.zeros((1, 1), np.int64))
    tile_info: Records = field(default_factory=lambda: np.zeros((1, 3, 1), records.TILE_INFO))
    entries: Integers = field(default_factory=lambda: np.zeros(1, np.int32))
    tasks: Records = field(default_factory=lambda: np.zeros(1, records.TASK))


class Simulation:
    """One rank's simulator. All ranks make the same calls. Without `seed` it computes no values."""

    def __init__(
        self,
        world: World,
        parameters: WaferParameters,
        borders: Borders,
        image: Image,
        probes: Probes,
        seed: int | None,
    ) -> None:
        self.world, self.image, self.probes = world, image, probes
        shape = image.fabric.shape
        self.partition = part = Partition(shape, Split(math.prod(shape), world.size), world.rank)
        links, depths = Links(parameters, borders, shape), buffer_depths(parameters)
        self.wiring = Wiring(image.fabric, links, image.bindings, depths, part)
        self.state = state = _new_state(image, self.wiring, part, parameters, probes.trace)
        state.engine["timing_only"] = seed is None
        state.call[3] = np.uint64(seed_key(seed or 0)).view(np.int64)
        self.cores = state.cores[self.partition.own]
        self._border = np.flatnonzero(state.queues["remote"] != Remote.NEITHER)
        self._border_keys = self.wiring.keys(self._border)
        self._attach(probes)
        self._run = _compiled(world, numba.typeof(state))

    def local(self, x: int, y: int) -> int | None:
        """A core's local number, if it is this rank's."""
        number = y * self.partition.shape[1] + x - self.partition.first
        return number if self.partition.own.start <= number < self.partition.own.stop else None

    def memory_of(self, number: int) -> Integers:
        starts = self.state.memory_starts
        return self.state.memory[starts[number] : starts[number + 1]]

    def write(self, cores: Integers, addresses: Integers, codes: Integers, size: int) -> None:
        """Write `size`-byte codes at byte addresses, with a row for each core, of any rank."""
        state = self.state
        _, received = self._to_owners(cores, addresses // 2, codes)
        for local, where, values in received:
            words = state.memory_starts[local] + where
            state.memory[words], state.written[words] = values & 0xFFFF, True
            if size == 4:
                state.memory[words + 1] = values >> 16

    def read(self, cores: Integers, addresses: Integers, size: int) -> tuple[Integers, Integers]:
        """Read `size`-byte codes at byte addresses, and whether they were ever written."""
        state, answers = self.state, []
        chosen, requests = self._to_owners(cores, addresses // 2)
        for local, where in requests:
            words = state.memory_starts[local] + where
            values = state.memory[words].astype(np.uint32)
            if size == 4:
                values |= state.memory[words + 1].astype(np.uint32) << 16
            answers.append((values, state.written[words]))
        codes, written = np.zeros(addresses.shape, np.uint32), np.zeros(addresses.shape, np.bool_)
        for rows, answer in zip(chosen, self.world.exchange(answers), strict=True):
            codes[rows], written[rows] = answer
        return codes, written

    def wake_all(self, cycle: int) -> None:
        """Visit every core in `cycle`. Nothing may be due, and no core's clock past `cycle`."""
        state, own = self.state, self.partition.own
        state.engine["now"] = cycle - 1
        due = np.zeros(64 * state.wheel.shape[1], np.bool_)
        due[2 * own.start + 1 : 2 * own.stop : 2] = True
        bucket = cycle % WHEEL
        state.wheel[bucket] = _as_bits(due)
        state.wheel_summary[bucket] = _as_bits(state.wheel[bucket] != 0)
        state.wheel_used[bucket] = True

    def run(
        self,
        last: int = NEVER - 1,
        on_log: Callable[[int, int], None] | None = None,
        on_pause: Callable[[int], None] | None = None,
    ) -> bool:
        """Run until nothing is due, or a fault. Returns whether cycle `last` came first.

        `on_pause` is told the next cycle whenever the engine returns to Python, on this rank alone.
        """
        self.world.agree("cycles")
        settings, messages = self.state.engine[0], _NO_MESSAGES
        horizon = last if self.world.size == 1 else -1
        while True:
            due, faulty = self._run(self.state, messages, horizon), bool(settings["fault"])
            if settings["logged"] and on_log:
                for tag, value in self.state.log[: settings["logged"]].tolist():
                    on_log(tag, value)
            settings["logged"] = 0
            if self.world.size > 1:
                messages, horizon, faulty = self._exchange(due, faulty)
                due = horizon
            if faulty or due > last:
                self._run(self.state, messages, -1)
                return not faulty and due < NEVER
            if on_pause:
                on_pause(due)

    def latest_clock(self) -> int:
        return max(self.world.everyones(int(self.cores["clock"].max(initial=0))))

    def _exchange(self, due: int, faulty: bool) -> tuple[Records, int, bool]:
        """Swap the last cycle's messages. Returns this rank's, the next cycle, and any fault."""
        state, comm, size = self.state, self.world.comm, self.world.size
        sent = state.messages[: state.engine["messages"][0]]
        state.engine["messages"] = 0
        headers, received = np.zeros((2, size, 4), np.int64)
        if len(sent):
            queues = state.queues[sent["queue"]]
            units = np.where(sent["kind"] == Wavelet.CREDIT, queues["producer"], queues["consumer"])
            ranks = self.partition.owners(self.partition.first + units // 2)
            sent["queue"] = self._border_keys[np.searchsorted(self._border, sent["queue"])]
            sent, due = sent[np.argsort(ranks, kind="stable")], min(due, sent["time"].min())
            headers[:, 0] = np.bincount(ranks, minlength=size) * sent.itemsize
        headers[:, 1:] = -due, faulty, len(sent)
        comm.Alltoall(headers, received)
        _, soonest, any_fault, any_messages = received.max(axis=0).tolist()
        messages = _NO_MESSAGES
        if any_messages:
            messages = np.empty(received[:, 0].sum() // sent.itemsize, records.MESSAGE)
            comm.Alltoallv(
                [sent.view(np.uint8), headers[:, 0].tolist()],
                [messages.view(np.uint8), received[:, 0].tolist()],
            )
            messages["queue"] = self._border[np.searchsorted(self._border_keys, messages["queue"])]
        return messages, -soonest, bool(any_fault)

    def _to_owners(self, cores: Integers, *columns: Integers) -> tuple[list[Integers], list[Any]]:
        """Send rows to their cores' ranks. Returns the rows sent, and the columns received."""
        owners = self.partition.owners(cores)
        chosen = [np.flatnonzero(owners == rank) for rank in range(self.world.size)]
        sent = [[column[rows] for column in (cores, *columns)] for rows in chosen]
        received, first = self.world.exchange(sent), self.partition.first
        return chosen, [(numbers[:, None] - first, *rest) for numbers, *rest in received]

    def _attach(self, probes: Probes) -> None:
        routers = self.state.routers
        for cut in probes.cuts:
            if (number := self.local(cut.x, cut.y)) is not None:
                routers["cut"][number] |= Port[cut.side.upper()]
        for link, word, bit in probes.flips:
            if (number := self.local(link.x, link.y)) is not None:
                routers["flip_port"][number] = Port[link.side.upper()].number
                routers["flip_word"][number], routers["flip_bit"][number] = word, bit
        for slot, (x, y) in enumerate(traced_cores(self.partition.shape) if probes.trace else ()):
            if (number := self.local(x, y)) is not None:
                self.state.cores["trace"][number] = slot


def _as_bits(flags: NDArray[np.bool_]) -> Integers:
    return np.packbits(flags, bitorder="little").view(np.int64)


@cache
def _compiled(world: World, state_type: Any) -> Callable[[State, Records, int], int]:
    """Compile the engine, on rank 0 first to fill Numba's cache. The result skips type checks."""
    started = time.perf_counter()
    signature, run = (state_type, numba.typeof(_NO_MESSAGES), numba.int64), engine.run
    dispatcher: Any = run
    world.on_root("compile", lambda: bool(dispatcher.compile(signature)))
    compiled: Callable[[State, Records, int], int] = dispatcher.compile(signature)
    Function.seconds_compiling += time.perf_counter() - started
    return compiled


def _new_state(
    image: Image, wiring: Wiring, partition: Partition, parameters: WaferParameters, traces: bool
) -> State:
    count, columns = partition.stop - partition.first, partition.shape[1]
    settings = np.zeros(1, records.ENGINE)
    settings["first_core"], settings["word_time"] = partition.first, word_time(parameters)
    settings["ramp"] = parameters.ramp_cycles.value
    settings["task_start"] = parameters.task_start_cycles.value
    cores = np.zeros(count, records.CORE)
    coordinates = cores["coordinates"]
    coordinates[:, 1], coordinates[:, 2] = np.divmod(partition.first + np.arange(count), columns)
    cores["tile"], cores["trace"], cores["non_finite_pc"] = coordinates, NONE, NONE

    groups = 2 * count // 4096 + 1
    traced = len(traced_cores(partition.shape)) if traces else 0
    staging = np.zeros((records.RESULT + 1, records.CHUNK), np.uint32)
    positions = np.zeros(records.CHUNK, np.int64)
    addresses = [row.ctypes.data for row in (*staging, positions)]
    on_border = wiring.queues["capacity"][wiring.queues["remote"] != Remote.NEITHER]
    code, operands = image.assembler.tables()
    memory_starts = np.zeros(count + 1, np.int64)
    np.cumsum(partition.of(image.memory_bytes) // 2 + 1, out=memory_starts[1:])
    return State(
        engine=settings,
        code=code,
        operands=operands,
        frames=image.frames,
        frame_words=image.frame_words,
        tile_info=image.tile_info,
        entries=image.entries,
        tasks=image.tasks,
        cores=cores,
        memory=np.zeros(memory_starts[-1], np.uint16),
        memory_starts=memory_starts,
        written=np.zeros(memory_starts[-1], np.bool_),
        counts=np.zeros((count, image.assembler.depth), np.int64),
        streams=np.zeros((count, 1 + image.microthreads), records.STREAM),
        inboxes=wiring.inboxes,
        outboxes=wiring.outboxes,
        routers=wiring.routers,
        links=wiring.links.table,
        queues=wiring.queues,
        slots=np.zeros(wiring.slots, records.SLOT),
        wheel=np.zeros((WHEEL, 64 * groups), np.int64),
        wheel_summary=np.zeros((WHEEL, groups), np.int64),
        wheel_used=np.zeros(WHEEL, np.bool_),
        far_times=np.full(2 << (2 * count).bit_length(), NEVER, np.int64),
        staging=staging,
        positions=positions,
        call=np.array([0, 0, 0, 0, *addresses], np.int64),
        messages=np.zeros(on_border.sum(), records.MESSAGE),
        log=np.zeros((records.LOG_SIZE, 2), np.int64),
        spans=np.zeros((traced, TRACE_SPANS), records.SPAN),
    )
