"""The summary of a run. `docs/files.md` describes each key."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

import numpy as np

from emu.report.text import describe
from precision.profiling.findings import Profile

SCHEMA = 1


@dataclass(frozen=True)
class PlacementFigures:
    tile: tuple[int, int, int]  # The largest, as (z, y, x).
    wrap: str
    overlap: bool
    block: int  # The levels whose halos are streamed at a time, or 0.


@dataclass(frozen=True)
class Memory:
    data_bytes: int
    code_bytes: int
    reserved_bytes: int
    dram_bytes: int = 0  # A core's arrays, if they are too large for its own memory,
    dram_capacity: int = 0  # and then its share of its chip's DRAM.


@dataclass(frozen=True)
class Energy:
    idle_joules: float
    active_joules: float


@dataclass(frozen=True)
class Roofline:
    """The peaks of the cores in use: of each unit's arithmetic, and of their own memory."""

    flops_per_second: dict[str, float]
    bytes_per_second: float
    bytes_moved: float  # In and out of that memory, over the run.


@dataclass(frozen=True)
class WrapFigures:
    """The run timed with each kind of periodic wrap. `hidden` is for the kind that was used."""

    hidden: bool
    long_route_hidden: bool
    long_route_cycles: int
    folded_cycles: int


@dataclass(frozen=True)
class Throughput:
    ignoring_io: float
    overlapped_io: float
    serialised_io: float


@dataclass(frozen=True)
class Use:
    """As shares of what the chip has."""

    mean: float
    peak: float
    peak_cycle: int


@dataclass(frozen=True)
class CompilerFigures:
    """Of a static schedule. Instructions, memory, power and uses are those of the first chip."""

    effort: str
    instructions: int
    input_bytes: int
    output_bytes: int
    executions_per_second: Throughput
    memory_addresses: int
    peak_watts: float
    watts: list[float]  # The means over equal parts of the run.
    uses: dict[str, Use]
    cap_watts: float | None
    uncapped_cycles: int | None


@dataclass(frozen=True)
class MethodFigures:
    """A product that is not native. It takes `products` of the unit's.

    The `basis` of Ozaki's count is the factors' values or their norms, or it was given or assumed.
    """

    method: str
    unit: str
    products: int
    slices: int | None = None
    moduli: int | None = None
    basis: str | None = None
    warning: str | None = None

    def __str__(self) -> str:
        text = f"{self.method}: {self.products} product{'s' * (self.products > 1)} in {self.unit}"
        if self.moduli:
            bands = f" on {self.slices} bands of exponents" if self.slices != 1 else ""
            return f"{text}, from {self.moduli} moduli{bands}"
        return f"{text}, from {self.slices} slices" if self.slices else text


@dataclass(frozen=True)
class Fallback:
    """A line that took a device array to the host without saying so. Work there is not timed."""

    file: str
    line: int
    what: str


@dataclass(frozen=True)
class UnconvergedLoop:
    """A loop that took all its `passes` without meeting its `until=`, in so many of its runs."""

    file: str
    line: int
    passes: int
    times: int


@dataclass(frozen=True, kw_only=True)
class MachineFigures:
    """All None on `host`."""

    cores: tuple[int, int] | None = None
    chips: int | None = None  # Those that hold any of the cores.
    cycles: int | None = None
    seconds: float | None = None
    transfer_seconds: float | None = None
    joules: float | None = None
    bytes_per_core: int | None = None
    capacity_per_core: int | None = None
    link_words: int | None = None
    breakdown: dict[str, int] | None = None
    operations: dict[str, int] | None = None  # The cycles that each keeps its busiest core busy.
    placement: PlacementFigures | None = None
    memory: Memory | None = None
    energy: Energy | None = None
    roofline: Roofline | None = None
    wrap: WrapFigures | None = None
    compiler: CompilerFigures | None = None


@dataclass(frozen=True, kw_only=True)
class PlainSummary(MachineFigures):
    """What is read back from `summary.json`: all but the profile."""

    schema: int = SCHEMA
    app: str
    machine: str
    engine: str
    format: str
    rounding: str
    estimate: bool
    ranks: int
    flops: int
    compute_seconds: float
    validation: str
    assumptions: list[str]
    methods: list[MethodFigures] = field(default_factory=list)
    fallbacks: list[Fallback] = field(default_factory=list)
    unconverged: list[UnconvergedLoop] = field(default_factory=list)
    error: float | None = None  # Against f64, as a share of the answer.
    result: Mapping[str, Any] = field(default_factory=dict)
    remarks: Mapping[str, str] = field(default_factory=dict)  # The result, in words.


@dataclass(frozen=True, kw_only=True)
class Summary(PlainSummary):
    """Its attributes are the keys of `summary.json`. Print it to read it."""

    profile: Profile | None = None

    def to_json(self) -> str:
        content = vars(self).copy()
        machine_keys = [each.name for each in fields(MachineFigures)]
        ordered = {key: content.pop(key) for key in list(content) if key not in machine_keys}
        return json.dumps(_plain(ordered | content), indent=2)

    def __str__(self) -> str:
        return describe(self) + ("" if self.profile is None else f"\n\n{self.profile}")


def _plain(value: Any) -> Any:
    """As strict JSON can hold it: no NumPy types, and null for an infinity or a NaN."""
    if isinstance(value, Profile):
        return json.loads(value.to_json())
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if isinstance(value, int | None) else str(value)
