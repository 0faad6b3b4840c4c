"""Flags, option files and initial states, as users really write them."""

from pathlib import Path

import numpy as np
import pytest
import xarray

import emu
from apps.swe.options import parse
from emu.machines.catalogue import machine_path
from support import assert_same_bits
from support.swe import final_state, random_state, swe

STATE = random_state(7, 5).round(2)


def dataset():
    coordinates = {
        axis: (axis, np.arange(extent) * 2e5, {"units": "m"})
        for axis, extent in (("y", 5), ("x", 7))
    }
    fields = {name: (("y", "x"), values) for name, values in zip("uvp", STATE, strict=True)}
    return xarray.Dataset(fields, coordinates)


def in_kilometres(data):
    return data.assign_coords({a: (a, data[a].values / 1000, {"units": "km"}) for a in "yx"})


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.transpose("x", "y"),
        lambda data: data.rename(u="U", v="V", p="P"),
        lambda data: data.isel(y=slice(None, None, -1)),
        lambda data: xarray.concat([2 * data, data], "time"),
        lambda data: data.expand_dims("level"),
        in_kilometres,
        lambda data: data.rename(x="easting", y="northing").transpose("easting", "northing"),
        lambda data: data.swap_dims(x="i", y="j").transpose("i", "j"),
        lambda data: xarray.concat([2 * data, data], "valid_time"),
    ],
)
def test_layouts_of_one_state_give_one_result(change):
    dataset().to_netcdf("clean.nc")
    change(dataset()).to_netcdf("other.nc", format="NETCDF3_CLASSIC")
    clean, other = (
        final_state(f"--machine host --steps 3 --init {name}.nc") for name in ("clean", "other")
    )
    assert_same_bits(other, clean)


def test_packed_values_are_unpacked():
    packing = {"dtype": "int32", "scale_factor": 0.01, "add_offset": 7.0, "_FillValue": -999}
    dataset().to_netcdf("packed.nc", encoding=dict.fromkeys("p", packing))
    np.testing.assert_allclose(final_state("--machine host --steps 0 --init packed.nc"), STATE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.rename(p="h"), "has no variable 'p'"),
        (lambda data: data.where(data.x != 4e5), "y index 0, x index 2: the value is missing"),
        (lambda data: data.assign(p=data.p - 50000), "must be positive"),
        (lambda data: data.assign(p=data.p.assign_attrs(units="hPa")), "is in 'hPa'"),
        (lambda data: data.assign_coords(x=data.x.values), "x has no units. Give the spacing"),
        (lambda data: data.expand_dims(level=2), "any other must be of length 1"),
    ],
)
def test_a_state_that_cannot_be_used_is_explained(change, message):
    change(dataset()).to_netcdf("state.nc")
    with pytest.raises(emu.WaferbenchError, match=message):
        swe("--init state.nc")
    assert not Path("runs").exists()


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT"])
def test_a_file_that_lacks_its_last_byte_is_refused(format):
    dataset().assign_attrs(history="long " * 99).to_netcdf("state.nc", format=format)
    swe("--init state.nc --steps 0 --out run")
    for path, flags in (("state.nc", "--init state.nc"), ("run/fields.nc", "--resume run")):
        Path(path).write_bytes(Path(path).read_bytes()[:-1])
        with pytest.raises(emu.WaferbenchError, match="is cut short"):
            swe(flags)


def test_coordinates_reach_the_output():
    data = dataset()
    data.assign_coords(x=(data.x + 1e6).assign_attrs(units="metres")).to_netcdf("state.nc")
    swe("--init state.nc --steps 0 --out run")
    with xarray.open_dataset("run/fields.nc") as output:
        assert_same_bits(output.x, data.x + 1e6)


def test_a_machine_file_in_other_units_is_refused():
    Path("mine.toml").write_text(machine_path("wse2").read_text().replace('"Hz"', '"MHz"'))
    with pytest.raises(emu.WaferbenchError, match="clock_hz is in 'MHz'"):
        swe("--machine mine.toml")


def test_flags_win_over_the_config_file():
    text = 'Output-Every = 5\r\nsteps = 9\r\nformat = "F16"\r\ncores = [4, 2]\r\ninit = "a"'
    Path("run.toml").write_text(text, encoding="utf-8-sig")
    options = parse(["--config", "run.toml", "--steps", "7e0", "--case", "vortices"])
    assert (options.output_every, options.steps, options.init) == (5, 7, None)
    assert (options.format, options.cores) == ("f16", "4x2")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--nx 16 --ny 16 --dt 200", "--dt 200 is unstable"),
        ("--stpes 3", "Did you mean '--steps'"),
        ("--steps many", "--steps is 'many'"),
        ("--nx 0", "--nx is '0'"),
        ("--cores 12", "columns x rows"),
        ("--machine wse4", "Unknown machine"),
        ("--config absent.toml", "Cannot read absent.toml"),
        ("--nx 9000 --ny 9000 --cores 100x100", "The largest grid that fits 100x100 cores"),
    ],
)
def test_bad_flags_are_explained(flags, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        swe(flags)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step = 3", "run.toml: step: Unknown key 'step'. Did you mean 'steps'"),
        ("steps: 3", "not valid TOML"),
        ("version = 99", "format version 99"),
    ],
)
def test_bad_config_files_are_explained(text, message):
    Path("run.toml").write_text(text)
    with pytest.raises(emu.WaferbenchError, match=message):
        swe("--config run.toml")
