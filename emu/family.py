"""What a family of machines supplies. Everything else is shared."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.timer.model import Network, Segment
from precision.formats import Format

BUSY_CAUSES = ("arithmetic", "issue", "copy")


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


@dataclass(frozen=True)
class CoreWork:
    """A routine on every core.

    `counters` has a value for each distinct program, and `assignment` says which of those runs
    where. It holds the cycles of each of BUSY_CAUSES, flops, operations, bytes and words_sent.
    """

    segments: list[Segment]
    assignment: NDArray[Any]
    counters: dict[str, NDArray[Any]]


class Family(Protocol):
    name: str
    columns: int
    rows: int
    clock_hz: float
    capacity_bytes: int
    reserved_bytes: int
    flushes: bool

    def check(self, formats: Collection[Format], chips: int) -> None:
        """Refuse formats that the machine lacks or cannot mix, or a number of chips."""

    def element_bytes(self, format: Format) -> int: ...

    def sketch(self, routine: Routine, placement: Placement) -> Sketch: ...

    def needs(self, routine: Routine, placement: Placement) -> Needs: ...

    def build(
        self, routines: Sequence[Routine], placement: Placement
    ) -> tuple[list[CoreWork], Network]: ...

    def transfer_seconds(self, size_bytes: int, inward: bool) -> float: ...

    def joules(
        self, seconds: float, operations: float, size_bytes: float, hops: int
    ) -> tuple[float, float]:
        """The energy that the machine draws anyway, and what the work adds."""
