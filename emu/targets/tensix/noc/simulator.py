"""Simulating a NoC program: building the engine's state, and reading the results from it."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import TensixParameters
from emu.targets.common.probes import TRACE_SPANS
from emu.targets.tensix.noc import engine
from emu.targets.tensix.noc import state as dtypes
from emu.targets.tensix.noc.commands import THREADS, Command
from emu.targets.tensix.noc.program import NocProgram
from emu.targets.tensix.noc.state import NONE, PORTS, QUEUES, Costs, State
from waferio.errors import DeadlockError


class Simulator:
    """Runs a program. The networks drain between runs. `traced` cores keep their first spans."""

    def __init__(self, program: NocProgram, traced: Sequence[int] = ()) -> None:
        self._program = program
        self._state = state = _new_state(program, traced)
        self._room = len(state.nodes) // program.routes.chips * 4 + 1024
        self._room += 2 * max(state.costs.packet_bytes, state.costs.link_packet_bytes) // 4

    @property
    def word_hops(self) -> int:
        return int(self._state.totals["word_hops"][0])

    @property
    def waits(self) -> NDArray[np.float64]:
        """The compute kernels' waiting cycles in the last run, by cause."""
        return self._state.waits

    def run(self, sequence: Sequence[int], clocks: NDArray[np.int64]) -> NDArray[np.float64]:
        """Run segments, each core from its clock. Returns the end times by core and thread."""
        state = self._state._replace(sequence=np.array(sequence, np.int64))
        threads, links = state.threads, state.links
        threads["clock"] = threads["began"] = np.repeat(clocks, THREADS)
        threads["command"], threads["position"] = state.entries[sequence[0]], 0
        threads["answered_at"] = threads["sent_at"] = state.semaphores["time"] = 0
        links["free_at"] = links["held_until"] = links["left_at"] = state.queues["free_at"] = 0
        state.banks[:] = state.lanes[:] = state.waits[:] = state.totals["started"] = 0
        state.ethernet_cores[:] = 0
        while not engine.run(state, self._room):
            chunks, events = (self._with_room(state, name) for name in ("chunks", "events"))
            state = state._replace(chunks=chunks, events=events)
        self._state = state
        if len(stuck := np.flatnonzero(threads["position"] < len(sequence))):
            (x, y), chip = self._program.routes.cores[stuck[0] // THREADS]
            command = self._program.commands[threads["command"][stuck[0]]]
            raise DeadlockError(f"At router ({x}, {y}) of chip {chip}, {command} never ends.")
        return threads["clock"].reshape(-1, THREADS).copy()

    def spans(self) -> Iterator[tuple[int, int, Command, int, int]]:
        """The traced spans, each as its core, thread, command, start and end."""
        threads = self._state.threads
        for number in np.flatnonzero(threads["trace"] != NONE).tolist():
            own = self._state.spans[threads["trace"][number], : threads["spans"][number]]
            for position, start, end in own.tolist():
                command = self._program.commands[position]
                assert command is not None
                yield *divmod(number, THREADS), command, round(start), round(end)

    def _with_room(self, state: State, name: str) -> dtypes.Records:
        table: dtypes.Records = getattr(state, name)
        is_full = state.totals[name][0] + self._room > len(table)
        return np.resize(table, 2 * len(table) + self._room) if is_full else table


def _new_state(program: NocProgram, traced: Sequence[int]) -> State:
    routes, commands = program.routes, program.table()
    system, nodes, count = routes.system, routes.nodes(), len(routes.cores)
    threads = np.zeros((count, THREADS), dtypes.THREAD)
    for noc in range(2):
        threads["node"][:, noc] = list(map(partial(routes.node, noc), routes.cores))
        nodes["thread"][threads["node"][:, noc]] = THREADS * np.arange(count) + noc
    threads["page"], threads["trace"] = np.arange(count)[:, None], NONE
    threads["trace"][list(traced)] = np.arange(THREADS * len(traced)).reshape(-1, THREADS)
    links, totals = np.zeros(PORTS * len(nodes), dtypes.LINK), np.zeros(1, dtypes.TOTALS)
    queues = np.zeros(QUEUES * len(nodes), dtypes.QUEUE)
    links["due"], queues["head"], totals["free"], totals["random"] = np.inf, NONE, NONE, 1
    unicasts, branches = routes.tables()
    return State(
        costs=_costs(routes.chip.parameters),
        commands=commands,
        entries=np.array(program.entries, np.int32),
        sequence=np.zeros(1, np.int64),
        slots=np.array(program.slots, np.int32).reshape(-1, count),
        routes=unicasts,
        branches=branches,
        nodes=nodes,
        bank_nodes=routes.bank_nodes(),
        next_chips=system.next_chips,
        links=links,
        queues=queues,
        threads=threads.reshape(-1),
        semaphores=np.zeros((count, 1 + commands["semaphore"].max()), dtypes.SEMAPHORE),
        chunks=np.zeros(0, dtypes.CHUNK),
        banks=np.zeros(routes.chips * len(routes.chip.banks)),
        lanes=np.zeros((system.chips, system.chips, system.lanes)),
        ethernet_cores=np.zeros((system.chips, system.chips, system.lanes)),
        events=np.zeros(threads.size, dtypes.EVENT),
        waits=np.zeros(1 + commands["cause"].max()),
        spans=np.zeros((THREADS * len(traced), TRACE_SPANS), dtypes.SPAN),
        totals=totals,
    )


def _costs(params: TensixParameters) -> Costs:
    clock = params.clock_hz.value
    derived = {
        "request_flits": params.router_buffer_flits.value // params.router_buffer_requests.value,
        "shared_flit": 1 / params.shared_link_flits_per_cycle.value,
        "bank_bytes_per_cycle": params.bank_bytes_per_second.value / clock,
        "link_bytes_per_cycle": params.link_bytes_per_second.value / clock,
        "link_latency": params.link_latency_seconds.value * clock,
    }
    values = {name: parameter.value for name, parameter in params} | derived
    return Costs(*(kind(values[name]) for name, kind in Costs.__annotations__.items()))
