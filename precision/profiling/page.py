"""A profile as one HTML page that needs no other file."""

import linecache
import math
from collections.abc import Mapping, Sequence
from typing import BinaryIO

import numpy as np
from jinja2 import Environment, PackageLoader
from matplotlib import colormaps
from matplotlib.figure import Figure

from precision.policy import short_path
from precision.profiling.findings import ErrorMap, Line, Profile
from precision.profiling.reports import events, totals
from waferio.pictures import as_data_url

_CONTEXT = 3  # Lines of source round each that computes.
_CURVES = 6
_DECADES = 6  # From the worst line's error down to those that get no colour.
_MOST_SIDE_BY_SIDE = 3


def as_html(profile: Profile) -> str:
    environment = Environment(loader=PackageLoader("precision.profiling", ""), autoescape=True)
    worst = max((each.local_error for each in profile.lines), default=0.0)
    exponents = [n for each in profile.lines for n in each.exponents] or [0]
    return environment.get_template("page.html").render(
        profile=profile,
        totals=totals(profile),
        events=events,
        heat=lambda line: _heat(line, worst),
        bars=lambda line: _bars(line, min(exponents), max(exponents)),
        span=(min(exponents), max(exponents)),
        files=_sources(profile.lines),
        maps=profile.maps and as_data_url(_maps(profile.maps)),
        growth=(figure := _growth(profile.lines)) and as_data_url(figure),
    )


def _sources(lines: list[Line]) -> dict[str, list[tuple[int, str, Line | None]]]:
    files: dict[str, dict[int, Line]] = {}
    for line in lines:
        files.setdefault(line.file, {})[line.line] = line
    sources = {}
    for file, found in files.items():
        near = {n + step for n in found for step in range(-_CONTEXT, _CONTEXT + 1)}
        shown = sorted(n for n in near if n in found or (n > 0 and linecache.getline(file, n)))
        sources[short_path(file)] = [
            (n, linecache.getline(file, n).rstrip(), found.get(n)) for n in shown
        ]
    return sources


def _heat(line: Line, worst: float) -> float:
    """From 0 to 1."""
    return (
        max(0.0, 1 + math.log10(line.local_error / worst) / _DECADES) if line.local_error else 0.0
    )


def _bars(line: Line, least: int, greatest: int) -> list[tuple[float, float, float]]:
    """The left, width and height of each, as shares of the box."""
    width, most = 1 / (greatest - least + 1), max(line.exponents.values(), default=1)
    return [
        ((n - least) * width, width, max(0.08, count / most)) for n, count in line.exponents.items()
    ]


def _maps(maps: list[ErrorMap]) -> Figure:
    columns = min(len(maps), _MOST_SIDE_BY_SIDE)
    rows = math.ceil(len(maps) / columns)
    figure = Figure(figsize=(4 * columns, 3.3 * rows), layout="constrained")
    colours = colormaps["magma"].with_extremes(bad="cyan")
    for number, each in enumerate(maps, 1):
        axes = figure.add_subplot(rows, columns, number)
        height, width = (1, *each.shape)[-2:]
        errors = np.ma.masked_invalid(each.errors)
        image = axes.imshow(
            errors, colours, origin="lower", aspect="auto", extent=(0, width, 0, height)
        )
        axes.set_title(each.name, parse_math=False, fontsize=10)
        figure.colorbar(image)
    return figure


def _growth(lines: list[Line]) -> Figure | None:
    curves = {x.place: [(100 * time, error) for time, error in x.growth if error] for x in lines}
    shown = [each for each in curves.items() if len(each[1]) > 2][:_CURVES]
    return _curves(dict(shown), "Share of the run, %", "Mean relative error", "") if shown else None


def _curves(
    curves: Mapping[str, Sequence[tuple[float, float]]], x: str, y: str, title: str
) -> Figure:
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    drawn = [axes.plot(*np.reshape(each, (-1, 2)).T, marker=".")[0] for each in curves.values()]
    axes.set(yscale="log", xlabel=x, ylabel=y)
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    for text in figure.legend(drawn, list(curves), loc="outside right center").get_texts():
        text.set_parse_math(False)
    return figure


def draw_sweep(errors: dict[str, dict[int, float]], title: str, file: BinaryIO, kind: str) -> None:
    curves = {
        name: [(n, x) for n, x in row.items() if 0 < x < math.inf] for name, row in errors.items()
    }
    _curves(curves, "Bits of the significand", "Error", title).savefig(file, format=kind, dpi=150)
