"""Tall tables, read a block at a time. Blocks are tiny here, so that every file has many."""

import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from waferio.array_files import open_array
from waferio.errors import WaferbenchError
from waferio.readers import text_blocks
from waferio.readers.text_blocks import COMMENT, Parser, cut
from waferio.samples import open_samples

VALUES = np.random.default_rng(0).standard_normal((90, 5))
TABLE = [[1.5, -2.0], [1200.25, 4.0]]


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("waferio.samples.BLOCK_POINTS", 40)
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 256)
    monkeypatch.setattr("waferio.readers.text.HEAD_BYTES", 256)


def save_netcdf(path, values, format="NETCDF4", attributes=(), **options):
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.createDimension("time", len(values))
        file.createDimension("site", values.shape[1])
        file.createVariable("time", "f8", ("time",))[:] = np.arange(len(values))
        file.createVariable("x", values.dtype, ("time", "site"), **options)[:] = values
        file["x"].setncatts({"units": "K", **dict(attributes)})


def save_hdf5(path, values, attributes=(), **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=values, **options).attrs.update(attributes)


SAVERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values)),
    "swapped.npy": lambda path, values: np.save(path, values.astype(values.dtype.newbyteorder())),
    "a.h5": save_hdf5,
    "deflated.h5": lambda path, values: save_hdf5(path, values, chunks=(13, 2), compression=1),
    "a.nc": save_netcdf,
    "deflated.nc": lambda path, values: save_netcdf(path, values, zlib=True, chunksizes=(3, 2)),
    "classic.nc": lambda path, values: save_netcdf(path, values, "NETCDF3_CLASSIC"),
    "a.csv": lambda path, values: np.savetxt(path, values, delimiter=","),
}


def opened(spec, **options):
    return pickle.loads(pickle.dumps(open_samples(spec, **options)))


