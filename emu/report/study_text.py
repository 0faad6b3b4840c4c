"""A study in words and rows, for the terminal and for the page."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import partial

from emu.report.text import with_prefix
from waferio.studies import Point, Study
from waferio.tables import table_text

_ROWS_IN_A_TERMINAL = 60
_MESSAGE_WIDTH = 70
_MESSAGES_IN_FULL = 5


def label_of(point: Point, without: Collection[str] = ()) -> str:
    """A point's options in words: a text by itself, and a number after its name."""
    return ", ".join(
        value if isinstance(value, str) else f"{key.removeprefix('set.')} {value}"
        for key, value in point.options.items()
        if key not in without
    )


def _caveats(point: Point) -> list[str]:
    lines = {"did not converge": point.unconverged, "untimed work on the host": point.fallbacks}
    return [f"{what} at {', '.join(places)}" for what, places in lines.items() if places]


def _winner(point: Point) -> str:
    return "; ".join([label_of(point), *_caveats(point)])


def verdicts(study: Study) -> list[tuple[str, str, str]]:
    """The headlines of a study: a question, the figure that answers it, and its point or tally."""
    eligible = list(filter(study.is_eligible, study.points))
    counts = Counter(point.status for point in study.points)
    tally = ", ".join(f"{n:,} {status}" for status, n in counts.items())
    if unconverged := sum(bool(point.unconverged) for point in study.points):
        tally += f"; {unconverged:,} did not converge"
    if study.tolerance is None:
        found = [("Points", f"{len(study.points):,}", tally)]
    else:
        within = f"{len(eligible)} of {len(study.points)}"
        found = [(f"Within {study.tolerance:g}", within, tally)]
    if eligible:
        fastest = min(eligible, key=study.time_of)
        leanest = min(eligible, key=lambda point: point.joules or 0.0)
        found.append(("Fastest", with_prefix(study.time_of(fastest), "s"), _winner(fastest)))
        found.append(("Least energy", with_prefix(leanest.joules or 0, "J"), _winner(leanest)))
    if checked := [point for point in study.points if point.error is not None]:
        best = min(checked, key=lambda point: point.error or 0.0)
        found.append(("Least error", f"{best.error:.1e}", _winner(best)))
    return found


def notes_of(study: Study) -> list[str]:
    notes = list(study.notes)
    if baseline := study.baseline:
        energy = f" and {with_prefix(baseline.joules, 'J')}" if baseline.joules else ""
        seconds = with_prefix(baseline.seconds, "s")
        notes.append(f"Gains are over your baseline of {seconds}{energy}.")
    verb = "leaves out" if study.tolerance is None else "includes"
    notes.append(f"Time {verb} the host's transfers. Energy is an estimate, and leaves them out.")
    return notes


def validations(study: Study) -> list[tuple[str, str]]:
    pairs = dict.fromkeys((point.machine, point.validation) for point in study.points)
    return [(machine, validation) for machine, validation in pairs if machine and validation]


def table_of(study: Study) -> tuple[list[str], list[list[str]]]:
    """The headings and the rows of a study's table. A column that is empty is left out."""
    points = study.points
    columns = [
        (name, [str(point.options.get(name, "")) for point in points])
        for name in study.option_names
    ]
    figures = [_figures(study, point) for point in points]
    for name in figures[0] if figures else ():
        columns.append((name, [str(row[name] or "") for row in figures]))
    if study.tolerance is not None:
        columns.append(("by time", _ranking(study, study.time_of)))
        columns.append(("by energy", _ranking(study, lambda point: point.joules or 0.0)))
    columns.append(("finding", list(map(partial(_finding, study), points, study.pareto()))))
    columns = [(name, cells) for name, cells in columns if any(cells)]
    columns = columns or [("status", [point.status for point in points])]
    rows = zip(*(cells for _, cells in columns), strict=True)
    return [name for name, _ in columns], list(map(list, rows))


def describe_study(study: Study) -> str:
    headings, rows = table_of(study)
    brief = [list(map(_truncated, row)) for row in rows[:_ROWS_IN_A_TERMINAL]]
    lines = [study.title, table_text(headings, brief)]
    if len(rows) > len(brief):
        lines.append(f"and {len(rows) - len(brief):,} more")
    cut_short = dict.fromkeys(row[-1] for row in rows if len(row[-1]) > _MESSAGE_WIDTH)
    lines += [*list(cut_short)[:_MESSAGES_IN_FULL], ""]
    lines += [f"{question}: {figure} ({whose})" for question, figure, whose in verdicts(study)]
    lines += [*notes_of(study), *(f"{machine}: {text}" for machine, text in validations(study))]
    return "\n".join(lines)


def _truncated(cell: str) -> str:
    return cell if len(cell) <= _MESSAGE_WIDTH else cell[: _MESSAGE_WIDTH - 3] + "..."


def _figures(study: Study, point: Point) -> dict[str, object]:
    """A point's figures by column. One that is missing or zero leaves its cell empty."""
    figures: dict[str, object] = {
        "chips used": point.chips,
        "cores used": point.cores and f"{point.cores[0]}x{point.cores[1]}",
        "time": point.seconds and with_prefix(study.time_of(point), "s"),
        "energy": point.joules and with_prefix(point.joules, "J"),
        "error": None if point.error is None else f"{point.error:.1e}",
    }
    if baseline := study.baseline:
        seconds, joules = baseline.seconds, baseline.joules
        figures["time gain"] = point.seconds and f"{seconds / study.time_of(point):.3g}x"
        figures["energy gain"] = joules and point.joules and f"{joules / point.joules:.3g}x"
    return figures


def _ranking(study: Study, cost: Callable[[Point], float]) -> list[str]:
    costs = sorted(cost(point) for point in study.points if study.is_eligible(point))
    return [
        str(costs.index(cost(point)) + 1) if study.is_eligible(point) else ""
        for point in study.points
    ]


def _finding(study: Study, point: Point, is_on_front: bool) -> str:
    if point.status != "done":
        return f"{point.status}: {point.message}" if point.message else point.status
    standing = "Pareto front" if is_on_front else ""
    if study.tolerance is not None and not study.is_eligible(point):
        standing = point.message or "beyond the tolerance"
    return "; ".join(filter(None, [standing, *_caveats(point)]))
