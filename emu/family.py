"""What a family of machines supplies. Everything else is shared."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from emu.activity import Activity
from emu.cluster.system import System
from emu.machines.schema import EmulatedMachine
from emu.plan.memory import MemoryMap
from emu.plan.placement import Placement, Site
from emu.plan.routines import Routine
from emu.plan.schedule import Call, Schedule, Storage, Task, Transfer
from emu.plan.sites import Kinds, assignment_of
from emu.plan.steps import Buffer
from emu.plan.timeline import Event
from emu.probes import Probes
from emu.program import Variable
from emu.ranks.world import World
from emu.report.peaks import Peak
from emu.report.summary import CompilerFigures
from emu.timer.clock import Timing
from precision.formats import Arithmetic, BlockFormat, FloatFormat, Format, IntegerFormat
from precision.matrix_engine import Engine
from precision.products.units import MatrixUnit
from waferio.errors import WaferbenchError

P = TypeVar("P")
Values = NDArray[Any]
Timer = Callable[[Sequence[Event]], Timing]

BUSY_CAUSES = ("arithmetic", "issue", "copy")
COUNTERS = (*BUSY_CAUSES, "flops", "operations", "bytes", "words_sent")
WAIT_CAUSES = ("halo_wait", "collective_wait", "idle")
DRAM_WAIT = "dram_wait"


def wait_causes(placement: Placement) -> tuple[str, ...]:
    return (*WAIT_CAUSES, DRAM_WAIT) if placement.spills else WAIT_CAUSES


@dataclass(frozen=True)
class Needs:
    """The most that a routine takes of any core's memory, beyond its arguments."""

    scratch_bytes: int
    code_bytes: int


@dataclass(frozen=True)
class Sketch:
    """A quick look at one core's share of a routine, good enough to rank placements."""

    needs: Needs
    cycles: int


@dataclass(frozen=True, eq=False)
class Programs(Generic[P]):
    """A routine's few programs, and which of them runs in each physical row and column."""

    programs: list[P]
    row_kinds: Kinds
    column_kinds: Kinds

    @property
    def assignment(self) -> Kinds:
        """Each core's index into `programs`, by row and column."""
        return assignment_of(self.row_kinds, self.column_kinds)


@dataclass(frozen=True)
class CoreWork:
    """A routine on every core.

    Each of the COUNTERS has a value for each distinct program, and `assignment` says which of
    those runs where.
    """

    assignment: NDArray[Any]
    counters: dict[str, NDArray[Any]]
    link_words: int


def per_core_counters(
    calls: Iterable[tuple[CoreWork, int]], placement: Placement
) -> dict[str, Values]:
    """By row and column, after each work has been done so many times."""
    sums = {name: np.zeros(placement.cores[1:], np.int64) for name in COUNTERS}
    for work, times in calls:
        for name in COUNTERS:
            sums[name] = sums[name] + times * work.counters[name][work.assignment]
    return sums


@dataclass(frozen=True)
class CycleJob:
    """Work for a cycle engine.

    With a `seed` it runs `tasks`, and sets the `kept` variables aside after the tasks that make
    them. Without, it runs `events` on blank memory, which takes the same cycles.
    """

    world: World
    schedule: Schedule
    placement: Placement
    memory: MemoryMap[Storage | Call]
    probes: Probes
    events: Sequence[Event] = ()
    seed: int | None = None
    checks: bool = False  # Stop at a non-finite result.
    launches: int = 0  # So far.
    tasks: Sequence[Task] = ()
    kept: Mapping[Task, Sequence[tuple[Variable, Storage]]] = field(default_factory=dict)


class CycleRun(Protocol):
    """Every rank makes the same calls. Points are given as in `emu.ranks.tiles`."""

    def write(self, storage: Storage, cores: Values, elements: Values, values: Values) -> None: ...

    def read(self, holder: Storage | Variable, cores: Values, elements: Values) -> Values:
        """From a storage, or from a variable that was set aside."""

    def transfers(self, observer: Callable[[int], None] | None) -> Iterator[Transfer]:
        """Run to the end, stopping for each transfer."""

    def fill_trace(self) -> None:
        """Run only until the timeline is full."""

    def activity(self) -> Activity | None:
        """On rank 0."""

    def launches(self) -> int: ...

    def probes(self) -> Probes:
        """The job's, as they stand for the next run."""


@dataclass(frozen=True)
class Bench:
    """What a device gives to programs that are written by hand."""

    world: World
    cores: tuple[int, int]
    arithmetic: Arithmetic
    seed: int
    probes: Probes
    checks: bool
    when_loaded: Callable[[], object]
    when_failed: Callable[[BaseException], object]


