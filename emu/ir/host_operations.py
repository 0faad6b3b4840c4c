"""Operations that only the fast engine's executor meets. No emulated machine sees them."""

from dataclasses import dataclass, field

from emu.ir.operations import Apply, Repeat
from emu.ir.statement import LABEL
from precision.kernel.unroll import Unrolling
from precision.profiling.ledger import Site


@dataclass(frozen=True, eq=False, kw_only=True)
class FusedSteps(Apply):
    """Several passes of a loop whose whole body is `single`, in one sweep over memory."""

    single: Apply
    unrolling: Unrolling

    @property
    def launches(self) -> int:
        return self.unrolling.steps


@dataclass(frozen=True, eq=False, kw_only=True)
class TimeTiledRepeat(Repeat):
    """A loop that runs `fused` for as long as enough passes remain, and its body for the rest."""

    fused: FusedSteps = field(metadata=LABEL)


@dataclass(frozen=True, eq=False, kw_only=True)
class Measure(Apply):
    """A profiler's kernel, whose probes add up the errors of the operations at `sites`."""

    sites: tuple[Site, ...] = field(metadata=LABEL)
