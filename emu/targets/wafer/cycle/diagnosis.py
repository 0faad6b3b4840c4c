"""Why a simulation stopped: a core's fault, or who waits for whom."""

from collections.abc import Callable

import numpy as np

from emu.plan.steps import View
from emu.targets.common.activity import StuckError
from emu.targets.wafer.cycle.readout import source_of, timeline_until
from emu.targets.wafer.cycle.records import Fault, Mode, Opcode
from emu.targets.wafer.cycle.simulation import Simulation
from emu.targets.wafer.cycle.wait_graph import Dependency, WaitGraph, name_colour, name_core
from emu.targets.wafer.instructions import Conditional, FabricDsd, Instruction, element_bytes
from waferio.errors import WaferbenchError

_SHOWN = 8  # Lines of a long chain of waits: half from each end.


def raise_fault(simulation: Simulation, non_finite: Callable[[int, str], WaferbenchError]) -> None:
    """Raise a fault of any rank. `non_finite` explains that kind, from a core's number and name."""
    engine, error = simulation.state.engine[0], None
    if engine["fault"]:
        number = int(engine["fault_core"])
        core = name_core(simulation, simulation.partition.first + number)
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
        return WaferbenchError(
            f"{where} {_sharing(simulation, pc, a, fault == Fault.SHARED_INPUT)}"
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
    for buffer in (part.buffer for part in (view.index, view) if part):
        base, beyond = origins[pc].scope.address(buffer)
        element = (2 * (b - frame_words[base]) - beyond) // element_bytes(buffer.format)
        if 0 <= element < buffer.size:
            break
    return WaferbenchError(
        f"{where} reads element {element} of '{buffer.name}', which was never written. Write it "
        "first, or load it from the host."
    )


def _sharing(simulation: Simulation, pc: int, other_pc: int, receives: bool) -> str:
    end, kind, verb = (
        ("incoming", "input", "receives") if receives else ("outgoing", "output", "sends")
    )
    mine, theirs = simulation.state.code[[pc, other_pc]]
    colour, other_colour = (name_colour(simulation, record[end]) for record in (mine, theirs))
    other = f"the operation of {source_of(simulation.image.assembler.origins[other_pc])}"
    if mine[end] == theirs[end]:
        return f"{verb} on {colour} while {other} still does. Wait for that one to end first."
    return (
        f"needs {kind} queue {mine[f'{kind}_queue']} for {colour}, while {other} still uses it for "
        f"{other_colour}. Wait for that one to end first, or give each colour its own queue."
    )


def name_end(simulation: Simulation, end: FabricDsd) -> str:
    """The name of a descriptor's colour in a hand-written program, whose channels are colours."""
    return name_colour(simulation, simulation.image.assembler.channels[end.channel])


def running_here(simulation: Simulation) -> str:
    """Name this rank's first running core and the line that it is near, if there is one."""
    cores, part = simulation.cores, simulation.partition
    running = np.flatnonzero(cores["mode"] == Mode.RUNNING)
    if not running.size:
        return ""
    opcodes, pc = simulation.state.code["opcode"], int(cores["pc"][running[0]])
    while opcodes[pc] == Opcode.JUMP:  # A jump has no line, but the test of its loop has.
        pc = int(simulation.state.code["a"][pc])
    core = name_core(simulation, part.first + part.own.start + int(running[0]))
    origin = simulation.image.assembler.origins[pc]
    line = source_of(origin)
    return f"{core} is still in {origin.scope.name}" + (f", at {line}" if line else "")


def stuck(simulation: Simulation, message: str) -> StuckError:
    """An error that carries the timeline so far. Every rank must call this."""
    error = StuckError(message)
    error.spans = timeline_until(simulation, _last_cycle(simulation))
    return error


def raise_if_stuck(simulation: Simulation) -> None:
    """Report a deadlock or leftover work. Call this when nothing is due."""
    graph = WaitGraph(simulation)
    found = simulation.world.everyones(graph.first_waits())
    waiting = sum(count for count, _ in found)
    # A core that waits comes before anything that is merely left over.
    first = next((wait for count, wait in found if wait and (count or not waiting)), None)
    if first is None:
        return
    lines = _chain(simulation, graph, first)
    if len(lines) > _SHOWN + 1:
        lines[_SHOWN // 2 : -_SHOWN // 2] = [f"({len(lines) - _SHOWN:,} more waits follow.)"]
    what = {0: "work left over", 1: "one waiting core"}.get(waiting, f"{waiting:,} waiting cores")
    heading = f"Deadlock at cycle {_last_cycle(simulation):,}, with {what}:"
    raise stuck(simulation, "\n  ".join([heading, *lines]))


def _chain(simulation: Simulation, graph: WaitGraph, first: Dependency) -> list[str]:
    """Follow the chain of waits on all ranks together, to its end or once round its cycle."""
    world, chain = simulation.world, dict[Dependency, str]()
    wait: Dependency | None = first
    while wait is not None and wait not in chain:
        owner = int(simulation.partition.owners(np.array(wait.core)))
        step = graph.follow(wait) if owner == world.rank else None
        text, following = world.broadcast(step, owner)
        chain[wait], wait = text, following
    lines = list(chain.values())
    if wait is not None:
        lines = [*lines[list(chain).index(wait) :], "That closes the cycle of waits."]
    return [line for line in lines if line]


def _last_cycle(simulation: Simulation) -> int:
    """The cycle reached. Cores run ahead of the engine, and wavelets may move after they stop."""
    now = max(simulation.world.everyones(int(simulation.state.engine["now"][0])))
    return max(now, simulation.latest_clock())
