"""Matplotlib helpers that the plots of a report share."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import (
    EngFormatter,
    FormatStrFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    ScalarFormatter,
)
from numpy.typing import NDArray

from waferio.outputs import Axis

_WIDTH_INCHES = 11.0
MAX_POINTS = 384  # Along an axis of a heat map, which bounds the size of a page.
BLUE, ORANGE, GREEN, GREY = "#2b6cb0", "#dd6b20", "#2f855a", "#a0aec0"
STYLE: Any = {
    "text.parse_math": False,  # Users' names stay text.
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
}

_SIDE_BY_SIDE = 3
_TITLE_WIDTH = 38
_LARGEST = 1e300  # Values are clipped to this, so that Matplotlib's differences stay finite.


class HeatMap(NamedTuple):
    """Values to plot, as a curve if there is one axis. With `is_grid`, row 0 is at the top."""

    title: str
    units: str
    values: NDArray[Any]
    axes: Sequence[Axis]
    colours: str = "viridis"
    is_grid: bool = False


def panels(count: int, height: float, across: int) -> tuple[Figure, list[Axes]]:
    columns = min(count, across)
    rows = math.ceil(count / columns)
    width = _WIDTH_INCHES * (columns / across if across > 1 and columns == 1 else 1)
    figure = Figure(figsize=(max(width, 5.5), height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def shortened(text: str, width: int = _TITLE_WIDTH) -> str:
    return "\n".join(textwrap.wrap(text, width, max_lines=2, placeholder="...")) or " "


def heat_maps(maps: Sequence[HeatMap]) -> Figure | None:
    if not maps:
        return None
    across = 2 if len(maps) in (1, 2, 4) else _SIDE_BY_SIDE
    figure, subplots = panels(len(maps), 3.9 if across == 2 else 3.0, across)
    for axes, shown in zip(subplots, maps, strict=True):
        title = shown.title
        if shown.is_grid and not np.ptp(shown.values):
            title += f": all {shown.values.flat[0]:,.3g}"
        axes.set_title(shortened(title, 48))
        values = np.ma.masked_invalid(np.clip(shown.values.astype(np.float64), -_LARGEST, _LARGEST))
        values[~np.isfinite(shown.values)] = np.ma.masked
        draw = _curve if len(shown.axes) == 1 else _image
        draw(axes, shown, values)
    return figure


def set_log_scale(axes: Axes, which: str, unit: str | None) -> None:
    """Make the x or y axis logarithmic. Ticks read 10 µs, or without a unit 1e-05."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = sorted(axis.get_view_interval())
    if high < 4 * low:
        axis.set_major_locator(MaxNLocator(4))
    else:
        steps = (1, 2, 5) if high < 30 * low else (1, 3) if high < 300 * low else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=6))
    axis.set_major_formatter("{x:g}" if unit is None else EngFormatter(unit))
    axis.set_minor_formatter(NullFormatter())


def _label(axis: Axis) -> str:
    return shortened(f"{axis.name} ({axis.units or 'index'})")


def _in_kilometres(axis: Axis) -> Axis:
    span = abs(axis.last - axis.first)
    if axis.units != "m" or span < 1e4:
        return axis
    units, metres = ("km", 1e3) if span < 1e7 else ("1000 km", 1e6)
    return axis._replace(units=units, first=axis.first / metres, last=axis.last / metres)


def _edges(axis: Axis) -> tuple[float, float]:
    half = (axis.last - axis.first) / (axis.points - 1) / 2 if axis.points > 1 else 0.5
    return axis.first - (half or 0.5), axis.last + (half or 0.5)


def _curve(axes: Axes, shown: HeatMap, values: NDArray[Any]) -> None:
    (axis,) = shown.axes
    positions = np.linspace(axis.first, axis.last, values.size)
    axes.plot(positions, values.ravel(), ".-", color=BLUE, ms=3)
    axes.set(xlabel=_label(axis), ylabel=shortened(shown.units))
    axes.grid()


def _image(axes: Axes, shown: HeatMap, values: NDArray[Any]) -> None:
    rows, columns = map(_in_kilometres, shown.axes)
    image = axes.imshow(
        values,
        colormaps[shown.colours].with_extremes(bad="cyan"),
        origin="lower",
        aspect="auto",
        extent=(*_edges(columns), *_edges(rows)),
        vmin=0 if shown.is_grid else None,
        vmax=values.max() or 1 if shown.is_grid else None,
    )
    axes.set(xlabel=_label(columns), ylabel=_label(rows))
    for drawn, axis in ((axes.xaxis, columns), (axes.yaxis, rows)):
        drawn.set_major_locator(MaxNLocator(4, integer=not axis.units, min_n_ticks=1))
    if shown.is_grid:
        axes.invert_yaxis()
    bar = axes.figure.colorbar(image, ax=axes, label=shortened(shown.units))
    bar.formatter = ScalarFormatter(useOffset=False)
    if shown.is_grid and values.max() >= 1000:
        bar.formatter = EngFormatter(sep="")
    elif np.abs(values).max() < 1e-3:
        bar.formatter = FormatStrFormatter("%.2g")
