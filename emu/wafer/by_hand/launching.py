"""One launch of hand-written programs: running it, and saying how it goes."""

import sys
import time
from functools import partial

from emu.plan.steps import View
from emu.wafer.cycle import diagnosis, readout
from emu.wafer.cycle.simulation import Simulation
from emu.wafer.instructions import Instruction
from waferio.errors import NonFiniteError

_FIRST_NOTICE_SECONDS = 3.0
_LONGEST_GAP_SECONDS = 60.0


def run_launch(simulation: Simulation, max_cycles: int) -> int:
    """Run the tasks that are active until all is quiet, and return the cycles."""
    first = readout.join(simulation)
    simulation.wake_all(first)
    notices = _Notices(simulation, first, max_cycles)
    on_pause = notices.show if simulation.world.rank == 0 else None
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


class _Notices:
    """An occasional line on stderr, so that an endless loop shows long before `max_cycles`."""

    def __init__(self, simulation: Simulation, first: int, max_cycles: int) -> None:
        self._simulation, self._first, self._max_cycles = simulation, first, max_cycles
        self._began, self._due = time.monotonic(), _FIRST_NOTICE_SECONDS

    def show(self, cycle: int) -> None:
        elapsed = time.monotonic() - self._began
        if elapsed < self._due:
            return
        self._due = elapsed + min(elapsed, _LONGEST_GAP_SECONDS)
        line = f"launch: cycle {cycle - self._first:,} of at most {self._max_cycles:,}"
        running = diagnosis.running_here(self._simulation)
        print(f"{line}; {running}" if running else line, file=sys.stderr, flush=True)


def _non_finite(simulation: Simulation, number: int, core: str) -> NonFiniteError:
    """Every result is checked, so the value arose in this very instruction or came as a wavelet."""
    pc, culprit = simulation.state.engine[["fault_pc", "fault_a"]][0].tolist()
    origin = simulation.image.assembler.origins[pc]
    instruction = origin.instruction
    assert isinstance(instruction, Instruction)
    target, operation = instruction.target, instruction.operation
    if isinstance(target, View):
        deed = f"stores an infinity or a NaN in '{target.buffer.name}'"
    else:
        deed = f"sends an infinity or a NaN on {diagnosis.name_end(simulation, target)}"
    if culprit != pc and instruction.incoming:
        cause = (
            f"It arrived on {diagnosis.name_end(simulation, instruction.incoming)}, read as "
            f"{instruction.carried.name}: look at what is sent, and in which format."
        )
    elif operation is not None:
        cause = f"It arose in this {operation.op.name.lower()}, in {operation.format.name}."
    else:
        cause = f"The number is not finite in {instruction.carried.name}."
    return NonFiniteError(
        f"{instruction.source}: {core}, in {origin.scope.name}, {deed}. {cause} If that is meant, "
        "make the device with allow_non_finite=True."
    )
