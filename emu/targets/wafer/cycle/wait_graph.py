"""The wait-for graph of a deadlocked simulation, followed one edge at a time."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from emu.targets.common.by_hand import counted
from emu.targets.wafer.cycle.readout import open_threads, source_of
from emu.targets.wafer.cycle.records import NONE, RAMP, Mode, Opcode, Record, Trigger, Wavelet
from emu.targets.wafer.cycle.simulation import Simulation
from emu.targets.wafer.cycle.wiring import INBOX
from emu.targets.wafer.fabric import OPPOSITE, Port
from emu.targets.wafer.instructions import TaskAction


class WaitFor(Enum):
    CORE = auto()  # A core to go on.
    SEND = auto()  # A core to send a colour.
    READ = auto()  # A core to take a colour out of its queue.
    SUPPLY = auto()  # A router to send a colour out of `port`.
    DRAIN = auto()  # A router to pass on what came in by `port`.


class Dependency(NamedTuple):
    kind: WaitFor
    core: int
    colour: int = NONE
    port: Port = Port.RAMP


Edge = tuple[str, Dependency | None]  # The text to report, and the next wait in the chain.


def name_core(simulation: Simulation, core: int) -> str:
    """A core's name in messages, from its number on the whole wafer."""
    y, x = divmod(core, simulation.partition.shape[1])
    return f"core ({x}, {y})"


def name_colour(simulation: Simulation, colour: int) -> str:
    names = simulation.image.colour_names
    return f"colour {names[colour]!r}" if names else f"colour {colour}"


