"""From what an engine saw to the figures of a report."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from emu.machines.schema import WorkKind
from emu.mpi.world import World
from emu.report.summary import Energy, MachineFigures, Memory, Roofline
from emu.targets.common.activity import Activity
from emu.targets.common.family import BUSY_CAUSES, Family
from emu.targets.common.probes import Probes
from precision.kernel.graph import SourceLine
from waferio.counters import Groups

K = TypeVar("K")


@dataclass(frozen=True)
class Measurement:
    figures: MachineFigures
    activity: Activity | None  # On rank 0 only.
    plan: Callable[[], Groups] = dict  # What the plan adds to `run.h5`.
    kinds: Mapping[WorkKind, int] = field(default_factory=dict)  # The busy cycles of each.
    unused: Sequence[SourceLine] = ()  # The lines whose work nothing needs, and is not timed.


class Reading(NamedTuple):
    measurement: Measurement | None  # None on `host`.
    flops: int = 0
    compute_seconds: float = 0.0
    unused_probes: Probes = Probes()  # The flips whose wavelets have not come.
    assumptions: tuple[str, ...] = ()


def read_on_root(world: World, read: Callable[[], Reading]) -> Reading:
    """Every rank gets what rank 0 reads, but for the activity."""
    whole: list[Reading] = []

    def without_activity() -> Reading:
        whole.append(reading := read())
        assert reading.measurement is not None
        return reading._replace(measurement=replace(reading.measurement, activity=None, plan=dict))

    shared = world.on_root("report", without_activity)
    return whole[0] if whole else shared


def measured(
    family: Family, activity: Activity, memory: Memory, transfer_seconds: float, **figures: Any
) -> Measurement:
    waiting = activity.cycles - sum(activity.per_core[cause] for cause in BUSY_CAUSES)
    per_core = activity.per_core | {"wait": np.asarray(waiting)}
    totals = {name: float(values.sum(dtype=np.float64)) for name, values in per_core.items()}
    causes = {cause: totals[cause] for cause in BUSY_CAUSES} | dict(activity.waits)
    seconds = activity.cycles / family.clock_hz
    idle, active = family.joules(
        seconds, totals["operations"], totals["bytes"], activity.link_words
    )
    rows, columns = per_core["wait"].shape
    chips = family.system.chips_used(columns, rows)
    idle *= chips
    (flops, size), rate = family.core_peaks(), rows * columns * family.clock_hz
    peaks = {unit: peak * rate for unit, peak in flops.items()}
    machine = MachineFigures(
        cores=(columns, rows),
        chips=chips,
        cycles=activity.cycles,
        seconds=seconds,
        transfer_seconds=transfer_seconds,
        joules=idle + active,
        bytes_per_core=memory.data_bytes + memory.code_bytes + memory.reserved_bytes,
        capacity_per_core=family.capacity_bytes,
        link_words=activity.link_words,
        breakdown=apportion(activity.cycles, causes),
        memory=memory,
        energy=Energy(idle, active),
        roofline=Roofline(peaks, size * rate, totals["bytes"]),
        **figures,
    )
    return Measurement(machine, replace(activity, per_core=per_core))


def apportion(total: int, weights: Mapping[K, float]) -> dict[K, int]:
    """Whole numbers in proportion to `weights` that add up to `total`."""
    scale = total / (sum(weights.values()) or 1)
    shares = {cause: math.floor(weight * scale) for cause, weight in weights.items()}
    shares[max(weights, key=weights.__getitem__)] += total - sum(shares.values())
    return shares
