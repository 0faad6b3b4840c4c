"""A profile as a table, as JSON and as files."""

import json
import math
from dataclasses import asdict, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from precision.profiling.findings import EVENTS, Line, Profile, Split
from precision.simd.tallies import GREATEST_EXPONENT, LEAST_EXPONENT
from waferio.files import explaining, replacing
from waferio.hdf5_files import hdf5_image
from waferio.run_folder import PROFILE_FILES
from waferio.tables import table_text

VERSION = 1

_ROWS = 12
_TEXT_WIDTH = 60


def events(line: Line) -> str:
    counts = ((name, getattr(line, name)) for name in EVENTS)
    return ", ".join(
        f"{count:,} {name[: -1 if count == 1 else None]}" for name, count in counts if count
    )


def totals(profile: Profile) -> str:
    """With escapes, the counts are of a part of the work, and so no share is given."""
    if profile.escapes:
        places = len({(escape.file, escape.line) for escape in profile.escapes})
        return (
            f"{sum(profile.operations):,} operations were followed, {profile.operations.inside:,} "
            f"of them narrower than f64. Work on {places:,} line{'s' * (places > 1)} was not "
            "followed, and is neither rounded nor counted"
        )

    def share(split: Split, what: str) -> str:
        percent = 100 * split.inside // max(1, sum(split))
        return f"{sum(split):,} {what} ({percent}% narrower than f64)"

    return f"{share(profile.operations, 'operations')}, {share(profile.bytes, 'bytes of operands')}"


def as_text(profile: Profile) -> str:
    names = ["line", "format", "operations", "source"]
    if profile.has_shadows:
        names += ["local", "inherited", "events"]
    rows = [_row(line)[: len(names)] for line in profile.lines[:_ROWS]]
    parts = [table_text(names, rows)] if rows else []
    if more := len(profile.lines) - len(rows):
        parts.append(f"and {more} more lines")
    return "\n".join([*parts, totals(profile), *map(str, profile.escapes), *profile.notes])


def _row(line: Line) -> list[str]:
    text = line.text if len(line.text) <= _TEXT_WIDTH else line.text[: _TEXT_WIDTH - 3] + "..."
    errors = (f"{each:.1e}" for each in (line.local_error, line.inherited_error))
    return [line.place, "/".join(line.formats), f"{line.operations:,}", text, *errors, events(line)]


def as_json(profile: Profile) -> str:
    maps = [
        {"name": each.name, "shape": each.shape, "largest_error": json_number(each.errors.max())}
        for each in profile.maps
    ]
    content = {
        "schema": VERSION,
        "mode": "shadow" if profile.has_shadows else "op",
        "operations": profile.operations._asdict(),
        "bytes": profile.bytes._asdict(),
        "lines": list(map(asdict, profile.lines)),
        "escapes": list(map(asdict, profile.escapes)),
        "maps": maps,
        "notes": profile.notes,
    }
    return json.dumps(content, indent=2)


def save(profile: Profile, folder: Path) -> None:
    from precision.profiling.page import as_html  # Jinja and Matplotlib.

    with explaining("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
    image = hdf5_image(VERSION, partial(_lay_out, profile))
    contents = (as_json(profile) + "\n").encode(), image, as_html(profile).encode()
    for name, content in zip(PROFILE_FILES, contents, strict=True):
        with replacing(folder / name) as draft:
            draft.write_bytes(content)


def _lay_out(profile: Profile, file: Any) -> None:
    import h5py

    exponents = range(LEAST_EXPONENT, GREATEST_EXPONENT + 1)
    times = sorted({time for each in profile.lines for time, _ in each.growth})
    file.attrs.update(operations=profile.operations, bytes=profile.bytes)
    for name, values in _columns(profile.lines, exponents, times).items():
        file[f"lines/{name}"] = values
    file["exponents"], file["times"] = np.array(exponents), times
    file["escapes"] = np.array(list(map(str, profile.escapes)), h5py.string_dtype())
    for number, each in enumerate(profile.maps):
        file[f"maps/{number}"] = each.errors
        file[f"maps/{number}"].attrs.update(name=each.name, shape=each.shape)


def _columns(lines: list[Line], exponents: range, times: list[float]) -> dict[str, list[Any]]:
    columns = {x.name: [getattr(each, x.name) for each in lines] for x in fields(Line)}
    columns["exponents"] = [[each.exponents.get(n, 0) for n in exponents] for each in lines]
    growths = [dict(each.growth) for each in lines]
    columns["growth"] = [[each.get(time, math.nan) for time in times] for each in growths]
    for name in ("regions", "formats"):
        columns[name] = list(map(" ".join, columns[name]))
    return columns


def json_number(number: float) -> float | None:
    """JSON has no infinity or NaN."""
    return float(number) if math.isfinite(number) else None
