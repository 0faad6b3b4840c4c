"""Timing kernels in one call, for code that imports Numba only once it simulates."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from emu.machines.system import System
from emu.targets.tensix.chip import Chip, Tile
from emu.targets.tensix.noc.commands import Kernels
from emu.targets.tensix.noc.program import NocProgram
from emu.targets.tensix.noc.routes import Routes

Segment = Sequence[Kernels]  # By core.


def time_kernels(
    chip: Chip,
    cores: Sequence[Tile],
    segments: Sequence[Segment],
    sequence: Sequence[int] = (0,),
    system: System | None = None,
) -> NDArray[np.float64]:
    """The cycle at which each core ends. All start at 0."""
    from emu.targets.tensix.noc.simulator import Simulator

    program = NocProgram(Routes(chip, system or System("", chip.parameters, 1), cores))
    for segment in segments:
        program.add(segment)
    ends = Simulator(program).run(sequence, np.zeros(len(cores), np.int64))
    return np.asarray(ends.max(axis=1))
