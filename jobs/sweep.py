"""`python -m jobs sweep`"""

import os
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import tyro

from emu.command_line import split_arguments
from emu.report.study_text import describe_study
from jobs import slurm
from jobs.local import Workers
from jobs.orders import Order, Outcome, point_in
from jobs.sites import read_site
from jobs.sweep_files import Sweep, read_sweep, ready_sweeps
from waferio import study_folder
from waferio.errors import WaferbenchError
from waferio.run_folder import claim
from waferio.studies import CSV_FILE, NETCDF_FILE, STUDY_FILE, Study
from waferio.study_tables import write_study

_ADOPTED = (
    "An earlier waferbench ran {:,} of the points, and kept no list of what they read. Only their "
    "options, the files that those name, and the files beside their Python code can be checked. "
    "--force runs them again."
)
_ESTIMATED = (
    "What the script skips under --estimate, such as a gather, is in no figure. "
    "`python -m jobs compare --stand-in` charges it."
)


def sweep(
    file: Annotated[str, tyro.conf.Positional],
    out: Path | None = None,
    at_once: int | None = None,
    array: bool = False,
    site: Path | None = None,
    submit: bool = False,
    collect: bool = False,
    force: bool = False,
    json: bool = False,
) -> None:
    """Run the product of options and machine parameters. Finished points are not run again.

    Args:
        file: SWEEP.toml, or strong-scaling, weak-scaling, points-per-core, formats or design-space.
        out: The sweep's folder. By default runs/NAME.
        at_once: How many points run at a time. By default, as many as fill this machine.
        array: Write a Slurm array for the points, and run none here.
        site: The site file for the array. By default ./site.toml, if there is one.
        submit: Submit that array, and a job that then collects the table.
        collect: Only collect the table, from the points that are finished.
        force: Replace whatever the folder holds, and run every point again.
        json: Print the study as JSON.
    """
    if split_arguments()[1]:
        raise WaferbenchError("A sweep takes no flags after --. Put them under [options].")
    folder = out or Path("runs") / Path(file).stem
    if collect:
        if Study.read(folder).tolerance is not None:
            raise WaferbenchError(f"{folder} holds a comparison, which has nothing to collect.")
        _conclude(_collected(folder), folder, json)
        return
    plan, cluster = read_sweep(file), read_site(site) if array or submit or site else None
    with ExitStack() as ending:
        ending.callback(os.close, claim(folder))
        if force:
            study_folder.clear(folder)
        source = file if file in ready_sweeps() else os.path.relpath(file, folder)
        waiting = _laid_out(plan, source, folder)
        ending.callback(_collected, folder)
        if waiting and cluster:
            collecting = ["-m", "jobs", "sweep", file, "--collect", f"--out={folder}"]
            slurm.queue_points(cluster, folder, waiting, plan.ranks, at_once, collecting, submit)
            return
        workers, total = Workers(at_once, plan.ranks), len(plan.points)
        for done, outcome in enumerate(
            workers.each(workers.run, waiting), total - len(waiting) + 1
        ):
            print(f"point {done:,} of {total:,}: {outcome.status}", file=sys.stderr, flush=True)
    _conclude(Study.read(folder), folder, json)


def _laid_out(plan: Sweep, source: str, folder: Path) -> list[Path]:
    """Write the study and its orders, and return the folders of the points still to run."""
    places = [point.order.folder_in(folder) for point in plan.points]
    if not _is_own(folder, source, plan.title, places):
        study_folder.check_vacant(folder)
    orders = {place: point.order for place, point in zip(places, plan.points, strict=True)}
    changes = Counter(order.place(place) for place, order in orders.items())
    for change, count in changes.items():
        if change is not None:
            print(f"{change} has changed, so {count:,} of the points run again", file=sys.stderr)
    points = [
        point_in(place, options=point.options, case=point.case)
        for place, point in zip(places, plan.points, strict=True)
    ]
    layout: dict[str, Any] = {"dimensions": plan.dimensions, "cases": plan.cases}
    write_study(folder, Study(title=plan.title, points=points, source=source, **layout))
    return [place for place in orders if not Outcome.read(place).is_final]


def _is_own(folder: Path, source: str, title: str, places: list[Path]) -> bool:
    """Whether the folder's study came from this sweep's file, or has no point that this lacks."""
    if not (folder / STUDY_FILE).exists():
        return False
    earlier = Study.read(folder)
    is_same = earlier.source == source if earlier.source else earlier.title == title
    is_part = {folder / point.folder for point in earlier.points} <= set(places)
    return earlier.tolerance is None and (is_same or is_part)


def _collected(folder: Path) -> Study:
    """The study with the points as they were laid out, whatever has been edited since."""
    study = Study.read(folder)
    study.points = [
        point_in(folder / x.folder, options=x.options, case=x.case) for x in study.points
    ]
    outcomes = (Outcome.read(folder / point.folder) for point in study.points)
    adopted = sum(x.is_final and (x.inputs is None or x.inputs.is_adopted) for x in outcomes)
    study.notes = [_ADOPTED.format(adopted)] if adopted else []
    orders = (Order.read(folder / x.folder) for x in study.points if x.status == "done")
    estimated = (order.target for order in orders if "--estimate" in order.arguments)
    if any(
        target.script and not (target.script.exists() and target.is_numpy) for target in estimated
    ):
        study.notes.append(_ESTIMATED)
    write_study(folder, study)
    return study


def _conclude(study: Study, folder: Path, json: bool) -> None:
    counts = Counter(each.status for each in study.points)
    if set(counts) == {"refused"}:
        raise WaferbenchError(f"Every point was refused. The first: {study.points[0].message}")
    files = f"{CSV_FILE} and {NETCDF_FILE} are in {folder}, which `python -m emu report` takes."
    print(study.model_dump_json(indent=2) if json else f"{describe_study(study)}\n{files}")
    if counts["failed"]:
        sys.exit(
            f"error: {counts['failed']} of the points failed. The same command tries them again."
        )
