"""Saying why a simulation stopped: a core's fault, or who waits for whom."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from emu.plan.steps import View
from emu.wafer.cycle.readout import source_of
from emu.wafer.cycle.records import NONE, RAMP, Fault, Mode, Record, Wavelet
from emu.wafer.cycle.simulation import Simulation
from emu.wafer.cycle.wiring import INBOX
from emu.wafer.fabric import OPPOSITE, Port
from emu.wafer.instructions import Conditional, Instruction, element_bytes
from waferio.errors import DeadlockError, WaferbenchError

_SHOWN = 8  # Lines of a long chain of waits: half from each end.


def raise_fault(simulation: Simulation, non_finite: Callable[[int, str], WaferbenchError]) -> None:
    """If there was one on any rank. `non_finite` explains that kind, by local core and place."""
    engine, error = simulation.state.engine[0], None
    if engine["fault"]:
        number = int(engine["fault_core"])
        core = _Inspector(simulation).name(simulation.share.first + number)
        is_numeric = engine["fault"] == Fault.NON_FINITE
        error = non_finite(number, core) if is_numeric else _explain(simulation, core)
    simulation.world.agree("fault", error)


def _explain(simulation: Simulation, core: str) -> WaferbenchError:
    state, origins = simulation.state, simulation.image.assembler.origins
    fault, pc, a, b = state.engine[["fault", "fault_pc", "fault_a", "fault_b"]][0].tolist()
    instruction, where = origins[pc].instruction, f"{source_of(origins[pc])}: {core}"
    where = f"{where}, in {origins[pc].scope.name},".lstrip(": ")
    if fault == Fault.NO_MICROTHREAD:
        return WaferbenchError(
            f"{where} starts a background operation while all its {simulation.image.microthreads} "
            "microthreads are busy. Wait for one to end first."
        )
    if fault in (Fault.SHARED_INPUT, Fault.SHARED_OUTPUT):
        kind = "input" if fault == Fault.SHARED_INPUT else "output"
        return WaferbenchError(
            f"{where} uses {kind} queue {state.code[pc][f'{kind}_queue']} or its colour, while the "
            f"operation of {source_of(origins[a])} still does. Wait for that one, or give each a "
            "queue and a colour of its own."
        )
    assert isinstance(instruction, Instruction | Conditional)
    view = (
        instruction.condition
        if isinstance(instruction, Conditional)
        else (instruction.target, *instruction.operands)[a]
    )
    assert isinstance(view, View)
    if fault == Fault.OUT_OF_BOUNDS:
        operand = state.operands[state.code[pc]["operands"] + a]
        return WaferbenchError(
            f"{where} goes out of the bounds of '{view.buffer.name}': the index is {b}, and "
            f"must be from {operand['least']} to {operand['most']}."
        )
    frame_words = state.frame_words[state.cores["frame"][state.engine["fault_core"][0]]]
    for buffer in (each.buffer for each in (view.index, view) if each):
        base, beyond = origins[pc].scope.address(buffer)
        element = (2 * (b - frame_words[base]) - beyond) // element_bytes(buffer.format)
        if 0 <= element < buffer.size:
            break
    return WaferbenchError(
        f"{where} reads element {element} of '{buffer.name}', which was never written. Write it "
        "first, or load it from the host."
    )


def still_running(simulation: Simulation) -> str:
    inspector, cores, first = (
        _Inspector(simulation),
        simulation.cores,
        simulation.share.split.start(simulation.world.rank),
    )
    origins = simulation.image.assembler.origins
    found = [
        f"{inspector.name(first + n)} is still in {origins[cores['pc'][n]].scope.name}"
        for n in np.flatnonzero(cores["mode"] == Mode.RUNNING)[:1]
    ]
    return [
        *(text for part in simulation.world.everyones(found) for text in part),
        "wavelets still move",
    ][0]


class _Need(Enum):
    CORE = auto()  # That a core goes on.
    SUPPLY = auto()  # That a router sends a colour out of `port`.
    DRAIN = auto()  # That a router passes on what came in by `port`.


class _Wait(NamedTuple):
    need: _Need
    core: int
    colour: int = NONE
    port: Port = Port.RAMP


Step = tuple[str, _Wait | None]  # What there is to say, and the next link in the chain of waits.


def raise_if_stuck(simulation: Simulation) -> None:
    """Call it when nothing is due. The ranks follow the chain of waits together."""
    world, inspector = simulation.world, _Inspector(simulation)
    found = [(count, first) for count, first in world.everyones(inspector.first_waits()) if first]
    if not found:
        return
    waiting = sum(count for count, _ in found)
    wait: _Wait | None = next(each for count, each in found if count or not waiting)
    chain: dict[_Wait, str] = {}
    while wait is not None and wait not in chain:
        owner = int(simulation.share.owners(np.array(wait.core)))
        step = inspector.follow(wait) if owner == world.rank else None
        chain[wait], wait = world.broadcast(step, owner)
    lines = list(chain.values())
    if wait is not None:
        lines = [*lines[list(chain).index(wait) :], "That closes the cycle of waits."]
    lines = list(filter(None, lines))
    if len(lines) > _SHOWN + 1:
        lines[_SHOWN // 2 : -_SHOWN // 2] = [f"({len(lines) - _SHOWN:,} more waits follow.)"]
    cycle = max(world.everyones(inspector.last_cycle()))
    what = f"{waiting:,} waiting cores" if waiting != 1 else "one waiting core"
    heading = f"Deadlock at cycle {cycle:,}, with {what if waiting else 'work left over'}:"
    raise DeadlockError("\n  ".join([heading, *lines]))


class _Inspector:
    """It looks at this rank's cores, which it knows by their numbers on the whole wafer."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._state, self._share = simulation, simulation.state, simulation.share

    def name(self, core: int) -> str:
        return "core ({1}, {0})".format(*divmod(core, self._share.shape[1]))

    def last_cycle(self) -> int:
        return max(int(self._state.engine["now"][0]), 0)

    def first_waits(self) -> tuple[int, _Wait | None]:
        """How many cores wait, and the first; or else some wavelet or task that is left."""
        cores, share, queues = self._simulation.cores, self._share, self._state.queues
        first = share.first + share.own.start
        waiting, blocked = np.flatnonzero(cores["streams"]), np.flatnonzero(cores["active"])
        if len(waiting) or len(blocked):
            return len(waiting), _Wait(_Need.CORE, first + int([*waiting[:1], *blocked[:1]][0]))
        for queue in queues[queues["count"] > 0]:
            core, colour = share.first + int(queue["consumer"]) // 2, int(queue["colour"])
            if first <= core < first + len(cores):
                if queue["entry"] == INBOX:
                    return 0, _Wait(_Need.CORE, core, colour)
                return 0, _Wait(_Need.DRAIN, core, colour, Port(1 << int(queue["entry"])))
        return 0, None

    def follow(self, wait: _Wait) -> Step:
        if wait.need is _Need.CORE:
            return self._core(wait)
        return self._supply(wait) if wait.need is _Need.SUPPLY else self._drain(wait)

    def _core(self, wait: _Wait) -> Step:
        state, number = self._state, wait.core - self._share.first
        core, name = state.cores[number], self.name(wait.core).capitalize()
        threads = [n for n in range(state.streams.shape[1]) if core["streams"] >> n & 1]
        if not threads:
            return f"{name} {self._why_idle(core, wait)}", None
        streams = [state.streams[number, thread] for thread in threads]
        stream = next((each for each in streams if wait.colour in self._colours(each)), streams[0])
        instruction = state.code[stream["pc"]]
        origin = self._simulation.image.assembler.origins[stream["pc"]]
        left = -((stream["moved"] - instruction["size"]) // instruction["per_wavelet"])
        incoming, outgoing = self._colours(stream)
        inbox = state.queues[stream["inbox"]]
        place = ", ".join(filter(None, [origin.scope.name, source_of(origin)]))
        words = f"{left:,} more wavelet{'s' * int(left != 1)}"
        opening = f"{name}, in {place}, waits to"
        if incoming != NONE and inbox["count"] == 0:
            text = f"{opening} receive {words} on {self._colour(incoming)}."
            return text, _Wait(_Need.SUPPLY, wait.core, incoming)
        if incoming != NONE and state.slots["kind"][inbox["start"] + inbox["head"]] != Wavelet.DATA:
            cause = "behind a control wavelet whose task cannot start"
            return f"{opening} receive {words} on {self._colour(incoming)}, {cause}.", None
        text = f"{opening} send {words} on {self._colour(outgoing)}."
        return text, _Wait(_Need.DRAIN, wait.core, outgoing)

    def _why_idle(self, core: Record, wait: _Wait) -> str:
        origins, tasks = self._simulation.image.assembler.origins, self._state.tasks
        blocked = [
            origins[tasks["entry"][core["first_task"] + n]].scope.name
            for n in range(core["tasks"])
            if core["blocked"] >> n & 1
        ]
        text = "has finished" if core["mode"] == Mode.HALTED or not blocked else "is idle"
        if wait.colour != NONE:
            inbox = self._queue(wait.core, wait.colour, INBOX)
            verb = "does not read" if inbox is not None and inbox["count"] else "sends no more on"
            text += f", and {verb} {self._colour(wait.colour)}"
        return f"{text}; nothing unblocks its {' and '.join(blocked)}." if blocked else f"{text}."

    def _supply(self, wait: _Wait) -> Step:
        for entry in Port:
            lane = self._queue(wait.core, wait.colour, entry.number)
            if lane is None or not lane["exits"][lane["position"]] & wait.port:
                continue
            if lane["count"]:
                return "", _Wait(_Need.DRAIN, wait.core, wait.colour, entry)
            if entry is Port.RAMP:
                return "", _Wait(_Need.CORE, wait.core, wait.colour)
            behind = wait.core + self._share.step(entry)
            return "", _Wait(_Need.SUPPLY, behind, wait.colour, OPPOSITE[entry])
        return f"{self._router(wait)} is not set to send it to the {wait.port}.", None

    def _drain(self, wait: _Wait) -> Step:
        lane = self._queue(wait.core, wait.colour, wait.port.number)
        assert lane is not None
        exits = Port(int(lane["exits"][lane["position"]]))
        if not exits:
            return f"{self._router(wait)} is not set to take it from the {wait.port}.", None
        if cut := exits & Port(int(self._state.routers["cut"][wait.core - self._share.first])):
            return f"The link {cut} of {self.name(wait.core)} is cut.", None
        targets = {port: self._state.queues[lane["targets"][port.number]] for port in exits}
        full = next(port for port, each in targets.items() if each["count"] == each["capacity"])
        if full.number == RAMP:
            return "", _Wait(_Need.CORE, wait.core, wait.colour)
        ahead = wait.core + self._share.step(full)
        return "", _Wait(_Need.DRAIN, ahead, wait.colour, OPPOSITE[full])

    def _queue(self, core: int, colour: int, entry: int) -> Record | None:
        number = self._simulation.wiring.find(core - self._share.first, colour, entry)
        return None if number == NONE else self._state.queues[number]

    def _colours(self, stream: Record) -> list[int]:
        queues = (stream["inbox"], stream["outlet"])
        return [
            NONE if each == NONE else int(self._state.queues["colour"][each]) for each in queues
        ]

    def _colour(self, colour: int) -> str:
        names = self._simulation.image.colour_names
        return f"colour {names[colour]!r}" if names else f"colour {colour}"

    def _router(self, wait: _Wait) -> str:
        return f"For {self._colour(wait.colour)}, the router of {self.name(wait.core)}"
