"""Users' binary files: what is read from them, and how bad ones are refused."""

import pickle
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest

import emu
from waferio.array_files import open_array
from waferio.errors import WaferbenchError

VALUES = np.arange(24.0).reshape(2, 3, 4) - 20


def save_netcdf(path, values, format="NETCDF4", **attributes):
    with netCDF4.Dataset(path, "w", format=format, auto_complex=True) as file:
        names = ("time", "z", "y", "x")[-values.ndim :]
        for name, extent in zip(names, values.shape, strict=True):
            file.createDimension(name, extent)
        file.createVariable("x", "f8", ("x",))[:] = 10 * np.arange(values.shape[-1])
        file["x"].units = "km"
        file.createVariable("t", values.dtype, names)[:] = values
        file["t"].setncatts({"units": "K", **attributes})


def save_hdf5(path, values, **attributes):
    with h5py.File(path, "w") as file:
        file["group/t"] = values
        file["group/t"].attrs.update(attributes)


SAVERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values)),
    "a.h5": save_hdf5,
    "a.nc": save_netcdf,
    "classic.nc": lambda path, values: save_netcdf(path, values, "NETCDF3_CLASSIC"),
}


def opened(name, fill=None):
    return pickle.loads(pickle.dumps(open_array(Path(name), fill)))


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("values", [VALUES, VALUES.astype("i2"), VALUES * (1 + 1j)], ids="dic")
def test_a_box_is_read(name, values):
    SAVERS[name](name, values)
    file, box = opened(name), (slice(1, 2), slice(0, 3), slice(2, 4))
    assert (file.shape, file.is_complex) == (values.shape, np.iscomplexobj(values))
    assert file.read(box).dtype == np.result_type(values, np.float64)
    assert (file.read(box) == values[box]).all()
    assert file.largest() == np.abs(values).max()


@pytest.mark.parametrize("name", SAVERS)
def test_missing_values_need_a_fill(name):
    SAVERS[name](name, np.where(VALUES == 2, np.inf, VALUES))
    with pytest.raises(
        WaferbenchError, match=r"index (\[1, 2, 2\]|1, y index 2, x index 2).*--fill"
    ):
        opened(name).read((slice(1, 2), slice(1, 3), slice(1, 4)))
    assert opened(name, 7).read(())[1, 2, 2] == 7


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.98])
def test_a_file_that_is_cut_short_is_refused(name, share):
    SAVERS[name](name, VALUES)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(WaferbenchError, match=name):
        opened(name).largest()


@pytest.mark.parametrize(("name", "save"), [("a.nc", save_netcdf), ("a.h5", save_hdf5)])
def test_packed_values_are_unpacked(name, save):
    save(name, np.array([2, -99, 6], "i2"), scale_factor=0.5, add_offset=270.0, missing_value=-99)
    assert opened(name, 0).read(()).tolist() == [271, 0, 273]


def test_points_that_were_never_written_are_missing():
    save_netcdf("a.nc", np.ma.masked_equal([1.0, 2.0], 2))
    assert opened("a.nc", 9).read().tolist() == [1, 9]


def test_labels_follow_the_axes_that_are_kept():
    save_netcdf("a.nc", VALUES[None])
    file = opened("a.nc:t")
    assert (file.name, file.shape, file.labels.units) == ("t", VALUES.shape, "K")
    z, _, x = file.labels.dimensions
    assert (z.name, z.coordinates, x.units, x.coordinates[1]) == ("z", None, "km", 10)


def test_a_script_reads_a_mask_onto_a_device():
    save_netcdf("a.nc", (VALUES % 3 == 0).astype("i1"))
    file, device = open_array("a.nc:t"), emu.Device("host")
    mask = device.read(file.read, file.shape, format="bool")
    assert (mask.gather() == (VALUES % 3 == 0)).all()


def test_one_of_several_arrays_is_named():
    with h5py.File("12:30.h5", "w") as file:
        file["first"], file["more/second"] = VALUES, -VALUES
    assert (opened("12:30.h5:/more/second").read(()) == -VALUES).all()
    with pytest.raises(WaferbenchError, match="first, more/second"):
        opened("12:30.h5")
    with pytest.raises(WaferbenchError, match="Did you mean 'first'"):
        opened("12:30.h5:frist")


def test_slabs_are_bounded_even_where_rows_are_long():
    values = np.arange(2 * 1_500_000, dtype="i4").reshape(1, 2, -1)
    np.save("a.npy", values)
    slabs = list(opened("a.npy").slabs())
    assert max(slab.size for slab in slabs) <= 2**20
    assert (np.concatenate([slab.ravel() for slab in slabs]) == values.ravel()).all()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (np.array([1, None]), "Python objects"),
        (np.array(["a"]), "not numbers"),
        (np.zeros((0, 3)), r"shape \(0, 3\)"),
        (np.float64(1), r"shape \(\)"),
        (np.zeros((2, 2, 2, 2)), "at most 3 axes"),
    ],
)
def test_other_arrays_are_refused(values, message):
    np.save("a.npy", values)
    with pytest.raises(WaferbenchError, match=message):
        opened("a.npy")


def test_absurd_sizes_are_refused():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", (10**6,) * 3, "f8", chunks=(1, 1, 8))
    with Path("a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**10,) * 3}
        np.lib.format.write_array_header_1_0(file, header)
    for name in ("a.h5", "a.npy", ".", "absent.npy"):
        with pytest.raises(WaferbenchError, match=name):
            opened(name)
