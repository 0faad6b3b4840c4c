"""Each format is read by its own conventions, or refused by its name. Nothing falls through."""

import bz2
import gzip
import lzma
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

from waferio.array_files import open_array
from waferio.errors import WaferbenchError
from waferio.samples import open_samples

MATRIX = np.array([[2, 0, 0, 1.5], [0, -3, 0, 0], [1, 0, 4, 0]])
SPARSE = scipy.sparse.csc_array(MATRIX)


def save_matlab_73(path, values):
    """As MathWorks lay it out: by columns, after a user block of 512 bytes."""
    with h5py.File(path, "w", userblock_size=512) as file:
        if scipy.sparse.issparse(values):
            item = file.create_group("A")
            item.update({"data": values.data, "ir": values.indices, "jc": values.indptr})
            item.attrs["MATLAB_sparse"] = np.uint64(values.shape[0])
        elif np.iscomplexobj(values):
            parts = np.rec.fromarrays([values.real.T, values.imag.T], names="real,imag")
            item = file.create_dataset("A", data=parts)
        else:
            item = file.create_dataset("A", data=values.T)
        item.attrs["MATLAB_class"] = np.bytes_("double")
        file.create_dataset("title", data=np.array([[72], [105]], "u2"))
        file["title"].attrs["MATLAB_class"] = np.bytes_("char")
    with Path(path).open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def save_with_user_block(path):
    with h5py.File(path, "w", userblock_size=2048) as file:
        file["A"] = MATRIX


def compressed(module, save):
    def saver(path):
        save(path[: path.rindex(".")])
        Path(path).write_bytes(module.compress(Path(path[: path.rindex(".")]).read_bytes()))

    return saver


def save_text(path):
    np.savetxt(path, MATRIX)


SAVERS = {
    "a.npz": lambda path: np.savez(path, A=MATRIX),
    "deflated.npz": lambda path: np.savez_compressed(path, MATRIX, title=np.array("Hi")),
    "sparse.npz": lambda path: scipy.sparse.save_npz(path, SPARSE),
    "a.mtx": lambda path: scipy.io.mmwrite(path, SPARSE),
    "dense.mtx": lambda path: scipy.io.mmwrite(path, MATRIX),
    "a.mtx.gz": compressed(gzip, lambda path: scipy.io.mmwrite(path, SPARSE)),
    "v4.mat": lambda path: scipy.io.savemat(path, {"A": MATRIX}, format="4"),
    "v7.mat": lambda path: scipy.io.savemat(path, {"A": MATRIX, "t": "Hi"}, do_compression=True),
    "sparse.mat": lambda path: scipy.io.savemat(path, {"A": SPARSE}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"Problem": {"A": SPARSE, "name": "x"}}),
    "v73.mat": lambda path: save_matlab_73(path, MATRIX),
    "sparse73.mat": lambda path: save_matlab_73(path, SPARSE),
    "ascii.mat": save_text,
    "block.h5": save_with_user_block,
    "a.parquet": lambda path: pd.DataFrame(MATRIX, [7, 5, 6], list("abcd")).to_parquet(
        path, row_group_size=2
    ),
    "a.zarr": lambda path: zarr.save_array(path, MATRIX),
    "v2.zarr": lambda path: xr.Dataset({"A": (("y", "x"), MATRIX)}, {"y": [1, 2, 3]}).to_zarr(
        path, zarr_format=2
    ),
    "v3.zarr": lambda path: xr.Dataset({"A": (("y", "x"), MATRIX)}, {"y": [1, 2, 3]}).to_zarr(
        path, consolidated=False
    ),
    "a.txt.gz": compressed(gzip, save_text),
    "a.txt.bz2": compressed(bz2, save_text),
    "a.txt.xz": compressed(lzma, save_text),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_matrix(name):
    SAVERS[name](name)
    array, table = (pickle.loads(pickle.dumps(read(name))) for read in (open_array, open_samples))
    box = slice(1, 3), slice(1, 4)
    assert array.read().tolist() == MATRIX.tolist()
    assert array.read(box).tolist() == table.read(box).tolist() == MATRIX[box].tolist()
    assert open_array(f"{name}[::-2, 1:]").read().tolist() == MATRIX[::-2, 1:].tolist()
    assert open_array(name, columns=[3, 0]).read().tolist() == MATRIX[:, [3, 0]].tolist()


