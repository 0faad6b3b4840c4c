"""The summary, for people."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from emu.report.summary import PlainSummary

_LABEL_WIDTH = 11
_LINE_WIDTH = 100
_POWER_PARTS = 10
_PREFIXES = dict(zip(range(-4, 7), "pnµm_kMGTPE", strict=True))


def describe(summary: PlainSummary) -> str:
    ranks = "1 rank" if summary.ranks == 1 else f"{summary.ranks} ranks"
    how = "estimate, no values" if summary.estimate else f"{summary.engine} engine, {ranks}"
    lines = [f"{summary.app} on {summary.machine}: {summary.format}, {summary.rounding} ({how})"]
    for label, text in (*findings(summary), *_closing_rows(summary)):
        indent = f"  {label:<{_LABEL_WIDTH - 1}} "
        for paragraph in text.splitlines():
            lines += textwrap.wrap(
                paragraph,
                _LINE_WIDTH,
                initial_indent=indent,
                subsequent_indent=" " * (_LABEL_WIDTH + 2),
                break_long_words=False,
                break_on_hyphens=False,
            )
            indent = " " * (_LABEL_WIDTH + 2)
    return "\n".join(lines)


def findings(summary: PlainSummary) -> list[tuple[str, str]]:
    """Each with its label."""
    remarks = summary.remarks or {key: str(value) for key, value in summary.result.items()}
    return [*_machine_rows(summary), *_compiler_rows(summary), *_doubts(summary), *remarks.items()]


def with_prefix(value: float, unit: str) -> str:
    """Three digits and an SI prefix: 13.1 TFlop/s. Long times are in hours."""
    if unit == "s" and value >= 999.5:
        return f"{float(f'{value / 3600:.3g}'):,g} h"
    value = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(value) / 3), -4), 6) if value > 0 else 0
    return f"{value / 1000.0**power:.3g} {_PREFIXES[power].strip('_')}{unit}"


def _machine_rows(summary: PlainSummary) -> Iterator[tuple[str, str]]:
    cores, placement, used = summary.cores, summary.placement, summary.bytes_per_core
    if not (cores and used and summary.capacity_per_core and summary.memory):
        return
    tiles = f" of {summary.chips} chips" * (summary.chips != 1)
    if placement:
        depth, height, width = placement.tile
        tiles += f" with {width}x{height}{f'x{depth}' * (depth > 1)} tiles"
        if placement.block:
            tiles += f"; halos are streamed {placement.block} levels at a time"
    memory, capacity = summary.memory, summary.capacity_per_core
    fit = (
        f"{used:,} of {capacity:,} bytes a core ({used / capacity:.0%}; {memory.data_bytes:,} are "
        "data)"
    )
    if memory.dram_bytes:
        fit = (
            f"too large for a core's {capacity:,} bytes, so it streams from DRAM: "
            f"{memory.dram_bytes:,} of {memory.dram_capacity:,} bytes a core"
        )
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
    overlaps = bool(placement and placement.overlap)
    yield "Cycles", ", ".join(causes) + overlaps * "; interior work overlaps the halos"
    if summary.wrap and placement:
        extra = summary.wrap.long_route_cycles / summary.wrap.folded_cycles - 1
        verdict = "hidden" if summary.wrap.long_route_hidden else "not hidden"
        if placement.wrap == "long":
            yield "Wrap", f"{verdict}: the long route takes {extra:+z.1%} against --wrap folded"
        else:
            yield (
                "Wrap",
                f"hidden by a folded ring; --wrap long is {verdict} ({extra:+z.1%} cycles)",
            )
    if joules:
        yield (
            "Energy",
            f"{with_prefix(joules, 'J')} at {with_prefix(joules / seconds, 'W')}, "
            f"{with_prefix(summary.flops / joules, 'Flop/J')}; an estimate, of which "
            f"{summary.energy.idle_joules / joules:.0%} is the idle power of the chips in use",
        )


def _compiler_rows(summary: PlainSummary) -> Iterator[tuple[str, str]]:
    if (figures := summary.compiler) is None:
        return
    yield (
        "Schedule",
        (
            f"{figures.instructions:,} instructions at {figures.effort} effort, and at most "
            f"{figures.memory_addresses:,} addresses"
            + "; these, the use and the power are of one chip"
            * (summary.chips != 1)
        ),
    )
    rates = figures.executions_per_second
    yield (
        "Throughput",
        (
            f"{rates.ignoring_io:,.2f} runs a second ignoring I/O, {rates.overlapped_io:,.2f} with "
            f"it overlapped, {rates.serialised_io:,.2f} serialised"
        ),
    )
    uses = (f"{name} {x.mean:.0%}/{x.peak:.0%}" for name, x in figures.uses.items() if x.peak)
    yield "Use", f"mean/peak: {', '.join(uses)}"
    parts = np.array_split(figures.watts, min(_POWER_PARTS, len(figures.watts)))
    course = " ".join(f"{each.mean():.0f}" for each in parts)
    power = f"{figures.peak_watts:.0f} W at the peak; over time {course} W"
    if figures.cap_watts and figures.uncapped_cycles and summary.cycles:
        cost = summary.cycles - figures.uncapped_cycles
        share = cost / figures.uncapped_cycles
        power += f". The cap of {figures.cap_watts:g} W costs {cost:,} cycles ({share:+.1%})"
    yield "Power", power


def _doubts(summary: PlainSummary) -> Iterator[tuple[str, str]]:
    for loop in summary.unconverged:
        times = f", in {loop.times:,} of its runs" if loop.times > 1 else ""
        outcome = f"until= was not met after all {loop.passes:,} passes{times}"
        yield "Loop", f"did not converge: {outcome} ({loop.file}:{loop.line})"
    for fallback in summary.fallbacks:
        place = f"{fallback.file}:{fallback.line}"
        yield "Host", f"{fallback.what} to the host, where work is not timed ({place})"


def _closing_rows(summary: PlainSummary) -> Iterator[tuple[str, str]]:
    yield "Trust", "\n".join([summary.validation, *summary.assumptions])
    if not summary.estimate:
        yield "Emulated", f"in {with_prefix(summary.compute_seconds, 's')} of computing"
