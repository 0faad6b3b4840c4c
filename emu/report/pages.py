"""`report.html`: one run, or a comparison of several, as a page that needs no other file."""

import hashlib
import json
import os
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from matplotlib import rc_context
from matplotlib.figure import Figure

from emu.report import run_plots, study_plots, study_text
from emu.report.plotting import STYLE
from emu.report.stored import StoredRun, read_options, read_summary
from emu.report.summary import PlainSummary, findings
from emu.report.text import with_prefix
from precision.profiling.reports import events
from waferio.errors import WaferbenchError
from waferio.files import explaining, replacing
from waferio.pictures import as_data_url
from waferio.run_folder import COMPARISON_FILES, OWN_REPORT_FILE, REPORT_FILE, SUMMARY_FILE
from waferio.studies import STUDY_FILE, Point, Study

_DPI = 125
_MAX_LINES = 12
_MAX_ROWS = 2000
# In `run.toml`, but rarely set by users.
_IGNORED_KEYS = ("version", "spread", "wrap", "overlap", "block")


def write_report(folders: Sequence[Path]) -> Path:
    """Write the page into the first folder, and return its path.

    A comparison of runs is also kept under a name of its own, and so is the first run's own page,
    if the comparison takes its place.
    """
    studies = list(filter(_holds_study, folders))
    if not folders or (studies and len(folders) > 1):
        raise WaferbenchError("Name run folders, or else the folder of one sweep.")
    with rc_context(STYLE):
        if studies or len(folders) > 1:
            page = _study_page(Study.read(studies[0]) if studies else _study_of(folders))
        else:
            page = _run_page(StoredRun.read(folders[0]))
    paths = [folders[0] / REPORT_FILE]
    if len(folders) > 1:
        _keep_own_page(folders[0])
        paths.append(folders[0] / _comparison_name(folders))
    for path in paths:
        with replacing(path) as draft:
            draft.write_text(page, encoding="utf-8", errors="replace")
    return paths[0]


def _comparison_name(folders: Sequence[Path]) -> str:
    """A comparison's file name. It ends in a digest of the paths, as runs may share a name."""
    paths = [os.path.relpath(folder, folders[0]) for folder in folders[1:]]
    digest = hashlib.sha256(repr(paths).encode()).hexdigest()[:6]
    return f"report-with-{folders[1].resolve().name[:40]}-{digest}.html"


def _holds_study(folder: Path) -> bool:
    """Whether a folder holds a study. Release 0.1.0 could leave a run there too; the newer wins."""
    study, run = folder / STUDY_FILE, folder / SUMMARY_FILE
    return study.exists() and not (run.exists() and run.stat().st_mtime > study.stat().st_mtime)


def _keep_own_page(folder: Path) -> None:
    """Move `report.html` aside if it is the run's own page, not a copy of a comparison."""
    page = folder / REPORT_FILE
    with explaining("write", folder):
        comparisons = (path.read_bytes() for path in folder.glob(COMPARISON_FILES))
        if page.exists() and page.read_bytes() not in comparisons:
            page.replace(folder / OWN_REPORT_FILE)


def _identity(folder: Path) -> str:
    summary = folder / SUMMARY_FILE
    with explaining("read", summary):
        ended = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(summary.stat().st_mtime))
        digest = hashlib.sha256(summary.read_bytes()).hexdigest()[:12]
    return f"{folder.resolve().name} as it ended at {ended} (SHA-256 of {SUMMARY_FILE}: {digest})"


def _run_page(run: StoredRun) -> str:
    summary, parameters = run.summary, run.machine.get("parameters", {})
    figures = {
        "fields": run_plots.fields(run),
        "errors": run_plots.errors(run),
        "cores": run_plots.cores(run),
        "cycles": run_plots.cycles(summary),
        "roofline": run_plots.roofline(summary),
        "memory": run_plots.memory(run),
        "power": run_plots.power(summary),
    }
    return _render(
        "run.html",
        figures,
        title=f"{summary.app} on {summary.machine}, in {summary.format}",
        summary=summary,
        verdicts=_verdicts(summary),
        findings=findings(summary),
        lines=[(line, events(line)) for line in run.profiled_lines[:_MAX_LINES]],
        parameters=parameters,
        statuses=Counter(parameter["status"] for parameter in parameters.values()),
        options=run.counters.provenance["options"],
        versions=json.loads(run.counters.provenance["versions"]),
    )


