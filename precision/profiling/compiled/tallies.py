"""One profile from the books that a program's processes and threads have written."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from precision.formats import FloatFormat
from precision.policy import Policy, Scope
from precision.profiling.compiled.llvm_text import Place
from precision.profiling.compiled.lowering import SINGLE, STORAGE
from precision.profiling.compiled.tables import FunctionTable, Operation
from precision.profiling.findings import Escape, Profile
from precision.profiling.ledger import Account, Site
from precision.simd.tallies import GREATEST_EXPONENT, LEAST_EXPONENT, Measure
from waferio.errors import WaferbenchError

_BINADES, _PERIODS, _UNIT_KINDS = GREATEST_EXPONENT - LEAST_EXPONENT + 1, 64, 4
_TALLY = np.dtype(  # As in measures.c.
    [
        ("measures", float, Measure.EXPONENTS),
        ("exponents", float, _BINADES),
        ("periods", float, (_PERIODS, 2)),
        ("period_bits", np.int64),
    ]
)
_TIMES = np.arange(1, 33) / 32
_EXACT = [Measure.OVERFLOWS, Measure.LARGEST_LOCAL]  # The other measures are sampled.
_NAMES = {"fadd": "add", "fsub": "subtract", "fmul": "multiply", "fdiv": "divide"}


class _Frame(NamedTuple):
    """The books of one function, in one scope and one thread."""

    table: FunctionTable
    regions: tuple[str, ...]
    formats: NDArray[np.int64]  # By line and kind of unit.
    counts: NDArray[np.int64]  # By operation, as the next two are.
    counted: list[NDArray[np.int64]]  # Overflows, cancellations and flips, outside the samples.
    tallies: list[Any]
    clock: int
    unconverged: int


@dataclass
class _Totals:
    measures: NDArray[np.float64] = field(default_factory=lambda: np.zeros(Measure.EXPONENTS))
    exponents: NDArray[np.float64] = field(default_factory=lambda: np.zeros(_BINADES))
    progress: NDArray[np.float64] = field(default_factory=lambda: np.zeros((len(_TIMES), 2)))

    def add(self, count: int, counted: NDArray[np.int64], tally: Any, clock: int) -> None:
        """The samples are scaled to the count, as the last passes may have none."""
        self.measures[Measure.COUNT] += count
        self.measures[[Measure.OVERFLOWS, Measure.CANCELLATIONS, Measure.FLIPS]] += counted
        if tally is None or not (weight := tally["measures"][Measure.COUNT]):
            return
        found = tally["measures"] * (count / weight)
        found[_EXACT], found[Measure.COUNT] = tally["measures"][_EXACT], 0
        largest = max(found[Measure.LARGEST_LOCAL], self.measures[Measure.LARGEST_LOCAL])
        self.measures += found
        self.measures[Measure.LARGEST_LOCAL] = largest
        self.exponents += tally["exponents"] * (count / weight)
        starts = np.arange(_PERIODS) * 2.0 ** tally["period_bits"] / max(1, clock)
        self.progress += (starts < _TIMES[:, None]) @ tally["periods"]


@dataclass
class Tallies:
    """`seconds` is the processor time of the busiest process. A loop was stopped `unconverged`."""

    profile: Profile
    seconds: float
    unconverged: Place | None


def read_tallies(
    paths: Sequence[Path],
    tables: Mapping[int, FunctionTable],
    formats: Sequence[FloatFormat],
    policy: Policy,
    has_shadows: bool,
    wide: Collection[str],
) -> Tallies:
    """Calls of the functions that are `wide` are declared escapes."""
    ours = {symbol for table in tables.values() for symbol in table.symbols}
    totals: dict[tuple[Site, int, int], _Totals] = {}
    escapes, seconds, unconverged = Counter[Escape](), 0.0, None
    for path in paths:
        words = _Words(path.read_bytes())
        seconds = max(seconds, words.integer() / 1000)
        for frame in _frames(words, tables):
            table = frame.table
            _note_rules_met(policy, frame)
            if frame.unconverged >= 0:
                unconverged = table.lines[table.operations[frame.unconverged].line]
            for number in np.flatnonzero(frame.counts).tolist():
                operation, count = table.operations[number], int(frame.counts[number])
                if operation.kind not in ("call", "unfollowed"):
                    key = _site(frame, operation, formats), table.key, number
                    own = totals.setdefault(key, _Totals())
                    own.add(count, frame.counted[number], frame.tallies[number], frame.clock)
                elif operation.name not in ours:
                    escapes[_escape(table, operation, wide)] += count
    profile = Profile.of(_account(totals), has_shadows)
    profile.escapes = [replace(escape, calls=count) for escape, count in escapes.items()]
    profile.notes = policy.unused()
    return Tallies(profile, seconds, unconverged)


def _account(totals: Mapping[tuple[Site, int, int], _Totals]) -> Account:
    keys = sorted(totals)
    measures = np.array([totals[key].measures for key in keys]).reshape(-1, Measure.EXPONENTS)
    events = slice(Measure.OVERFLOWS, Measure.FLIPS + 1)
    measures[:, events] = measures[:, events].round()
    exponents = np.array([totals[key].exponents for key in keys]).round().astype(np.int64)
    progress = np.array([totals[key].progress for key in keys])
    return Account([key[0] for key in keys], measures, exponents, progress, _TIMES.tolist())


def _site(frame: _Frame, operation: Operation, formats: Sequence[FloatFormat]) -> Site:
    kind = SINGLE * operation.is_single + STORAGE * (operation.kind == "assignment")
    format = formats[frame.formats[operation.line, kind]]
    is_comparison = operation.kind == "comparison"
    name = "comparison" if is_comparison else _NAMES.get(operation.name, operation.name)
    flops = 0 if is_comparison or operation.kind == "assignment" else 1 + (name == "c.fma")
    moved = bool(flops) * (len(operation.is_own) + 1) * format.bits / 8
    place = frame.table.lines[operation.line]
    return Site(
        *place, frame.table.name, frame.regions, name.removeprefix("c."), format.name, flops, moved
    )


def _escape(table: FunctionTable, operation: Operation, wide: Collection[str]) -> Escape:
    name = operation.name.rstrip("_")
    is_declared = any(own.lower() in (name.lower(), table.name.lower()) for own in wide)
    return Escape(*table.lines[operation.line], name, 0, "call", is_declared)


def _note_rules_met(policy: Policy, frame: _Frame) -> None:
    """A policy remembers which of its rules it has been asked for."""
    table = frame.table
    policy.setting(Scope("function", table.name)), policy.of_file(table.file)
    for name in frame.regions:
        policy.setting(Scope("region", name))
    for number in np.flatnonzero(frame.counts).tolist():
        policy.of_line(*table.lines[table.operations[number].line])


class _Words:
    def __init__(self, content: bytes) -> None:
        self._content, self._place = content, 0

    def __bool__(self) -> bool:
        return self._place < len(self._content)

    def take(self, dtype: Any, count: int) -> NDArray[Any]:
        values: NDArray[Any] = np.frombuffer(self._content, dtype, count, self._place)
        self._place += values.nbytes
        return values

    def integer(self) -> int:
        return int(self.take(np.int64, 1)[0])


def _frames(words: _Words, tables: Mapping[int, FunctionTable]) -> Iterator[_Frame]:
    """As tallies.c writes them. A process that was killed meanwhile leaves only some."""
    with suppress(ValueError):
        while words:
            key, clock, unconverged, length = words.take(np.int64, 4).tolist()
            if key not in tables:
                raise WaferbenchError(
                    "The program ran instrumented code that it is not linked with, such as a "
                    "plug-in or another program. Link that in, or build it with a plain compiler."
                )
            table, names = tables[key], words.take(np.uint8, length).tobytes()
            regions = tuple(names.decode(errors="replace").split("\t")[:-1])
            formats = words.take(np.int64, len(table.lines) * _UNIT_KINDS).reshape(-1, _UNIT_KINDS)
            counts = np.zeros(len(table.operations), np.int64)
            for group, count in zip(
                table.groups, words.take(np.int64, len(table.groups)), strict=True
            ):
                np.add.at(counts, group, count)
            counted, tallies = [], []
            for _ in table.operations:
                counted.append(words.take(np.int64, 3))
                tallies.append(words.take(_TALLY, 1)[0] if words.integer() else None)
            yield _Frame(table, regions, formats, counts, counted, tallies, clock, unconverged)
