"""The uniform grid's program, as `run` drives it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from apps.sedov import model
from apps.sedov.cases import Case


class UniformRun:
    """A run on the uniform grid. Making one records the start."""

    def __init__(
        self, device: emu.Device, case: Case, cutoff: int | None, reduced: str | None
    ) -> None:
        self._device, self._case, self._arithmetic = device, case, (cutoff, reduced)
        self.state = model.initial(device, case, cutoff is not None)
        self.expected_steps = case.expected_steps

    def write(self, sink: Callable[..., None]) -> None:
        """Have rank 0 call `sink(rows, *gas)` for each slab of the present state."""
        self._device.write(self.state.gas, sink)

    def advance(self) -> None:
        """Go on to the end time."""
        self.state = model.advanced(self._device, self._case, self.state, *self._arithmetic)

    def findings(self, steps: Callable[[], float]) -> dict[str, Any]:
        """Run, and give the share of reduced operations, if there is a cut-off.

        `steps` tells rank 0 how many steps the run took.
        """
        sums: list[int] = []
        for tally in self.state.coarse_steps:
            self._device.write(tally, lambda rows, slab: sums.append(int(slab.sum(dtype=np.int64))))
        self._device.run()
        if self._device.options.estimate or not self.state.coarse_steps:
            return {}
        cells = math.prod(self._case.shape)
        return {"reduced_share": self._device.on_root(lambda: sum(sums) / cells / steps())}
