"""`python -m jobs sweep`"""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import tyro

from emu.command_line import split_arguments
from emu.report.study_text import describe_study
from jobs import slurm
from jobs.local import Workers
from jobs.orders import Outcome, point_in
from jobs.sites import read_site
from jobs.sweep_files import Sweep, read_sweep
from waferio.errors import WaferbenchError
from waferio.json_files import write_json
from waferio.run_folder import claim
from waferio.studies import STUDY_FILE, Point, Study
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
    if split_arguments()[1]:
        raise WaferbenchError("A sweep takes no flags after --. Put them under [options].")
    folder = out or Path("runs") / Path(file).stem
    if collect:
        _conclude(_collected(folder), folder, json)
        return
    plan, cluster = read_sweep(file), read_site(site) if array or submit or site else None
    lock = claim(folder)
    try:
        waiting = _laid_out(plan, folder)
        if waiting and cluster:
            collecting = ["-m", "jobs", "sweep", file, "--collect", f"--out={folder}"]
            slurm.queue_points(cluster, folder, waiting, plan.ranks, at_once, collecting, submit)
            return
        workers, total = Workers(at_once, plan.ranks), len(plan.points)
        for done, outcome in enumerate(
            workers.each(workers.run, waiting), total - len(waiting) + 1
        ):
            print(f"point {done:,} of {total:,}: {outcome.status}", file=sys.stderr, flush=True)
    finally:
        study = _collected(folder)
        os.close(lock)
    _conclude(study, folder, json)


def _laid_out(plan: Sweep, folder: Path) -> list[Path]:
    """It returns the folders of the points that are still to run."""
    places = [each.order.folder_in(folder) for each in plan.points]
    points = [
        Point(
            options=x.options, case=x.case, status="not run", folder=str(place.relative_to(folder))
        )
        for place, x in zip(places, plan.points, strict=True)
    ]
    study = Study(title=plan.title, points=points, dimensions=plan.dimensions, cases=plan.cases)
    write_json(folder / STUDY_FILE, study)
    orders = {place: each.order for place, each in zip(places, plan.points, strict=True)}
    waiting = [each for each in orders if not Outcome.read(each).is_final]
    for place in waiting:
        orders[place].place(place)
    return waiting


def _collected(folder: Path) -> Study:
    """Of the points as they were laid out, whatever has been edited since."""
    study = Study.read(folder)
    study.points = [
        point_in(folder / x.folder, options=x.options, case=x.case) for x in study.points
    ]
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
