"""The scripts on a real Slurm."""

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
import xarray

from support import ROOT, assert_same_bits
from support.slurm import cluster, wait_until, why_missing
from support.swe import recorded_steps, records, swe

pytestmark = pytest.mark.slow

JOBS = [sys.executable, "-m", "jobs"]
ODD = "a b'c\"d$HOME`id`;%j"
LONG = "--nx 48 --ny 32 --cores 8x8 --case vortices --steps 150000 --output-every 50000"
SMALL = "-m apps.fft --shape 8x8 --machine host"
# It notes each start, and then runs until it is warned, or told to end by a file.
HELD = """
import time
from pathlib import Path
import emu
from waferio import stop_signals

device = emu.Device.from_args()
if device.is_root:
    print("<start>", flush=True)

def wait():
    while not Path("go").exists():
        if stop_signals.has_come():
            raise emu.StoppedError("Warned.")
        time.sleep(0.1)

device.on_root(wait)
device.zeros((4, 4)).gather()
"""


@pytest.fixture(scope="module")
def slurm(request):
    if reason := why_missing():
        (pytest.fail if request.config.getoption("--require-slurm") else pytest.skip)(reason)
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, cluster(Path(folder)) as running:
        yield running


@pytest.fixture(autouse=True)
def _without_leftover_jobs(slurm):
    """A test that fails must not hold up the next."""
    yield
    slurm.run("scancel", "--user=root")


def summary(folder):
    path = Path(folder, "summary.json")
    assert path.exists(), [each.read_text() for each in Path().rglob("slurm-*.out")]
    return json.loads(path.read_text())


def test_a_shipped_script_on_8_tasks(slurm):
    flags = "--nx 32 --ny 24 --steps 20"
    job = slurm.run("sbatch", "--parsable", ROOT / "jobs/swe.sbatch", *flags.split()).strip()
    slurm.drain()
    found = summary(f"runs/swe-{job}")
    assert (found["ranks"], found["cycles"]) == (8, swe(f"{flags} --out alone").cycles)
    assert_same_bits(records(f"runs/swe-{job}"), records("alone"))


def test_a_sweep_as_an_array_in_a_folder_with_an_odd_name(slurm):
    Path(ODD).mkdir()
    os.chdir(ODD)
    Path("site.toml").write_text('partition = "debug"\narray_size = 2')
    Path("sizes.toml").write_text(
        'run = "fft"\nranks = 2\noptions.cores = "2x2"\nvary.shape = ["8x8", "16x8", "999x999"]'
    )
    slurm.run(*JOBS, "sweep", "sizes.toml", "--submit")
    slurm.drain()
    with xarray.open_dataset("runs/sizes/table.nc") as table:
        assert table.status.values.tolist() == ["done", "done", "does not fit"]
        assert summary(Path("runs/sizes", table.folder.values[0]))["ranks"] == 2


@pytest.mark.parametrize("launcher", ["", 'launcher = "mpirun -n {tasks}"'])
def test_a_warned_job_requeues_and_ends_as_an_unbroken_one(slurm, launcher):
    Path("site.toml").write_text(f"{launcher}\ntasks = 2")
    flags = [*LONG.split(), "--no-reference"]
    job = slurm.run(*JOBS, "slurm", "swe", "--submit", "--", *flags, "--out", ODD).split()[-1]
    wait_until(Path(ODD, "fields.nc").exists)
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    wait_until(lambda: "Restarts=1" in slurm.run("scontrol", "show", "job", job))
    assert recorded_steps(ODD)[-1] < 150000
    unbroken = swe(f"{' '.join(flags)} --out unbroken")
    slurm.drain()
    assert "stopped: Step" in Path(f"slurm-{job}.out").read_text()
    assert (summary(ODD)["ranks"], summary(ODD)["cycles"]) == (2, unbroken.cycles)
    assert_same_bits(records(ODD), records("unbroken"))


def starts(task):
    """How often HELD has started, as this task of an array."""
    return sum(log.read_text().count("<start>") for log in Path().rglob(f"slurm-*_{task}.out"))


def restarts(slurm, task):
    return int(re.search(r"Restarts=(\d+)", slurm.run("scontrol", "show", "job", task))[1])


def requeue_the_last_task(slurm, array):
    """Requeue the second task of an array that runs HELD, and check that the first goes on."""
    wait_until(lambda: starts(0) and starts(1))
    assert slurm.run("scontrol", "show", "job", f"{array}_1").startswith(f"JobId={array} ")
    slurm.run("scancel", "--batch", "--signal=USR1", f"{array}_1")
    wait_until(lambda: restarts(slurm, f"{array}_1") == 1)
    assert "JobState=RUNNING" in slurm.run("scontrol", "show", "job", f"{array}_0")
    Path("go").touch()
    slurm.drain()
    assert restarts(slurm, f"{array}_0") == 0
    assert (starts(0), starts(1)) == (1, 2)


