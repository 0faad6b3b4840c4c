"""A table of times that were measured on real machines."""

import re
from dataclasses import dataclass
from pathlib import Path

from waferio.errors import WaferbenchError
from waferio.readers.cells import Row, decimal_mark, split_rows, to_number
from waferio.readers.formats import identify
from waferio.readers.text_blocks import COMMENT, cut

COLUMNS = ("machine", "benchmark", "parameters", "value", "unit")
MAX_ROWS = 10_000
MAX_BYTES = 8 << 20


@dataclass(frozen=True)
class Experiment:
    """What was run, and nothing of its outcome."""

    machine: str
    benchmark: str
    parameters: dict[str, str]
    unit: str


@dataclass(frozen=True)
class Measurement:
    place: str  # The file and the line.
    experiment: Experiment
    value: float
    source: str


def read_measurements(path: Path) -> list[Measurement]:
    if (format := identify(path)).name != "text":
        raise WaferbenchError(f"{path} is {format.name}. Give the measurements as CSV.")
    text = ""
    for block, more in cut(path, MAX_BYTES):
        text += COMMENT.sub("", more)
        if block.stop > MAX_BYTES:
            raise WaferbenchError(f"{path} is over {MAX_BYTES >> 20} MiB. Give fewer rows.")
    beside = re.search(r'(?i)([,;\t|])[ "]*benchmark|benchmark[ "]*([,;\t|])[ "]*\w+[ "]*\2', text)
    delimiter = (beside[1] or beside[2]) if beside else ","
    rows = split_rows(path, text, delimiter)
    headings = [[cell.lower() for cell in row.cells] for row in rows]
    start = next((n for n, cells in enumerate(headings) if set(COLUMNS) <= set(cells)), None)
    if start is None:
        raise WaferbenchError(f"{path} has no header. It needs the columns {', '.join(COLUMNS)}.")
    header = headings[start]
    body = [row for row, cells in zip(rows, headings, strict=True) if cells != header][start:]
    if not 0 < len(body) <= MAX_ROWS:
        raise WaferbenchError(f"{path} has {len(body):,} measurements. Give 1 to {MAX_ROWS:,}.")
    records = [_record(path, header, row) for row in body]
    values = [Row(row.line, [each["value"]]) for row, each in zip(body, records, strict=True)]
    mark = decimal_mark(path, values, delimiter)
    return [_measurement(each, mark) for each in records]


def _record(path: Path, header: list[str], row: Row) -> dict[str, str]:
    place, cells = f"{path}, line {row.line}", dict(zip(header, row.cells, strict=False))
    if any(row.cells[len(header) :]):
        raise WaferbenchError(
            f"{place} has more cells than the header. Quote those with separators."
        )
    if missing := [name for name in COLUMNS if not cells.get(name)]:
        raise WaferbenchError(f"{place} has no {missing[0]}. Fill it in, or remove the line.")
    return cells | {"place": place}


def _measurement(cells: dict[str, str], mark: str) -> Measurement:
    place, value = cells["place"], to_number(cells["value"], mark)
    if value is None or not 0 < value < float("inf"):
        raise WaferbenchError(f"{place}: {cells['value']!r} is no time. Give a positive number.")
    entries = [each.partition("=") for each in cells["parameters"].split(";") if each.strip()]
    parameters = {key.strip().lower(): text.strip() for key, _, text in entries}
    if len(parameters) < len(entries) or not all(map(all, parameters.items())):
        raise WaferbenchError(
            f"{place}: cannot read {cells['parameters']!r}. Write key=value;… with each key once."
        )
    benchmark, unit = cells["benchmark"].lower(), cells["unit"].lower()
    experiment = Experiment(cells["machine"], benchmark, parameters, unit)
    return Measurement(place, experiment, value, cells.get("source", ""))
