"""A program's schedules: listing, checking and timing them, the search, and `schedule.toml`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from emu.ir.fingerprints import digest
from emu.ir.printer import Printer
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.passes.transformations import (
    MOST_TRANSFORMATIONS,
    IllegalScheduleError,
    Kind,
    Schedule,
    Transformation,
    candidates,
    numbered,
)
from emu.runtime.planner import Build, Planner
from waferio.errors import DoesNotFitError, WaferbenchError
from waferio.toml_files import read_toml, validate, write_toml

VERSION = 1
MOST_TRIALS = 32  # The schedules that a search times.

_MOST_CHECKED = 2000  # The schedules whose legality it checks.
_SCALES = (0.5, 1, 2)  # Of the default's cores along each axis, for the tilings that are listed.


class Legality(NamedTuple):
    is_legal: bool
    reason: str = ""

    def __bool__(self) -> bool:
        return self.is_legal


class Schedules:
    """The schedules of one program. A schedule is a sequence of `Transformation`s.

    They apply in order, to what the optimiser's passes have made of the program. Nothing here
    runs the program or changes its device.
    """

    def __init__(self, planner: Planner, program: Program) -> None:
        self._planner, self._program = planner, program

    @property
    def default(self) -> Schedule:
        """What `--optimize on` takes."""
        return self._default.schedule

    def listing(self, schedule: Iterable[Transformation] = ()) -> str:
        """The statements by their numbers, and the kernels with their values, after a schedule."""
        statements = self._planner.optimised(self._program, _checked(schedule)).statements
        numbers = {statement: n for n, statement in enumerate(numbered(statements))}
        return "\n".join(Printer(numbers).program_lines(statements))

    def transformations(self, schedule: Iterable[Transformation] = ()) -> list[Transformation]:
        """What could come after a schedule. Some of it may be illegal."""
        found = list(candidates(self._planner.optimised(self._program, _checked(schedule))))
        if self._planner.constraints.cores is None:
            family, (_, rows, columns) = self._planner.family, self._default.placement.cores
            across = {min(family.columns, max(1, round(n * columns))) for n in _SCALES}
            down = {min(family.rows, max(1, round(n * rows))) for n in _SCALES}
            others = sorted(set(product(across, down)) - {(columns, rows)})
            found += (
                Transformation("tile", *x) for x in others if x[0] * x[1] <= family.most_cores
            )
        return found

    def check(self, schedule: Iterable[Transformation]) -> Legality:
        """Whether a schedule keeps every bit. A legal one may still not fit."""
        try:
            self._planner.require_legal(self._program, _checked(schedule))
        except IllegalScheduleError as error:
            return Legality(False, str(error))
        return Legality(True)

    def cycles(self, schedule: Iterable[Transformation]) -> int:
        """The timer's, on the best placement. It refuses what is illegal or does not fit."""
        return self._planner.cycles(self._program, self.build(schedule))

    def search(self, trials: int = MOST_TRIALS) -> Schedule:
        """The best schedule that a greedy search finds. It is never slower than the default."""
        if not isinstance(trials, int):
            raise WaferbenchError(
                f"trials is {trials!r}. Give a whole number of schedules to time."
            )
        return self.best(trials).schedule

    def save(self, schedule: Iterable[Transformation], path: str | Path) -> None:
        """Write a legal schedule, for `--schedule`."""
        self._planner.require_legal(self._program, steps := _checked(schedule))
        write_toml(Path(path), self.content(steps))

    def content(self, schedule: Schedule) -> dict[str, object]:
        steps = list(map(asdict, schedule))
        return {"version": VERSION, "program": self._digest, "transformations": steps}

    def load(self, path: str | Path) -> Schedule:
        """A file's schedule, unless it is illegal or for another program."""
        stored = validate(_File, read_toml(Path(path), VERSION), lambda key: f"{path}: {key}")
        if stored.program != self._digest:
            raise WaferbenchError(
                f"{path} is a schedule for another program, or for other shapes or formats. Make "
                "one with --optimize search, or leave out --schedule."
            )
        schedule = tuple(Transformation(**dict(step)) for step in stored.transformations)
        if not (legality := self.check(schedule)):
            raise IllegalScheduleError(f"{path}: {legality.reason} Take it out of the file.")
        return schedule

    def build(self, schedule: Iterable[Transformation]) -> Build:
        if (steps := _checked(schedule)) == self._default.schedule:
            return self._default
        _, rows, columns = self._default.placement.cores  # So that sums keep their order.
        return self._planner.placed(self._program, steps, cores=(columns, rows))

    def best(self, trials: int = MOST_TRIALS) -> Build:
        """Take each transformation that gains, alone or with a fusion that it makes possible."""
        best, least = self._default, self._planner.cycles(self._program, self._default)
        tried, has_gained = {best.schedule}, True
        while has_gained:
            has_gained = False
            for schedule in self._next(best.schedule):
                if trials <= 0 or len(tried) > _MOST_CHECKED:
                    return best
                is_new = schedule not in tried
                tried.add(schedule)
                if is_new and self.check(schedule):
                    trials -= 1
                    with suppress(DoesNotFitError):
                        build = self.build(schedule)
                        if (cycles := self._planner.cycles(self._program, build)) < least:
                            best, least, has_gained = build, cycles, True
                            break
        return best

    def _next(self, schedule: Schedule) -> Iterator[Schedule]:
        """The schedules to try after this one. A shift or an interchange alone saves no work."""
        if schedule and schedule[-1].kind == "tile_time":  # Other steps may suit better.
            last, earlier = schedule[-1], schedule[:-1]
            yield earlier
            others = self.transformations(earlier)
            yield from (
                (*earlier, x) for x in others if (x.kind, x.first) == (last.kind, last.first)
            )
        steps = self.transformations(schedule)
        for step in steps:
            is_deep = step.kind == "tile_time" and step.second > 2  # Slow to time: only if 2 gain.
            if step.kind not in ("shift", "interchange") and not is_deep:
                yield (*schedule, step)
        for shifted in ((*schedule, step) for step in steps if step.kind == "shift"):
            if self.check(shifted):
                later = self.transformations(shifted)
                yield from ((*shifted, step) for step in later if step.kind == "fuse")

    @cached_property
    def _default(self) -> Build:
        return self._planner.default(self._program)

    @cached_property
    def _digest(self) -> str:
        """A digest of the program's structure, without scalar arguments and the counts of loops."""
        statements = numbered(self._planner.optimised(self._program).statements)
        return digest(list(map(_structure, statements)))


def _structure(statement: Statement) -> object:
    arrays = [(v.grid, v.format.name, v.boundaries) for v in (*statement.reads, *statement.writes)]
    return statement.name, statement.on_cores, arrays


def _checked(schedule: Iterable[Transformation]) -> Schedule:
    steps = tuple(schedule) if isinstance(schedule, Iterable) else (schedule,)
    if len(steps) > MOST_TRANSFORMATIONS or not all(isinstance(x, Transformation) for x in steps):
        raise WaferbenchError(
            f"A schedule is a list of up to {MOST_TRANSFORMATIONS} emu.Transformation. Give one."
        )
    for step in steps:
        validate(_Step, asdict(step), lambda key: f"A transformation's {key}")
    return steps


class _Step(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True, strict=True)

    kind: Kind
    first: int
    second: int


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    version: Literal[1]
    program: str
    transformations: list[_Step] = Field(default_factory=list, max_length=MOST_TRANSFORMATIONS)
