"""The commands that start ranks of the MPI library which this Python loads."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from waferio.errors import WaferbenchError

_OPEN_MPI = "Open MPI"
_ASK_VENDOR = (
    "import mpi4py; mpi4py.rc.initialize = False; "
    "from mpi4py import MPI; print(MPI.get_vendor()[0])"
)
_ASK_SIZE = "from mpi4py import MPI; print(f'<{MPI.COMM_WORLD.size} ranks>')"
_TRIAL_SECONDS = 120
_CAUSE_LENGTH = 300


class _Reply(NamedTuple):
    """What a command prints, or else why it failed."""

    output: str = ""
    failure: str = ""


def local_launcher(ranks: int) -> list[str]:
    """An mpirun that stays on this machine, and may run beside others like it."""
    vendor = _vendor()
    mpirun = _mpirun(vendor)
    if mpirun is None:
        raise WaferbenchError(
            f"Several ranks need the mpirun of {vendor}, the MPI library that this Python loads. "
            "Put it on PATH, or use one rank."
        )
    if vendor == _OPEN_MPI:
        # Each mpirun would bind its ranks to the same first cores, and refuse more than there are.
        return [mpirun, "--bind-to", "none", "--oversubscribe", "-n", str(ranks)]
    # In an allocation, MPICH's would start a Slurm step, which waits for the other steps to end.
    here = ["-launcher", "fork", "-hosts", "localhost"] if "SLURM_JOB_ID" in os.environ else []
    return [mpirun, *here, "-n", str(ranks)]


def job_launcher(tasks: int) -> list[str]:
    """The first launcher that, on trial, makes one MPI world of a Slurm job's tasks.

    The library's name is not enough to go by: it matters how both it and Slurm were built.
    """
    vendor, tried = _vendor(), []
    for launcher in _job_launchers(vendor, tasks):
        trial = _ask([*launcher, sys.executable, "-c", _ASK_SIZE])
        if trial.output.count(f"<{tasks} ranks>") == tasks:
            return launcher
        tried.append(f"{' '.join(launcher)} ({trial.failure or 'the ranks form no one world'})")
    raise WaferbenchError(
        f"No launcher starts {tasks} ranks of {vendor} here. These failed: {'; '.join(tried)}. "
        "Give your site's as `launcher` in site.toml, and get a script from python -m jobs slurm."
    )


def _job_launchers(vendor: str, tasks: int) -> Iterator[list[str]]:
    """The likeliest first. Open MPI 5 has no PMI-2, and the mpich wheel no PMIx."""
    likely, unlikely = ("pmix", "pmi2") if vendor == _OPEN_MPI else ("pmi2", "pmix")
    yield ["srun", f"--mpi={likely}"]
    yield ["srun"]
    if mpirun := _mpirun(vendor):
        yield [mpirun, "-n", str(tasks)]
    yield ["srun", f"--mpi={unlikely}"]


def _vendor() -> str:
    """Another process is asked, since this one could not start MPI after loading it unstarted."""
    vendor, failure = _ask([sys.executable, "-c", _ASK_VENDOR])
    if failure:
        raise WaferbenchError(
            f"Several ranks need an MPI library, and none was found ({failure}). Load your site's "
            "MPI, install mpich, or use one rank."
        )
    return vendor.strip()


def _mpirun(vendor: str) -> str | None:
    """The first mpirun, beside this Python or on PATH, that is of the library's family."""
    for folder in (str(Path(sys.executable).parent), *os.get_exec_path()):
        if mpirun := shutil.which("mpirun", path=folder):
            version = _ask([mpirun, "--version"]).output
            if (_OPEN_MPI in version or "OpenRTE" in version) == (vendor == _OPEN_MPI):
                return mpirun
    return None


def _ask(command: list[str]) -> _Reply:
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )
    except OSError as error:
        return _Reply(failure=str(error))
    with process:
        try:
            output, errors = process.communicate(timeout=_TRIAL_SECONDS)
        except subprocess.TimeoutExpired:
            process.terminate()  # A launcher that was killed would leave its ranks behind.
            return _Reply(failure=f"no answer in {_TRIAL_SECONDS} s")
    if process.returncode == 0:
        return _Reply(output)
    # Python's cause follows the indented lines of its traceback. Open MPI rules off its own.
    lines = (
        line for line in errors.splitlines() if not line.startswith(("  ", "---", "Traceback"))
    )
    cause = " ".join(" ".join(dict.fromkeys(lines)).split())[:_CAUSE_LENGTH]
    return _Reply(failure=cause or f"exit status {process.returncode}")
