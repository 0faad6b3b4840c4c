"""One rank's part of the wafers, and the exchange that keeps all parts in step."""

from __future__ import annotations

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
from emu.targets.wafer.cycle.links import Links
from emu.targets.wafer.cycle.records import NEVER, NONE, WHEEL, Records, Remote, State, Wavelet
from emu.targets.wafer.cycle.wiring import Binding, Share, Wiring
from emu.targets.wafer.fabric import Fabric, Port, room
from precision.counter_random import seed_key
from precision.simd.jit import Function

Integers = NDArray[Any]

_NO_LETTERS = np.zeros(0, records.LETTER)


@dataclass(frozen=True)
class Image:
    """All that is loaded onto the wafer. `bindings` go by the assembler's channels."""

    assembler: Assembler
    fabric: Fabric
    bindings: Sequence[Binding]
    memory_bytes: int | Integers  # Of every core, or by row and column.
    microthreads: int
    colour_names: Sequence[str] = ()
    frames: Records = field(default_factory=lambda: np.zeros(1, records.FRAME))
    frame_words: Integers = field(default_factory=lambda: np.zeros((1, 1), np.int64))
    places: Records = field(default_factory=lambda: np.zeros((1, 3, 1), records.PLACE))
    entries: Integers = field(default_factory=lambda: np.zeros(1, np.int32))
    tasks: Records = field(default_factory=lambda: np.zeros(1, records.TASK))


