"""The product under Open MPI 5, whose launcher and limits differ from MPICH's."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import xarray

from support import assert_same_bits
from support.processes import SCRIPTS, TIMEOUT_SECONDS, launch
from support.swe import records, swe

pytestmark = pytest.mark.slow

NOTE_CORES = """
import json, os
import emu
from mpi4py import MPI

device = emu.Device.from_args()
seen = [MPI.get_vendor()[0], sorted(os.sched_getaffinity(0))]
os.write(1, f"<{json.dumps(seen)}>".encode())
device.zeros((8, 8)).gather()
"""


def mpirun(variables, ranks, *arguments):
    limit = ["--timeout", TIMEOUT_SECONDS - 10]
    command = ["mpirun", "--oversubscribe", *limit, "-n", ranks, sys.executable, *arguments]
    done = subprocess.run(
        list(map(str, command)),
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_main_job_has_the_bits_and_cycles_of_one_rank(open_mpi):
    assert "8 ranks" in mpirun(open_mpi, 8, "-m", "apps.swe")
    (folder,) = Path("runs").iterdir()
    cycles = json.loads((folder / "summary.json").read_text())["cycles"]
    assert cycles == swe("--no-reference --out alone").cycles
    assert_same_bits(records(folder), records("alone"))


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_points_of_a_sweep_may_each_use_every_core(open_mpi, ranks):
    Path("noting.py").write_text(NOTE_CORES)
    Path("seeds.toml").write_text(f'run = "noting.py"\nranks = {ranks}\nvary.seed = [1, 2]')
    launch("-m", "jobs", "sweep", "seeds.toml", "--at-once", "2", environment=open_mpi)
    with xarray.open_dataset("runs/seeds/table.nc") as table:
        assert table.status.values.tolist() == ["done", "done"]
    logs = "".join(path.read_text() for path in Path("runs").rglob("log.txt"))
    seen = list(map(json.loads, re.findall(r"<(\[.*?\])>", logs)))
    assert seen == [["Open MPI", sorted(os.sched_getaffinity(0))]] * 2 * ranks


@pytest.mark.parametrize("way", ["gather", "collectives", "sends"])
def test_messages_of_over_2_gib(open_mpi, way):
    assert mpirun(open_mpi, 2, SCRIPTS / "large_messages.py", way) == "Open MPI\n"
