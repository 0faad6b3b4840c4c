"""A chip's code: blocks of instructions, and runs that repeat them. Also what those use."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import Buffer
from emu.targets.lpu.chip import ACCUMULATORS, BANKS, PLANES, Chip
from emu.targets.lpu.instructions import Instruction, Kind, Matrix, Rows
from emu.targets.lpu.memory import LINK, Home

Levels = NDArray[np.float64]

# The rows of the compiler's table, and last the power above idle.
USES = ("Streams", "Memory", "VXM", "SXM", "C2C", "Accumulator", "LWB", "IW", "MXM", "watts")
TOTALS = ("arithmetic", "copy", "flops", "operations", "bytes", "instructions")


def capacities(chip: Chip) -> Levels:
    """Of each of the USES. A stream carries a value on each side, and a slice has two ports."""
    given = chip.parameters
    on_a_side = given.sxm_units.value, 1, ACCUMULATORS, PLANES, PLANES, PLANES
    counts = 4 * given.streams.value, BANKS * chip.slices, given.vxm_alus.value
    return np.array([*counts, *(2 * each for each in on_a_side), 1], np.float64)


class Usage(NamedTuple):
    """By USES: the sum over all cycles, the peak, and its first cycle. And the TOTALS."""

    sums: Levels
    peaks: Levels
    peak_cycles: NDArray[np.int64]
    totals: Levels


@dataclass(frozen=True, eq=False)
class Block:
    """Instructions in order of their cycles. All have ended before the next block starts.

    One that is written by hand has no `homes`.
    """

    chip: Chip
    instructions: Sequence[Instruction]
    length: int
    homes: Mapping[Buffer, Home] = field(default_factory=dict)

    @cached_property
    def profile(self) -> tuple[NDArray[np.int64], Levels]:
        """The cycles at which any use changes, and from each on the USES and two more counts.

        Those are of the instructions that calculate, and of all.
        """
        spans = np.array([x for each in self.instructions for x in self._uses(each)]).reshape(-1, 4)
        uses, starts, ends = spans[:, :3].astype(np.int64).T
        times = np.unique([0, self.length, *starts, *ends])
        changes = np.zeros((len(times), len(USES) + 2))
        np.add.at(changes, (np.searchsorted(times, starts), uses), spans[:, 3])
        np.add.at(changes, (np.searchsorted(times, ends), uses), -spans[:, 3])
        return times, np.round(changes.cumsum(axis=0), 9)

    @cached_property
    def usage(self) -> Usage:
        times, levels = self.profile
        lengths, uses = np.diff(times, append=times[-1]), levels[:, : len(USES)]
        arithmetic, busy = lengths @ (levels[:, len(USES) :] > 0)
        work = np.array([(x.flops, x.operations, x.bytes, 1) for x in self.instructions])
        totals = np.array([arithmetic, busy - arithmetic, *work.reshape(-1, 4).sum(axis=0)])
        return Usage(lengths @ uses, uses.max(axis=0), times[uses.argmax(axis=0)], totals)

    def watt_cycles(self, until: int) -> float:
        times, levels = self.profile
        return float(np.diff(np.minimum(times, until)) @ levels[:-1, USES.index("watts")])

    def _uses(self, of: Instruction) -> Iterator[tuple[int, int, int, float]]:
        """Each with its column of the profile, its start, its end and its amount."""
        span = of.cycle, of.cycle + of.cycles
        yield USES.index("watts"), *span, watts(self.chip, of)
        yield len(USES), *span, of.is_arithmetic
        yield len(USES) + 1, *span, 1
        for flow in of.gives:
            start = of.cycle + flow.delay
            yield USES.index("Streams"), start, start + flow.count, flow.width
        if isinstance(of.detail, Rows) and self.homes[of.detail.window.view.buffer].base == LINK:
            yield USES.index("C2C"), *span, 1
        elif of.is_on_memory:
            yield USES.index("Memory"), *span, (*of.gives, *of.takes)[0].width
        for unit in of.units:
            is_install = unit.kind is Kind.PLANE and of.detail is Matrix.INSTALL_WEIGHTS
            yield USES.index("IW" if is_install else unit.kind.value), *span, 1


def watts(chip: Chip, of: Instruction) -> float:
    """Its energy, spread over its cycles."""
    return chip.joules(of.operations, of.bytes) * chip.parameters.clock_hz.value / of.cycles


class Part(NamedTuple):
    start: int
    times: int
    code: Block | Run


@dataclass(frozen=True, eq=False)
class Run:
    """Its parts do not overlap, and the passes of one follow each other without a pause."""

    parts: Sequence[Part]
    length: int

    @classmethod
    def of(cls, codes: Iterable[tuple[Block | Run, int]]) -> Run:
        """One after the other, each so many times."""
        parts, now = [], 0
        for code, times in codes:
            if times and code.length:
                parts.append(Part(now, times, code))
                now += times * code.length
        return cls(parts, now)

    @cached_property
    def usage(self) -> Usage:
        sums, peaks = np.zeros(len(USES)), np.zeros(len(USES))
        cycles, totals = np.zeros(len(USES), np.int64), np.zeros(len(TOTALS))
        for start, times, code in self.parts:
            own = code.usage
            cycles = np.where(own.peaks > peaks, start + own.peak_cycles, cycles)
            sums, peaks = sums + times * own.sums, np.maximum(peaks, own.peaks)
            totals += times * own.totals
        return Usage(sums, peaks, cycles, totals)

    def watt_cycles(self, until: int) -> float:
        total = 0.0
        for start, times, code in (each for each in self.parts if each.start < until):
            whole, rest = divmod(min(until - start, times * code.length), code.length)
            total += whole * code.usage.sums[-1] + (code.watt_cycles(rest) if rest else 0)
        return total

    def passes(self, start: int = 0) -> Iterator[tuple[Block, int, int]]:
        """Each block as it runs, with its cycle and the turn of its innermost loop."""
        for first, times, code in self.parts:
            for turn in range(times):
                cycle = start + first + turn * code.length
                if isinstance(code, Block):
                    yield code, cycle, turn
                else:
                    yield from code.passes(cycle)
