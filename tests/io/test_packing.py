"""Packed and missing values are right whatever the types of their attributes."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

import emu
from apps import xtx
from waferio.array_files import open_array
from waferio.errors import WaferbenchError

GAP = -12345.0
f32 = np.float32
PACKED = {"scale_factor": f32(0.5), "add_offset": f32(280)}
CASES = {
    "f64 mark on f32": ("f4", [1, 1e20, 2], {"missing_value": 1e20}, [1, GAP, 2]),
    "f32 mark on f64": ("f8", [1, 1e20, 2], {"missing_value": f32(1e20)}, [1, GAP, 2]),
    "several marks": ("i2", [1, -8, -9], {"missing_value": [-8, -9]}, [1, GAP, GAP]),
    "mark as text": ("f4", [1, -999.9], {"missing_value": "-999.9f"}, [1, GAP]),
    "mark as a word": ("f4", [1, 2], {"missing_value": "none"}, [1, 2]),
    "mark beyond the type": ("i2", [0, 1, -1], {"missing_value": [1e20, 65535]}, [0, 1, -1]),
    "mark with a fraction": ("i2", [0, -9], {"missing_value": -9.5}, [0, -9]),
    "unpacked mark": ("i2", [2, -2560], {**PACKED, "missing_value": f32(-1000)}, [281, GAP]),
    "f32 scale on int32": ("i4", [123456789], {"scale_factor": f32(1)}, [123456789]),
    "f32 scale on f64": ("f8", [0.1], {"scale_factor": f32(2), "add_offset": f32(0)}, [0.2]),
    "integer scale": ("i2", [30000], {"scale_factor": np.int16(10)}, [300000]),
    "scale as text": ("i2", [3], {"scale_factor": "0.5"}, [1.5]),
    "packed range": ("i2", [2, 9], {**PACKED, "valid_range": np.int16([0, 5])}, [281, GAP]),
    "unpacked range": ("i2", [-20, 900], {**PACKED, "valid_range": f32([150, 400])}, [270, GAP]),
    "f64 bound on f32": ("f4", [0.1, 0.2], {"valid_max": 0.1}, [f32(0.1), GAP]),
    "unsigned": ("i1", [-2, -1], {"_Unsigned": "true", "missing_value": np.int8(-1)}, [254, GAP]),
    "wide unsigned mark": ("i1", [-2, -1], {"_Unsigned": "true", "missing_value": 255}, [254, GAP]),
    "signed": ("u1", [254, 1], {"_Unsigned": "false"}, [-2, 1]),
    "still signed": ("i1", [-2, 1], {"_Unsigned": "false"}, [-2, 1]),
}


def save(path, dtype, values, attributes):
    if path.endswith(".h5"):
        with h5py.File(path, "w") as file:
            file.create_dataset("v", data=np.array(values, dtype)).attrs.update(attributes)
        return
    with netCDF4.Dataset(path, "w") as file:
        variable = file.createVariable("v", dtype, [file.createDimension("n", len(values))])
        variable[:] = np.array(values, dtype)
        variable.setncatts(attributes)


@pytest.mark.parametrize("name", ["a.nc", "a.h5"])
@pytest.mark.parametrize("case", CASES)
def test_values_are_unpacked_and_marked(case, name):
    *stored, wanted = CASES[case]
    save(name, *stored)
    assert open_array(name, GAP).read().tolist() == wanted


OPENERS = {
    "netCDF4": lambda: netCDF4.Dataset("a.nc")["v"],
    "h5py": lambda: h5py.File("a.h5")["v"],
    "raw xarray": lambda: xr.load_dataset("a.nc", mask_and_scale=False)["v"],
}


@pytest.mark.parametrize("library", OPENERS)
@pytest.mark.parametrize("case", CASES)
def test_a_variable_from_python_is_unpacked_too(case, library):
    *stored, wanted = CASES[case]
    save("a.h5" if library == "h5py" else "a.nc", *stored)
    device, variable = emu.Device("host"), OPENERS[library]()
    if GAP in wanted:
        with pytest.raises(WaferbenchError, match="missing"):
            device.array(variable)
    else:
        assert device.array(variable).gather().tolist() == wanted


@pytest.mark.parametrize("case", ["f64 mark on f32", "packed range", "unpacked range"])
def test_what_xarray_has_let_through_is_refused(case):
    save("a.nc", *CASES[case][:-1])
    variable = xr.load_dataset("a.nc")["v"]
    with pytest.raises(WaferbenchError, match="missing"):
        xtx.covariance(emu.Device("host"), variable)
    assert emu.Device("host").array(variable[:1]).item() == CASES[case][-1][0]


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("encoding", [{"dtype": "i2", "scale_factor": 0.5}, {}])
def test_zarr_keeps_xarrays_packing(version, encoding):
    values = xr.Dataset({"v": ("n", [0.0, np.nan, 1.5])})
    packing = {"v": {"_FillValue": -99, **encoding}}
    values.to_zarr("a.zarr", zarr_format=version, encoding=packing, consolidated=False)
    assert open_array("a.zarr", GAP).read().tolist() == [0, GAP, 1.5]


def test_a_refusal_names_the_attribute_that_rules_a_value_out():
    save("a.nc", *CASES["packed range"][:-1])
    with pytest.raises(WaferbenchError, match=r"n index 1.*valid_range"):
        open_array("a.nc").read()
