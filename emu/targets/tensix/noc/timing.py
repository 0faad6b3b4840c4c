"""Playing a score: the engine's state, and what is read from it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import TensixParameters
from emu.machines.system import System
from emu.targets.common.probes import TRACE_SPANS
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.noc import engine, records
from emu.targets.tensix.noc.commands import THREADS, Command, Kernels, Tile
from emu.targets.tensix.noc.records import NONE, PORTS, QUEUES, Costs, State
from emu.targets.tensix.noc.score import Score
from emu.targets.tensix.noc.ways import Ways
from waferio.errors import DeadlockError


class Performance:
    """Between plays the networks are empty. The `traced` cores keep their first spans."""

    def __init__(self, score: Score, traced: Sequence[int] = ()) -> None:
        self._score = score
        self._state = state = _new_state(score, traced)
        self._room = len(state.stations) // score.ways.chips * 4 + 1024
        self._room += 2 * max(state.costs.packet_bytes, state.costs.link_packet_bytes) // 4

    @property
    def word_hops(self) -> int:
        return int(self._state.totals["word_hops"][0])

    @property
    def waits(self) -> NDArray[np.float64]:
        """Those of the last play, by cause."""
        return self._state.waits

    def play(self, playlist: Sequence[int], clocks: NDArray[np.int64]) -> NDArray[np.float64]:
        """Each core starts at its clock. Returns when its kernels end, by core and thread."""
        state = self._state._replace(playlist=np.array(playlist, np.int64))
        threads, links = state.threads, state.links
        threads["clock"] = threads["began"] = np.repeat(clocks, THREADS)
        threads["command"], threads["place"] = state.entries[playlist[0]], 0
        threads["answered_at"] = threads["sent_at"] = state.semaphores["time"] = 0
        links["free_at"] = links["held_until"] = links["left_at"] = state.queues["free_at"] = 0
        state.banks[:] = state.lanes[:] = state.waits[:] = state.totals["started"] = 0
        while not engine.run(state, self._room):
            pieces, events = (self._with_room(state, name) for name in ("pieces", "events"))
            state = state._replace(pieces=pieces, events=events)
        self._state = state
        if len(stuck := np.flatnonzero(threads["place"] < len(playlist))):
            (x, y), chip = self._score.ways.cores[stuck[0] // THREADS]
            command = self._score.commands[threads["command"][stuck[0]]]
            raise DeadlockError(f"At router ({x}, {y}) of chip {chip}, {command} never ends.")
        return threads["clock"].reshape(-1, THREADS).copy()

    def spans(self) -> Iterator[tuple[int, int, Command, int, int]]:
        """Each with its core, thread, command, start and end."""
        threads = self._state.threads
        for number in np.flatnonzero(threads["trace"] != NONE).tolist():
            own = self._state.spans[threads["trace"][number], : threads["spans"][number]]
            for place, start, end in own.tolist():
                command = self._score.commands[place]
                assert command is not None
                yield *divmod(number, THREADS), command, round(start), round(end)

    def _with_room(self, state: State, name: str) -> records.Records:
        table: records.Records = getattr(state, name)
        is_full = state.totals[name][0] + self._room > len(table)
        return np.resize(table, 2 * len(table) + self._room) if is_full else table


def time_kernels(chip: Chip, system: System, cores: dict[Tile, Kernels]) -> NDArray[np.float64]:
    """All start together. Returns when each ends, by core and thread."""
    score = Score(Ways(chip, system, list(cores)))
    segment = score.add(list(cores.values()))
    return Performance(score).play([segment], np.zeros(len(cores), np.int64))


def _new_state(score: Score, traced: Sequence[int]) -> State:
    ways, commands = score.ways, score.table()
    system, stations, count = ways.system, ways.stations(), len(ways.cores)
    threads = np.zeros((count, THREADS), records.THREAD)
    for noc in range(2):
        threads["station"][:, noc] = list(map(partial(ways.station, noc), ways.cores))
        stations["thread"][threads["station"][:, noc]] = THREADS * np.arange(count) + noc
    threads["page"], threads["trace"] = np.arange(count)[:, None], NONE
    threads["trace"][list(traced)] = np.arange(THREADS * len(traced)).reshape(-1, THREADS)
    links, totals = np.zeros(PORTS * len(stations), records.LINK), np.zeros(1, records.TOTALS)
    queues = np.zeros(QUEUES * len(stations), records.QUEUE)
    links["due"], queues["head"], totals["free"], totals["random"] = np.inf, NONE, NONE, 1
    unicasts, branches = ways.tables()
    return State(
        costs=_costs(ways.chip.parameters),
        commands=commands,
        entries=np.array(score.entries, np.int32),
        playlist=np.zeros(1, np.int64),
        slots=np.array(score.slots, np.int32).reshape(-1, count),
        ways=unicasts,
        branches=branches,
        stations=stations,
        bank_stations=ways.bank_stations(),
        next_chips=system.next_chips,
        links=links,
        queues=queues,
        threads=threads.reshape(-1),
        semaphores=np.zeros((count, 1 + commands["semaphore"].max()), records.SEMAPHORE),
        pieces=np.zeros(0, records.PIECE),
        banks=np.zeros(ways.chips * len(ways.chip.banks)),
        lanes=np.zeros((system.chips, system.chips, system.lanes)),
        events=np.zeros(threads.size, records.EVENT),
        waits=np.zeros(1 + commands["cause"].max()),
        spans=np.zeros((THREADS * len(traced), TRACE_SPANS), records.SPAN),
        totals=totals,
    )


def _costs(given: TensixParameters) -> Costs:
    clock = given.clock_hz.value
    return Costs(
        flit_bytes=given.flit_bytes.value,
        packet_bytes=given.packet_bytes.value,
        queue_flits=given.router_buffer_flits.value,
        request_flits=given.router_buffer_flits.value // given.router_buffer_requests.value,
        shared_flit=1 / given.shared_link_flits_per_cycle.value,
        hop=float(given.hop_cycles.value),
        ramp=float(given.ramp_cycles.value),
        write_bytes_per_cycle=given.write_bytes_per_cycle.value,
        read_bytes_per_cycle=given.read_bytes_per_cycle.value,
        barrier=float(given.barrier_cycles.value),
        back_off=float(given.back_off_cycles.value),
        bank_bytes_per_cycle=given.bank_bytes_per_second.value / clock,
        bank_read_latency=float(given.bank_read_cycles.value),
        bank_write_latency=float(given.bank_write_cycles.value),
        bank_read_least=float(given.bank_read_interval_cycles.value),
        bank_write_least=float(given.bank_write_interval_cycles.value),
        bank_line_bytes=given.bank_line_bytes.value,
        page_bytes=given.page_bytes.value,
        link_packet_bytes=given.link_packet_bytes.value,
        link_header_bytes=given.link_packet_header_bytes.value,
        frame_bytes=given.link_frame_bytes.value,
        frame_overhead_bytes=given.link_frame_overhead_bytes.value,
        link_bytes_per_cycle=given.link_bytes_per_second.value / clock,
        link_latency=given.link_latency_seconds.value * clock,
        ethernet_packet=float(given.ethernet_packet_cycles.value),
    )
