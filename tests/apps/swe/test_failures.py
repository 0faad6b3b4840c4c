"""Real processes that are killed, or run out of room, or are started wrongly."""

import json
import os
import resource
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import h5py
import pytest

from support import assert_same_bits
from support.processes import TIMEOUT_SECONDS, command, launch, one_message
from support.swe import recorded_steps, records, swe

APP = ["-m", "apps.swe"]
SMALL = ["--nx", "16", "--ny", "16", "--cores", "4x4"]


def checkpointed_step(folder):
    with h5py.File(f"{folder}/checkpoint.h5") as file:
        return json.loads(file.attrs["description"])["step"]


def test_json_is_all_that_is_printed():
    summary = json.loads(launch(*APP, *SMALL, "--steps", "3", "--json", ranks=2).stdout)
    (folder,) = Path("runs").iterdir()
    assert summary == json.loads((folder / "summary.json").read_text())
    assert (summary["app"], summary["ranks"], summary["cores"]) == ("swe", 2, [4, 4])


def test_the_classic_form_in_f16_names_the_line_and_the_way_out():
    flags = ["--format", "f16", "--form", "classic"]
    message = one_message(launch(*APP, *SMALL, *flags, ranks=3, status=3))
    assert "scheme.py:" in message and "0.5 * (p + p[" in message and "--form scaled" in message


@pytest.mark.slow
def test_a_killed_run_loses_nothing_and_resumes_to_the_same_bits():
    flags = "--nx 64 --ny 64 --cores 4x4 --steps 400 --output-every 1 --checkpoint-every 3"
    swe(f"{flags} --out whole")
    expected, fields = records("whole"), Path("broken/fields.nc")
    arguments = [*flags.split(), "--out", "broken"]
    for kill in range(1, 5):
        size = Path("whole/fields.nc").stat().st_size * kill // 8
        with subprocess.Popen(command(*APP, *arguments), stderr=subprocess.DEVNULL) as process:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not (fields.exists() and fields.stat().st_size > size):
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.0007 * kill)
            process.kill()
        assert process.returncode == -signal.SIGKILL
        kept = records("broken")
        assert len(kept) >= len(expected) * kill // 8 - 1
        assert_same_bits(kept, expected[: len(kept)])
        assert len(kept) - 4 <= checkpointed_step("broken") < len(kept)
        arguments = ["--resume", "broken"]
    swe("--resume broken")
    assert_same_bits(records("broken"), expected)


def test_a_full_disk_is_one_message_and_the_run_can_go_on():
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))  # MPI itself needs 4 MiB.

    flags = "--nx 64 --ny 64 --cores 4x4 --steps 100 --output-every 1 --checkpoint-every 50"
    swe(f"{flags} --out whole")
    done = launch(*APP, *flags.split(), "--out", "run", status=2, preexec_fn=limit_files)
    assert "Free some space and resume" in one_message(done)
    assert checkpointed_step("run") == recorded_steps("run")[-1] // 50 * 50 > 0
    swe("--resume run")
    assert_same_bits(records("run"), records("whole"))


def test_an_interrupt_is_one_message():
    arguments = command(*APP, *SMALL, "--steps", "2000000000", "--no-reference")
    # A shell starts its background jobs with the signal ignored, and children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            assert "step" in process.stderr.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=TIMEOUT_SECONDS)[1].endswith("Interrupted.\n")
        finally:
            process.kill()
    assert process.returncode == 130


def test_a_script_that_gives_up_leaves_no_summary():
    launch("-c", "import sys, emu; emu.Device.from_args([]).zeros(3); sys.exit(4)", status=4)
    assert not Path("runs").exists()


def test_a_folder_that_cannot_be_made_is_one_message():
    Path("file").touch()
    done = launch(*APP, *SMALL, "--out", "file/run", ranks=3, status=2)
    assert "Choose a folder that you can write to" in one_message(done)


@pytest.mark.parametrize(("rank", "speaks"), [("0", True), ("5", False)])
def test_a_launcher_that_does_not_match_the_library(rank, speaks):
    foreign = {"SLURM_STEP_NUM_TASKS": "8", "SLURM_PROCID": rank}
    done = launch(*APP, *SMALL, environment=foreign, status=2)
    assert ("does not match the MPI library" in done.stderr) == speaks
    assert len(done.stderr.splitlines()) == speaks
    assert not Path("runs").exists()


def test_a_serial_run_needs_no_mpi_library():
    absent = {"MPI4PY_LIBMPI": os.devnull, "SLURM_NTASKS": "8"}
    done = launch(*APP, *SMALL, "--steps", "1", "--json", environment=absent)
    assert json.loads(done.stdout)["ranks"] == 1
