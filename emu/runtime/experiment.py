"""What a command changes about the devices of a script that it runs again and again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir.operations import Sink
from emu.ir.statement import walk
from emu.options import Options
from emu.report.summary import Summary
from precision.kernel.graph import Op
from precision.policy import Policy
from precision.profiling.findings import Profile
from waferio.errors import WaferbenchError

_current: ContextVar["Experiment | None"] = ContextVar("experiment", default=None)


@dataclass
class Experiment:
    """Takes in every device but a bare `Device("host")`, which is a script's reference.

    In a `blank` one nothing is computed, and a gather is charged and gives zeros.
    """

    options: dict[str, Any]
    policy: Policy | None
    keeps_arrays: bool = True
    blank: bool = False
    note_gather: Callable[[], None] = lambda: None
    devices: list[Any] = field(default_factory=list)
    _slabs: list[list[list[NDArray[Any]]]] = field(default_factory=list)

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def changed(self, options: Options) -> Options:
        """The policy's own format replaces the script's."""
        changes = dict(self.options)
        if self.policy:
            changes |= {"policy": None} | ({"format": None} if self.policy.default.format else {})
        return options.model_copy(update=changes)

    def finish(self) -> None:
        """Finish every device, as the script's exit would."""
        if not self.devices:
            raise WaferbenchError(
                'The script made no device, other than a bare Device("host"), which is taken for '
                "its reference. Give that one a format, or use Device.from_args()."
            )
        for device in [device for device in self.devices if device._final is None]:
            device.finish()

    @property
    def has_finished(self) -> bool:
        return any(device._final is not None for device in self.devices)

    @property
    def summary(self) -> Summary:
        """The first device's summary."""
        summary: Summary = self.devices[0]._final
        return summary

    @property
    def cycles(self) -> int:
        """The sum of all the devices' cycles."""
        return sum(device._final.cycles or 0 for device in self.devices)

    @property
    def profile(self) -> Profile:
        assert self.summary.profile is not None
        return self.summary.profile

    @property
    def draws_data(self) -> bool:
        statements = (s for device in self.devices for s in walk(device._session.history))
        graphs = filter(None, (statement.kernel for statement in statements))
        return any(node.op is Op.RANDOM for graph in graphs for node in graph.nodes)

    def watching(self, sink: Sink, count: int) -> Sink:
        """A sink for so many arrays, which keeps them too."""
        if not self.keeps_arrays:
            return sink
        kept: list[list[NDArray[Any]]] = [[] for _ in range(count)]
        self._slabs.append(kept)

        def both(rows: slice, *slabs: NDArray[Any]) -> None:
            for parts, slab in zip(kept, slabs, strict=True):
                parts.append(slab.ravel())
            sink(rows, *slabs)

        return both

    @property
    def statement_count(self) -> int:
        return sum(device._session.recorded_count for device in self.devices)

    def sent(self) -> dict[str, NDArray[Any]]:
        """All that the devices have sent to the host, flat."""
        arrays = (np.concatenate(parts) for write in self._slabs for parts in write if parts)
        return {f"array {number}": array for number, array in enumerate(arrays, 1)}


def current_experiment() -> Experiment | None:
    return _current.get()
