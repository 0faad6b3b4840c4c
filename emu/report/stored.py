"""A finished run, read back from its folder."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from emu.report.summary import SCHEMA, PlainSummary
from precision.profiling import reports
from precision.profiling.findings import ErrorMap, Line
from waferio import run_folder
from waferio.counters import Counters, read_counters
from waferio.errors import WaferbenchError
from waferio.hdf5_files import open_hdf5
from waferio.json_files import read_json
from waferio.run_folder import RUN_FILE_VERSION
from waferio.toml_files import read_toml


class _StoredProfile(BaseModel):
    lines: list[Line]


def read_summary(folder: Path) -> PlainSummary:
    if run_folder.is_unfinished(folder):
        profile = folder / run_folder.PROFILE_FILES[2]
        advice = (
            f"See {profile}." if profile.exists() else "Let it finish, or mend what stopped it."
        )
        raise WaferbenchError(
            f"The run in {folder} has not finished, so it has no report. {advice}"
        )
    if not (folder / run_folder.SUMMARY_FILE).exists():
        raise WaferbenchError(f"{folder} holds no run. Name a folder that --out made.")
    return read_json(folder / run_folder.SUMMARY_FILE, PlainSummary, SCHEMA, "schema")


def read_options(folder: Path) -> dict[str, Any]:
    return read_toml(folder / run_folder.RUN_FILE, RUN_FILE_VERSION)


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    summary: PlainSummary
    counters: Counters

    @classmethod
    def read(cls, folder: Path) -> "StoredRun":
        return cls(folder, read_summary(folder), read_counters(folder / run_folder.COUNTERS_FILE))

    @property
    def machine(self) -> dict[str, Any]:
        """The contents of the machine file that the run used."""
        return tomllib.loads(self.counters.provenance["machine"])

    @property
    def profiled_lines(self) -> list[Line]:
        path = self.folder / run_folder.PROFILE_FILES[0]
        if not path.exists():
            return []
        return read_json(path, _StoredProfile, reports.VERSION, "schema").lines

    @property
    def error_maps(self) -> list[ErrorMap]:
        """The application's error maps, or else the profiler's."""
        maps = [
            _error_map(errors, self.counters.attributes[f"errors/{key}"])
            for key, errors in self.counters.groups.get("errors", {}).items()
        ]
        path = self.folder / run_folder.PROFILE_FILES[1]
        if maps or not path.exists():
            return maps
        with open_hdf5(path, reports.VERSION) as file:
            return [_error_map(data[()], data.attrs) for data in file.get("maps", {}).values()]


def _error_map(errors: Any, attributes: Any) -> ErrorMap:
    return ErrorMap(attributes["name"], tuple(map(int, attributes["shape"])), errors)
