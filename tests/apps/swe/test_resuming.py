"""A resume is refused after any change, and then leaves its folder as it was."""

import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest

import emu
from apps.swe import model
from emu.machines.catalogue import machine_path
from support import assert_same_bits
from support.swe import last_record, random_state, records, swe, write_state

HOST = "--machine host --format f32 --nx 8 --ny 6 --no-reference"


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def assert_refused(message, flags="--resume run --steps 9"):
    before = contents("run")
    with pytest.raises(emu.WaferbenchError, match=message):
        swe(flags)
    assert contents("run") == before


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.fixture(params=["with a checkpoint", "killed before one"])
def stopped(request):
    """A function that leaves a run of four steps in `run`."""

    def run(flags):
        swe(f"{flags} --steps 4 --out run")
        if request.param == "killed before one":
            Path("run/checkpoint.h5").unlink()
            Path("run/summary.json").unlink()

    return run


@pytest.mark.parametrize(
    "change",
    [
        lambda state: state * [[[-1]], [[1]], [[1]]],
        lambda state: state[:, ::-1],
        lambda state: state[[1, 0, 2]],
        lambda state: np.nextafter(state, np.inf),
    ],
    ids=["negated", "mirrored", "exchanged", "last bit"],
)
def test_a_changed_initial_state_is_refused(stopped, change):
    write_state("init.nc", random_state(8, 6))
    stopped(f"{HOST} --init init.nc")
    write_state("init.nc", change(random_state(8, 6)))
    assert_refused("another initial state")
    write_state("init.nc", random_state(8, 6))
    swe("--resume run --steps 9")
    swe(f"{HOST} --init init.nc --steps 9 --out whole")
    assert_same_bits(last_record("run"), last_record("whole"))


def test_a_checkpoint_goes_on_without_the_initial_file_and_says_so():
    write_state("init.nc", random_state(8, 6))
    swe(f"{HOST} --init init.nc --steps 4 --out run")
    swe(f"{HOST} --init init.nc --steps 9 --out whole")
    Path("init.nc").unlink()
    assert "init.nc is gone" in swe("--resume run --steps 9").remarks["Resumed"]
    assert_same_bits(last_record("run"), last_record("whole"))


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("dt = 90.0", "dt = 45.0", "dt"),
        ("seed = 0", "seed = 1", "seed"),
        ("nearest-even", "up", "rounding"),
        ("scaled", "classic", "form"),
        ("benchmark", "vortices", "case"),
        ('"host"', '"wse3"', "machine"),
    ],
)
def test_an_edited_run_file_is_refused(stopped, old, new, name):
    stopped(HOST)
    edit("run/run.toml", old, new)
    assert_refused(f"another {name}")


def test_an_edited_copy_of_the_machine_file_is_refused(stopped):
    shutil.copy(machine_path("wse3"), "mine.toml")
    stopped("--machine mine.toml --nx 8 --ny 6 --cores 2x2 --no-reference")
    edit("run/machine.toml", "49152", "65536")
    assert_refused("another machine")


def test_a_changed_policy_is_refused_and_the_same_one_goes_on(stopped):
    Path("policy.toml").write_text('rounding = "stochastic"\n[functions]\n_curvature = "f16"')
    stopped(f"{HOST} --policy policy.toml")
    edit("policy.toml", "f16", "bf16")
    assert_refused("another policy or kernel")
    edit("policy.toml", '"bf16"', '"f16"  # as it was')
    assert "Resumed" not in swe("--resume run --steps 9").remarks
    swe(f"{HOST} --policy policy.toml --steps 9 --out whole")
    assert_same_bits(last_record("run"), last_record("whole"))


def test_a_changed_scheme_is_refused(stopped, monkeypatch):
    stopped(HOST)
    monkeypatch.setattr(model, "FILTER", 0.002)
    assert_refused("another policy or kernel")


def test_the_records_must_be_those_that_the_checkpoint_followed():
    swe(f"{HOST} --steps 2 --out run")
    shutil.copy("run/fields.nc", "older.nc")
    swe("--resume run --steps 4")
    swe(f"{HOST} --steps 4 --case vortices --output-every 2 --out other")
    Path("run/fields.nc").unlink()
    assert_refused("fields.nc is missing")
    for wrong in ("older.nc", "other/fields.nc"):
        shutil.copy(wrong, "run/fields.nc")
        assert_refused("lacks the records")
    write_state("run/fields.nc", random_state(8, 6))
    assert_refused("not written by a run")


def test_a_record_that_is_done_again_must_come_out_the_same():
    swe(f"{HOST} --steps 4 --out run")
    Path("run/checkpoint.h5").unlink()
    with netCDF4.Dataset("run/fields.nc", "a") as file:
        file["u"][1, 2, 3] *= -1
    with pytest.raises(emu.WaferbenchError, match="Step 4 no longer gives its record"):
        swe("--resume run")


def test_force_starts_again_where_a_resumable_run_cannot_go_on():
    flags = f"{HOST} --init init.nc --steps 4 --resumable --out"
    write_state("init.nc", random_state(8, 6))
    swe(f"{flags} run")
    Path("run/summary.json").unlink()
    write_state("init.nc", random_state(8, 6)[:, ::-1])
    assert_refused("another initial state", f"{flags} run")
    swe(f"{flags} run --force")
    swe(f"{flags} whole")
    assert_same_bits(records("run"), records("whole"))


@pytest.mark.slow
def test_what_changes_no_value_may_change():
    flags = "--nx 8 --ny 6 --cores 2x2 --rounding stochastic"
    swe(f"{flags} --steps 4 --out run")
    swe("--resume run --steps 6 --cores 4x3 --output-every 1 --checkpoint-every 5")
    swe("--resume run --steps 9 --profile --no-reference")
    swe(f"{flags} --steps 9 --out whole")
    assert_same_bits(last_record("run"), last_record("whole"))
