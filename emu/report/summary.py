"""The summary of a run, as records, JSON and text. `docs/files.md` describes each key."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emu.report.text import labelled_lines, with_prefix
from precision.profiling.findings import Profile

SCHEMA = 1

_POWER_INTERVALS = 10
_MOST_LINES = 5
_MOST_SHOWN = 3  # Of the operations, and of the advice.


@dataclass(frozen=True)
class PlacementFigures:
    tile: tuple[int, int, int]  # The largest, as (z, y, x).
    wrap: str
    overlap: bool
    block: int  # The levels whose halos are streamed at a time, or 0.
    cores: tuple[int, int] | None = None  # Those in use, as (columns, rows). Old runs lack it.


@dataclass(frozen=True)
class Memory:
    data_bytes: int
    code_bytes: int
    reserved_bytes: int
    dram_bytes: int = 0  # A core's arrays, if they are too large for its own memory.
    dram_capacity: int = 0  # A core's share of its chip's DRAM, if `dram_bytes` is not 0.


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
class Bound:
    """The cycles that no program for this arithmetic could beat on these cores, and `by` what."""

    cycles: int
    by: str


@dataclass(frozen=True)
class Advice:
    """A change to try. Its `gain` is an estimate of the time now over the time then."""

    text: str
    gain: float


@dataclass(frozen=True)
class LineCycles:
    file: str
    line: int
    cycles: int


@dataclass(frozen=True)
class Throughput:
    ignoring_io: float
    overlapped_io: float
    serialised_io: float


@dataclass(frozen=True)
class Use:
    """The utilisation of a resource, as shares of what the chip has."""

    mean: float
    peak: float
    peak_cycle: int


@dataclass(frozen=True)
class CompilerFigures:
    """The figures of a static schedule. Instructions, memory, power and uses are chip 0's."""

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
    """How a product is emulated in a format that the matrix `unit` lacks: by `products` of its own.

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
        noun = "products" if self.products > 1 else "product"
        text = f"{self.method}: {self.products} {noun} in {self.unit}"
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
    """A loop that took all its `passes` without meeting its `until=`, in `times` of its runs."""

    file: str
    line: int
    passes: int
    times: int


@dataclass(frozen=True, kw_only=True)
class MachineFigures:
    """The figures of the emulated machine. All are None on `host`."""

    cores: tuple[int, int] | None = None
    chips: int | None = None  # How many chips hold any of the cores.
    cycles: int | None = None
    seconds: float | None = None
    transfer_seconds: float | None = None
    joules: float | None = None
    bytes_per_core: int | None = None
    capacity_per_core: int | None = None
    link_words: int | None = None
    breakdown: dict[str, int] | None = None
    operations: dict[str, int] | None = None  # Each operation's cycles on its busiest core.
    placement: PlacementFigures | None = None
    memory: Memory | None = None
    energy: Energy | None = None
    roofline: Roofline | None = None
    wrap: WrapFigures | None = None
    compiler: CompilerFigures | None = None
    bound: Bound | None = None
    advice: list[Advice] | None = None  # The best first.
    lines: list[LineCycles] | None = None  # Of a NumPy script, the dearest first.

    @property
    def cores_in_use(self) -> tuple[int, int] | None:
        """The part of `cores` that runs the program. All other figures are of these."""
        return (self.placement and self.placement.cores) or self.cores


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
    """A run's summary, whose attributes are the keys of `summary.json`. Print it to read it."""

    profile: Profile | None = None

    def to_json(self) -> str:
        content = vars(self).copy()
        machine_keys = [key.name for key in fields(MachineFigures)]
        ordered = {key: content.pop(key) for key in list(content) if key not in machine_keys}
        return json.dumps(_jsonable(ordered | content), indent=2)

    def __str__(self) -> str:
        ranks = "1 rank" if self.ranks == 1 else f"{self.ranks} ranks"
        how = "estimate, no values" if self.estimate else f"{self.engine} engine, {ranks}"
        lines = [f"{self.app} on {self.machine}: {self.format}, {self.rounding} ({how})"]
        rows = [*findings(self), ("Trust", "\n".join([self.validation, *self.assumptions]))]
        if not self.estimate:
            rows.append(("Emulated", f"in {with_prefix(self.compute_seconds, 's')} of computing"))
        lines += labelled_lines(rows)
        if self.profile is not None:
            lines += ["", str(self.profile)]
        return "\n".join(lines)


def _jsonable(value: Any) -> Any:
    """Convert a value for strict JSON: no NumPy types, and null for an infinity or a NaN."""
    if isinstance(value, Profile):
        return json.loads(value.to_json())
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_jsonable, value))
    if isinstance(value, float):
        return value if np.isfinite(value) else None
    return value if isinstance(value, int | None) else str(value)


def findings(summary: PlainSummary) -> list[tuple[str, str]]:
    """What a run found, as rows of a label and a text."""
    remarks = summary.remarks or {key: str(value) for key, value in summary.result.items()}
    rows = [*_machine_rows(summary), *_compiler_rows(summary), *_warning_rows(summary)]
    return [*rows, *remarks.items()]


