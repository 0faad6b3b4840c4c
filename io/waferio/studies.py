"""`study.json`: the points of a sweep or a comparison, and what became of each."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from waferio.json_files import read_json

VERSION = 1
STUDY_FILE = "study.json"
CSV_FILE, NETCDF_FILE = "table.csv", "table.nc"

Value = bool | int | float | str
Status = Literal["done", "does not fit", "non-finite", "deadlock", "refused", "failed", "not run"]


class Point(BaseModel):
    """`options` are those that vary. The figures are as in a run's summary."""

    options: dict[str, Value]
    case: str | None = None
    status: Status
    message: str = ""
    folder: str
    machine: str | None = None
    format: str | None = None
    validation: str | None = None
    chips: int | None = None
    cores: tuple[int, int] | None = None
    cycles: int | None = None
    seconds: float | None = None
    transfer_seconds: float | None = None
    joules: float | None = None
    error: float | None = None
    flops: int | None = None
    bytes_per_core: int | None = None
    capacity_per_core: int | None = None
    link_words: int | None = None
    unconverged: list[str] = []  # FILE:LINE of each loop that never met its `until=`.
    fallbacks: list[str] = []  # FILE:LINE of each place where NumPy worked on the host, untimed.
    result: dict[str, float] = {}  # Its numbers, by their dotted keys.

    @classmethod
    def of(cls, summary: Mapping[str, Any], **place: Any) -> "Point":
        numbers = dict(_numbers(summary["result"], ""))
        lines = {
            key: list(dict.fromkeys(f"{Path(x.file).name}:{x.line}" for x in summary[key]))
            for key in ("unconverged", "fallbacks")
        }
        return cls.model_validate(
            {**summary, **lines, "result": numbers, "status": "done", **place}
        )

    @property
    def core_count(self) -> int | None:
        return math.prod(self.cores) if self.cores else None


class Baseline(BaseModel):
    seconds: float
    watts: float | None = None

    @property
    def joules(self) -> float | None:
        return self.watts and self.watts * self.seconds


class Study(BaseModel):
    """A sweep's `dimensions` span its points, in order. Only a comparison has a `tolerance`.

    A sweep's `source` is its file, as seen from the study's folder, or a ready sweep's name.
    """

    version: int = VERSION
    title: str
    points: list[Point]
    dimensions: dict[str, list[Value]] = {}
    cases: list[str] = []
    notes: list[str] = []
    tolerance: float | None = None
    baseline: Baseline | None = None
    source: str | None = None

    @classmethod
    def read(cls, folder: Path) -> "Study":
        return read_json(folder / STUDY_FILE, cls, VERSION)

    @property
    def option_names(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.points for name in each.options))

    def time_of(self, point: Point) -> float:
        """A comparison counts the host's transfers, as its baseline would."""
        transfers = point.transfer_seconds if self.tolerance is not None else None
        return (point.seconds or 0.0) + (transfers or 0.0)

    def is_eligible(self, point: Point) -> bool:
        """Whether a point is ranked: it has a time, and meets the tolerance, or else converged."""
        if self.tolerance is None:
            return bool(point.seconds) and not point.unconverged
        return bool(point.seconds) and point.error is not None and point.error <= self.tolerance

    def pareto(self) -> list[bool]:
        """By point: whether no other is as good in time, energy and error, and better in one."""
        costs = np.array(
            [
                (self.time_of(x), x.joules or 0.0, math.inf if x.error is None else x.error)
                if self.is_eligible(x)
                else (math.inf,) * 3
                for x in self.points
            ]
        ).T
        return [
            self.is_eligible(point)
            and not ((costs <= own[:, None]).all(0) & (costs < own[:, None]).any(0)).any()
            for point, own in zip(self.points, costs.T, strict=True)
        ]


def _numbers(result: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for key, value in result.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{key}.")
        elif isinstance(value, int | float):
            yield prefix + key, value
