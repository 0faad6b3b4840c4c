"""Users' files and options, good and bad."""

from pathlib import Path

import numpy as np
import pytest
import xarray

import emu
from apps.stencil import record
from support import assert_same_bits
from support.applications import random_file, saved
from support.stencil import result, stencil

REACT = "--kernel kernels.py:react"


def test_coordinates_and_units_reach_the_result():
    t = xarray.DataArray(np.eye(3), {"y": [1.0, 2, 3], "x": [5.0, 6, 7]}, attrs={"units": "K"})
    t.where(t.x < 7).to_dataset(name="t").to_netcdf("t.nc")
    inputs = "--input t.nc:t --input b=0 --input conductivity=1 --fill 9"
    stencil(f"--machine host {REACT} {inputs} --steps 0 --out run")
    with xarray.open_dataset("run/result.h5", engine="netcdf4") as file:
        assert (file.result.units, file.b.dims, file.b.attrs) == ("K", ("y", "x"), {})
        assert file.result.sel(y=2).values.tolist() == [0, 1, 9]


def test_a_result_can_be_run_on():
    stencil("--machine host --shape 5x6 --steps 2 --out first")
    onward = result("--machine host --input first/result.h5:/result --steps 3")
    assert_same_bits(onward, result("--machine host --shape 5x6 --steps 5"))


def test_the_run_file_repeats_the_run_and_flags_win_by_name(monkeypatch):
    random_file("dt=1.npy", (5, 6))
    flags = f"--machine host {REACT} --input dt=1.npy --parameter conductivity=0.5 --steps 2"
    first = result(f"{flags} --input b=1 --parameter rate=0.2")
    stencil(f"{flags} --input b=3 --parameter rate=0.1 --out run")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert_same_bits(result("--config ../run/run.toml"), saved("../run"))
    assert_same_bits(result("--config ../run/run.toml --input b=1 --parameter rate=0.2"), first)


def test_paths_in_a_config_file_are_relative_to_it():
    Path("case").mkdir()
    t = random_file("case/t.npy", (4,))
    Path("case/own.py").write_text("def scale(t, by): return by * t")
    Path("case/a.toml").write_text('kernel = "own.py"\ninput = "t.npy"\n[parameter]\nby = 2')
    assert_same_bits(result("--config case/a.toml --machine host --steps 3"), 8 * t)


def test_parameters_are_constants_and_prints_stay_off_stdout(capsys):
    t = random_file("t.npy", (7,))
    Path("own.py").write_text(
        "print('loaded')\n"
        "def shift(t, /, by=1, *, flip=False, side='left'):\n"
        "    return (-t if flip else t)[by if side == 'left' else -by]\n"
    )
    flags = "--parameter by=3 --parameter flip=true --parameter side=right"
    shifted = result(f"--machine host --kernel own.py --input t.npy --steps 1 {flags}")
    assert_same_bits(shifted, -np.roll(t, 3))
    assert "loaded" not in capsys.readouterr().out


def test_the_reference_draws_the_same_random_numbers():
    Path("own.py").write_text("import emu\ndef kick(t): return 0.5 * t + emu.uniform()")
    summary = stencil("--machine host --format f32 --kernel own.py --shape 50 --steps 3 --seed 4")
    assert 0 < summary.result["error"]["max"] < 1e-6


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kernel heet5", "Did you mean 'heat5'"),
        ("--kernel wave25 --shape 8x8", "3-D grids, and this one is 2-D"),
        ("--shape 8x0", "--shape"),
        ("--steps -1", "--steps"),
        ("--input absent.npy", "Cannot read absent.npy"),
        ("--input complex.npy", "is complex"),
        ("--input t=", "is empty"),
        ("--input a.npy --input row.npy", "NAME=row.npy"),
        ("--input a.npy --input t=a.npy", "has one already"),
        ("--input a.npy --shape 4x4", "a.npy is 4x5, --shape is 4x4"),
        ("--input a.npy --input alpha=a.npy --kernel heat5", "unstable with alpha = 0.9"),
        ("--input row.npy --shape 4x5", "must cover the grid"),
        ("--input alpha=0.1 --parameter alpha=0.1", "both give alpha"),
        ("--parameter alhpa=0.1", "Did you mean 'alpha'"),
        ("--parameter 0.1", "has no name"),
        ("--parameter alpha=0,1", "finite number"),
        ("--parameter alpha=nan", "finite number"),
        ("--parameter alpha=0.26", "from 0 to 0.25"),
        ("--kernel wave25 --parameter courant=0.46", "from 0 to 0.4528"),
        ("--parameter t=1", "t is a field"),
        ("--boundary reflct", "Did you mean 'reflect'"),
        ("--boundary odd,odd,odd", "3 entries, for a grid of 2 axes"),
        ("--boundary odd --boundary even", "with commas"),
        ("--boundary u=odd", "Unknown array 'u'"),
        ("--kernel absent.py:f", "Cannot read absent.py"),
        ("--kernel ~no-such-user/own.py", "Cannot read ~no-such-user"),
        ("--shape 2000000000x2000000000x2000000000", "points in all"),
        ("--kernel kernels.py", "defines react, far"),
        ("--kernel kernels.py:raect", "Did you mean 'react'"),
        (REACT, "needs a grid"),
        (f"{REACT} --input a.npy", "needs b"),
        (f"{REACT} --shape 8", "kernels.py:5.*2 offsets"),
    ],
)
def test_bad_options_are_refused_before_a_folder_is_made(flags, message):
    np.save("a.npy", np.full((4, 5), 0.9))
    np.save("row.npy", np.ones(5))
    np.save("complex.npy", np.ones(5, complex))
    with pytest.raises(emu.WaferbenchError, match=message):
        stencil(f"--machine host --out run {flags}")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(t)\n    return t", "own.py:1: SyntaxError"),
        ("import absent_module", "own.py:1: ModuleNotFoundError"),
        ("def f(t):\n    return t * rate", "own.py:2: NameError"),
        ("def f(t):\n    return t[1:]", "own.py:2: in kernel f: an index is a fixed offset"),
        ("def f(t):\n    t + 1", "nothing is returned"),
        ("def f(t): return t, t", "returns 2 values, but takes 1"),
        ("def f(t): return {'t': t}", "f returns a value of type dict"),
        ("def f(t, v=0): return t, v", "v is a field"),
        ("def f(*t): return t", "must name its arguments"),
        ("raise SystemExit", "__main__"),
        ("f = 1", "defines no function"),
    ],
)
def test_faults_in_a_kernel_file_are_located(code, message):
    Path("own.py").write_text(code)
    with pytest.raises(emu.WaferbenchError, match=message):
        stencil("--machine host --kernel own.py:f --shape 8")


def test_an_overflow_names_the_users_line_and_leaves_no_result():
    Path("own.py").write_text("def grow(t):\n    return 10 * t")
    with pytest.raises(emu.NonFiniteError, match=r"step 4(?s:.*)own.py:2(?s:.*)wider format"):
        stencil("--kernel own.py --input t=1 --shape 4 --format f16 --cores 1x1 --out run")
    assert not Path("run/result.h5").exists()


def test_force_spares_an_input():
    stencil("--machine host --shape 4 --out run")
    with pytest.raises(emu.WaferbenchError, match="would delete"):
        stencil("--machine host --input t=run/result.h5:result --out run --force")
    assert saved("run").shape == (4,)


def test_a_recording_refuses_the_devices_options():
    with pytest.raises(emu.WaferbenchError, match="for the device"):
        record(emu.Device("host"), format="f16")
