"""Following infinities and NaNs through a call, to say where they arose."""

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import Step, View
from emu.plan.tasks import Call
from emu.targets.common import faults
from emu.targets.rounds.post import Integers, Workers
from waferio.errors import NonFiniteError


class NonFiniteTracker:
    """Finds the non-finite values that reach a result. Of several cores, the first is named."""

    def __init__(self, workers: Workers, call: Call) -> None:
        self._workers, self._call = workers, call
        self._sources: dict[int, Step] = {}  # By worker: its latest step that made such a value.
        self._faults: dict[int, Step] = {}

    def __call__(self, step: Step, numbers: Integers, is_new: NDArray[np.bool_]) -> None:
        assert isinstance(step.target, View)
        self._sources |= dict.fromkeys(numbers[is_new].tolist(), step)
        if step.target.buffer.argument in self._call.routine.results:
            for number in numbers.tolist():
                self._faults.setdefault(number, self._sources.get(number, step))

    def check(self, step: int | None) -> None:
        """Raise any fault, the same on all ranks. `step` is the index of the enclosing loop."""
        first = min(self._faults, key=self._workers.cores.__getitem__, default=None)
        error = None if first is None else self._error(first, step)
        order = () if first is None else (int(self._workers.cores[first]),)
        self._workers.world.agree("finite values", error, order)

    def _error(self, number: int, step: int | None) -> NonFiniteError:
        call, workers, place = self._call, self._workers, self._faults[number].place
        core = f"core ({workers.columns[number]}, {workers.rows[number]})"
        node = place.node if place else None
        return faults.core_fault(call.statement, call.routine.name, node, core, step)