class Simulation:
    """Every rank makes the same calls. Without `seed` it is blank: it computes no values."""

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
        self.share = Share(shape, Split(math.prod(shape), world.size), world.rank)
        links = Links(parameters, borders, shape)
        self.wiring = Wiring(image.fabric, links, image.bindings, room(parameters), self.share)
        self.state = state = _new_state(image, self.wiring, self.share, parameters, probes.trace)
        state.engine["blank"] = seed is None
        state.call[3] = np.uint64(seed_key(seed or 0)).view(np.int64)
        self.cores = state.cores[self.share.own]
        self._border = np.flatnonzero(state.queues["remote"] != Remote.NEITHER)
        self._border_keys = self.wiring.keys(self._border)
        self._attach(probes)
        self._run = _compiled(world, numba.typeof(state))

    def local(self, x: int, y: int) -> int | None:
        """A core's number here, if it is this rank's."""
        number = y * self.share.shape[1] + x - self.share.first
        return number if self.share.own.start <= number < self.share.own.stop else None

    def memory_of(self, number: int) -> Integers:
        starts = self.state.memory_starts
        return self.state.memory[starts[number] : starts[number + 1]]

    def write(self, cores: Integers, addresses: Integers, codes: Integers, wide: bool) -> None:
        """Each rank brings any cores' values. `addresses` and `codes` have a row for each core."""
        state = self.state
        _, parcels = self._to_owners(cores, addresses, codes)
        for local, where, values in parcels:
            words = state.memory_starts[local] + where
            state.memory[words], state.written[words] = values & 0xFFFF, True
            if wide:
                state.memory[words + 1] = values >> 16

    def read(self, cores: Integers, addresses: Integers, wide: bool) -> tuple[Integers, Integers]:
        """The codes, and whether they were ever written."""
        state, answers = self.state, []
        chosen, requests = self._to_owners(cores, addresses)
        for local, where in requests:
            words = state.memory_starts[local] + where
            values = state.memory[words].astype(np.uint32)
            if wide:
                values |= state.memory[words + 1].astype(np.uint32) << 16
            answers.append((values, state.written[words]))
        codes, written = np.zeros(addresses.shape, np.uint32), np.zeros(addresses.shape, np.bool_)
        for rows, answer in zip(chosen, self.world.exchange(answers), strict=True):
            codes[rows], written[rows] = answer
        return codes, written

    def wake_all(self, cycle: int) -> None:
        """When nothing is due, and no core's clock is past `cycle`."""
        state, own = self.state, self.share.own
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
        on_note: Callable[[int, int], None] | None = None,
        on_pause: Callable[[int], None] | None = None,
    ) -> bool:
        """Until nothing is due, or a fault; true if cycle `last` came first.

        `on_pause` is told the next cycle whenever the engine comes up for air, on this rank alone.
        """
        self.world.agree("cycles")
        settings, letters = self.state.engine[0], _NO_LETTERS
        horizon = last if self.world.size == 1 else -1
        while True:
            due, faulty = self._run(self.state, letters, horizon), bool(settings["fault"])
            if settings["notes"] and on_note:
                for tag, value in self.state.notes[: settings["notes"]].tolist():
                    on_note(tag, value)
            settings["notes"] = 0
            if self.world.size > 1:
                letters, horizon, faulty = self._exchange(due, faulty)
                due = horizon
            if faulty or due > last:
                self._run(self.state, letters, -1)
                return not faulty and due < NEVER
            if on_pause:
                on_pause(due)

    def latest_clock(self) -> int:
        return max(self.world.everyones(int(self.cores["clock"].max(initial=0))))

    def _exchange(self, due: int, faulty: bool) -> tuple[Records, int, bool]:
        """Deliver the last cycle's letters. Returns this rank's, and the next cycle that is due."""
        state, comm, size = self.state, self.world.comm, self.world.size
        sent = state.letters[: state.engine["letters"][0]]
        state.engine["letters"] = 0
        news, heard = np.zeros((2, size, 4), np.int64)
        if len(sent):
            queues = state.queues[sent["queue"]]
            units = np.where(sent["kind"] == Wavelet.CREDIT, queues["producer"], queues["consumer"])
            ranks = self.share.owners(self.share.first + units // 2)
            sent["queue"] = self._border_keys[np.searchsorted(self._border, sent["queue"])]
            sent, due = sent[np.argsort(ranks, kind="stable")], min(due, sent["time"].min())
            news[:, 0] = np.bincount(ranks, minlength=size) * sent.itemsize
        news[:, 1:] = -due, faulty, len(sent)
        comm.Alltoall(news, heard)
        _, soonest, any_fault, any_letters = heard.max(axis=0).tolist()
        letters = _NO_LETTERS
        if any_letters:
            letters = np.empty(heard[:, 0].sum() // sent.itemsize, records.LETTER)
            comm.Alltoallv(
                [sent.view(np.uint8), news[:, 0].tolist()],
                [letters.view(np.uint8), heard[:, 0].tolist()],
            )
            letters["queue"] = self._border[np.searchsorted(self._border_keys, letters["queue"])]
        return letters, -soonest, bool(any_fault)

    def _to_owners(self, cores: Integers, *columns: Integers) -> tuple[list[Integers], list[Any]]:
        """Which rows went to each rank, and what came from each, with its cores made local."""
        owners = self.share.owners(cores)
        chosen = [np.flatnonzero(owners == rank) for rank in range(self.world.size)]
        parcels = self.world.exchange(
            [[each[rows] for each in (cores, *columns)] for rows in chosen]
        )
        return chosen, [(first[:, None] - self.share.first, *rest) for first, *rest in parcels]

    def _attach(self, probes: Probes) -> None:
        routers = self.state.routers
        for cut in probes.cuts:
            if (number := self.local(cut.x, cut.y)) is not None:
                routers["cut"][number] |= Port[cut.side.upper()]
        for link, word, bit in probes.flips:
            if (number := self.local(link.x, link.y)) is not None:
                routers["flip_port"][number] = Port[link.side.upper()].number
                routers["flip_word"][number], routers["flip_bit"][number] = word, bit
        for slot, (x, y) in enumerate(traced_cores(self.share.shape) if probes.trace else ()):
            if (number := self.local(x, y)) is not None:
                self.state.cores["trace"][number] = slot


def _as_bits(flags: NDArray[np.bool_]) -> Integers:
    return np.packbits(flags, bitorder="little").view(np.int64)


@cache
def _compiled(world: World, state_type: Any) -> Callable[[State, Records, int], int]:
    """Rank 0 fills Numba's cache for the others. The result skips the typing of its arguments."""
    started = time.perf_counter()
    signature, run = (state_type, numba.typeof(_NO_LETTERS), numba.int64), engine.run
    dispatcher: Any = run
    world.on_root("compile", lambda: bool(dispatcher.compile(signature)))
    compiled: Callable[[State, Records, int], int] = dispatcher.compile(signature)
    Function.seconds_compiling += time.perf_counter() - started
    return compiled


def _new_state(
    image: Image, wiring: Wiring, share: Share, parameters: WaferParameters, traces: bool
) -> State:
    count, columns = share.stop - share.first, share.shape[1]
    settings = np.zeros(1, records.ENGINE)
    settings["first_core"], settings["word_time"] = share.first, word_time(parameters)
    settings["ramp"] = parameters.ramp_cycles.value
    settings["task_start"] = parameters.task_start_cycles.value
    cores = np.zeros(count, records.CORE)
    cores["place"][:, 1], cores["place"][:, 2] = np.divmod(share.first + np.arange(count), columns)
    cores["tile"], cores["trace"], cores["culprit"] = cores["place"], NONE, NONE

    groups = 2 * count // 4096 + 1
    staging = np.zeros((records.RESULT + 1, records.CHUNK), np.uint32)
    positions = np.zeros(records.CHUNK, np.int64)
    addresses = [row.ctypes.data for row in (*staging, positions)]
    on_border = wiring.queues["capacity"][wiring.queues["remote"] != Remote.NEITHER]
    code, operands = image.assembler.tables()
    memory_starts = np.zeros(count + 1, np.int64)
    np.cumsum(share.of(image.memory_bytes) // 2 + 1, out=memory_starts[1:])
    return State(
        engine=settings,
        code=code,
        operands=operands,
        frames=image.frames,
        frame_words=image.frame_words,
        places=image.places,
        entries=image.entries,
        tasks=image.tasks,
        cores=cores,
        memory=np.zeros(memory_starts[-1], np.uint16),
        memory_starts=memory_starts,
        written=np.zeros(memory_starts[-1], np.bool_),
        counts=np.zeros((count, image.assembler.depth), np.int64),
        streams=np.zeros((count, 1 + image.microthreads), records.STREAM),
        inboxes=wiring.inboxes,
        outlets=wiring.outlets,
        routers=wiring.routers,
        links=wiring.links.table,
        queues=wiring.queues,
        slots=np.zeros(wiring.slots, records.SLOT),
        wheel=np.zeros((WHEEL, 64 * groups), np.int64),
        wheel_summary=np.zeros((WHEEL, groups), np.int64),
        wheel_used=np.zeros(WHEEL, np.bool_),
        later=np.full(2 << (2 * count).bit_length(), NEVER, np.int64),
        staging=staging,
        positions=positions,
        call=np.array([0, 0, 0, 0, *addresses], np.int64),
        letters=np.zeros(on_border.sum(), records.LETTER),
        notes=np.zeros((records.NOTES, 2), np.int64),
        spans=np.zeros((len(traced_cores(share.shape)) * traces, TRACE_SPANS), records.SPAN),
    )