def from_text(text, name="", **options):
    Path("a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return opened(f"a.csv{name}", **options)


def whole(table):
    return table.read((slice(0, table.shape[0]), slice(0, table.shape[1])))


def assert_holds(table, values):
    assert table.shape == values.shape
    rows = len(values)
    for start, stop in [(0, rows), (3, 4), (5, 30), (rows - 9, rows), (7, 9), (7, 9), (4, 4)]:
        for columns in (slice(0, 5), slice(1, 3)):
            box = slice(start, stop), columns
            found = table.read(box)
            np.testing.assert_array_equal(found, values[box])
            assert found.flags.c_contiguous and found.dtype in (np.float32, np.float64)
            found[:] = 0  # It is the caller's own.


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("check", [True, False])
def test_any_box_is_read(name, check):
    SAVERS[name](name, VALUES)
    table = opened(name, check=check)
    assert (table.origin, table.names, table.dropped, table.notes) == (name, (), 0, ())
    assert_holds(table, VALUES)


@pytest.mark.parametrize("name", SAVERS)
def test_missing_values_are_refused_dropped_or_filled(name):
    values = VALUES.copy()
    values[20:45, 3], values[89, :2] = np.nan, -np.inf
    SAVERS[name](name, values)
    places = {".csv": "line 21, column 3", ".nc": "time index 20, site index 3"}
    place = places.get(Path(name).suffix, r"index \[20, 3\]")
    with pytest.raises(WaferbenchError, match=f"{place}.*--drop-missing.*--fill"):
        opened(name)
    with pytest.raises(WaferbenchError, match=place):
        whole(opened(name, check=False))
    table = opened(name, drop_missing=True, check=False)
    rows = ", ".join(map(str, range(20, 40)))
    note = f"Left out rows {rows} and 6 more: missing values, in 26 of 90 rows, counted from 0."
    assert (table.dropped, table.notes) == (26, (note,))
    assert_holds(table, values[np.isfinite(values).all(axis=1)])
    table = opened(name, fill=7)
    assert table.notes == ("Filled 27 missing values with 7.",)
    assert_holds(table, np.where(np.isfinite(values), values, 7))


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("share", [0, 0.05, 0.5, 0.98])
def test_a_file_that_is_cut_short_is_refused(name, share):
    SAVERS[name](name, VALUES)
    content = Path(name).read_bytes()
    Path(name).write_bytes(content[: int(share * len(content)) - 30 * (share == 0.5)])
    with pytest.raises(WaferbenchError, match=name):
        opened(name, check=False)


@pytest.mark.parametrize("name", ["a.npy", "a.h5", "a.csv"])
def test_a_file_that_shrinks_later_is_refused(name):
    SAVERS[name](name, VALUES)
    table = opened(name)
    SAVERS[name](name, VALUES[:50])
    with pytest.raises(WaferbenchError, match=name):
        whole(table)


@pytest.mark.parametrize(
    ("stored", "read"), [("f4", "f4"), ("i2", "f4"), ("i4", "f8"), ("?", "f4")]
)
def test_values_get_the_narrowest_type_that_holds_them(stored, read):
    np.save("a.npy", np.array([0, 1, 1], stored))
    values = whole(opened("a.npy"))
    assert (values.dtype, values.tolist()) == (read, [[0], [1], [1]])


def test_a_fill_is_not_rounded():
    np.save("a.npy", np.array([1, np.nan], "f4"))
    assert whole(opened("a.npy", fill=0.1)).tolist() == [[1], [0.1]]


@pytest.mark.parametrize("order", "CF")
def test_a_few_columns_of_a_large_matrix(order):
    values = np.arange(1100.0 * 1200).reshape(1100, 1200).copy(order)
    np.save("a.npy", values)
    for box in [(slice(2, 9), slice(5, 8)), (slice(1, 1100), slice(1, 1200))]:
        assert (opened("a.npy").read(box) == values[box]).all()


def test_a_band_of_chunks_that_is_too_large_is_read_in_parts(monkeypatch):
    monkeypatch.setattr("waferio.samples._MAX_BAND_BYTES", 1000)
    save_hdf5("a.h5", VALUES, chunks=(90, 1), compression=1)
    assert_holds(opened("a.h5"), VALUES)


@pytest.mark.parametrize(("name", "save"), [("a.nc", save_netcdf), ("a.h5", save_hdf5)])
def test_packed_values_are_unpacked_as_arrays_are(name, save):
    packed = np.arange(450, dtype="i2").reshape(90, 5)
    packing = {"scale_factor": np.float32(0.1), "add_offset": np.float32(270), "missing_value": 52}
    save(name, packed, attributes=packing)
    expected = open_array(name, fill=0).read()
    assert expected[1, 0] == pytest.approx(270.5)
    assert_holds(opened(name, fill=0), expected)
    assert_holds(opened(name, drop_missing=True), np.delete(expected, 10, axis=0))


def test_coordinates_follow_the_rows_that_are_kept():
    save_netcdf("a.nc", np.ma.masked_where(VALUES > 2, VALUES))
    labels = opened("a.nc:x", drop_missing=True).labels
    time, site = labels.dimensions
    assert (labels.units, time.name, site.name) == ("K", "time", "site")
    assert time.coordinates.tolist() == np.flatnonzero(VALUES.max(axis=1) <= 2).tolist()


@pytest.mark.parametrize("kind", [str, "S1", "f4"])
def test_netcdf_coordinates_name_the_columns(kind):
    save_netcdf("a.nc", VALUES[:, :2])
    names = np.array(["0.1", "20.25"])
    with netCDF4.Dataset("a.nc", "a") as file:
        file.createDimension("letter", 5)
        site = file.createVariable("site", kind, ("site", "letter")[: 1 + (kind == "S1")])
        site[:] = (
            names.astype("S5").view("S1").reshape(2, 5) if kind == "S1" else names.astype(kind)
        )
    assert opened("a.nc").names == ("0.1", "20.25")


def test_an_hdf5_scale_names_the_columns():
    with h5py.File("a.h5", "w") as file:
        file["x"], file["site"] = VALUES[:, :2], ["Oslo", "Tromsø"]
        file["x"].dims[1].attach_scale(file["site"])
    table = opened("a.h5")
    assert table.names == tuple(table.labels.dimension(1).coordinates) == ("Oslo", "Tromsø")


@pytest.mark.parametrize("name", ["a.npy", "a.h5"])
def test_records_are_rows(name):
    records = np.array(
        [(1.5, b"x", -2), (1200.25, b"y", 4)], [("a", "f4"), ("s", "S1"), ("b", "i8")]
    )
    SAVERS[name](name, records)
    table = opened(name)
    assert (whole(table).tolist(), table.names) == (TABLE, ("a", "b"))
    assert table.read((slice(1, 2), slice(1, 2))).item() == 4
    assert "'s'" in table.notes[0]


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (np.zeros((2, 2, 2)), {}, "one or two axes"),
        (np.zeros((0, 3)), {}, r"shape \(0, 3\)"),
        (np.zeros(2, complex), {}, "complex"),
        (np.array(["a"]), {}, "not numbers"),
        (np.zeros((1, 2**18 + 1), bool), {}, "262,144 columns"),
        (np.array([[1, np.nan]]), {"drop_missing": True}, "leaves nothing"),
        (VALUES, {"drop_missing": True, "fill": 0}, "one of them"),
        (VALUES, {"fill": np.nan}, "finite"),
    ],
)
def test_other_requests_are_refused(values, options, message):
    np.save("a.npy", values)
    with pytest.raises(WaferbenchError, match=message):
        opened("a.npy", **options)


