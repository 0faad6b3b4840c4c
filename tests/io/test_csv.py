"""Tables as people save them."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from waferio.array_files import open_array
from waferio.errors import WaferbenchError
from waferio.samples import open_samples

TABLE = [[1.5, -2.0], [1200.25, 4.0]]


def opened(text, name="", fill=None):
    Path("a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_array(Path(f"a.csv{name}"), fill)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("1.5,-2\n1200.25,4", ""),
        ("\ufeffa,b\r\n1.5,-2\r\n1200.25,4\r\n", "ab"),
        ("a;b\n1,5;-2\n1.200,25;4\n", "ab"),
        ("sep=;\na;b;\n1,5;\N{MINUS SIGN}2;\n;;\n1 200,25;4;\n", "ab"),
        ("a\tb\n1,5\t-2\n1200,25\t4\n", "ab"),
        ("# saved by NumPy\n  1.5e0   -2\n \n1.20025D3 4\n", ""),
        ("1,5 -2\n1200,25 4\n", ""),
        ('Run 7, again\n\na, b\n1.5, -2\n\n"1,200.25", 4\n', "ab"),
        ("Results,,\nsite,a,b\n,m,s\nNew York,1.5,-2\nOslo 2,1200.25,4\n", "ab"),
        ("site\ta\tb\nSite 1\t1.5\t-2\nSite 2\t1200.25\t4\n", "ab"),
        ("2024-01-15 10:00,1.5,-2\n2024-01-16 10:00,1200.25,4\n", ""),
        ("15.01.2024;1,5;-2\n16.01.2024;1200,25;4\n", ""),
        ("date,a,b\n20240115,1.5,-2\n20240116,1200.25,4\n", "ab"),
        (",a,b\n0,1.5,-2\n1,1200.25,4\n", "ab"),
        (",0,1\n0,1.5,-2\n1,1200.25,4\n", "01"),
        ('"a" "b"\n"1" 1.5 -2\n"2" 1200.25 4\n', "ab"),
    ],
)
def test_spellings_of_one_table(text, columns):
    file = opened(text)
    assert (file.read(()).tolist(), file.labels.columns) == (TABLE, tuple(columns))


@pytest.mark.parametrize(
    ("text", "name"),
    [("1,2,3", ""), ("1\n2\n3\n", ""), ("Run 7\nx\n1\n2\n3", ""), ("a,b\n0,1\n0,2\n0,3", ":b")],
)
def test_a_row_or_a_column_has_one_axis(text, name):
    assert opened(text, name).read(()).tolist() == [1, 2, 3]


def test_whole_numbers_are_not_taken_for_a_header_or_decimals():
    assert opened("0,1\n2,3\n").read(()).tolist() == [[0, 1], [2, 3]]


def test_gaps_are_filled_on_request():
    assert opened("a,b\n,1\n2,NA\n", fill=9).read(()).tolist() == [[9, 1], [2, 9]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3,\n", "line 3, column 'b'.*--fill"),
        ("1,x,3\n4,5,6\n", "line 1: '1,x,3' may be a header or data"),
        ("x\n#DIV/0!\n1\n", "line 2, column 'x'"),
        ("about 1.5\n2.5\n3.5\n", "line 1: the row has 2"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1: the row has 2"),
        ("1.234;2.345\n3.456;4\n", "thousands separator"),
        ("1,234\t2\n3\t4\n", "thousands separator"),
        ("1,5;2.5\n3;4\n", "'2.5' is not a number such as 1,5"),
        ("x\n1,5\n2,25\n", "one number or two"),
        ("1,5\n2,05\n", "one number or two"),
        ("0,1\n0.5,0.25\n", "header or data"),
        ("site,2020,2021\nOslo,1,2\n", "header or data"),
        ("a,1,2\nb,3,4\nTotal,4,6\n", "total"),
        ("a,b\n", "no rows of numbers"),
        ("1,2".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubts_are_refused(text, message):
    with pytest.raises(WaferbenchError, match=message):
        opened(text)


def table(text, **options):
    Path("a.csv").write_text(text)
    samples = open_samples("a.csv", **options)
    return samples.read((slice(None), slice(None))).tolist(), samples.names, " ".join(samples.notes)


@pytest.mark.parametrize(
    ("text", "names", "left_out"),
    [
        ("tube,a,b\n#1,1.5,-2\nB,1200.25,4\n", "ab", "column 'tube'"),
        ("#1,1.5,-2\n#2,1200.25,4\n", "", "column 0"),
        ("a,b\n1.5,-2\n#1,2\n1200.25,4\n", "ab", "line 3: comments"),
        ("1.5 -2;\n1200.25 4;\n", "", ""),
        ("a,b\n1.5,-2 # checked, twice\n1200.25,4\n", "ab", ""),
        ("# a,b\n1.5,-2\n1200.25,4\n", "ab", ""),
        ("a,65+\n1.5,-2\n1200.25,4\n", ("a", "65+"), ""),
        (
            "LOG,x,7,y,z\nTIMESTAMP,a,b\nTS,C,%\n,Avg,\n1:00,1.5,-2\n2:00,1200.25,4\n",
            "ab",
            "1, 3, 4",
        ),
    ],
)
def test_rows_and_names_that_a_plain_reader_loses(text, names, left_out):
    values, found, notes = table(text)
    assert (values, found) == (TABLE, tuple(names)) and left_out in notes


def test_a_row_of_units_may_hold_a_number():
    assert table("t,v,n\ns,m/s,1\n1,2,3\n")[:2] == ([[1, 2, 3]], ("t", "v", "n"))


@pytest.mark.parametrize("width", [3, 15])
def test_a_first_row_that_happens_to_rise_is_data(width):
    values = np.random.default_rng(0).integers(0, 99, (60, width))
    values[0] = 5 * np.arange(1, width + 1)
    assert table("\n".join(",".join(map(str, row)) for row in values))[0] == values.tolist()


@pytest.mark.parametrize("text", ["0\n1.5\n2.5\n", "0,1\n1.5,2.5\n", "1,2,3\n.5,.1,.2\n"])
def test_the_user_settles_a_doubtful_header(text):
    rows = [list(map(float, line.split(","))) for line in text.split()]
    with pytest.raises(WaferbenchError, match="--header yes or --header no"):
        table(text)
    assert (table(text, header="no")[0], table(text, header="yes")[0]) == (rows, rows[1:])


@pytest.mark.parametrize("odd", ["1041|B 77", "12%|15%", "$3.50|$4", "|"])
def test_the_user_leaves_out_a_column_that_is_no_numbers(odd):
    text = "odd,a,b\n{},1.5,-2\n{},1200.25,4\n".format(*odd.split("|"))
    with pytest.raises(WaferbenchError, match="--skip-columns"):
        table(text, drop_missing=True)
    for choice in ({"skip_columns": "ODD"}, {"columns": "a,b"}, {"columns": "1:"}):
        values, names, notes = table(text, **choice)
        assert (values, names) == (TABLE, ("a", "b")) and "column 'odd'" in notes


def test_a_column_that_is_left_out_by_default_may_be_asked_for():
    assert table("date,x\n20240115,1\n", columns=["x", "date"])[0] == [[1, 20240115]]


@given(st.integers(0, 40), st.integers(1, 40), st.integers(1, 9), st.sampled_from(["", ".gz"]))
def test_any_rows_of_a_table_of_many_blocks(start, count, step, suffix):
    values, rows = np.arange(160.0).reshape(80, 2), slice(start, start + count, step)
    np.savetxt(f"a.csv{suffix}", values, delimiter=",")
    with mock.patch("waferio.readers.text_blocks.BLOCK_BYTES", 200):
        assert open_array(f"a.csv{suffix}").read((rows,)).tolist() == values[rows].tolist()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a,room,b\n1.5,Hall 1 #x,-2\n1200.25,Hall 2 #y,4\n", "column 'room'"),
        ("1.5\t#ff0000\t-2\n1200.25\t#aa00ff\t4\n", "column 1"),
        ("1.5 -2 ! first\n1200.25 4\n", "line 1: just the comment"),
        ("a;b\n1,5;-2\n1200,25;4,0 # last; checked\n", "line 3: just the comment"),
        ("a,b\n1.5,-2\n,\n1200.25,4\n", "line 3: no values"),
        (",,a,b\n1,1,1.5,-2\n1,2,1200.25,4\n", "columns 0 (from 0), 1 (from 0): an index"),
        ("[2024-01-15],1.5,-2\n[2024-01-16],1200.25,4\n", "column 0"),
    ],
)
def test_no_number_is_lost_and_the_rest_is_named(text, said):
    values, _, notes = table(text)
    assert values == TABLE
    assert said in notes


def test_a_blank_line_in_a_single_column_is_named():
    assert table("a\n1\n\n3\n") == ([[1], [3]], ("a",), "Left out line 3: no values.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 % first\n3 4\n5 6\n", "line 1: the row has 4 cells"),
        ("a b\n***** *****\n1.5 2.5\n3.5 4.5\n", r"line 2, column 'a': '\*+' is not a number"),
        ("1+2i,3\n2-1i,5\n", r"'1\+2i' is not a number"),
        ("1 2 3; 4 5 6; 7 8 9\n", "'3;' is not a number"),
        ("2019,2020,2021\n1.5,2.5,3\n4,5,6.5\n", "header or data"),
    ],
)
def test_odd_numbers_are_not_taken_for_titles_labels_or_data(text, message):
    with pytest.raises(WaferbenchError, match=message):
        opened(text)


@pytest.mark.parametrize(
    ("name", "values"), [("T [K]", [1, 4]), ("theta[1]", [2, 5]), ("theta[1][1:]", [5])]
)
def test_brackets_may_belong_to_a_name(name, values):
    assert opened("T [K],theta[1]\n1,2\n4,5\n", f":{name}").read().tolist() == values
