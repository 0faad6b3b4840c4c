"""From a device to `result.h5`, and back."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

import emu
from apps.common import ArrayOptions, Results, open_inputs, uniform
from waferio.array_files import open_array
from waferio.labels import Dimension, Labels
from waferio.result_file import DatasetSpec, ResultWriter

VALUES = uniform((5, 4, 3), seed=1)((slice(None),) * 3)


def device_in(folder, **options):
    return emu.Device.from_options(ArrayOptions(out=Path(folder), **options))


def test_xarray_reads_coordinates_and_units():
    x = Dimension("x", np.array([0.0, 5.0, 10.0]), "km")
    names = Dimension("column", np.array(["a", "ß"], object))
    layouts = {
        "result": DatasetSpec((5, 4, 3), labels=Labels((Dimension("z"), Dimension(), x), "K")),
        "waves": DatasetSpec((3, 3), True, Labels((x, x))),
        "z": DatasetSpec((2,), labels=Labels((names,))),
    }
    writer = ResultWriter(Path("result.h5"), layouts)
    for rows in (slice(0, 2), slice(2, 3)):
        writer["result"][:, :, rows] = VALUES[:, :, rows]
        writer["waves"][rows] = 1j * np.eye(3)[rows]
    writer["z"][:] = [1, 2]
    assert not Path("result.h5").exists()
    writer.commit()
    with xarray.open_dataset("result.h5", engine="netcdf4", auto_complex=True) as file:
        assert file.result.dims == ("z_2", "axis_1", "x")
        assert (file.result.units, file.x.units, file.version) == ("K", "km", 1)
        assert (file.result.sel(x=5.0) == VALUES[:, :, 1]).all()
        assert (file.waves == 1j * np.eye(3)).all()
        assert file.z.sel(column="ß") == 2
    again = open_array(Path("result.h5:result")).labels
    assert [each.coordinates is None for each in again.dimensions] == [True, True, False]


@pytest.mark.parametrize("scale", [1.0, 1e200, 1e-200])
def test_parts_are_joined_and_compared(scale):
    device, host = device_in("run", machine="host", format="e11m10"), emu.Device("host")
    exact = scale * (VALUES + 2j * VALUES)
    with Results(device) as results:
        results.add("result", device.array(exact))
    error = results.error("result", host, host.array(exact))
    device.finish()
    with h5py.File("run/result.h5") as file:
        difference = (file["result"][:] - exact) / scale
    assert 0 < error.relative_l2 < 2**-11
    assert error.max / scale == pytest.approx(np.abs(difference).max())
    norms = np.linalg.norm(difference), np.linalg.norm(exact / scale)
    assert error.relative_l2 == pytest.approx(norms[0] / norms[1])


def test_an_estimate_pays_for_the_transfer_and_writes_nothing():
    seconds = []
    for folder, estimate in (("real", False), ("estimate", True)):
        device = device_in(folder, estimate=estimate, cores="2x2")
        with Results(device) as results:
            results.add("result", device.zeros((8, 8)))
        seconds.append(device.finish().transfer_seconds)
        assert Path(folder, "result.h5").exists() != estimate
    assert seconds[0] == seconds[1] > 0


def test_a_failed_run_leaves_no_result():
    device = device_in("run", machine="host")
    with pytest.raises(emu.NonFiniteError), Results(device) as results:
        results.add("first", device.zeros(4))
        results.add("second", 1 / device.zeros(4))
    assert {path.name for path in Path("run").iterdir()} == {"run.toml", ".waferbench.lock"}


def test_force_does_not_delete_an_input():
    with h5py.File("result.h5", "w") as file:
        file["result"] = VALUES
    with pytest.raises(emu.WaferbenchError, match="would delete"):
        open_inputs([Path("result.h5:/result")], ArrayOptions(out=Path(), force=True))


def test_uniform_values_depend_on_place_seed_and_stream_alone():
    box = slice(2, 5), slice(1, 2), slice(0, 3)
    assert (uniform((5, 4, 3), 1)(box) == VALUES[box]).all()
    assert (uniform((5, 4, 3), 2)(box) != VALUES[box]).all()
    assert (uniform((5, 4, 3), 1, stream=1)(box) != VALUES[box]).all()
    assert uniform((10**5,), 0)((slice(None),)).mean() == pytest.approx(0.5, abs=0.005)
