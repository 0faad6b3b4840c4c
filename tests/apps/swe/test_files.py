"""The run folder: what it holds, and repeating and resuming a run from it."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

import emu
from emu.machines.catalogue import machine_path
from support import assert_same_bits
from support.swe import last_record, recorded_steps, records, swe

SMALL = "--nx 12 --ny 10 --cores 3x2"


def test_times_are_steps_times_dt_whatever_the_format():
    swe(f"{SMALL} --dt 0.1 --steps 30 --output-every 3 --form scaled --format f16 --out run")
    with xarray.open_dataset("run/fields.nc", decode_times=False) as raw:
        assert_same_bits(raw.time, np.arange(0, 31, 3) * 0.1)
    with xarray.open_dataset("run/fields.nc") as decoded:
        assert decoded.time[-1] - decoded.time[0] == np.timedelta64(3, "s")
        assert decoded.p.dims == ("time", "y", "x")
        assert float(decoded.p.mean()) == pytest.approx(50000)


def test_the_fields_file_follows_cf():
    swe(f"{SMALL} --steps 2 --out run")
    checker = Path(sys.executable).with_name("compliance-checker")
    command = [checker, "--test", "cf:1.8", "run/fields.nc"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout


def test_the_counters_add_up_to_the_summary():
    swe(f"{SMALL} --steps 5 --out run")
    summary = json.loads(Path("run/summary.json").read_text())
    with h5py.File("run/run.h5") as file:
        spent = sum(file["cores"][name][:] for name in ("arithmetic", "issue", "copy", "wait"))
        machine = tomllib.loads(file["provenance/machine"].asstr()[()])
    assert spent.tolist() == [[summary["cycles"]] * 3] * 2
    assert summary["seconds"] == summary["cycles"] / machine["parameters"]["clock_hz"]["value"]


def test_the_run_file_repeats_the_run_without_the_users_machine_file():
    Path("mine.toml").write_text(machine_path("wse3").read_text().replace("49152", "65536"))
    flags = "--machine mine.toml --set hop_cycles=9 --rounding stochastic --seed 4"
    first = swe(f"--nx 12 --ny 10 --steps 9 {flags} --out first")
    Path("mine.toml").unlink()
    second = swe("--config first/run.toml --out second")
    assert (second.cycles, second.capacity_per_core) == (first.cycles, 65536)
    assert_same_bits(records("second"), records("first"))


def test_a_run_is_overwritten_only_by_force():
    swe(f"{SMALL} --steps 1 --out run")
    Path("run/notes.txt").write_text("mine")
    with pytest.raises(emu.WaferbenchError, match="--force"):
        swe(f"{SMALL} --steps 2 --out run")
    assert recorded_steps("run") == [0, 1]
    swe(f"{SMALL} --steps 2 --out run --force")
    assert (recorded_steps("run"), Path("run/notes.txt").read_text()) == ([0, 2], "mine")


def test_resuming_keeps_times_unique_and_rising():
    flags = f"{SMALL} --output-every 1 --checkpoint-every 5"
    swe(f"{flags} --steps 12 --out broken")
    resumed, whole = swe("--resume broken --steps 16"), swe(f"{flags} --steps 16 --out whole")
    assert recorded_steps("broken") == list(range(17))
    assert_same_bits(records("broken"), records("whole"))
    assert (resumed.cycles, resumed.result) == (whole.cycles, whole.result)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["classic", "compensated"])
@pytest.mark.parametrize("stop", [0, 1, 7, 20])
def test_a_resumed_run_equals_an_unbroken_one(form, stop):
    flags = f"{SMALL} --form {form} --rounding stochastic"
    swe(f"{flags} --steps {stop} --out broken")
    resumed, whole = swe("--resume broken --steps 20"), swe(f"{flags} --steps 20 --out whole")
    assert_same_bits(last_record("broken"), last_record("whole"))
    for name in ("cycles", "link_words", "flops", "transfer_seconds", "result"):
        assert getattr(resumed, name) == getattr(whole, name)


def test_checkpoints_cost_the_machine_nothing():
    plain, saved = (swe(f"{SMALL} --steps 50 --checkpoint-every {n}") for n in (0, 7))
    assert (saved.cycles, saved.transfer_seconds) == (plain.cycles, plain.transfer_seconds)


def test_an_estimate_gives_the_runs_figures():
    run, estimate = (swe(f"{SMALL} --steps 50 --output-every 9 {x}") for x in ("", "--estimate"))
    for name in ("cycles", "link_words", "transfer_seconds", "bytes_per_core", "joules"):
        assert getattr(estimate, name) == getattr(run, name)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--resume run --dt 45", "has dt = 90.0"),
        ("--resume run --steps 2", "give at least 4"),
        ("--resume elsewhere", "holds no run to resume"),
        ("--resume run --set flush_subnormals=true", "another machine"),
        ("--resume run --force", "would replace"),
    ],
)
def test_a_resume_that_would_spoil_the_run_is_refused(flags, message):
    swe(f"{SMALL} --steps 4 --out run")
    with pytest.raises(emu.WaferbenchError, match=message):
        swe(flags)
    assert recorded_steps("run") == [0, 4]
    assert Path("run/summary.json").exists()
