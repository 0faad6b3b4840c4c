"""Predictions against times that were measured on real wafers."""

import json
from pathlib import Path

import pytest

import emu
from apps.validation import compare
from support import ROOT
from support.applications import application
from support.engines import compare as compare_engines
from support.processes import launch

HEADER = "machine,benchmark,parameters,value,unit\n"
GEMV = "wse3,gemv-allreduce,cores=12x12;shape=96x96;format=f16;group=3"


def table(text):
    Path("table.csv").write_text(text)
    return Path("table.csv")


@pytest.mark.slow
def test_the_published_figures_are_predicted():
    rows = json.loads(launch("-m", "emu", "validate", "--json").stdout)["rows"]
    cs3, cs2 = ([abs(r["error"]) for r in rows if r["machine"] == m] for m in ("wse3", "wse2"))
    assert (len(cs3), len(cs2)) == (11, 2)
    assert max(cs3) <= 0.10 and max(cs2) <= 0.15  # As the machine files claim.
    page = (ROOT / "docs" / "validation.md").read_text()
    assert [row for row in rows if f"| {row['predicted']:,} |" not in page] == []
    in_both = [row["engines"] for row in rows if row["engine"] == "cycle"]
    assert len(in_both) >= 4
    for each in in_both:
        assert each["fast"] == pytest.approx(each["cycle"], rel=0.05)


def test_a_row_is_the_applications_own_run_whatever_was_measured():
    rows = compare(table(f"{HEADER}{GEMV},1,cycles\n{GEMV},1e9,cycles\n{GEMV},1,us\n"))
    run = application("gemm", "--machine wse3 --cores 12x12 --shape 96x96 --format f16 --group 3")
    assert [row.engines["fast"] for row in rows] == [run.cycles, run.cycles, run.seconds / 1e-6]


def test_a_spreadsheets_table_reads_the_same():
    clean = compare(table(f"{HEADER}{GEMV},250.5,cycles\n"))
    machine, benchmark, parameters = GEMV.upper().split(",")
    saved = f'Runs;;\r\n\r\n{HEADER.title().replace(",", ";")}{machine};{benchmark};"{parameters}"'
    (messy,) = compare(table(f"{saved};250,5;Cycles\r\n;;;;\r\n"))
    assert (messy.predicted, messy.measured) == (clean[0].predicted, 250.5)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("wse3,gem-summa,shape=4x4x4,1,cycles", "line 2.*gemm-summa"),
        ("wse3,fft,cores=2x2,1,cycles", "needs a shape="),
        ("wse3,fft,shape=4;hop=2,1,cycles", "hop_cycles"),
        ("wse3,fft,shape=4,0,cycles", "positive number"),
        ("wse3,fft,shape=4,1,hours", "unit"),
        ("wse3,gemm-cannon,shape=4x4,1,cycles", "Give MxKxN"),
        ("wse3,chain-reduce,words=4,1,cycles", "cores="),
        ("host,fft,shape=4,1,s", "no timing"),
    ],
)
def test_a_bad_row_is_explained(row, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        compare(table(HEADER + row))


@pytest.mark.parametrize("algorithm", ["summa", "cannon"])
def test_the_timers_sample_of_a_large_grid_takes_as_long_as_the_whole(algorithm):
    def record(device):
        a = device.random((100, 100))
        return [device.matmul(a, a, algorithm=algorithm)]

    compare_engines(record, machine="wse3", cores=(50, 50), format="f16")
