"""Setting each row's prediction beside its measured value."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import emu
from apps.validation.prediction import Prediction, Probes, prediction
from waferio.measurements import Measurement, read_measurements

PUBLISHED = Path(__file__).with_name("published.csv")


@dataclass(frozen=True)
class Comparison:
    """`predicted` is for the measured program, and `automatic` for a user's. Either may be None.

    `error` is that of `predicted`: signed, and relative to `measured`. `Prediction` has more.
    """

    machine: str
    benchmark: str
    parameters: str
    predicted: float | None
    automatic: float | None
    measured: float
    unit: str
    error: float | None
    program: str | None
    engine: str | None
    engines: dict[str, float]
    note: str
    source: str


def compare(*tables: Path, probes: Probes | None = None) -> list[Comparison]:
    measurements = [row for table in tables or [PUBLISHED] for row in read_measurements(table)]
    predictions = []
    for measurement in measurements:  # Mistakes show before the slow part.
        with _blaming(measurement):
            predictions.append(prediction(measurement.experiment, probes or {}))
    return list(map(_comparison, measurements, predictions))


def errors(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """The errors of the rows that have a prediction: by machine, then by benchmark and pattern."""

    def sizes(rows: Sequence[Comparison]) -> dict[str, Any]:
        found = [abs(row.error or 0) for row in rows]
        ratios = [row.automatic / row.measured for row in rows if row.automatic]
        spread = {"rows": len(found), "median": statistics.median(found), "worst": max(found)}
        return spread | {"automatic": statistics.median(ratios) if ratios else None}

    def by_benchmark(rows: Sequence[Comparison]) -> dict[str, Any]:
        return {name: sizes(group) for name, group in _grouped(rows, _benchmark_of).items()}

    predicted = [row for row in comparisons if row.error is not None]
    machines = _grouped(predicted, lambda row: row.machine).items()
    return {"machines": {name: sizes(x) | {"benchmarks": by_benchmark(x)} for name, x in machines}}


def _grouped(
    rows: Sequence[Comparison], key: Callable[[Comparison], str]
) -> dict[str, list[Comparison]]:
    groups: dict[str, list[Comparison]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _benchmark_of(row: Comparison) -> str:
    parameters = dict(entry.split("=", 1) for entry in row.parameters.split(";") if entry)
    return f"{row.benchmark} {parameters.get('pattern', '').lower()}".strip()


def _comparison(measurement: Measurement, predict: Callable[[], Prediction]) -> Comparison:
    experiment = measurement.experiment
    with _blaming(measurement):
        found = predict()
    engine, predicted = list(found.engines.items())[-1] if found.engines else (None, None)
    return Comparison(
        experiment.machine,
        experiment.benchmark,
        ";".join(map("=".join, experiment.parameters.items())),
        predicted,
        found.automatic,
        measurement.value,
        experiment.unit,
        None if predicted is None else predicted / measurement.value - 1,
        found.program,
        engine,
        found.engines,
        found.note,
        measurement.source,
    )


@contextmanager
def _blaming(measurement: Measurement) -> Iterator[None]:
    try:
        yield
    except emu.WaferbenchError as error:
        raise type(error)(f"{measurement.place}: {error}") from None
