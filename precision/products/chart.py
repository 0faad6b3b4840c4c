"""The picture of a comparison of methods."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import BinaryIO

from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator, ScalarFormatter

from precision.products.comparison import Point
from precision.products.methods import OZAKI

_LEAST_ERROR = 1e-18  # Less is drawn as this: nearly every entry is then correctly rounded.
_TICKS = (1, 2, 3, 6, 10, 20, 50, 100, 1000, 10_000, 100_000)


def draw(points: Sequence[Point], title: str, file: BinaryIO, kind: str) -> None:
    """A method whose result is not finite is named in the legend, and not drawn."""
    figure = Figure(figsize=(9, 5.5), layout="constrained")
    axes, markers = figure.subplots(), cycle("s^vDPX<>p")
    series: dict[tuple[str, str], list[Point]] = {}
    for point in points:
        series.setdefault((point.method, point.unit), []).append(point)
    for (method, unit), each in series.items():
        label = f"{method}, {unit}" if method in ("native", *OZAKI) else method
        x, y = [p.products for p in each], [max(p.mean_error, _LEAST_ERROR) for p in each]
        if (method, unit) == ("native", "f64"):
            axes.axhline(y[0], color="black", linestyle=":", label="f64 itself")
        elif method in OZAKI:
            style = "--" if unit == "bf16" else "-"  # It often lies on that of f16.
            (line,) = axes.plot(x[:-1], y[:-1], style, marker=".", label=label)
            axes.plot(
                x[-1], y[-1], "*", color=line.get_color(), markersize=9 if unit == "bf16" else 17
            )
        else:
            note = "" if math.isfinite(y[0]) else " (overflows)"
            axes.plot(x, y, next(markers), markerfacecolor="none", label=label + note)
    axes.plot([], [], "*", color="grey", markersize=14, label="the default count")
    axes.set(xscale="log", yscale="log", xlabel="Products on the unit")
    axes.set_ylabel("Mean relative error")
    axes.set_title(title, parse_math=False, wrap=False)
    axes.xaxis.set(
        major_locator=FixedLocator(_TICKS),
        minor_locator=NullLocator(),
        major_formatter=ScalarFormatter(),
    )
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(file, format=kind, dpi=150)
