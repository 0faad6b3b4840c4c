"""Predictions against times that were measured on real machines."""

import json
import statistics
from pathlib import Path

import pytest

import emu
from apps.validation import compare
from emu.machines.catalogue import load_machine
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
    for row in rows:
        checks = load_machine(row["machine"]).checks.values()
        claimed = 0.13 if row["program"] == "automatic" else max(check.worst for check in checks)
        assert abs(row["error"]) <= claimed + 0.001, row
    assert statistics.median(abs(row["error"]) for row in rows) < 0.06
    tuned = [row["error"] for row in rows if row["benchmark"] in ("gemm-cannon", "gemm-summa")]
    assert len(tuned) == 5 and max(map(abs, tuned)) < 0.1
    in_both = [row["engines"] for row in rows if len(row["engines"]) == 2]
    assert len(in_both) >= 4
    for each in in_both:
        assert each["fast"] == pytest.approx(each["cycle"], rel=0.05)


def test_a_row_is_the_applications_own_run_whatever_was_measured():
    rows = compare(table(f"{HEADER}{GEMV},1,cycles\n{GEMV},1e9,cycles\n{GEMV},1,us\n"))
    run = application("gemm", "--machine wse3 --cores 12x12 --shape 96x96 --format f16 --group 3")
    assert [row.engines["fast"] for row in rows] == [run.cycles, run.cycles, run.seconds / 1e-6]


@pytest.mark.parametrize(
    ("row", "tolerance"),
    [  # With their credits in published.csv.
        ("wse2,star-2d,tile=2x2;radius=1,141,cycles", 0.1),
        ("wse2,star-2d,tile=4x5;radius=3,693,cycles", 0.1),
        ("wse3,star-2d,tile=25x25;radius=1,2852,cycles", 0.15),
        ("wse2,star-2d-point,radius=1,16,cycles", 0.25),
        ("wse3,one-core,kernel=sigmoid;n=512,113757,cycles", 0.05),
        ("wse3,summa-library,cores=360x360;shape=2160x2160x2160;format=f16,642894.5,cycles", 0.1),
        ("wormhole,tile-op,op=log;tiles=128;format=bf16,92309,cycles", 0.05),
        ("grayskull,tile-op,op=multiply;tiles=128;format=bfp8,11489,cycles", 0.05),
        ("grayskull,softmax,cores=1x1;n=1024;format=bf16,2.67,ms", 0.1),
    ],
)
def test_measured_programs_take_their_measured_times(row, tolerance):
    (found,) = compare(table(HEADER + row))
    assert abs(found.error) < tolerance and found.automatic


def test_a_row_has_the_measured_program_and_a_users():
    text = f"{HEADER}wse3,one-core,kernel=relu;n=512,1,cycles\nwse2,ising,lattices=1,1,Gpoint/s"
    output = launch("-m", "emu", "validate", table(text), "--json", "--plot", "plot.png").stdout
    loop, missing = json.loads(output)["rows"]
    assert loop["program"] == "hand" and loop["predicted"] > 10 * loop["automatic"] > 0
    assert missing["predicted"] is None and "not published" in missing["note"]
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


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
        ("groq,one-core,kernel=sum;n=4,1,cycles", "a wafer's program"),
        ("wse3,spmv,cores=2x2;n=2;nonzeros=100,1,cycles", "no room"),
        ("wse3,spmv,cores=100000x100000;n=1000;nonzeros=1000,1,cycles", "No wafer has"),
        ("wse2,star-2d,tile=2x2;radius=1;cores=9x9,1,cycles", "its own cores"),
        ("nonsense,ising,x=1,1,cycles", "nonsense"),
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
