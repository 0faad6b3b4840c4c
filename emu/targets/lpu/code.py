"""A chip's code: basic blocks, regions that sequence and repeat them, and their resource usage."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.plan.steps import Buffer
from emu.targets.lpu.chip import ACCUMULATORS, BANKS, PLANES, Chip
from emu.targets.lpu.instructions import Instruction, Kind, MatrixOp, RowAccess, WordAccess
from emu.targets.lpu.memory import LINK, Allocation

Amounts = NDArray[np.float64]

# The rows of the report's utilisation table, and last the power above idle.
RESOURCES = ("Streams", "Memory", "VXM", "SXM", "C2C", "Accumulator", "LWB", "IW", "MXM", "watts")
TOTALS = ("arithmetic", "copy", "flops", "operations", "bytes", "instructions")


def capacities(chip: Chip) -> Amounts:
    """Each of the RESOURCES' capacity. A stream counts on each side, and a slice has two ports."""
    parameters = chip.parameters
    on_a_side = parameters.sxm_units.value, 1, ACCUMULATORS, PLANES, PLANES, PLANES
    counts = 4 * parameters.streams.value, BANKS * chip.slices, parameters.vxm_alus.value
    return np.array([*counts, *(2 * count for count in on_a_side), 1], np.float64)


class Usage(NamedTuple):
    """For each of the RESOURCES: its sum over all cycles, its peak, and the peak's first cycle."""

    sums: Amounts
    peaks: Amounts
    peak_cycles: NDArray[np.int64]
    totals: Amounts  # By TOTALS.


@dataclass(frozen=True, eq=False)
class Block:
    """A basic block: instructions in cycle order, which all end before the next block starts.

    A hand-written block has no `allocs`.
    """

    chip: Chip
    instructions: Sequence[Instruction]
    length: int
    allocs: Mapping[Buffer, Allocation] = field(default_factory=dict)

    @cached_property
    def profile(self) -> tuple[NDArray[np.int64], Amounts]:
        """The cycles at which usage changes, and the usage from each of those cycles on.

        The columns are the RESOURCES, then the arithmetic instructions in flight, then all.
        """
        rows = [span for instruction in self.instructions for span in self._uses(instruction)]
        spans = np.array(rows).reshape(-1, 4)
        uses, starts, ends = spans[:, :3].astype(np.int64).T
        times = np.unique([0, self.length, *starts, *ends])
        changes = np.zeros((len(times), len(RESOURCES) + 2))
        np.add.at(changes, (np.searchsorted(times, starts), uses), spans[:, 3])
        np.add.at(changes, (np.searchsorted(times, ends), uses), -spans[:, 3])
        return times, np.round(changes.cumsum(axis=0), 9)

    @cached_property
    def usage(self) -> Usage:
        times, levels = self.profile
        lengths, uses = np.diff(times, append=times[-1]), levels[:, : len(RESOURCES)]
        arithmetic, busy = lengths @ (levels[:, len(RESOURCES) :] > 0)
        work = np.array([(op.flops, op.operations, op.bytes, 1) for op in self.instructions])
        totals = np.array([arithmetic, busy - arithmetic, *work.reshape(-1, 4).sum(axis=0)])
        return Usage(lengths @ uses, uses.max(axis=0), times[uses.argmax(axis=0)], totals)

    def watt_cycles(self, until: int) -> float:
        times, levels = self.profile
        return float(np.diff(np.minimum(times, until)) @ levels[:-1, RESOURCES.index("watts")])

    def _uses(self, op: Instruction) -> Iterator[tuple[int, int, int, float]]:
        """An instruction's uses, each as its column of the profile, start, end and amount."""
        span = op.cycle, op.cycle + op.cycles
        yield RESOURCES.index("watts"), *span, watts(self.chip, op)
        yield len(RESOURCES), *span, op.operations > 0
        yield len(RESOURCES) + 1, *span, 1
        for flow in op.outputs:
            start = op.cycle + flow.delay
            yield RESOURCES.index("Streams"), start, start + flow.count, flow.width
        window = op.detail.window if isinstance(op.detail, RowAccess) else None
        if window and self.allocs[window.view.buffer].base == LINK:
            yield RESOURCES.index("C2C"), *span, 1
        elif isinstance(op.detail, RowAccess | WordAccess):
            yield RESOURCES.index("Memory"), *span, (*op.outputs, *op.inputs)[0].width
        for unit in op.units:
            is_install = unit.kind is Kind.PLANE and op.detail is MatrixOp.INSTALL_WEIGHTS
            yield RESOURCES.index("IW" if is_install else unit.kind.value), *span, 1


def watts(chip: Chip, op: Instruction) -> float:
    """An instruction's power: its energy, spread over its cycles."""
    return chip.joules(op.operations, op.bytes) * chip.parameters.clock_hz.value / op.cycles


class Part(NamedTuple):
    start: int
    times: int
    code: Block | Region


@dataclass(frozen=True, eq=False)
class Region:
    """Blocks and regions that do not overlap in time. Each repeats without a pause."""

    parts: Sequence[Part]
    length: int

    @classmethod
    def chain(cls, codes: Iterable[tuple[Block | Region, int]]) -> Region:
        """A region that runs the codes back to back, each so many times."""
        parts, now = [], 0
        for code, times in codes:
            if times and code.length:
                parts.append(Part(now, times, code))
                now += times * code.length
        return cls(parts, now)

    @cached_property
    def usage(self) -> Usage:
        sums, peaks = np.zeros(len(RESOURCES)), np.zeros(len(RESOURCES))
        cycles, totals = np.zeros(len(RESOURCES), np.int64), np.zeros(len(TOTALS))
        for start, times, code in self.parts:
            usage = code.usage
            cycles = np.where(usage.peaks > peaks, start + usage.peak_cycles, cycles)
            sums, peaks = sums + times * usage.sums, np.maximum(peaks, usage.peaks)
            totals += times * usage.totals
        return Usage(sums, peaks, cycles, totals)

    def watt_cycles(self, until: int) -> float:
        total = 0.0
        for start, times, code in (part for part in self.parts if part.start < until):
            whole, rest = divmod(min(until - start, times * code.length), code.length)
            total += whole * code.usage.sums[-1] + (code.watt_cycles(rest) if rest else 0)
        return total

    def unrolled(self, start: int = 0) -> Iterator[tuple[Block, int, int]]:
        """Each execution of a block, with its start cycle and the iteration of its inner loop."""
        for first, times, code in self.parts:
            for iteration in range(times):
                cycle = start + first + iteration * code.length
                if isinstance(code, Block):
                    yield code, cycle, iteration
                else:
                    yield from code.unrolled(cycle)