@pytest.mark.parametrize("shape", [(10**9, 100), (10**14, 100)])
def test_absurd_sizes_are_refused(shape):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("a", shape, "f8", chunks=(8, 8))
    with Path("a.npy").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    for name in ("a.h5", "a.npy"):
        with pytest.raises(WaferbenchError, match=name):
            opened(name)


@pytest.mark.parametrize(
    ("head", "rows", "note"),
    [
        ("\ufeffa,b\r\n", "1.5,-2\r\n1200.25,4\r\n", ""),
        ("a,b\r", "1.5,-2\r1200.25,4\r", ""),
        ("sep=;\na;b;\n", "1,5;\N{MINUS SIGN}2;\n;;\n1.200,25;4;\n", ""),
        ("a\tb\n", "1,5\t-2\n\n1200,25\t4\n", ""),
        ("# a comment\n" * 50 + "a b\n", "  1.5e0   -2\n# 1 2\n1.20025D3 4\n", ""),
        ("Run 7, again\n\na,b\n", '"1,5",-2\n"1200,25",4\n', ""),
        (
            "Results,,\nsite,a,b\n,m,s\n",
            "mean,1.5,-2\nOslo 2,1200.25,4\n",
            "'site': text, such as 'mean'",
        ),
        ("a,b,text\r\n", '1.5,-2,"x,\r\n1,2,""y"""\r\n1200.25,4,z\r\n', "'text': text"),
        ("a,b,size\n", '1.5,-2,12"\n1200.25,4,large\n', "'size': text"),
        (
            "day;a;b\n",
            "15.01.2024;1,5;-2\n16.01.2024;1200,25;4\n",
            "'day': text, such as '15.01.2024'",
        ),
        (",a,b\n", "0,1.5,-2\n1,1200.25,4\n", "0 (from 0): an index with no heading"),
    ],
)
@pytest.mark.parametrize("repeats", [1, 100])
def test_spellings_of_one_table(head, rows, note, repeats):
    table = from_text(head + rows * repeats)
    assert (whole(table).tolist(), table.names) == (TABLE * repeats, ("a", "b"))
    on_columns = [line for line in table.notes if line.startswith("Left out column")]
    assert len(on_columns) == bool(note) and note in "".join(on_columns)


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        ("1,2,3", "", [[1, 2, 3]]),
        ("x\n1\n\n2", "", [[1], [2]]),
        ("a,b\nNA,1\n0,2\n", ":b", [[1], [2]]),
        ("0,1,2\n3,4,5\n6,7,8\n", "", [[0, 1, 2], [3, 4, 5], [6, 7, 8]]),
    ],
)
def test_small_tables(text, name, values):
    assert whole(from_text(text, name)).tolist() == values