def _verdicts(summary: PlainSummary) -> list[tuple[str, str, str]]:
    found = []
    cores = summary.cores_in_use
    if cores and summary.bytes_per_core and summary.capacity_per_core and summary.memory:
        share = f"Yes, in {summary.bytes_per_core / summary.capacity_per_core:.0%}"
        chips = "1 chip" if summary.chips == 1 else f"{summary.chips} chips"
        where = f"{cores[0]} x {cores[1]} cores of {chips}"
        is_spilt = summary.memory.dram_bytes
        fit = ("From DRAM", f"on {where}") if is_spilt else (share, f"of the memory of {where}")
        found.append(("Does it fit?", *fit))
    if (seconds := summary.seconds) and summary.joules is not None:
        rate = with_prefix(summary.flops / seconds, "Flop/s")
        transfers = f"{rate}; transfers take {with_prefix(summary.transfer_seconds or 0, 's')} more"
        watts = f"an estimate, at {with_prefix(summary.joules / seconds, 'W')}"
        found.append(("How fast is it?", with_prefix(seconds, "s"), transfers))
        found.append(("What does it draw?", with_prefix(summary.joules, "J"), watts))
    answer = summary.remarks.get("Answer", "").partition("\n")[0]
    error = "See below" if summary.remarks or summary.result else "Not checked"
    if answer.startswith("Not checked: "):
        error, answer = answer.split(": ", 1)
    if summary.error is not None:
        error = f"Error {summary.error:{'.0%' if 0.01 <= summary.error < 100 else '.1e'}}"
    return [*found, ("Is it still right?", error, answer)]


def _study_page(study: Study) -> str:
    figures = {
        "front": study_plots.pareto_front(study),
        "trends": study_plots.trends(study),
        "rows": study_plots.rows(study),
    }
    headings, rows = study_text.table_of(study)
    return _render(
        "study.html",
        figures,
        title=study.title,
        verdicts=study_text.verdicts(study),
        notes=study_text.notes_of(study),
        headings=headings,
        rows=rows[:_MAX_ROWS],
        more_rows=max(0, len(rows) - _MAX_ROWS),
        validations=study_text.validations(study),
    )


def _study_of(folders: Sequence[Path]) -> Study:
    """A study of separate runs, which are told apart by their folders and differing options."""
    summaries, options = list(map(read_summary, folders)), list(map(read_options, folders))
    for summary, own in zip(summaries, options, strict=True):
        own |= {"machine": summary.machine, "format": summary.format, "cores": None}
    keys = dict.fromkeys(key for own in options for key in own if key not in _IGNORED_KEYS)
    differing = [key for key in keys if len({str(own.get(key)) for own in options}) > 1]
    points = []
    for folder, summary, own in zip(folders, summaries, options, strict=True):
        shown = {key: _joined(own[key]) for key in differing if own.get(key) not in (None, [])}
        named = {"run": folder.resolve().name, **shown}
        points.append(Point.of(vars(summary), options=named, folder=str(folder)))
    note = f"This page shows {'; '.join(map(_identity, folders))}. Write it again after a new run."
    return Study(title=f"{len(folders)} runs compared", points=points, notes=[note])


def _joined(value: Any) -> Any:
    return " ".join(map(str, value)) if isinstance(value, list) else value


def _render(template: str, figures: dict[str, Figure | None], **parts: Any) -> str:
    loader = PackageLoader("emu.report", "templates")
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True)
    drawn = {name: figure for name, figure in figures.items() if figure}
    pictures = {name: as_data_url(figure, _DPI) for name, figure in drawn.items()}
    widths = {name: round(100 * figure.get_figwidth()) for name, figure in drawn.items()}
    return environment.get_template(template).render(pictures=pictures, widths=widths, **parts)
