"""What a user could change to make a run quicker, and a rough estimate of each gain."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from emu.compile import OPTIMISATIONS
from emu.ir.operations import Apply, Trips
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.options import Options
from emu.passes.kernel_edits import with_graph
from emu.passes.rewriting import rewrite
from emu.report.summary import Advice, MachineFigures
from emu.runtime.planner import Build, Planner
from emu.runtime.work import Work, cycles_by_unit, work_of
from precision.formats import BF16, F16, F32, FloatFormat
from precision.kernel.fast_math import with_fast_math
from precision.kernel.graph import Op, Operation
from waferio.errors import WaferbenchError

_LEAST_GAIN = 1.05


@dataclass(frozen=True)
class Adviser:
    """`program` is the recorded one, `least` the optimised one, and `work` its arithmetic."""

    planner: Planner
    options: Options
    build: Build
    program: Program
    least: Program
    trips: Trips
    work: Work
    figures: MachineFigures

    def advice(self) -> list[Advice]:
        """The best first. Each gain is the time now over the time then."""
        found = [*self._on_placement(), *self._on_arithmetic()] if self.figures.cycles else []
        worthwhile = [Advice(text, round(gain, 2)) for text, gain in found if gain >= _LEAST_GAIN]
        return sorted(worthwhile, key=lambda advice: -advice.gain)

    def _on_placement(self) -> Iterator[tuple[str, float]]:
        """By the planner's rough costs, or by the timer's figure for the other wrap."""
        build, family, wrap = self.build, self.planner.family, self.figures.wrap
        placement, others = build.placement, dict[str, Build]()
        if wrap and placement.wrap == "long":
            yield (
                "Fold the periodic axes: --wrap folded.",
                wrap.long_route_cycles / wrap.folded_cycles,
            )
        if self.options.optimize == "off":
            fast = replace(placement, optimized=True, stream_words=family.stream_words)
            others["Leave out --optimize off."] = Build(fast, OPTIMISATIONS)
        uses_all = self.figures.cores == (placement.columns, placement.rows)
        if self.planner.constraints.cores and uses_all:
            _, height, width = self.figures.placement.tile if self.figures.placement else (1, 1, 1)
            columns = min(family.columns, placement.columns * min(2, width))
            rows = min(family.rows, placement.rows * min(2, height))
            if placement.columns * placement.rows < columns * rows <= family.most_cores:
                more = replace(placement, columns=columns, rows=rows)
                others[f"Use more cores: --cores {columns}x{rows}."] = replace(
                    build, placement=more
                )
        now = self.planner.rough_cycles(self.program, build) if others else math.inf
        for text, other in others.items() if now < math.inf else ():
            yield text, now / max(1, self.planner.rough_cycles(self.program, other))

    def _on_arithmetic(self) -> Iterator[tuple[str, float]]:
        """By the share of the arithmetic that would go, at the machine's peak rates."""
        work, breakdown = self.work, self.figures.breakdown or {}
        if not (whole := self._cycles(work)):
            return

        def gain(other: Work) -> float:
            share = breakdown.get("arithmetic", 0) / sum(breakdown.values())
            return 1 / (1 - share * (1 - self._cycles(other) / whole))

        if not self.options.fast_math:
            text = "Allow multiply-adds and reciprocals, which change the last bits: --fast-math."
            yield text, self._fast_math_gain()
        has_vectors = self.figures.placement and math.prod(self.figures.placement.tile) > 1
        if has_vectors and (narrow := next(filter(self._has, (F16, BF16)), None)):
            text = f"Compute in {narrow.name}, if the error allows: --format {narrow.name}."
            narrowed = (replace(op, format=narrow) if op.format == F32 else op for op in work)
            yield text, gain(_regrouped(narrowed, work))
        multiplied = (replace(op, op=Op.MULTIPLY) if op.op is Op.DIVIDE else op for op in work)
        text = "Divide less: multiply by a reciprocal that is computed once."
        yield text, gain(_regrouped(multiplied, work))

    def _cycles(self, work: Work) -> int:
        return cycles_by_unit(work, self.planner.family).total()

    def _has(self, format: FloatFormat) -> bool:
        try:
            self.planner.family.check([format])
        except WaferbenchError:
            return False
        return True

    def _fast_math_gain(self) -> float:
        """By the planner's rough costs of the same build, with its kernels rewritten."""

        def rule(statement: Statement) -> list[Statement]:
            if isinstance(statement, Apply) and not statement.graph.signature.minds_its_range:
                return [with_graph(statement, with_fast_math(statement.on_cores))]
            return [statement]

        relaxed = rewrite(self.least, rule)
        if self._cycles(self.work) < _LEAST_GAIN * self._cycles(
            work_of(relaxed.statements, self.trips)
        ):
            return 1
        build = replace(self.build, schedule=())
        now, then = (self.planner.rough_cycles(each, build) for each in (self.least, relaxed))
        return now / max(1, then) if now < math.inf else 1


def _regrouped(operations: Iterator[Operation], work: Work) -> Work:
    """The same counts, for other operations."""
    other = Work()
    for operation, count in zip(operations, work.values(), strict=True):
        other[operation] += count
    return other
