"""The scripts on a real Slurm."""

import json
import os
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


@pytest.fixture(scope="module")
def slurm(request):
    if reason := why_missing():
        (pytest.fail if request.config.getoption("--require-slurm") else pytest.skip)(reason)
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, cluster(Path(folder)) as running:
        yield running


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


@pytest.mark.parametrize("launcher", ["srun --mpi=pmi2", "mpirun -n {tasks}"])
def test_a_warned_job_requeues_and_ends_as_an_unbroken_one(slurm, launcher):
    Path("site.toml").write_text(f'launcher = "{launcher}"\ntasks = 2')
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


def test_what_sbatch_refuses_is_one_message(slurm):
    Path("site.toml").write_text('partition = "nowhere"')
    said = slurm.run(*JOBS, "slurm", "fft", "--submit", status=2)
    assert said.startswith("error: sbatch refused") and "nowhere" in said
