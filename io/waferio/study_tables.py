"""A study as a table: `table.csv` for spreadsheets, and `table.nc` for xarray."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from waferio.files import explaining, replacing
from waferio.json_files import write_json
from waferio.run_folder import REPORT_FILE
from waferio.studies import CSV_FILE, NETCDF_FILE, STUDY_FILE, VERSION, Study

_UNITS = {
    "cycles": "1",
    "seconds": "s",
    "transfer_seconds": "s",
    "joules": "J",
    "error": "1",
    "flops": "1",
    "bytes_per_core": "byte",
    "capacity_per_core": "byte",
    "link_words": "1",
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CASES = "cases"  # As a column, for `case` is an option of some applications.

Column = Sequence[Any]


def write_study(folder: Path, study: Study) -> None:
    """The page of an earlier state of the study goes."""
    earlier = Study.read(folder) if (folder / STUDY_FILE).exists() else None
    if earlier is None or (earlier.title, earlier.points) != (study.title, study.points):
        with explaining("write", folder):
            (folder / REPORT_FILE).unlink(missing_ok=True)
    write_json(folder / STUDY_FILE, study)
    findings = _findings(study)
    names = {x: f"option.{x}" if x in (*findings, _CASES) else x for x in study.option_names}
    options = {name: [x.options.get(key) for x in study.points] for key, name in names.items()}
    cases = {_CASES: [each.case for each in study.points]} if study.cases else {}
    columns = cases | options | findings
    with (
        replacing(folder / CSV_FILE) as draft,
        draft.open("w", newline="", encoding="utf-8") as file,
    ):
        rows = (columns, *zip(*columns.values(), strict=True))
        csv.writer(file).writerows(map(_as_text, row) for row in rows)
    dimensions: dict[str, Column] = {_CASES: study.cases} if study.cases else {}
    dimensions |= {names[key]: values for key, values in study.dimensions.items()}
    with replacing(folder / NETCDF_FILE) as draft:
        _write_netcdf(
            draft, study.title, dimensions or {"point": range(len(study.points))}, columns
        )


def _findings(study: Study) -> dict[str, Column]:
    points = study.points
    results = dict.fromkeys(key for each in points for key in each.result)
    caveats = {
        name: [" ".join(getattr(point, name)) for point in points]
        for name in ("unconverged", "fallbacks")
    }
    return {
        "status": [each.status for each in points],
        **{name: lines for name, lines in caveats.items() if any(lines)},
        **{name: [getattr(each, name) for each in points] for name in _UNITS},
        "chips_used": [each.chips for each in points],
        "cores_used": [each.core_count for each in points],
        "pareto": list(map(int, study.pareto())),
        **{f"result.{key}": [each.result.get(key) for each in points] for key in results},
        "message": [each.message for each in points],
        "folder": [each.folder for each in points],
    }


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def _write_netcdf(
    path: Path, title: str, dimensions: dict[str, Column], columns: dict[str, Column]
) -> None:
    import netCDF4

    with netCDF4.Dataset(path.absolute(), "w") as file:
        file.setncatts({"title": title, "waferbench_format_version": np.int32(VERSION)})
        for name, values in dimensions.items():
            file.createDimension(name, len(values))
            _add_variable(file, name, [name], values)
        for name, values in columns.items():
            if name not in dimensions:
                _add_variable(file, name, list(dimensions), values)


def _add_variable(file: Any, name: str, dimensions: list[str], values: Column) -> None:
    plain = re.sub(r"[^\w.]", "_", name)
    while plain in file.variables:
        plain += "_"
    if any(isinstance(each, str) for each in values):
        stored = np.array(["" if each is None else str(each) for each in values], object)
    else:
        is_whole = all(isinstance(each, int) and abs(each) < 2**63 for each in values)
        stored = np.array(values, np.int64 if is_whole else np.float64)
    variable = file.createVariable(
        plain, str if stored.dtype == object else stored.dtype, dimensions
    )
    variable[:] = stored.reshape(variable.shape)
    if name in _UNITS:
        variable.units = _UNITS[name]
