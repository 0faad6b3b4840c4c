"""Predicting each row of a table, and setting it beside the measured value."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import emu
from apps.validation.benchmarks import BENCHMARKS
from waferio.errors import unknown_name
from waferio.measurements import Experiment, Measurement, read_measurements

PUBLISHED = Path(__file__).with_name("published.csv")

_SECONDS = {"s": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_DEVICE_OPTIONS = ("cores", "chips", "format", "wrap")
_MOST_CORE_CYCLES = 10**8  # Up to here, a row runs in the cycle engine too.


@dataclass(frozen=True)
class Comparison:
    """`error` is signed, and relative to `measured`. `engines` has each one's own prediction."""

    machine: str
    benchmark: str
    parameters: str
    predicted: float
    measured: float
    unit: str
    error: float
    engine: str
    engines: dict[str, float]
    source: str


class Probe(Protocol):
    """A benchmark of a part of a machine, which is no application's program.

    It runs packet by packet, as the cycle engine does.
    """

    clock_hz: float

    def cycles(self) -> float: ...


Probes = Mapping[str, Callable[[str, Mapping[str, str]], Probe]]  # From a machine and parameters.


def compare(table: Path | None, probes: Probes | None = None) -> list[Comparison]:
    measurements = read_measurements(table or PUBLISHED)
    predictions = []
    for each in measurements:  # Mistakes show before the slow part.
        with _blaming(each):
            predictions.append(_prediction(each.experiment, probes or {}))
    return list(map(_comparison, measurements, predictions))


def errors(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """By machine, and within that by benchmark and any pattern."""

    def sizes(rows: Sequence[Comparison]) -> dict[str, Any]:
        found = [abs(each.error) for each in rows]
        return {"rows": len(found), "median": statistics.median(found), "worst": max(found)}

    def by_benchmark(rows: Sequence[Comparison]) -> dict[str, Any]:
        return {name: sizes(group) for name, group in _grouped(rows, _benchmark_of).items()}

    machines = _grouped(comparisons, lambda each: each.machine).items()
    return {"machines": {name: sizes(x) | {"benchmarks": by_benchmark(x)} for name, x in machines}}


def _grouped(
    rows: Sequence[Comparison], key: Callable[[Comparison], str]
) -> dict[str, list[Comparison]]:
    groups: dict[str, list[Comparison]] = {}
    for each in rows:
        groups.setdefault(key(each), []).append(each)
    return groups


def _benchmark_of(row: Comparison) -> str:
    parameters = dict(each.split("=", 1) for each in row.parameters.split(";") if each)
    return f"{row.benchmark} {parameters.get('pattern', '').lower()}".strip()


def _prediction(experiment: Experiment, probes: Probes) -> Callable[[], dict[str, float]]:
    """It checks the row now, and predicts when it is called."""
    if experiment.benchmark not in (*BENCHMARKS, *probes):
        raise unknown_name("benchmark", experiment.benchmark, (*BENCHMARKS, *probes))
    if experiment.unit not in ("cycles", *_SECONDS):
        raise unknown_name("unit", experiment.unit, ("cycles", *_SECONDS))
    if experiment.benchmark in BENCHMARKS:
        _recorded(experiment, "fast")
        return partial(predict, experiment)
    probe = probes[experiment.benchmark](experiment.machine, experiment.parameters)
    cycles = 1 if experiment.unit == "cycles" else probe.clock_hz * _SECONDS[experiment.unit]
    return lambda: {"cycle": probe.cycles() / cycles}


def predict(experiment: Experiment) -> dict[str, float]:
    """By engine. The cycle engine, which has the last word, comes last."""
    reports = [_recorded(experiment, "fast").report()]
    if math.prod(reports[0].cores or ()) * (reports[0].cycles or 0) <= _MOST_CORE_CYCLES:
        reports.append(_recorded(experiment, "cycle").report())
    if experiment.unit == "cycles":
        return {each.engine: each.cycles or 0 for each in reports}
    return {each.engine: (each.seconds or 0) / _SECONDS[experiment.unit] for each in reports}


def _comparison(measurement: Measurement, prediction: Callable[[], dict[str, float]]) -> Comparison:
    experiment = measurement.experiment
    with _blaming(measurement):
        engines = prediction()
    engine, predicted = list(engines.items())[-1]
    return Comparison(
        experiment.machine,
        experiment.benchmark,
        ";".join(map("=".join, experiment.parameters.items())),
        predicted,
        measurement.value,
        experiment.unit,
        predicted / measurement.value - 1,
        engine,
        engines,
        measurement.source,
    )


def _recorded(experiment: Experiment, engine: str) -> emu.Device:
    """Parameters that are neither the benchmark's nor the device's override the machine's."""
    if experiment.machine.lower() == "host":
        raise emu.WaferbenchError("host has no timing. Name a machine with cores.")
    benchmark, rest = BENCHMARKS[experiment.benchmark], dict(experiment.parameters)
    if missing := [name for name in benchmark.needs if name not in rest]:
        raise emu.WaferbenchError(f"{experiment.benchmark} needs a {missing[0]}=. Add it.")
    own = {key: rest.pop(key) for key in benchmark.needs + benchmark.may_have if key in rest}
    options: dict[str, Any] = {key: rest.pop(key) for key in _DEVICE_OPTIONS if key in rest}
    options |= {"engine": engine, "estimate": True, "set": rest}
    device = emu.Device(experiment.machine, **options)
    benchmark.record(device, **own)
    return device


@contextmanager
def _blaming(measurement: Measurement) -> Iterator[None]:
    try:
        yield
    except emu.WaferbenchError as error:
        raise type(error)(f"{measurement.place}: {error}") from None
