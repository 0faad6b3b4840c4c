"""Taking a device's program through the passes, a part at a time."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from emu.compile import run_passes
from emu.ir.composites import SurveyFactors
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.rewriting import Target
from emu.report.summary import MethodFigures
from precision.products.methods import AccuracyWarning

_WARNED: dict[Any, Any] = {}  # Where `warnings` notes what it has shown.


class Part(NamedTuple):
    """Recorded statements that go through the passes together, and then any point of evaluation."""

    statements: tuple[Statement, ...]
    outputs: frozenset[Variable]
    is_replayed: bool
    survey: SurveyFactors | None


def split_into_parts(
    recorded: Sequence[Statement], replayed: Collection[Statement], live: frozenset[Variable]
) -> Iterator[Part]:
    """Cut at each point of evaluation, and wherever replayed work begins or ends."""
    parts: list[Part] = []
    statements: list[Statement] = []
    part, needed = Part((), live, False, None), set(live)
    for statement in reversed(recorded):
        survey = statement if isinstance(statement, SurveyFactors) else None
        if survey or (statement in replayed) != part.is_replayed:
            parts.append(part._replace(statements=tuple(statements[::-1])))
            outputs = frozenset(needed | set(survey.reads if survey else ()))
            part, statements = Part((), outputs, statement in replayed, survey), []
        if not survey:
            statements.append(statement)
        if not statement.is_free:  # A restored array keeps the layout that it was made with.
            needed.difference_update(statement.writes)
        needed.update(statement.reads, statement.writes if statement.is_free else ())
    return reversed([*parts, part._replace(statements=tuple(statements[::-1]))])


class Lowering:
    """Runs the passes on successive parts, and keeps what they said of the variables still in use.

    With `keeps_stages`, `stages` has the whole program as recorded, and as each pass left it.
    """

    def __init__(self, keeps_stages: bool, warns: bool) -> None:
        self.methods: list[MethodFigures] = []
        self.stages: dict[str, list[Statement]] = {}
        self._latest, self._keeps_stages, self._warns = Program(), keeps_stages, warns

    @property
    def outputs(self) -> frozenset[Variable]:
        """The variables that stand for the latest part's outputs."""
        return self._latest.outputs

    def words_of(self, recorded: Variable) -> tuple[Variable, ...]:
        """The variables that stand for one of the latest part's outputs."""
        spread = self._latest.spread.get(recorded, recorded)
        laid = self._latest.layouts.get(spread, spread)
        return self._latest.words.get(laid, (laid,))

    def lower(self, part: Part, target: Target) -> tuple[Statement, ...]:
        given = replace(self._latest, statements=part.statements, outputs=part.outputs, methods=())
        surveys = [part.survey] if part.survey else []
        stages = {"recorded": Program((*part.statements, *surveys))}
        lowered = run_passes(given, target, stages.__setitem__ if self._keeps_stages else None)
        self._latest = replace(lowered, statements=())
        self.methods += (figures for _, figures in lowered.methods)
        for name, program in stages.items() if self._keeps_stages else ():
            kept = (statement.without_callbacks() for statement in program.statements)
            self.stages.setdefault(name, []).extend(kept)
        return lowered.statements

    def warn(self) -> None:
        """Give the latest part's warnings, at the lines of its products."""
        for line, figures in self._latest.methods:
            if figures.warning and line and self._warns:
                warnings.warn_explicit(figures.warning, AccuracyWarning, *line, registry=_WARNED)
