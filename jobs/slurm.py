"""Scripts for sbatch: of one run, and of a sweep's points as an array."""

import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import tyro
from jinja2 import Environment, PackageLoader

from emu.command_line import split_arguments
from jobs.sites import Site, read_site
from jobs.targets import Target, flags_in
from waferio.errors import WaferbenchError
from waferio.files import explaining, replacing, require_vacant

ARRAY_FILE, COLLECT_FILE = "array.sbatch", "collect.sbatch"

_SUBMIT_SECONDS = 300


def slurm(
    run: Annotated[str, tyro.conf.Positional],
    site: Path | None = None,
    tasks: int | None = None,
    time: str | None = None,
    out: Path | None = None,
    force: bool = False,
    submit: bool = False,
) -> None:
    """Print, write or submit the sbatch script of a run. The run's own flags follow `--`.

    Args:
        run: An application, such as swe, or SCRIPT.py.
        site: The site file. By default ./site.toml, if there is one.
        tasks: The MPI ranks, in place of the site's.
        time: The time limit, in place of the site's.
        out: Write the script to this file.
        force: Overwrite that file.
        submit: Hand the script to sbatch.
    """
    script = _run_script(
        read_site(site, tasks=tasks, time=time), Target.named(run), split_arguments()[1]
    )
    if out is not None:
        require_vacant(out, force)
        _write(out, script)
    if submit:
        print(f"Submitted job {_submit(script, Path())}")
    elif out is None:
        sys.stdout.buffer.write(script.encode(errors="surrogateescape"))


def queue_points(
    site: Site,
    folder: Path,
    points: list[Path],
    ranks: int,
    at_once: int | None,
    collecting: list[str],
    submit: bool,
) -> None:
    """`collecting` has Python's arguments for the job that follows the array."""
    size, logs = min(len(points), site.array_size), folder / "logs"
    name = folder.absolute().name
    array = _script(
        site,
        [
            *_directives(site, name, ranks),
            f"--array=0-{size - 1}{f'%{at_once}' if at_once else ''}",
        ],
        command=[*site.python_on(ranks), "-m", "jobs.point"],
        directory=folder.absolute(),
        requeues=site.leaves_time_to_work,
        points=[each.name for each in points],
        array_size=size,
    )
    collect = _script(site, _directives(site, name, 1), command=[site.python, *collecting])
    _write(folder / ARRAY_FILE, array)
    _write(folder / COLLECT_FILE, collect)
    if not submit:
        print(f"Submit {folder / ARRAY_FILE} for {len(points):,} points, and {COLLECT_FILE} after.")
        return
    with explaining("write", logs):
        logs.mkdir(exist_ok=True)
    job = _submit(array, logs)
    last = _submit(collect, logs, f"--dependency=afterany:{job}")
    print(f"Submitted {len(points):,} points as job {job}. Job {last} collects them in {folder}.")


def _run_script(site: Site, target: Target, arguments: Sequence[str]) -> str:
    command = [*site.python_on(site.tasks), *target.command(arguments)]
    requeues, ending = target.takes_options and site.leaves_time_to_work, ""
    if target.takes_options:
        target.check(arguments)
        if not {"--out", "--resume"} & set(flags_in(arguments)):
            ending = f' --out "runs/{_plain(target.name)}-$SLURM_JOB_ID"'
        ending += " --resumable" * (requeues and "--resume" not in flags_in(arguments))
    if not target.takes_options:
        print(
            "note: The script has no from_args(), so it gets no --out or requeue.", file=sys.stderr
        )
    elif not requeues:
        print("note: The time limit leaves no room for a warning, or a requeue.", file=sys.stderr)
    directives = _directives(site, target.name, site.tasks)
    return _script(site, directives, command=command, requeues=requeues, ending=ending)


def _directives(site: Site, name: str, tasks: int) -> list[str]:
    given = {
        "job-name": _plain(name),
        "account": site.account,
        "partition": site.partition,
        "qos": site.qos,
        "time": site.time,
        "nodes": site.nodes and min(tasks, site.nodes),
        "ntasks": tasks,
        "ntasks-per-node": site.tasks_per_node and min(tasks, site.tasks_per_node),
    }
    return [*(f"--{key}={value}" for key, value in given.items() if value), *site.directives]


def _plain(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)


def _script(site: Site, directives: list[str], **parts: Any) -> str:
    """Users' text goes in through the filters alone, which quote it for the shell."""
    environment = Environment(loader=PackageLoader("jobs", ""), trim_blocks=True)
    environment.filters.update(word=shlex.quote, words=shlex.join)
    template = environment.get_template("job.sbatch.j2")
    return template.render({"directory": Path.cwd()} | parts, site=site, directives=directives)


def _write(path: Path, script: str) -> None:
    with replacing(path) as draft:
        draft.write_text(script, encoding="utf-8", errors="surrogateescape")


def _submit(script: str, logs: Path, *options: str) -> str:
    """The job's number."""
    if shutil.which("sbatch") is None:
        raise WaferbenchError("There is no sbatch here. Leave out --submit, or use a login node.")
    command = ["sbatch", "--parsable", *options]
    try:
        done = subprocess.run(
            command,
            input=script,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            cwd=logs,
            timeout=_SUBMIT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise WaferbenchError("sbatch does not answer. Look at squeue, and try again.") from None
    if done.returncode:
        cause = " ".join(done.stderr.replace("sbatch: error:", "").split()).rstrip(".")
        raise WaferbenchError(f"sbatch refused the script: {cause}. Check the site file.")
    return done.stdout.strip().split(";")[0]
