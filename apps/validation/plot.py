"""Predicted against measured times, as a picture."""

from collections.abc import Sequence
from pathlib import Path

from apps.validation.comparison import Comparison
from waferio.errors import WaferbenchError
from waferio.files import replacing

_FORMATS = ("png", "svg", "pdf")
_MARKERS = "osD^v<>P"
_BAND = 1.25
_DENSE = 500  # A benchmark with more rows is drawn as faint dots, so as not to hide the others.


def require_picture(path: Path) -> None:
    if path.suffix[1:].lower() not in _FORMATS:
        raise WaferbenchError(f"{path} is no picture. End its name in .{', .'.join(_FORMATS)}.")
    if not path.parent.is_dir():
        raise WaferbenchError(f"There is no folder {path.parent}. Make it, or change --plot.")


def save_plot(comparisons: Sequence[Comparison], path: Path) -> None:
    """One panel for the measured programs, and one for users'. Each row is in its own unit."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5.2), layout="constrained")
    titles = "The machine: the measured program", "The compiler: a user's program"
    names = list(dict.fromkeys(row.benchmark for row in comparisons if row.predicted))
    ends = [
        0.5 * min(row.measured for row in comparisons),
        2 * max(r.measured for r in comparisons),
    ]
    for axes, title, field in zip(
        figure.subplots(1, 2), titles, ("predicted", "automatic"), strict=True
    ):
        axes.fill_between(ends, *([x * f for x in ends] for f in (2 - _BAND, _BAND)), color="0.85")
        for number, name in enumerate(names):
            rows = [row for row in comparisons if row.benchmark == name and getattr(row, field)]
            rows = [row for row in rows if field == "automatic" or row.program != "automatic"]
            is_dense, label = len(rows) > _DENSE, name if field == "predicted" else None
            axes.scatter(
                [row.measured for row in rows],
                [getattr(row, field) for row in rows],
                s=2 if is_dense else 16,
                color="0.4" if is_dense else f"C{number % 10}",
                alpha=0.2 if is_dense else 0.9,
                marker=_MARKERS[number % len(_MARKERS)],
                zorder=1 if is_dense else 2,
                label=label,
            )
        axes.set(xscale="log", yscale="log", title=title, ylabel=field)
        axes.set_xlabel("measured, in each row's unit; the band is 25% to either side")
    figure.legend(loc="outside right center", fontsize="small")
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:].lower(), dpi=100)
