"""`python -m jobs sweep`"""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import tyro

from emu.report.study_text import describe_study
from jobs import slurm
from jobs.local import Workers
from jobs.orders import Outcome, point_in
from jobs.sites import read_site
from jobs.sweep_files import Sweep, read_sweep
from waferio.errors import WaferbenchError
from waferio.files import explaining
from waferio.studies import Study
from waferio.study_tables import CSV_FILE, NETCDF_FILE, write_study


def sweep(
    file: Annotated[str, tyro.conf.Positional],
    out: Path | None = None,
    at_once: int | None = None,
    array: bool = False,
    site: Path | None = None,
    submit: bool = False,
    collect: bool = False,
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
        json: Print the study as JSON.
    """
    plan = read_sweep(file)
    folder = out or Path("runs") / plan.name
    places = [each.order.folder_in(folder) for each in plan.points]
    with explaining("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
    orders = {place: each.order for place, each in zip(places, plan.points, strict=True)}
    waiting = [] if collect else [each for each in orders if not Outcome.read(each).is_final]
    for place in waiting:
        orders[place].place(place)
    if waiting and (array or submit or site):
        collecting = ["-m", "jobs", "sweep", file, "--collect", f"--out={folder}"]
        slurm.queue_points(
            read_site(site), folder, waiting, plan.ranks, at_once, collecting, submit
        )
        return
    try:
        _run(Workers(at_once, plan.ranks if waiting else 1), waiting, len(orders))
    finally:
        study = _collected(plan, places)
        write_study(folder, study)
    _conclude(study, folder, json)


def _run(workers: Workers, waiting: list[Path], total: int) -> None:
    for done, outcome in enumerate(workers.each(workers.run, waiting), total - len(waiting) + 1):
        print(f"point {done:,} of {total:,}: {outcome.status}", file=sys.stderr, flush=True)


def _collected(plan: Sweep, places: list[Path]) -> Study:
    points = [
        point_in(place, options=each.options, case=each.case)
        for place, each in zip(places, plan.points, strict=True)
    ]
    return Study(title=plan.title, points=points, dimensions=plan.dimensions, cases=plan.cases)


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
