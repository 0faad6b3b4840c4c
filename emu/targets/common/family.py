"""What a family of machines supplies. Everything else is shared."""

import pkgutil
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import EmulatedMachine, HostMachine, Machine
from emu.mpi.world import World
from emu.plan.core_roles import Kinds, assignment_of
from emu.plan.cost_model import CostModel
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.plan.timeline import Event
from emu.report.peaks import Peak
from emu.report.summary import CompilerFigures
from emu.targets.common.activity import Timing
from emu.targets.common.compiled import Compiled, CycleJob, CycleRun
from emu.targets.common.probes import Probes
from precision.formats import Arithmetic, BlockFormat, FloatFormat, Format, IntegerFormat
from precision.kernel.graph import Operation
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
class LayoutContext:
    """What a device gives to programs that are written by hand."""

    world: World
    cores: tuple[int, int]
    arithmetic: Arithmetic
    seed: int
    probes: Probes
    checks: bool
    when_loaded: Callable[[], object]
    when_failed: Callable[[BaseException], object]


class Family(CostModel):
    """A back end. A subclass sets the attributes that have no value here, and the cost model's."""

    flushes: bool
    default_format: FloatFormat
    matrix_engine: Engine | None = None
    stencil_phases: int | None = None  # If linear stencils go on that engine; 0 for all it takes.
    has_library = True  # Whether the machine file has costs for exp, log and the like.
    has_mixed_sums = False  # Whether a core adds 16-bit terms to f32 in one instruction.
    assumptions: Sequence[str] = ()  # For every report.
    faults: Sequence[str] = ()  # The options that inject one into its cycle engine.
    units: Sequence[MatrixUnit]  # The first is the default for Ozaki's schemes.

    def __init__(self, machine: EmulatedMachine, chips: int | None) -> None:
        super().__init__()
        self.name, self.parameters = machine.name, machine.parameters
        self.clock_hz = machine.parameters.clock_hz.value
        self._format_names: Sequence[str] = machine.formats

    @classmethod
    def peaks(cls, machine: EmulatedMachine, emulated: bool) -> list[Peak]:
        """For `python -m emu machines`. If `emulated`, with what the networks achieve."""
        return []

    def check(self, formats: Collection[Format | BlockFormat]) -> None:
        """Refuse formats that the machine lacks or cannot mix."""
        names = {format.name for format in formats if not isinstance(format, IntegerFormat)}
        if lacking := sorted(names - set(self._format_names)):
            raise WaferbenchError(
                f"{self.name} has no {lacking[0]}, which an array or an operation of this program "
                f"uses. It has {', '.join(self._format_names)}; --machine host runs any format, "
                "without timing."
            )

    @abstractmethod
    def lower(self, routine: Routine, placement: Placement) -> Any:
        """A routine's core programs, in the family's own form. Equal calls share the result."""

    @abstractmethod
    def listing(self, lowered: Any) -> Iterator[str]:
        """What `lower` gave, as text."""

    @abstractmethod
    def cost(
        self, core_programs: Mapping[Routine, Any], placement: Placement
    ) -> tuple[list[CoreWork], Timer]:
        """Each routine's work, and the fast engine's timer for calls of them."""

    def notes_on(self, columns: int, rows: int) -> list[str]:
        """What a report must say about a run on so many cores."""
        return []

    def timing(self, compiled: Compiled, events: Sequence[Event]) -> Timing:
        """The fast engine's time for `events`."""
        _, timer = self.cost(compiled.core_programs, compiled.placement)
        return timer(events) if compiled.core_programs else Timing(0, Counter())

    def compiler_figures(
        self, compiled: Compiled, events: Sequence[Event], memory_bytes: int
    ) -> CompilerFigures | None:
        """The report on a static schedule, if the family has one."""
        return None

    @abstractmethod
    def cycle_run(self, job: CycleJob) -> CycleRun: ...

    @abstractmethod
    def layout(self, context: LayoutContext) -> Any:
        """The family's own API. Its `_read()` gives a `Reading` for the report."""

    @abstractmethod
    def transfer_seconds(self, size_bytes: int, inward: bool) -> float: ...

    @abstractmethod
    def link_loads(self, calls: Mapping[Routine, int], placement: Placement) -> dict[str, Values]:
        """The words on each link, after so many calls of each routine."""

    @abstractmethod
    def core_peaks(self) -> tuple[dict[str, float], float]:
        """In a cycle: the flops of each unit, and the bytes of a core's memory."""

    @abstractmethod
    def peak_rate(self, operation: Operation) -> float:
        """The most elements of a floating-point operation that a core can compute in a cycle."""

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


def family_class(machine: EmulatedMachine) -> type[Family]:
    found: type[Family] = pkgutil.resolve_name(machine.implementation)
    return found


def family_of(machine: Machine, chips: int | None) -> Family | None:
    """The back end of a machine. The host has none."""
    return None if isinstance(machine, HostMachine) else family_class(machine)(machine, chips)
