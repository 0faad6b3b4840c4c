"""The pictures of many runs. Each is None if the study has nothing to show in it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from emu.report.drawing import BLUE, GREY, ORANGE, logarithmic, panels, shortened
from emu.report.study_text import label_of
from waferio.studies import Point, Study

_MOST_ROWS = 48
_MOST_NAMED = 8
_MOST_CURVES = 14
_MOST_TRENDS = 4


class _Trend(NamedTuple):
    name: str
    curves: dict[str, list[tuple[float, Point]]]


def front(study: Study) -> Figure | None:
    """Time against energy, coloured by error."""
    timed = [
        (x, on)
        for x, on in zip(study.points, study.pareto(), strict=True)
        if x.seconds and x.joules
    ]
    if len(timed) < 2:
        return None
    figure, (axes,) = panels(1, 4.6, across=1)

    def places(points: list[Point]) -> tuple[list[float], list[float]]:
        return list(map(study.time_of, points)), [each.joules or 0.0 for each in points]

    if judged := [each for each, _ in sorted(timed, key=lambda x: x[1]) if each.error]:
        errors = [each.error or 0.0 for each in judged]
        norm = LogNorm(min(errors) / 1.5, max(errors) * 1.5)
        dots = axes.scatter(*places(judged), s=45, c=errors, norm=norm, cmap="viridis")
        bar = figure.colorbar(dots, label="Error, as a share of the answer", format="%.0e")
        bar.ax.yaxis.set_minor_formatter(
            FormatStrFormatter("%.0e") if max(errors) < 10 * min(errors) else NullFormatter()
        )
    if others := [each for each, _ in timed if not each.error]:
        axes.scatter(*places(others), s=45, color=GREY, label="no error, or not checked")
    best = sorted((each for each, on in timed if on), key=study.time_of)
    axes.scatter(
        *places(best), s=170, facecolors="none", edgecolors=ORANGE, lw=1.5, label="Pareto front"
    )
    _number(axes, best, places(best))
    if study.baseline and study.baseline.joules:
        axes.plot(study.baseline.seconds, study.baseline.joules, "k*", ms=13, label="your baseline")
    axes.set(xlabel="Time (s)", ylabel="Energy (J)")
    axes.margins(0.1)
    logarithmic(axes, "x", "s")
    logarithmic(axes, "y", "J")
    axes.grid()
    figure.legend(loc="outside right upper", frameon=False, labelspacing=0.9)
    return figure


def rows(study: Study) -> Figure | None:
    """Each point on a line of its own."""
    points = [each for each in study.points if each.status == "done"]
    baseline = study.baseline
    measures: list[tuple[str, str | None, Callable[[Point], float | None], float | None]] = [
        ("Time (s)", "s", study.time_of, baseline.seconds if baseline else None),
        ("Energy (J)", "J", lambda x: x.joules, baseline.joules if baseline else None),
        ("Error (share of the answer)", None, lambda x: x.error, study.tolerance),
    ]
    measures = [each for each in measures if any(map(each[2], points))]
    if not measures or len(points) > _MOST_ROWS:
        return None
    labels = [shortened(label_of(each), 44) for each in points]
    lines = max(each.count("\n") for each in labels) + 1
    figure, places = panels(len(measures), 1.0 + (0.1 + 0.14 * lines) * len(points), len(measures))
    for axes, (title, unit, of, mark) in zip(places, measures, strict=True):
        colours = [
            BLUE
            if study.is_eligible(x) or (study.tolerance is None and not x.unconverged)
            else GREY
            for x in points
        ]
        axes.scatter([of(x) or float("nan") for x in points], range(len(points)), c=colours)
        if mark:
            axes.axvline(mark, color=ORANGE, linestyle="--")
            axes.set_title("dashed: your baseline" if unit else "dashed: the tolerance", size=9)
        axes.set_yticks(range(len(points)), labels if axes is places[0] else [])
        axes.set(xlabel=title, ylim=(len(points) - 0.5, -0.5))
        logarithmic(axes, "x", unit)
        axes.tick_params(axis="x", labelrotation=30)
        axes.grid()
    return figure


def trends(study: Study) -> Figure | None:
    """Time against each number that varies, with all else the same along a curve."""
    found = list(_trends(study))[:_MOST_TRENDS]
    if not found:
        return None
    figure, places = panels(len(found), 3.4, across=1)
    for axes, (name, curves) in zip(places, found, strict=True):
        is_named = 1 < len(curves) <= _MOST_CURVES
        axes.set_prop_cycle(cycler(marker=["o", "s"]) * cycler(color=color_sequences["tab10"]))
        for label, curve in curves.items():
            pairs = sorted((x, study.time_of(point)) for x, point in curve)
            colour = None if is_named else BLUE
            axes.plot(*zip(*pairs, strict=True), color=colour, label=f" {shortened(label, 70)}")
        axes.set(xlabel=shortened(name), ylabel="Time (s)")
        if all(x > 0 for curve in curves.values() for x, _ in curve):
            logarithmic(axes, "x", "")
        logarithmic(axes, "y", "s")
        axes.grid()
        if is_named:
            axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _trends(study: Study) -> Iterator[_Trend]:
    timed = [each for each in study.points if each.seconds]
    together = [name for name in study.option_names if name not in study.dimensions]
    groups = [[name] for name in study.dimensions] + [together] * bool(study.cases)
    for group in groups:
        if (axis := _numeric_axis(timed, group)) is None:
            continue
        curves: dict[str, list[tuple[float, Point]]] = defaultdict(list)
        for x, point in zip(axis[1], timed, strict=True):
            curves[label_of(point, without=group)].append((x, point))
        if any(len(each) > 1 for each in curves.values()):
            yield _Trend(axis[0], curves)


def _numeric_axis(points: list[Point], options: list[str]) -> tuple[str, list[float]] | None:
    if "cores" in options:
        return "Cores", [each.core_count or 0 for each in points]
    for name in options:
        values = [each.options.get(name) for each in points]
        numbers = [x for x in values if isinstance(x, int | float) and not isinstance(x, bool)]
        if len(numbers) == len(values) and len(set(numbers)) > 1:
            return name.removeprefix("set."), numbers
    return None


def _number(axes: Axes, points: list[Point], places: tuple[list[float], list[float]]) -> None:
    """The first few, with their names in the legend."""
    for number, (point, x, y) in enumerate(zip(points[:_MOST_NAMED], *places, strict=False), 1):
        offset = (9, 7) if number % 2 else (-15, 7)
        axes.annotate(str(number), (x, y), xytext=offset, textcoords="offset points")
        axes.plot([], [], " ", label=shortened(f"{number}: {label_of(point)}", 36))
