"""Saying why a simulation stopped: a core's fault, or who waits for whom."""

from collections.abc import Callable

import numpy as np

from emu.plan.steps import View
from emu.targets.common.activity import StuckError
from emu.targets.wafer.cycle.readout import source_of, timeline_until
from emu.targets.wafer.cycle.records import Code, Fault, Mode
from emu.targets.wafer.cycle.simulation import Simulation
from emu.targets.wafer.cycle.waits import Inspector, Wait, name_colour, name_core
from emu.targets.wafer.instructions import Conditional, FabricEnd, Instruction, element_bytes
from waferio.errors import WaferbenchError

_SHOWN = 8  # Lines of a long chain of waits: half from each end.


def raise_fault(simulation: Simulation, non_finite: Callable[[int, str], WaferbenchError]) -> None:
    """If there was one on any rank. `non_finite` explains that kind, by local core and place."""
    engine, error = simulation.state.engine[0], None
    if engine["fault"]:
        number = int(engine["fault_core"])
        core = name_core(simulation, simulation.share.first + number)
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
    for buffer in (each.buffer for each in (view.index, view) if each):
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
    colour, other_colour = (name_colour(simulation, each[end]) for each in (mine, theirs))
    other = f"the operation of {source_of(simulation.image.assembler.origins[other_pc])}"
    if mine[end] == theirs[end]:
        return f"{verb} on {colour} while {other} still does. Wait for that one to end first."
    return (
        f"needs {kind} queue {mine[f'{kind}_queue']} for {colour}, while {other} still uses it for "
        f"{other_colour}. Wait for that one to end first, or give each colour its own queue."
    )


def name_end(simulation: Simulation, end: FabricEnd) -> str:
    """Of a hand-written program, whose channels are its colours."""
    return name_colour(simulation, simulation.image.assembler.channels[end.channel])


def running_here(simulation: Simulation) -> str:
    """The first of this rank's cores that computes, and near which line; or nothing."""
    cores, share, origins = simulation.cores, simulation.share, simulation.image.assembler.origins
    running = np.flatnonzero(cores["mode"] == Mode.RUNNING)
    if not running.size:
        return ""
    code, pc = simulation.state.code["code"], int(cores["pc"][running[0]])
    while code[pc] == Code.JUMP:  # It has no line, but the test of its loop has.
        pc = int(simulation.state.code["a"][pc])
    core = name_core(simulation, share.first + share.own.start + int(running[0]))
    line = source_of(origins[pc])
    return f"{core} is still in {origins[pc].scope.name}" + (f", at {line}" if line else "")


def stuck(simulation: Simulation, message: str) -> StuckError:
    """Every rank calls it."""
    error = StuckError(message)
    error.spans = timeline_until(simulation, _last_cycle(simulation))
    return error


def raise_if_stuck(simulation: Simulation) -> None:
    """Call it when nothing is due."""
    inspector = Inspector(simulation)
    found = simulation.world.everyones(inspector.first_waits())
    waiting = sum(count for count, _ in found)
    # A core that waits comes before anything that is merely left over.
    first = next((wait for count, wait in found if wait and (count or not waiting)), None)
    if first is None:
        return
    lines = _chain(simulation, inspector, first)
    if len(lines) > _SHOWN + 1:
        lines[_SHOWN // 2 : -_SHOWN // 2] = [f"({len(lines) - _SHOWN:,} more waits follow.)"]
    what = {0: "work left over", 1: "one waiting core"}.get(waiting, f"{waiting:,} waiting cores")
    heading = f"Deadlock at cycle {_last_cycle(simulation):,}, with {what}:"
    raise stuck(simulation, "\n  ".join([heading, *lines]))


def _chain(simulation: Simulation, inspector: Inspector, first: Wait) -> list[str]:
    """The ranks follow it together, to its end or once round the cycle that it leads into."""
    world, chain = simulation.world, dict[Wait, str]()
    wait: Wait | None = first
    while wait is not None and wait not in chain:
        owner = int(simulation.share.owners(np.array(wait.core)))
        step = inspector.follow(wait) if owner == world.rank else None
        text, following = world.broadcast(step, owner)
        chain[wait], wait = text, following
    lines = list(chain.values())
    if wait is not None:
        lines = [*lines[list(chain).index(wait) :], "That closes the cycle of waits."]
    return [line for line in lines if line]


def _last_cycle(simulation: Simulation) -> int:
    """Cores run ahead of the engine's clock, and wavelets can move after every core has stopped."""
    now = max(simulation.world.everyones(int(simulation.state.engine["now"][0])))
    return max(now, simulation.latest_clock())