def test_the_last_task_of_a_sweep_is_requeued_and_its_sibling_goes_on(slurm):
    Path("held.py").write_text(HELD)
    Path("held.toml").write_text('run = "held.py"\nvary.seed = [1, 2]')
    said = slurm.run(*JOBS, "sweep", "held.toml", "--submit")
    requeue_the_last_task(slurm, re.search(r"as job (\d+)", said)[1])
    with xarray.open_dataset("runs/held/table.nc") as table:
        assert table.status.values.tolist() == ["done", "done"]


def test_a_shipped_script_as_an_array_requeues_one_task(slurm):
    Path("held.py").write_text(HELD)
    script = (ROOT / "jobs/stencil.sbatch").read_text().replace("-m apps.stencil", "held.py")
    Path("held.sbatch").write_text(script)
    array = slurm.run("sbatch", "--parsable", "--array=0-1", "--ntasks=2", "held.sbatch").strip()
    requeue_the_last_task(slurm, array)
    assert [summary(folder)["ranks"] for folder in Path("runs").iterdir()] == [2, 2]


@pytest.mark.parametrize("has_pmix", [True, False])
def test_a_shipped_script_under_open_mpi(slurm, open_mpi, has_pmix):
    # The mpirun of mpich comes first, as it does beside this Python.
    path = [Path("bin").absolute(), Path(sys.executable).parent, open_mpi["PATH"]]
    if not has_pmix:
        Path("bin").mkdir()
        srun = f'case "$*" in *pmix*) exit 1;; esac; exec {shutil.which("srun")} "$@"'
        Path("bin/srun").write_text(f"#!/bin/sh\n{srun}\n")
        Path("bin/srun").chmod(0o755)
    user = slurm.with_variables(open_mpi | {"PATH": os.pathsep.join(map(str, path))})
    Path("held.py").write_text(HELD)
    script = (ROOT / "jobs/swe.sbatch").read_text().replace("-m apps.swe", "held.py")
    Path("held.sbatch").write_text(script)
    job = user.run("sbatch", "--parsable", "--array=0", "--ntasks=2", "held.sbatch").strip()
    wait_until(lambda: starts(0))
    steps = slurm.run("squeue", "--steps", "--noheader", "--format=%j").split()
    assert ("python" in steps) == has_pmix
    slurm.run("scancel", "--batch", "--signal=USR1", job)
    wait_until(lambda: restarts(slurm, job) == 1)
    Path("go").touch()
    slurm.drain()
    assert summary(f"runs/swe-{job}")["ranks"] == 2


@pytest.mark.parametrize("interface", ["none", "pmi2", "pmix"])
def test_an_interactive_shell_runs_what_is_typed(slurm, interface):
    Path("sizes.toml").write_text('run = "fft"\nranks = 2\nvary.shape = ["8x8"]')
    typed = [
        f"python {SMALL} --out alone",
        f"sbatch --wrap 'python {SMALL} --out batch'",
        "python -m jobs sweep sizes.toml",
        f"srun --overlap --mpi=pmi2 -n 2 python {SMALL} --out step" * (interface != "pmix"),
    ]
    shown = slurm.type_in_shell(["-n", "2", f"--mpi={interface}"], "; ".join(filter(None, typed)))
    slurm.drain()
    assert not re.search("^error: ", shown, re.MULTILINE), shown
    (point,) = Path("runs/sizes/points").iterdir()
    assert [summary(folder)["ranks"] for folder in ("alone", "batch", point)] == [1, 1, 2]
    assert interface == "pmix" or summary("step")["ranks"] == 2


@pytest.mark.parametrize("line", ["srun --overlap --mpi=none -n 2 python", None])
def test_a_launcher_that_does_not_match_is_refused_also_at_a_terminal(slurm, line):
    if line:
        shown = slurm.type_in_shell(["-n", "2"], f"{line} {SMALL}")
    else:
        shown = slurm.run("srun", "--mpi=none", "-n", "2", "python", *SMALL.split(), status=2)
    assert shown.count("does not match the MPI library") == 1 and "--mpi=pmi2" in shown
    assert not Path("runs").exists()


def test_open_mpi_under_pmi2_is_told_of_pmix(slurm, open_mpi):
    command = ["srun", "--mpi=pmi2", "-n", "2", sys.executable, *SMALL.split()]
    said = slurm.with_variables(open_mpi).run(*command, status=2)
    assert "Use the mpirun of Open MPI, or srun --mpi=pmix" in said


def test_what_sbatch_refuses_is_one_message(slurm):
    Path("site.toml").write_text('partition = "nowhere"')
    said = slurm.run(*JOBS, "slurm", "fft", "--submit", status=2)
    assert said.startswith("error: sbatch refused") and "nowhere" in said
