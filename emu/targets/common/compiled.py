"""The compiler's result, and the work that a cycle engine is given of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from emu.ir.variable import Variable
from emu.mpi.world import World
from emu.plan.fitting import Footprint
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.tasks import Plan, Storage, Task, Transfer
from emu.plan.timeline import Event
from emu.targets.common.activity import Activity
from emu.targets.common.probes import Probes

Values = NDArray[Any]


@dataclass(frozen=True)
class Compiled:
    """A program on a machine. `core_programs` has what `Family.lower` gave for each routine."""

    plan: Plan
    placement: Placement
    footprint: Footprint
    core_programs: Mapping[Routine, Any]


@dataclass(frozen=True)
class CycleJob:
    """Work for a cycle engine.

    With a `seed` it runs `tasks`, and sets the `kept` variables aside after the tasks that make
    them. Without, it runs `events` on blank memory, which takes the same cycles.
    """

    world: World
    compiled: Compiled
    probes: Probes
    events: Sequence[Event] = ()
    seed: int | None = None
    checks: bool = False  # Stop at a non-finite result.
    launches: int = 0  # The operations that have run before these tasks.
    tasks: Sequence[Task] = ()
    kept: Mapping[Task, Sequence[tuple[Variable, Storage]]] = field(default_factory=dict)

    @property
    def placement(self) -> Placement:
        return self.compiled.placement


class CycleRun(Protocol):
    """A cycle engine at work on a job. Every rank makes the same calls.

    A point is given by its core, counted row by row, and its element in that core's buffer.
    """

    trips: list[tuple[Variable, int]]  # For each end of a loop with `until`: its step, and passes.

    def write(self, storage: Storage, cores: Values, elements: Values, values: Values) -> None: ...

    def read(self, holder: Storage | Variable, cores: Values, elements: Values) -> Values:
        """Read from a storage, or from a variable that was set aside."""

    def transfers(self, observer: Callable[[int], None] | None) -> Iterator[Transfer]:
        """Run to the end, stopping for each transfer."""

    def fill_trace(self) -> None:
        """Run only until the timeline is full."""

    def activity(self) -> Activity | None:
        """The counters of the run so far, on rank 0."""

    def probes(self) -> Probes:
        """The job's probes, less the faults that have been injected."""