@pytest.mark.parametrize("name", ["a.npz", "a.mtx", "v7.mat", "v73.mat", "a.parquet", "a.txt.gz"])
def test_the_signature_counts_and_not_the_suffix(name):
    SAVERS[name](name)
    assert open_array(Path(name).rename("data.txt")).read().tolist() == MATRIX.tolist()


@pytest.mark.parametrize("name", [x for x in SAVERS if "zarr" not in x and x != "ascii.mat"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_file_that_is_cut_short_is_refused(name, share):
    SAVERS[name](name)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(WaferbenchError, match=name):
        open_array(name).read()


def test_symmetric_and_complex_matrices():
    Path("a.mtx").write_text("%%MatrixMarket matrix coordinate complex hermitian\n2 2 1\n2 1 3 4\n")
    assert open_array("a.mtx").read().tolist() == [[0, 3 - 4j], [3 + 4j, 0]]
    values = np.array([[1 + 2j, 3, 4j]])
    scipy.io.savemat("v7.mat", {"Z": values})
    save_matlab_73("v73.mat", values)
    assert open_array("v7.mat").read().tolist() == open_array("v73.mat").read().tolist()
    assert open_array("v73.mat").read().tolist() == values.tolist()


@pytest.mark.parametrize(
    "kind, body, complaint",
    [
        ("coordinate real general", "2 2 1\n1 2 1x", "line 3 is no entry"),
        ("coordinate real general", "2 2 2\n1 1 2\n1 2 1,5\n", "line 4 is no entry"),
        ("coordinate real general", "2 2 1\n1 2 1 7\n", "line 3 is no entry"),
        ("coordinate integer general", "2 2 1\n1 2 1.5\n", "line 3 is no entry"),
        ("coordinate real general", "2 2 1\n1 3 1\n", "damaged.*out of bounds"),
        ("array real symmetric", "2 2\n1\n2\n", "2 of 3 entries"),
    ],
)
def test_a_damaged_matrix_market_file_is_refused(kind, body, complaint):
    Path("a.mtx").write_text(f"%%MatrixMarket matrix {kind}\n{body}")
    with pytest.raises(WaferbenchError, match=complaint):
        open_array("a.mtx")


def test_matrix_market_from_fortran():
    Path("a.mtx").write_bytes(b"%%MatrixMarket matrix array real general\r\n2 1\r\n 1D-3\r\n +2.")
    assert open_array("a.mtx").read().tolist() == [[1e-3], [2]]


def test_a_large_sparse_matrix_is_never_dense():
    scipy.io.mmwrite("a.mtx", scipy.sparse.eye_array(10**6, format="coo").tocsr()[:, ::-1][:5])
    assert open_array("a.mtx").read((slice(0, 2), slice(-2, None))).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("name, is_complex", [("complex", True), ("comp", False), ("r", False)])
def test_only_a_dimension_called_complex_makes_numbers_complex(name, is_complex):
    xr.Dataset({"v": (("n", name), MATRIX[:, :2])}).to_netcdf("a.nc")
    wanted = MATRIX[:, 0] + 1j * MATRIX[:, 1] if is_complex else MATRIX[:, :2]
    assert open_array("a.nc").read().tolist() == wanted.tolist()


def test_a_file_that_the_script_holds_open():
    with h5py.File("a.h5", "w") as file:
        file["A"] = MATRIX
        assert open_array("a.h5").read().tolist() == MATRIX.tolist()
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createVariable("v", "f8", [file.createDimension("n", 4)])[:] = MATRIX[0]
        file.sync()
        assert open_array("a.nc").read().tolist() == MATRIX[0].tolist()


def archive():
    with zipfile.ZipFile("made.zip", "w") as file:
        file.writestr("sheet.xml", "1,2")
    return Path("made.zip").read_bytes()


@pytest.mark.parametrize(
    "name, content, named",
    [
        ("era5", b"GRIB\0\0\0\x02" + bytes(50), "GRIB.*cdo"),
        ("a.xlsx", archive, "Excel.*CSV"),
        ("a.zip", archive, "zip archive.*Unpack"),
        ("a.txt", b"[[1, 2],\n[3, 4]]", "JSON.*numpy.save"),
        ("a.asc", b"ncols 2\nnrows 1\nNODATA_value -9\n1 -9\n", "ESRI.*gdal"),
        ("a.txt", b"c a ring\np edge 2 1\ne 1 2\n", "DIMACS.*apps.qubo"),
        ("a.txt", b"1 1:0.5 3:2.5\n", "LIBSVM"),
        ("a.dat", pickle.dumps([1.0]), "pickle"),
        ("a.csv", "1,2".encode("utf-16"), "UTF-16.*UTF-8"),
        ("a.raw", MATRIX.tobytes(), "no known format.*netCDF.*fromfile"),
        ("a.nc.gz", gzip.compress(b"CDF\x01" + bytes(50)), "netCDF, compressed"),
        ("a.mtx", b"3 3 1\n1 1 2\n", "does not start as Matrix Market"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_refused_by_name(name, content, named):
    Path(name).write_bytes(content() if callable(content) else content)
    with pytest.raises(WaferbenchError, match=named):
        open_array(name)


def test_bfloat16_is_named():
    np.save("a.npy", np.zeros(3, "V2"))
    with pytest.raises(WaferbenchError, match=r"bfloat16.*astype"):
        open_array("a.npy")


def test_a_missing_library_is_named(monkeypatch):
    SAVERS["a.zarr"]("a.zarr")
    monkeypatch.delitem(sys.modules, "waferio.readers.zarr_groups", raising=False)
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(WaferbenchError, match="pip install zarr"):
        open_array("a.zarr")


def test_a_run_that_reads_no_file_loads_no_reader():
    code = "import sys, apps.fft.run, apps.xtx.run, apps.swe.run; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "apps.fft" in loaded and not {"pandas", "pyarrow", "xarray", "zarr"} & set(
        loaded.split()
    )


@given(st.data())
def test_an_index_selects_as_numpy_does(data):
    values = np.arange(2 * 3 * 4 * 5.0).reshape(2, 3, 4, 5)
    xr.Dataset({"z": (tuple("tzyx"), values)}, {"x": np.arange(5) * 10}).to_netcdf("a.nc")
    parts = [data.draw(st.integers(-n, n - 1) | st.slices(n)) for n in values.shape[1:]]
    spelt = (
        ":".join("" if x is None else str(x) for x in (p.start, p.stop, p.step)).removesuffix(":")
        if isinstance(p, slice)
        else str(p)
        for p in parts
    )
    spec, wanted = f"a.nc:z[1, {', '.join(spelt)}]", values[(1, *parts)]
    if not (wanted.ndim and wanted.size):
        with pytest.raises(WaferbenchError, match="shape"):
            open_array(spec)
        return
    file = open_array(spec)
    assert file.read().tolist() == wanted.tolist()
    if isinstance(parts[-1], slice):
        assert (file.labels.dimensions[-1].coordinates == (np.arange(5) * 10)[parts[-1]]).all()


def test_several_variables_are_the_columns_of_a_table():
    columns = {"a": ("obs", [1.0, 2, 4]), "b": ("obs", [3, 1, 7]), "grid": (("y", "x"), MATRIX)}
    xr.Dataset(columns, {"obs": [10, 20, 30]}).to_netcdf("a.nc")
    xr.Dataset(columns).drop_vars("grid").to_netcdf("plain.nc")
    everything = slice(None), slice(None)
    assert open_samples("plain.nc").read(everything).tolist() == [[1, 3], [2, 1], [4, 7]]
    for table in (open_samples("a.nc", columns="b,obs"), open_samples("a.nc:b,obs")):
        assert table.read(everything).tolist() == [[3, 10], [1, 20], [7, 30]]
        assert table.names == ("b", "obs") and "'a', 'grid'" in table.notes[0]
    with pytest.raises(WaferbenchError, match=r"holds a, b, grid.*--columns"):
        open_samples("a.nc")
    with pytest.raises(WaferbenchError, match="along one dimension"):
        open_samples("a.nc", columns="a,grid")


def test_parquet_leaves_out_text_and_marks_nulls():
    frame = pd.DataFrame({"site": ["a", "b"], "n": pd.array([1, None], "Int64"), "x": [0.5, 2]})
    frame.to_parquet("a.parquet")
    table = open_samples("a.parquet", drop_missing=True)
    assert (table.names, table.shape) == (("n", "x"), (1, 2)) and "'site'" in table.notes[0]
    assert open_array("a.parquet:x").read().tolist() == [0.5, 2]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("array real general\n0 0\n", "may not be empty"),
        ("array real symmetric\n3 2\n1\n2\n3\n4\n", "general or square"),
        ("coordinate real symmetric\n2 2 2\n2 1 5\n1 2 5\n", "gives a pair twice"),
    ],
)
def test_a_matrix_market_file_that_contradicts_its_banner_is_refused(text, complaint):
    Path("a.mtx").write_text(f"%%MatrixMarket matrix {text}")
    with pytest.raises(WaferbenchError, match=complaint):
        open_array("a.mtx")


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_fields_may_have_names_beyond_latin_1(name, save):
    save(name, np.array([(1, 2), (3, 4)], [("λ", "f8"), ("θ", "f8")]))
    assert open_array(f"{name}:θ").read().tolist() == [2, 4]


def test_a_scalar_is_not_called_damaged():
    np.save("a.npy", 3.0)
    with pytest.raises(WaferbenchError, match=r"has shape \(\)"):
        open_array("a.npy")


def test_bzip2_of_any_level():
    Path("a.csv.bz2").write_bytes(bz2.compress(b"1,2\n3,4\n", 1))
    assert open_array("a.csv.bz2").read().tolist() == [[1, 2], [3, 4]]


def test_a_virtual_dataset_needs_its_sources():
    Path("data").mkdir()
    with h5py.File("data/part.h5", "w") as part, h5py.File("data/all.h5", "w") as whole:
        part["x"], layout = [1.0, 2.0], h5py.VirtualLayout((2,), "f8")
        layout[:] = h5py.VirtualSource("part.h5", "x", (2,))
        whole.create_virtual_dataset("x", layout)
    assert open_array("data/all.h5").read().tolist() == [1, 2]
    Path("data/part.h5").unlink()
    with pytest.raises(WaferbenchError, match=r"part\.h5, which is missing"):
        open_array("data/all.h5").read()


def test_oddly_typed_attributes():
    with h5py.File("a.h5", "w") as file:
        file["marked[0]"] = np.array([1, 2])
        file["marked[0]"].attrs.update({"_FillValue": 2 + 0j, "MATLAB_class": [1, 2]})
        file["channels"] = np.array([1, 2])
        file["channels"].attrs["scale_factor"] = [0.5, 4]
    assert open_array("a.h5:marked[0]", fill=9).read().tolist() == [1, 9]
    with pytest.raises(WaferbenchError, match="scale_factor is"):
        open_array("a.h5:channels")


def test_a_table_of_variables_names_all_that_it_leaves_out():
    columns = {"u": [1.0, 2], "v": [3.0, 5], "day": pd.date_range("2024", periods=2)}
    frame = pd.DataFrame(columns | {"site": ["a", "b"], "depth": [7, 8]})
    frame.to_xarray().set_coords("depth").to_netcdf("a.nc")
    samples = open_samples("a.nc")
    assert samples.names == ("u", "v")
    assert "variables 'day', 'site', 'depth'" in samples.notes[0]


def test_a_folder_of_parquet_files_is_named():
    pd.DataFrame({"u": [1, 2], "year": [3, 4]}).to_parquet("a.parquet", partition_cols=["year"])
    with pytest.raises(WaferbenchError, match="folder of Parquet files"):
        open_array("a.parquet")
