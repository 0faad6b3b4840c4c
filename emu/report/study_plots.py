"""The plots of a study. A function returns None if the study has nothing to show in its plot."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from matplotlib import color_sequences
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from emu.report.plotting import BLUE, GREY, ORANGE, panels, set_log_scale, shortened
from emu.report.study_text import label_of
from waferio.studies import Point, Study

_MAX_ROWS = 48
_MAX_NAMED = 8
_MAX_CURVES = 14
_MAX_TRENDS = 4

Curves = dict[str, list[tuple[float, Point]]]  # By label, each point with its x coordinate.


def pareto_front(study: Study) -> Figure | None:
    """Plot time against energy, coloured by error."""
    flagged = zip(study.points, study.pareto(), strict=True)
    timed = [(point, on_front) for point, on_front in flagged if point.seconds and point.joules]
    if len(timed) < 2:
        return None
    figure, (axes,) = panels(1, 4.6, across=1)

    def coordinates(points: list[Point]) -> tuple[list[float], list[float]]:
        return list(map(study.time_of, points)), [point.joules or 0.0 for point in points]

    if checked := [point for point, _ in sorted(timed, key=lambda pair: pair[1]) if point.error]:
        errors = [point.error or 0.0 for point in checked]
        norm = LogNorm(min(errors) / 1.5, max(errors) * 1.5)
        dots = axes.scatter(*coordinates(checked), s=45, c=errors, norm=norm, cmap="viridis")
        bar = figure.colorbar(dots, label="Error, as a share of the answer", format="%.0e")
        bar.ax.yaxis.set_minor_formatter(
            FormatStrFormatter("%.0e") if max(errors) < 10 * min(errors) else NullFormatter()
        )
    if others := [point for point, _ in timed if not point.error]:
        axes.scatter(*coordinates(others), s=45, color=GREY, label="no error, or not checked")
    best = sorted((point for point, on_front in timed if on_front), key=study.time_of)
    front = coordinates(best)
    axes.scatter(*front, s=170, facecolors="none", edgecolors=ORANGE, lw=1.5, label="Pareto front")
    _annotate(axes, best, front)
    if study.baseline and study.baseline.joules:
        axes.plot(study.baseline.seconds, study.baseline.joules, "k*", ms=13, label="your baseline")
    axes.set(xlabel="Time (s)", ylabel="Energy (J)")
    axes.margins(0.1)
    set_log_scale(axes, "x", "s")
    set_log_scale(axes, "y", "J")
    axes.grid()
    figure.legend(loc="outside right upper", frameon=False, labelspacing=0.9)
    return figure


def rows(study: Study) -> Figure | None:
    """Plot time, energy and error, with a row for each point."""
    points = [point for point in study.points if point.status == "done"]
    baseline = study.baseline
    measures: list[tuple[str, str | None, Callable[[Point], float | None], float | None]] = [
        ("Time (s)", "s", study.time_of, baseline.seconds if baseline else None),
        ("Energy (J)", "J", lambda point: point.joules, baseline.joules if baseline else None),
        ("Error (share of the answer)", None, lambda point: point.error, study.tolerance),
    ]
    measures = [measure for measure in measures if any(map(measure[2], points))]
    if not measures or len(points) > _MAX_ROWS:
        return None

    def is_good(point: Point) -> bool:
        return study.is_eligible(point) or (study.tolerance is None and not point.unconverged)

    colours = [BLUE if is_good(point) else GREY for point in points]
    labels = [shortened(label_of(point), 44) for point in points]
    lines = max(label.count("\n") for label in labels) + 1
    height = 1.0 + (0.1 + 0.14 * lines) * len(points)
    figure, subplots = panels(len(measures), height, len(measures))
    for axes, (title, unit, value_of, mark) in zip(subplots, measures, strict=True):
        values = [value_of(point) or float("nan") for point in points]
        axes.scatter(values, range(len(points)), c=colours)
        if mark:
            axes.axvline(mark, color=ORANGE, linestyle="--")
            axes.set_title("dashed: your baseline" if unit else "dashed: the tolerance", size=9)
        axes.set_yticks(range(len(points)), labels if axes is subplots[0] else [])
        axes.set(xlabel=title, ylim=(len(points) - 0.5, -0.5))
        set_log_scale(axes, "x", unit)
        axes.tick_params(axis="x", labelrotation=30)
        axes.grid()
    return figure


def trends(study: Study) -> Figure | None:
    """Plot time against each number that varies, with all else the same along a curve."""
    found = list(_trends(study))[:_MAX_TRENDS]
    if not found:
        return None
    figure, subplots = panels(len(found), 3.4, across=1)
    for axes, (name, curves) in zip(subplots, found, strict=True):
        is_named = 1 < len(curves) <= _MAX_CURVES
        axes.set_prop_cycle(cycler(marker=["o", "s"]) * cycler(color=color_sequences["tab10"]))
        for label, curve in curves.items():
            pairs = sorted((x, study.time_of(point)) for x, point in curve)
            colour = None if is_named else BLUE
            axes.plot(*zip(*pairs, strict=True), color=colour, label=f" {shortened(label, 70)}")
        axes.set(xlabel=shortened(name), ylabel="Time (s)")
        if all(x > 0 for curve in curves.values() for x, _ in curve):
            set_log_scale(axes, "x", "")
        set_log_scale(axes, "y", "s")
        axes.grid()
        if is_named:
            axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _trends(study: Study) -> Iterator[tuple[str, Curves]]:
    timed = [point for point in study.points if point.seconds]
    groups = [[name] for name in study.dimensions]
    if study.cases:
        groups.append([name for name in study.option_names if name not in study.dimensions])
    for group in groups:
        if (axis := _numeric_axis(timed, group)) is None:
            continue
        curves: Curves = defaultdict(list)
        for x, point in zip(axis[1], timed, strict=True):
            curves[label_of(point, without=group)].append((x, point))
        if any(len(curve) > 1 for curve in curves.values()):
            yield axis[0], curves


def _numeric_axis(points: list[Point], options: list[str]) -> tuple[str, list[float]] | None:
    if "cores" in options:
        return "Cores", [point.core_count or 0 for point in points]
    for name in options:
        values = [point.options.get(name) for point in points]
        numbers = [x for x in values if isinstance(x, int | float) and not isinstance(x, bool)]
        if len(numbers) == len(values) and len(set(numbers)) > 1:
            return name.removeprefix("set."), numbers
    return None


def _annotate(axes: Axes, points: list[Point], at: tuple[list[float], list[float]]) -> None:
    """Number the first few points, and name them in the legend."""
    for number, (point, x, y) in enumerate(zip(points[:_MAX_NAMED], *at, strict=False), 1):
        offset = (9, 7) if number % 2 else (-15, 7)
        axes.annotate(str(number), (x, y), xytext=offset, textcoords="offset points")
        axes.plot([], [], " ", label=shortened(f"{number}: {label_of(point)}", 36))
