"""A study in words and rows, for the terminal and for the page."""

from collections import Counter
from collections.abc import Callable, Collection

from emu.report.text import with_prefix
from waferio.studies import Point, Study
from waferio.tables import table_text

_ROWS_IN_A_TERMINAL = 60
_MESSAGE_WIDTH = 70
_MESSAGES_IN_FULL = 5


def label_of(point: Point, without: Collection[str] = ()) -> str:
    """Numbers would say nothing without their names."""
    named = (
        (key.removeprefix("set."), x) for key, x in point.options.items() if key not in without
    )
    return ", ".join(x if isinstance(x, str) else f"{key} {x}" for key, x in named)


def _caveats(point: Point) -> list[str]:
    lines = {"did not converge": point.unconverged, "untimed work on the host": point.fallbacks}
    return [f"{what} at {', '.join(places)}" for what, places in lines.items() if places]


def _winner(point: Point) -> str:
    return "; ".join([label_of(point), *_caveats(point)])


def verdicts(study: Study) -> list[tuple[str, str, str]]:
    """Each has a question, the figure that answers it, and whose figure that is."""
    eligible = list(filter(study.is_eligible, study.points))
    counts = Counter(each.status for each in study.points)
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
        thriftiest = min(eligible, key=lambda each: each.joules or 0.0)
        found.append(("Fastest", with_prefix(study.time_of(fastest), "s"), _winner(fastest)))
        found.append(
            ("Least energy", with_prefix(thriftiest.joules or 0, "J"), _winner(thriftiest))
        )
    if judged := [each for each in study.points if each.error is not None]:
        best = min(judged, key=lambda each: each.error or 0.0)
        found.append(("Least error", f"{best.error:.1e}", _winner(best)))
    return found


def notes_of(study: Study) -> list[str]:
    notes = list(study.notes)
    if baseline := study.baseline:
        energy = f" and {with_prefix(baseline.joules, 'J')}" if baseline.joules else ""
        notes.append(
            f"Gains are over your baseline of {with_prefix(baseline.seconds, 's')}{energy}."
        )
    time = "leaves out" if study.tolerance is None else "includes"
    return [
        *notes,
        f"Time {time} the host's transfers. Energy is an estimate, and leaves them out.",
    ]


def validations(study: Study) -> list[tuple[str, str]]:
    pairs = ((x.machine, x.validation) for x in study.points if x.machine and x.validation)
    return list(dict.fromkeys(pairs))


def table_of(study: Study) -> tuple[list[str], list[list[str]]]:
    """The headings and the rows. A column that is empty is left out."""
    columns = {
        name: [str(x.options.get(name, "")) for x in study.points] for name in study.option_names
    }
    figures: dict[str, Callable[[Point], str | float | None]] = {
        "chips used": lambda x: x.chips and str(x.chips),
        "cores used": lambda x: x.cores and f"{x.cores[0]}x{x.cores[1]}",
        "time": lambda x: x.seconds and with_prefix(study.time_of(x), "s"),
        "energy": lambda x: x.joules and with_prefix(x.joules, "J"),
        "error": lambda x: None if x.error is None else f"{x.error:.1e}",
    }
    if baseline := study.baseline:
        seconds, joules = baseline.seconds, baseline.joules
        figures["time gain"] = lambda x: x.seconds and f"{seconds / study.time_of(x):.3g}x"
        figures["energy gain"] = lambda x: joules and x.joules and f"{joules / x.joules:.3g}x"
    shown = [(name, [str(of(x) or "") for x in study.points]) for name, of in figures.items()]
    if study.tolerance is not None:
        shown += [("by time", _ranks(study, study.time_of))]
        shown += [("by energy", _ranks(study, lambda x: x.joules or 0.0))]
    findings = [_finding(study, *each) for each in zip(study.points, study.pareto(), strict=True)]
    kept = [(name, x) for name, x in (*columns.items(), *shown, ("finding", findings)) if any(x)]
    kept = kept or [("status", [point.status for point in study.points])]
    return [name for name, _ in kept], [
        list(row) for row in zip(*(x for _, x in kept), strict=True)
    ]


def describe_study(study: Study) -> str:
    headings, rows = table_of(study)
    brief = [
        [x if len(x) <= _MESSAGE_WIDTH else x[: _MESSAGE_WIDTH - 3] + "..." for x in row]
        for row in rows[:_ROWS_IN_A_TERMINAL]
    ]
    lines = [study.title, table_text(headings, brief)]
    lines += [f"and {len(rows) - len(brief):,} more"] * (len(rows) > len(brief))
    cut_short = dict.fromkeys(row[-1] for row in rows if len(row[-1]) > _MESSAGE_WIDTH)
    lines += list(cut_short)[:_MESSAGES_IN_FULL]
    lines += [
        "",
        *(f"{question}: {figure} ({whose})" for question, figure, whose in verdicts(study)),
    ]
    lines += [*notes_of(study), *(f"{machine}: {text}" for machine, text in validations(study))]
    return "\n".join(lines)


def _ranks(study: Study, cost: Callable[[Point], float]) -> list[str]:
    costs = sorted(cost(each) for each in study.points if study.is_eligible(each))
    return [str(costs.index(cost(x)) + 1) if study.is_eligible(x) else "" for x in study.points]


def _finding(study: Study, point: Point, is_on_front: bool) -> str:
    if point.status != "done":
        return f"{point.status}: {point.message}" if point.message else point.status
    standing = "Pareto front" * is_on_front
    if study.tolerance is not None and not study.is_eligible(point):
        standing = point.message or "beyond the tolerance"
    return "; ".join(filter(None, [standing, *_caveats(point)]))