class WaitGraph:
    """The waits of this rank's cores, which are known by their numbers on the whole wafer."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._state = simulation, simulation.state
        self._partition, self._origins = simulation.partition, simulation.image.assembler.origins

    def first_waits(self) -> tuple[int, Dependency | None]:
        """How many cores wait, and the first; or else some wavelet or task that is left."""
        cores, partition, queues = self._simulation.cores, self._partition, self._state.queues
        first = partition.first + partition.own.start
        waiting, blocked = np.flatnonzero(cores["streams"]), np.flatnonzero(cores["active"])
        if waiting.size:
            return waiting.size, Dependency(WaitFor.CORE, first + int(waiting[0]))
        if blocked.size:
            return 0, Dependency(WaitFor.CORE, first + int(blocked[0]))
        for queue in queues[queues["count"] > 0]:
            core, colour = partition.first + int(queue["consumer"]) // 2, int(queue["colour"])
            if first <= core < first + len(cores):
                if queue["entry"] == INBOX:
                    return 0, Dependency(WaitFor.READ, core, colour)
                return 0, Dependency(WaitFor.DRAIN, core, colour, Port(1 << int(queue["entry"])))
        return 0, None

    def follow(self, wait: Dependency) -> Edge:
        if wait.kind is WaitFor.SUPPLY:
            return self._supply(wait)
        return self._drain(wait) if wait.kind is WaitFor.DRAIN else self._core(wait)

    def _core(self, wait: Dependency) -> Edge:
        number, name = wait.core - self._partition.first, self._name(wait.core).capitalize()
        core = self._state.cores[number]
        streams = [self._state.streams[number, thread] for thread in open_threads(core)]
        for stream in streams:
            if self._would_serve(stream, wait):
                return self._stream(wait.core, stream)
        if core["mode"] == Mode.IDLE:
            streams = [stream for stream in streams if self._holds_up_a_task(core, stream)]
        if not streams:
            return f"{name} {self._why_idle(core, wait)}", None
        text, following = self._stream(wait.core, streams[0])
        reader = self._blocked_reader(core, wait)
        if reader is None:
            return text, following
        unread = f"{name} does not read {self._colour(wait.colour)}"
        task = self._task_name(core, reader)
        if not self._has_unblock(core, reader):
            return f"{unread}; nothing unblocks its {task}.", None
        return f"{unread} while its {task} is blocked. {text}", following

    def _would_serve(self, stream: Record, wait: Dependency) -> bool:
        if wait.kind is WaitFor.CORE:
            return True
        queue = stream["inbox"] if wait.kind is WaitFor.READ else stream["outbox"]
        return self._colour_of(queue) == wait.colour

    def _holds_up_a_task(self, core: Record, stream: Record) -> bool:
        """Whether a task waits for the stream's signal, or for the colour that it reads."""
        instruction = self._state.code[stream["pc"]]
        channels = set(self._tasks(core)["channel"].tolist()) - {NONE}
        return bool(instruction["b"] != NONE or instruction["incoming"] in channels)

    def _stream(self, core: int, stream: Record) -> Edge:
        state, origin = self._state, self._origins[stream["pc"]]
        instruction, inbox = state.code[stream["pc"]], state.queues[stream["inbox"]]
        left = math.ceil((instruction["size"] - stream["moved"]) / instruction["per_wavelet"])
        incoming, outgoing = self._colour_of(stream["inbox"]), self._colour_of(stream["outbox"])
        place = ", ".join(filter(None, [origin.scope.name, source_of(origin)]))
        words = counted(left, "more wavelet")
        opening = f"{self._name(core).capitalize()}, in {place}, waits to"
        if incoming != NONE and inbox["count"] == 0:
            text = f"{opening} receive {words} on {self._colour(incoming)}."
            return text, Dependency(WaitFor.SUPPLY, core, incoming)
        if incoming != NONE and not self._starts_with_data(inbox):
            cause = "behind a control wavelet whose task cannot start"
            return f"{opening} receive {words} on {self._colour(incoming)}, {cause}.", None
        text = f"{opening} send {words} on {self._colour(outgoing)}."
        return text, Dependency(WaitFor.DRAIN, core, outgoing)

    def _why_idle(self, core: Record, wait: Dependency) -> str:
        reader = self._blocked_reader(core, wait)
        blocked = self._blocked(core) if reader is None else [reader]
        if core["mode"] == Mode.HALTED:
            text = "has finished"
        elif not core["tasks"]:
            text = "has no tasks"
        elif blocked or core["streams"]:
            text = "is idle"
        else:
            text = "has finished" if core["pc"] else "has started no task"
        if wait.kind is WaitFor.SEND:
            amount = "no more" if core["words_sent"] else "nothing"
            text += f", and sends {amount} on {self._colour(wait.colour)}"
        elif wait.kind is WaitFor.READ:
            text += f", and does not read {self._colour(wait.colour)}"
        if blocked:
            names = " and ".join(self._task_name(core, task) for task in blocked)
            return f"{text}; nothing unblocks its {names}."
        if wait.kind is WaitFor.READ:
            inbox = self._queue(wait.core, wait.colour, INBOX)
            assert inbox is not None
            surplus = counted(int(inbox["count"]), "surplus wavelet")
            return f"{text}, whose queue holds {surplus}. Send fewer, or receive them all."
        return f"{text}."

    def _tasks(self, core: Record) -> Record:
        return self._state.tasks[core["first_task"] : core["first_task"] + core["tasks"]]

    def _task_name(self, core: Record, task: int) -> str:
        return self._origins[int(self._tasks(core)["entry"][task])].scope.name

    def _blocked(self, core: Record) -> list[int]:
        return [task for task in range(core["tasks"]) if core["blocked"] >> task & 1]

    def _blocked_reader(self, core: Record, wait: Dependency) -> int | None:
        """The task that the first wavelet in the queue would start, if that is blocked."""
        inbox = self._queue(wait.core, wait.colour, INBOX)
        if wait.kind is not WaitFor.READ or inbox is None:
            return None
        trigger = Trigger.DATA if self._starts_with_data(inbox) else Trigger.CONTROL
        for task in self._blocked(core):
            record = self._tasks(core)[task]
            if record["trigger"] == trigger and record["channel"] == wait.colour:
                return task
        return None

    def _has_unblock(self, core: Record, task: int) -> bool:
        """Whether any instruction of the core's program unblocks the task."""
        code, entries = self._state.code, self._tasks(core)["entry"]
        end = entries[-1] + np.argmax(code["opcode"][entries[-1] :] == Opcode.END)
        own = code[entries[0] : end]
        signals = own[np.isin(own["opcode"], [Opcode.SIGNAL, Opcode.STREAM])]
        return bool(np.any((signals["a"] == TaskAction.UNBLOCK) & (signals["b"] == task)))

    def _starts_with_data(self, queue: Record) -> bool:
        return bool(self._state.slots["kind"][queue["start"] + queue["head"]] == Wavelet.DATA)

    def _supply(self, wait: Dependency) -> Edge:
        for entry in Port:
            lane = self._queue(wait.core, wait.colour, entry.number)
            if lane is None or not lane["exits"][lane["position"]] & wait.port:
                continue
            if lane["count"]:
                return "", Dependency(WaitFor.DRAIN, wait.core, wait.colour, entry)
            if entry is Port.RAMP:
                return "", Dependency(WaitFor.SEND, wait.core, wait.colour)
            behind = wait.core + self._partition.step(entry)
            return "", Dependency(WaitFor.SUPPLY, behind, wait.colour, OPPOSITE[entry])
        return f"{self._router(wait)} is not set to send it to the {wait.port}.", None

    def _drain(self, wait: Dependency) -> Edge:
        lane = self._queue(wait.core, wait.colour, wait.port.number)
        assert lane is not None
        exits = Port(int(lane["exits"][lane["position"]]))
        if not exits:
            return f"{self._router(wait)} is not set to take it from the {wait.port}.", None
        if cut := exits & Port(int(self._state.routers["cut"][wait.core - self._partition.first])):
            return f"The link {cut} of {self._name(wait.core)} is cut.", None
        targets = {port: self._state.queues[lane["targets"][port.number]] for port in exits}
        full = next(port for port, queue in targets.items() if queue["count"] == queue["capacity"])
        if full.number == RAMP:
            return "", Dependency(WaitFor.READ, wait.core, wait.colour)
        ahead = wait.core + self._partition.step(full)
        return "", Dependency(WaitFor.DRAIN, ahead, wait.colour, OPPOSITE[full])

    def _queue(self, core: int, colour: int, entry: int) -> Record | None:
        number = self._simulation.wiring.find(core - self._partition.first, colour, entry)
        return None if number == NONE else self._state.queues[number]

    def _colour_of(self, queue: int) -> int:
        return NONE if queue == NONE else int(self._state.queues["colour"][queue])

    def _colour(self, colour: int) -> str:
        return name_colour(self._simulation, colour)

    def _router(self, wait: Dependency) -> str:
        return f"For {self._colour(wait.colour)}, the router of {self._name(wait.core)}"

    def _name(self, core: int) -> str:
        return name_core(self._simulation, core)
