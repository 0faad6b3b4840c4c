"""Applications join their inputs by dimensions and coordinates, and say what they read."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import emu
from emu.machines.catalogue import load_machine
from support.applications import application, saved

VALUES = np.arange(9.0).reshape(3, 3)
GRID = {"y": [0.1, 0.2, 0.3], "x": [10, 20, 30]}
FIELD = xr.DataArray(VALUES, GRID, ("y", "x"))


def result_of(app, flags):
    summary = application(app, f"{flags} --machine host --out run --force")
    return saved("run").tolist(), summary


def times(other):
    xr.ones_like(FIELD).to_netcdf("t.nc")
    other.to_netcdf("k.nc")
    Path("k.py").write_text("def times(t, k):\n    return t * k\n")
    return result_of("stencil", "--kernel k.py:times --steps 1 --input k=k.nc --input t=t.nc")


@pytest.mark.parametrize(
    "other",
    [
        FIELD.T,
        FIELD[::-1],
        FIELD[[2, 0, 1], ::-1].T,
        FIELD.T.drop_vars(["x", "y"]),
        FIELD[::-1].T.rename(x="lon", y="lat"),
        FIELD[::-1].assign_coords(y=np.float32([0.3, 0.2, 0.1])),
        FIELD[:, ::-1].rename(x="x_u").assign_coords(x_u=[25, 15, 5]),
    ],
    ids=range(7),
)
def test_a_stencil_aligns_its_inputs(other):
    values, summary = times(other)
    assert values == VALUES.tolist() and "Reordered to match t.nc" in summary.remarks["Read"]


@pytest.mark.parametrize("axis", ["x", "y"])
def test_a_coefficient_broadcasts_along_its_own_dimension(axis):
    line = FIELD.sum(axis)
    assert times(line)[0] == (xr.ones_like(FIELD) * line).to_numpy().tolist()


def test_inputs_on_other_points_are_refused():
    with pytest.raises(emu.WaferbenchError, match=r"x of k.nc \(11 to 31\) is not x of t.nc"):
        times(FIELD.assign_coords(x=[11, 21, 31]))


@pytest.mark.parametrize(
    ("units", "other_units", "same_points"),
    [
        ("m", "kilometres", [0.03, 0.02, 0.01]),
        ("days since 2020-01-01", "hours since 2020-01-11", [480, 240, 0]),
    ],
)
def test_coordinates_are_compared_in_the_same_units(units, other_units, same_points):
    def with_x(field, name, points, units):
        field.assign_coords(x=("x", points, {"units": units})).to_netcdf(name)

    Path("k.py").write_text("def times(t, k):\n    return t * k\n")
    flags = "--kernel k.py:times --steps 1 --input t=t.nc --input k=k.nc"
    with_x(xr.ones_like(FIELD), "t.nc", GRID["x"], units)
    with_x(FIELD[:, ::-1], "k.nc", same_points, other_units)
    assert result_of("stencil", flags)[0] == VALUES.tolist()
    with_x(FIELD, "k.nc", GRID["x"], other_units)
    with pytest.raises(emu.WaferbenchError, match=f"10 to 30 {other_units}. is not x of t.nc"):
        result_of("stencil", flags)


def test_a_product_sums_along_matching_points():
    right = xr.DataArray(VALUES + 1, {"x": GRID["x"]}, ("x", "mode"))
    FIELD.to_netcdf("a.nc")
    for stored in (right, right[::-1], right[::-1].T):
        stored.to_netcdf("b.nc")
        assert result_of("gemm", "--a a.nc --b b.nc")[0] == (VALUES @ (VALUES + 1)).tolist()
    assert result_of("gemm", "--a a.nc --b a.nc")[0] == (VALUES @ VALUES).tolist()
    FIELD.sum("x").to_netcdf("b.nc")
    with pytest.raises(emu.WaferbenchError, match="share y, but the product sums along x"):
        result_of("gemm", "--a a.nc --b b.nc")


def test_a_choice_of_columns_is_for_the_files_that_have_them():
    Path("a.csv").write_text("A title\n\nid,u,v\n7,1,2\n# lost\n9,3,4\n")
    Path("b.csv").write_text("1\n1\n")
    values, summary = result_of("gemm", "--a a.csv --b b.csv --skip-columns id")
    assert values == [3, 7]
    first, second = summary.result["read"]
    assert (first["shape"], second["shape"], second["notes"]) == ((2, 2), (2,), ())
    assert first["notes"] == (
        "Left out line 1: titles or units.",
        "Left out column 'id': not chosen.",
        "Left out line 5: comments.",
    )
    with pytest.raises(emu.WaferbenchError, match="Did you mean 'id'"):
        result_of("gemm", "--a a.csv --b b.csv --skip-columns idd")


def test_a_run_file_repeats_the_selection():
    Path("a.csv").write_text("0,1,2\n1.5,2.5,9\n")
    values, _ = result_of("fft", "--input a.csv --header yes --columns 0:2")
    assert values == result_of("fft", f"--config {Path('run/run.toml').rename('run/a.toml')}")[0]
    assert values == [4, -1]


def test_an_initial_state_far_from_the_origin_in_f32():
    x = np.float32(5.2e6 + 33.3 * np.arange(8))
    grid = {name: (name, x, {"units": "m"}) for name in "yx"}
    fields = {name: (("y", "x"), np.full((8, 8), 5.0 * (name == "p"))) for name in "uvp"}
    xr.Dataset(fields, grid).to_netcdf("init.nc")
    summary = application("swe", "--init init.nc --dt 0.1 --steps 1 --machine host")
    assert summary.result["dx"] == pytest.approx(33.3, abs=0.1)


def test_a_machine_file_may_give_a_bare_value():
    Path("m.toml").write_text('name = "mine"\nbased_on = "wse3"\n[parameters]\nhop_cycles = 2\n')
    hop = load_machine("m.toml").parameters.hop_cycles
    usual = load_machine("wse3").parameters.hop_cycles
    assert (hop.value, hop.unit, hop.status) == (2, usual.unit, "assumed")
