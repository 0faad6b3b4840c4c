"""Predicting each row of a table, and setting it beside the measured value."""

import math
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


def compare(table: Path | None) -> list[Comparison]:
    measurements = read_measurements(table or PUBLISHED)
    for each in measurements:  # Mistakes show before the slow part.
        with _blaming(each):
            _recorded(each.experiment, "fast")
    return list(map(_comparison, measurements))


def errors(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    by_machine: dict[str, list[float]] = {}
    for each in comparisons:
        by_machine.setdefault(each.machine, []).append(abs(each.error))
    return {
        "machines": {
            name: {"rows": len(sizes), "median": statistics.median(sizes), "worst": max(sizes)}
            for name, sizes in by_machine.items()
        }
    }


def predict(experiment: Experiment) -> dict[str, float]:
    """By engine. The cycle engine, which has the last word, comes last."""
    reports = [_recorded(experiment, "fast").report()]
    if math.prod(reports[0].cores or ()) * (reports[0].cycles or 0) <= _MOST_CORE_CYCLES:
        reports.append(_recorded(experiment, "cycle").report())
    if experiment.unit == "cycles":
        return {each.engine: each.cycles or 0 for each in reports}
    return {each.engine: (each.seconds or 0) / _SECONDS[experiment.unit] for each in reports}


def _comparison(measurement: Measurement) -> Comparison:
    experiment = measurement.experiment
    with _blaming(measurement):
        engines = predict(experiment)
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
    if experiment.benchmark not in BENCHMARKS:
        raise unknown_name("benchmark", experiment.benchmark, BENCHMARKS)
    if experiment.unit not in ("cycles", *_SECONDS):
        raise unknown_name("unit", experiment.unit, ("cycles", *_SECONDS))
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
