"""One launch of hand-written programs: running it, and reporting progress and faults."""

from functools import partial

from emu.plan.steps import View
from emu.targets.common.by_hand import Notices
from emu.targets.wafer.cycle import diagnosis, readout
from emu.targets.wafer.cycle.simulation import Simulation
from emu.targets.wafer.instructions import Instruction
from waferio.errors import NonFiniteError


def run_launch(simulation: Simulation, max_cycles: int) -> int:
    """Run the tasks that are active until all is quiet, and return the cycles."""
    first = readout.join(simulation)
    simulation.wake_all(first)
    notices = Notices()

    def give_notice(cycle: int) -> None:
        if notices.is_due():
            line = f"cycle {cycle - first:,} of at most {max_cycles:,}"
            running = diagnosis.running_here(simulation)
            notices.show(f"{line}; {running}" if running else line)

    on_pause = give_notice if simulation.world.rank == 0 else None
    is_unfinished = simulation.run(first + max_cycles, on_pause=on_pause)
    diagnosis.raise_fault(simulation, partial(_non_finite, simulation))
    if is_unfinished:
        running = filter(None, simulation.world.everyones(diagnosis.running_here(simulation)))
        raise diagnosis.stuck(
            simulation,
            f"After {max_cycles:,} cycles, {next(running, 'wavelets still move')}. Look for an "
            "endless loop, or give launch a larger max_cycles.",
        )
    diagnosis.raise_if_stuck(simulation)
    return readout.join(simulation) - first


def _non_finite(simulation: Simulation, number: int, core: str) -> NonFiniteError:
    """Explain an infinity or a NaN. All results are checked, so it arose here or was received."""
    pc, origin_pc = simulation.state.engine[["fault_pc", "fault_a"]][0].tolist()
    origin = simulation.image.assembler.origins[pc]
    instruction = origin.instruction
    assert isinstance(instruction, Instruction)
    target, operation = instruction.target, instruction.operation
    if isinstance(target, View):
        act = f"stores an infinity or a NaN in '{target.buffer.name}'"
    else:
        act = f"sends an infinity or a NaN on {diagnosis.name_end(simulation, target)}"
    if origin_pc != pc and instruction.incoming:
        cause = (
            f"It arrived on {diagnosis.name_end(simulation, instruction.incoming)}, read as "
            f"{instruction.fabric_format.name}: look at what is sent, and in which format."
        )
    elif operation is not None:
        cause = f"It arose in this {operation.op.name.lower()}, in {operation.format.name}."
    else:
        cause = f"The number is not finite in {instruction.fabric_format.name}."
    return NonFiniteError(
        f"{instruction.source}: {core}, in {origin.scope.name}, {act}. {cause} If that is meant, "
        "make the device with allow_non_finite=True."
    )