@pytest.mark.parametrize(
    ("names", "values"),
    [
        (range(5), VALUES),
        (range(400, 450, 10), (100 * VALUES).round()),
        (np.geomspace(900, 400, 15).round(1), VALUES.reshape(-1, 15)),
    ],
)
def test_numbers_may_name_the_columns(names, values, monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr("waferio.readers.text.HEAD_BYTES", 1 << 16)
    names = tuple(map(str, names))
    table = from_text(
        "\n".join(",".join(f"{x}".removesuffix(".0") for x in row) for row in (names, *values))
    )
    assert [float(name) for name in table.names] == list(map(float, names))
    assert (whole(table) == values).all()
    assert table.notes[0].startswith("Line 1 names the columns")


def test_a_counter_with_a_heading_is_data_and_is_noted():
    table = from_text("id,x\n1,0.5\n2,0.25\n3,1\n")
    assert (table.shape, table.notes) == (
        (3, 2),
        ("Column 'id' counts the rows, but is read as data. --skip-columns leaves it out.",),
    )


@pytest.mark.parametrize(
    ("early", "late", "values"),
    [
        ("1.234;2", "0,5;2", [1234, 0.5]),
        ("1.234;2", "0.5;2", [1.234, 0.5]),
        ("1\t2", "0,5\t2", [1, 0.5]),
    ],
)
def test_a_decimal_mark_may_show_late(early, late, values):
    assert whole(from_text(f"{early}\n" * 200 + late))[[0, -1], 0].tolist() == values


def test_a_column_may_start_late():
    table = from_text("a,remark\n" + "1,\n" * 200 + "2,wet\n")
    assert (table.shape, table.notes) == (
        (201, 1),
        ("Left out column 'remark': text, such as 'wet'.",),
    )
    assert whole(from_text("1,\n" * 200 + "2,3\n", drop_missing=True)).tolist() == [[2, 3]]


def test_an_empty_column_is_noted():
    assert from_text("1,,2,\n3,,4,\n").notes == ("Left out column 1 (from 0): no values.",)


def test_wide_rows(monkeypatch):
    monkeypatch.setattr(text_blocks, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr("waferio.readers.text.HEAD_BYTES", 1 << 16)
    values = np.random.default_rng(1).standard_normal((3, 10_000))
    np.savetxt("a.csv", values, delimiter=",")
    assert (whole(opened("a.csv")) == values).all()


@pytest.mark.parametrize(
    ("late", "message"),
    [
        (b"x,1,\n", "line 202, column 'b'.*--drop-missing"),
        (b"x,1,abc\n", "line 202, column 'b': 'abc'"),
        (b"x,1,2,3\n", "line 202: the row has 4"),
        (b"x,1", "line 202: the row has 2"),
        (b"Total,1,2\n", "line 202.*total"),
        (b'x,"1,5",2\n', "'1,5' is not a number"),
        (b'x,1,"2\nx,1,2\n', "line 202: a quote is not closed"),
        (b"\xe9,1,2\n", "UTF-8"),
        (b"1" * 5000, "line 202 is over"),
    ],
    ids=range(9),
)
def test_late_faults_are_refused_with_their_line(late, message, monkeypatch):
    monkeypatch.setattr(text_blocks, "MAX_LINE_BYTES", 4096)
    with pytest.raises(WaferbenchError, match=message):
        from_text(b"site,a,b\r\n" + b"x,1.5,2\r\n" * 200 + late)


def test_a_doubtful_header_is_refused():
    with pytest.raises(WaferbenchError, match="header or data"):
        from_text("400,410,430\n0.5,0.25,0.1\n0.1,0.2,0.7\n")


GAPS = st.sampled_from(["", "NA", "n/a", "NaN", "-", ".", "-inf", "1e999"])
PLAIN = st.floats().map(repr) | st.from_regex(r"-?[0-9]{1,25}\.[0-9]{0,25}", fullmatch=True) | GAPS


@given(
    st.lists(st.tuples(PLAIN, PLAIN), min_size=1, max_size=4),
    st.sampled_from([",.", ";,", "\t.", "|,"]),
)
def test_both_parsers_give_the_same_values(rows, spelling):
    delimiter, mark = spelling
    lines = (
        delimiter.join([a.replace(".", mark) if a != "." else a, "x", b and "2"]) for a, b in rows
    )
    path = Path("a.csv")
    path.write_text(f"\n{delimiter * 2}\n".join(lines))
    parser = Parser(path, delimiter, COMMENT, 3, columns=(0, 2), mark=mark)
    for block in cut(path, 256):
        np.testing.assert_array_equal(
            parser.by_pyarrow(*block), parser.cell_by_cell(*block), strict=True
        )


STREAM = """
import sys
from pathlib import Path
from waferio.samples import open_samples

for name in sys.argv[1:]:
    table = open_samples(name)
    for start in range(0, table.shape[0], 2000):
        table.read((slice(start, start + 2000), slice(0, 64)))
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.parametrize(
    ("name", "least"), [("a.npy", 33_000), ("a.nc", 33_000), ("a.csv", 33_000)]
)
def test_memory_stays_flat_as_rows_grow(name, least):
    names = [f"few_{name}", f"many_{name}"]
    for each, rows in zip(names, (least, 5 * least), strict=True):
        if name == "a.csv":
            Path(each).write_text(("1," * 63 + "1\n") * rows)
        else:
            SAVERS[name](each, np.ones((rows, 64)))
    run = subprocess.run([sys.executable, "-c", STREAM, *names], capture_output=True, check=True)
    few, many = map(int, run.stdout.split())
    assert many - few < least  # In KiB, and so half of what the values grow by.


def test_a_header_may_lack_a_heading():
    Path("x.csv").write_text("a,,c\n1,2,3\n2,5,1\n")
    assert open_samples("x.csv").names == ("a", "", "c")