def _machine_rows(summary: PlainSummary) -> Iterator[tuple[str, str]]:
    cores, placement, used = summary.cores_in_use, summary.placement, summary.bytes_per_core
    memory, capacity = summary.memory, summary.capacity_per_core
    if not (cores and used and capacity and memory):
        return
    tiles = "" if summary.chips == 1 else f" of {summary.chips} chips"
    if placement:
        depth, height, width = placement.tile
        tiles += f" with {width}x{height}{f'x{depth}' if depth > 1 else ''} tiles"
        if placement.block:
            tiles += f"; halos are streamed {placement.block} levels at a time"
    if memory.dram_bytes:
        fit = f"too large for a core's {capacity:,} bytes, so it streams from DRAM: "
        fit += f"{memory.dram_bytes:,} of {memory.dram_capacity:,} bytes a core"
    else:
        fit = f"{used:,} of {capacity:,} bytes a core "
        fit += f"({used / capacity:.0%}; {memory.data_bytes:,} are data)"
    yield "Fit", f"{fit}, on {cores[0]}x{cores[1]} cores{tiles}"
    cycles, seconds, joules = summary.cycles, summary.seconds, summary.joules
    transfers = f"host transfers take {with_prefix(summary.transfer_seconds or 0, 's')} more"
    if not (cycles and seconds and summary.breakdown and summary.energy and joules is not None):
        yield "Time", f"no device work; {transfers}"
        return
    rate = with_prefix(summary.flops / seconds, "Flop/s")
    yield "Time", f"{cycles:,} cycles = {with_prefix(seconds, 's')}, {rate}; {transfers}"
    shares = sorted(summary.breakdown.items(), key=lambda item: -item[1])
    causes = (f"{cause.replace('_', ' ')} {n / cycles:.0%}" for cause, n in shares if n)
    overlap = "; interior work overlaps the halos" if placement and placement.overlap else ""
    yield "Cycles", ", ".join(causes) + overlap
    yield from _optimiser_rows(summary)
    if summary.wrap and placement:
        extra = f"{summary.wrap.long_route_cycles / summary.wrap.folded_cycles - 1:+z.1%}"
        verdict = "hidden" if summary.wrap.long_route_hidden else "not hidden"
        if placement.wrap == "long":
            yield "Wrap", f"{verdict}: the long route takes {extra} against --wrap folded"
        else:
            yield "Wrap", f"hidden by a folded ring; --wrap long is {verdict} ({extra} cycles)"
    if joules:
        energy = f"{with_prefix(joules, 'J')} at {with_prefix(joules / seconds, 'W')}"
        efficiency = with_prefix(summary.flops / joules, "Flop/J")
        idle = f"{summary.energy.idle_joules / joules:.0%} is the idle power of the chips in use"
        yield "Energy", f"{energy}, {efficiency}; an estimate, of which {idle}"


def _optimiser_rows(summary: PlainSummary) -> Iterator[tuple[str, str]]:
    busiest = sorted((summary.operations or {}).items(), key=lambda item: -item[1])[:_MOST_SHOWN]
    if summary.lines and summary.cycles:
        yield "Lines", "\n".join(_line_row(x, summary.cycles) for x in summary.lines[:_MOST_LINES])
    elif busiest:
        yield "Work", ", ".join(f"{name} {cycles:,}" for name, cycles in busiest) + " busy cycles"
    if (bound := summary.bound) and bound.cycles and summary.cycles:
        share = bound.cycles / summary.cycles
        percent = f"{share:.0%}" if share >= 0.01 else "under 1%"
        yield "Bound", f"{bound.cycles:,} cycles, by {bound.by}: {percent} of the time"
    if advice := (summary.advice or [])[:_MOST_SHOWN]:
        yield (
            "Advice",
            "\n".join(f"{text.text} About {text.gain:.2g} times as fast." for text in advice),
        )


def _line_row(line: LineCycles, cycles: int) -> str:
    return (
        f"{line.cycles / cycles:.0%} in {Path(line.file).name}:{line.line} ({line.cycles:,} cycles)"
    )


def _compiler_rows(summary: PlainSummary) -> Iterator[tuple[str, str]]:
    if (figures := summary.compiler) is None:
        return
    code = f"{figures.instructions:,} instructions at {figures.effort} effort"
    scope = "" if summary.chips == 1 else "; these, the use and the power are of one chip"
    yield "Schedule", f"{code}, and at most {figures.memory_addresses:,} addresses{scope}"
    rates = figures.executions_per_second
    io = f"{rates.overlapped_io:,.2f} with it overlapped, {rates.serialised_io:,.2f} serialised"
    yield "Throughput", f"{rates.ignoring_io:,.2f} runs a second ignoring I/O, {io}"
    used = {name: use for name, use in figures.uses.items() if use.peak}
    uses = (f"{name} {use.mean:.0%}/{use.peak:.0%}" for name, use in used.items())
    yield "Use", f"mean/peak: {', '.join(uses)}"
    intervals = np.array_split(figures.watts, min(_POWER_INTERVALS, len(figures.watts)))
    means = " ".join(f"{watts.mean():.0f}" for watts in intervals)
    power = f"{figures.peak_watts:.0f} W at the peak; over time {means} W"
    if figures.cap_watts and figures.uncapped_cycles and summary.cycles:
        cost = summary.cycles - figures.uncapped_cycles
        share = cost / figures.uncapped_cycles
        power += f". The cap of {figures.cap_watts:g} W costs {cost:,} cycles ({share:+.1%})"
    yield "Power", power


def _warning_rows(summary: PlainSummary) -> Iterator[tuple[str, str]]:
    for loop in summary.unconverged:
        times = f", in {loop.times:,} of its runs" if loop.times > 1 else ""
        outcome = f"until= was not met after all {loop.passes:,} passes{times}"
        yield "Loop", f"did not converge: {outcome} ({loop.file}:{loop.line})"
    for fallback in summary.fallbacks:
        location = f"{fallback.file}:{fallback.line}"
        yield "Host", f"{fallback.what} to the host, where work is not timed ({location})"
