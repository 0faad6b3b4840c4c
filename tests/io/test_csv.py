"""Tables as people save them."""

from pathlib import Path

import pytest

from waferio import csv_cells
from waferio.array_files import open_array
from waferio.errors import WaferbenchError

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
        ("a,b\n1,2\n3,\n", "line 3, column 2.*--fill"),
        ("1,x,3\n4,5,6\n", "line 1, column 2: 'x'"),
        ("x\n#DIV/0!\n1\n", "line 2, column 1"),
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


def test_the_size_is_limited(monkeypatch):
    monkeypatch.setattr(csv_cells, "MAX_BYTES", 4)
    with pytest.raises(WaferbenchError, match="the limit for CSV"):
        opened("1,2,3\n")