class Family(ABC):
    """A subclass sets the attributes that have no value here."""

    system: System
    columns: int  # Of all its chips together.
    rows: int
    capacity_bytes: int
    reserved_bytes: int
    flushes: bool
    default_format: FloatFormat
    matrix_engine: Engine | None = None
    stencil_phases: int | None = None  # If linear stencils go on that engine; 0 for all it takes.
    assumptions: Sequence[str] = ()  # For every report.
    faults: Sequence[str] = ()  # The options that inject one into its cycle engine.
    most_rivals: int = 4  # Of placements that look alike, so many are timed.
    units: Sequence[MatrixUnit]  # The first is the default for Ozaki's schemes.

    def __init__(self, machine: EmulatedMachine, chips: int | None) -> None:
        self.name, self.parameters = machine.name, machine.parameters
        self.clock_hz = machine.parameters.clock_hz.value
        self._format_names: Sequence[str] = machine.formats
        self.sketch = lru_cache(maxsize=1 << 14)(self._sketch_first_core)
        self.needs = lru_cache(maxsize=256)(self._needs)

    @classmethod
    def peaks(cls, machine: EmulatedMachine, emulated: bool) -> list[Peak]:
        """For `python -m emu machines`. If `emulated`, with what the networks achieve."""
        return []

    @property
    def most_cores(self) -> int:
        return self.columns * self.rows

    def check(self, formats: Collection[Format | BlockFormat]) -> None:
        """Refuse formats that the machine lacks or cannot mix."""
        names = {each.name for each in formats if not isinstance(each, IntegerFormat)}
        if lacking := sorted(names - set(self._format_names)):
            raise WaferbenchError(
                f"{self.name} has no {lacking[0]}, which an array or an operation of this program "
                f"uses. It has {', '.join(self._format_names)}; --machine host runs any format, "
                "without timing."
            )

    @abstractmethod
    def element_bytes(self, format: Format) -> float: ...

    def buffer_bytes(self, buffer: Buffer) -> int:
        return math.ceil(buffer.size * self.element_bytes(buffer.format))

    def spill_bytes(self, placement: Placement) -> int:
        """Each core's share of the memory behind its own, if there is any."""
        return 0

    def route(self, routines: Sequence[Routine], placement: Placement) -> object:
        """It raises DoesNotFitError if the network cannot carry their messages."""
        return None

    @abstractmethod
    def build(
        self, routines: Sequence[Routine], placement: Placement
    ) -> tuple[list[CoreWork], Timer]:
        """The work, and what times it."""

    def compiler_figures(
        self,
        routines: Sequence[Routine],
        placement: Placement,
        events: Sequence[Event],
        memory_bytes: int,
    ) -> CompilerFigures | None:
        """Where a compiler decides every cycle."""
        return None

    @abstractmethod
    def cycle_run(self, job: CycleJob) -> CycleRun: ...

    @abstractmethod
    def layout(self, bench: Bench) -> Any:
        """The family's own API. Its `_read()` gives a `Reading` for the report."""

    @abstractmethod
    def transfer_seconds(self, size_bytes: int, inward: bool) -> float: ...

    @abstractmethod
    def link_loads(self, calls: Mapping[Routine, int], placement: Placement) -> dict[str, Values]:
        """The words on each link, after so many calls of each routine."""

    @abstractmethod
    def core_peaks(self) -> tuple[dict[str, float], float]:
        """In a cycle: the flops of each unit, and the bytes of a core's memory."""

    def joules(
        self, seconds: float, operations: float, size_bytes: float, hops: int
    ) -> tuple[float, float]:
        """The energy that one chip draws anyway, and what the work adds."""
        given = self.parameters
        work = (
            operations * given.joules_per_operation.value
            + size_bytes * given.joules_per_byte.value
            + hops * given.joules_per_hop.value
        )
        return given.idle_watts.value * seconds, work

    @abstractmethod
    def _sketch(self, routine: Routine, placement: Placement, site: Site) -> Sketch: ...

    @abstractmethod
    def _needs(self, routine: Routine, placement: Placement) -> Needs: ...

    def _sketch_first_core(self, routine: Routine, placement: Placement) -> Sketch:
        site = Site(tuple(routine.role(placement, axis, 0) for axis in range(3)))
        return self._sketch(routine, placement, site)


def family_class(machine: EmulatedMachine) -> type[Family]:
    found: type[Family] = pkgutil.resolve_name(machine.implementation)
    return found
