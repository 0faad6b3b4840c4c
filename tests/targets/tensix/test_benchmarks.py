"""The vendor's benchmarks: bounds that they must keep, and times from real chips."""

import json
import statistics
from pathlib import Path

import pytest

import emu
from apps.validation import compare, errors
from emu.targets.tensix.benchmarks import collectives, product, traffic
from emu.targets.tensix.benchmarks.catalogue import PROBES
from support import outside_data
from support.processes import launch

HEADER = "machine,benchmark,parameters,value,unit\n"


def cycles(benchmark, parameters, machine="wormhole"):
    return PROBES[benchmark](machine, dict(x.split("=") for x in parameters.split(";"))).cycles()


def compared(rows):
    Path("t.csv").write_text(HEADER + "".join(f"{row}\n" for row in rows))
    return compare(Path("t.csv"), probes=PROBES)


def sample(name, step):
    header, *rows = outside_data(f"measurements/{name}.csv").read_text().splitlines(True)
    Path("sample.csv").write_text("".join([header, *rows[::step]]))
    return compare(Path("sample.csv"), probes=PROBES)


@pytest.mark.parametrize(("machine", "cores"), [("wormhole", "8x8"), ("blackhole", "11x10")])
def test_dram_is_read_faster_on_one_network_and_written_faster_on_the_other(machine, cores):
    how = f"cores={cores};memory=dram-interleaved;bytes=4096;transfers=24"
    reads, writes = (
        [cycles("noc", f"{how};pattern={pattern};noc={noc}", machine) for noc in (0, 1)]
        for pattern in ("all_from_all", "all_to_all")
    )
    assert 1.2 * reads[0] < reads[1] and writes[0] > 1.2 * writes[1]


def test_the_networks_change_places_if_the_banks_stand_in_rows():
    """So the routes cause the reversal, and no parameter of a network does."""
    how = "cores=8x8;memory=dram-interleaved;bytes=4096;transfers=24;pattern=all_from_all"
    how += f";bank_columns={'1,2,3,6,7,8,' * 2}".rstrip(",") + ";bank_rows=0,0,0,0,0,0,6,6,6,6,6,6"
    how += ";ethernet_columns=0;ethernet_rows=0"
    assert cycles("noc", f"{how};noc=0") > 1.2 * cycles("noc", f"{how};noc=1")


@pytest.mark.parametrize(
    ("row", "tolerance"),
    [  # From Tenstorrent's tt-low-level-documentation (CC-BY-4.0) and tt-metal's reports.
        ("noc,cores=8x8;pattern=one_to_one;same_axis=1;bytes=64,205,cycles", 0.05),
        ("noc,cores=8x8;pattern=one_to_one;bytes=8192;transfers=64,17193,cycles", 0.05),
        ("noc,cores=8x8;pattern=one_from_one;noc=1;bytes=8192;transfers=64,18738,cycles", 0.05),
        (
            "noc,cores=8x8;pattern=one_to_all;mechanism=multicast;loopback=1;bytes=8192,910,cycles",
            0.05,
        ),
        ("noc,cores=8x8;pattern=row_to_row;bytes=2048;transfers=4,10824,cycles", 0.1),
        ("gemm-multicast,cores=8x8;shape=2048x2048x2048;fidelity=hifi4,326.51,us", 0.15),
        ("all-reduce,chips=8;topology=ring;bytes=131072;links=1,55.75,us", 0.15),
        ("all-to-all,chips=2;topology=line;bytes=1048576;links=1,87.27,us", 0.15),
    ],
)
def test_times_of_a_real_wormhole(row, tolerance):
    assert abs(compared([f"wormhole,{row}"])[0].error) < tolerance


@pytest.mark.parametrize(
    ("module", "limits", "benchmark", "parameters"),
    [
        (traffic, ["_MOST_CHUNKS"], "noc", "cores=4x4;pattern=all_to_all;bytes=4096;transfers=256"),
        (
            product,
            ["_MOST_STEPS", "_MOST_BLOCKS"],
            "gemm-multicast",
            "cores=2x2;shape=2048x16384x1024;placement=dram",
        ),
        (
            collectives,
            ["_MOST_PACKETS"],
            "all-reduce",
            "chips=3;topology=ring;links=1;bytes=5000000",
        ),
        (collectives, ["_MOST_PACKETS"], "all-to-all", "chips=3;links=2;bytes=9000000"),
    ],
    ids=["noc", "product", "all-reduce", "all-to-all"],
)
def test_a_long_run_is_extrapolated_well(monkeypatch, module, limits, benchmark, parameters):
    extrapolated = cycles(benchmark, parameters)
    for limit in limits:
        monkeypatch.setattr(module, limit, 10**9)
    assert extrapolated != cycles(benchmark, parameters) == pytest.approx(extrapolated, rel=0.05)


@pytest.mark.parametrize(("fidelity", "phases"), [("lofi", 1), ("hifi3", 3), ("auto", 4)])
@pytest.mark.parametrize("cores", ["1x1", "3x2"])
def test_a_product_is_slower_than_the_matrix_engines_peak(cores, fidelity, phases):
    how = f"cores={cores};shape=1000x700x900;fidelity={fidelity};placement=dram"
    least = 2 * 1000 * 700 * 900 * phases / 4096 / (1 if cores == "1x1" else 6)
    assert 1.1 * least < cycles("gemm-multicast", how) < 6 * least


def test_a_product_feels_dram_and_the_hosts_dispatch():
    how = "cores=4x4;shape=512x512x512;format=bfp8"
    plain = cycles("gemm-multicast", how)
    assert plain == cycles("gemm-multicast", f"{how};placement=a-c-sram")
    assert plain < cycles("gemm-multicast", f"{how};placement=dram")
    assert cycles("gemm-multicast", f"{how};bank_bytes_per_second=1e8") > 512 * 544 / 1.2
    dispatched = cycles("gemm-multicast", f"{how};host_dispatch=1;dispatch_seconds=1e-5")
    assert dispatched - plain == pytest.approx(10_000)


def test_a_tiny_product_leaves_cores_idle():
    one, many = (cycles("gemm-multicast", f"cores={x};shape=1x1x1") for x in ("1x1", "8x8"))
    assert one == many


@pytest.mark.parametrize(
    ("benchmark", "chips", "topology", "busiest"),  # Tensors through the busiest link.
    [
        ("all-reduce", 2, "line", 1),
        ("all-reduce", 5, "line", 1),
        ("all-reduce", 5, "ring", 4 / 5),
        ("all-reduce", 4, "mesh", 3 / 4),
        ("all-reduce", 4, "hypercube", 3 / 4),
        ("all-to-all", 4, "line", 1),
        ("all-to-all", 5, "ring", 3 / 5),
        ("all-to-all", 6, "flattened-butterfly", 1 / 2),
    ],
)
def test_slow_links_bound_a_collective(benchmark, chips, topology, busiest):
    size = chips * 24 * 6144
    how = f"chips={chips};topology={topology};bytes={size};links=1;link_gb_per_s=0.1"
    least = busiest * size / 0.1
    assert least < cycles(benchmark, how) < 1.8 * least


@pytest.mark.parametrize("benchmark", ["all-reduce", "all-to-all"])
@pytest.mark.parametrize(
    "parameters",
    ["chips=2;format=bfp4;packet=64", "chips=3;format=f32;links=3", "chips=6;dead_links=0-1"],
)
def test_a_collective_of_one_byte_takes_two_crossings(benchmark, parameters):
    assert cycles(benchmark, f"{parameters};bytes=1") > 2 * 711


def test_a_sample_of_the_vendors_traffic_is_predicted():
    found = sample("tenstorrent-noc", 61)
    assert statistics.median(abs(row.error) for row in found) <= 0.10
    assert len(errors(found)["machines"]["wormhole"]["benchmarks"]) == 10


@pytest.mark.slow
def test_a_sample_of_the_vendors_kernels_is_predicted():
    found = sample("tenstorrent-kernels", 3)
    for benchmark in ("gemm-multicast", "all-reduce", "all-to-all"):
        assert statistics.median(abs(x.error) for x in found if x.benchmark == benchmark) <= 0.15


def test_the_command_converts_units_and_takes_overrides():
    row = "blackhole,noc,cores=2x2;pattern=one_to_one;bytes=64"
    Path("t.csv").write_text(f"{HEADER}{row},1,cycles\n{row},7,ns\n{row};hop_cycles=10,1,cycles\n")
    rows = json.loads(launch("-m", "emu", "validate", "t.csv", "--json").stdout)["rows"]
    plain, nanoseconds, slower = (row["predicted"] for row in rows)
    assert nanoseconds == pytest.approx(plain / 1.35) and slower - plain == 17 + 12
    assert {row["engine"] for row in rows} == {"cycle"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("wse2,noc,cores=2x2;pattern=one_to_one;bytes=1", "Name a Tenstorrent"),
        ("wormhole,noc,cores=9x9;pattern=one_to_all;bytes=1", "no worker"),
        ("wormhole,noc,cores=2x2;pattern=some_to_one;bytes=1", "one_to_one"),
        ("wormhole,noc,cores=2x2;pattern=one_from_all;mechanism=multicast;bytes=1", "Only a write"),
        ("wormhole,noc,cores=2x2;pattern=one_to_one;bytes=1;torus_rows=4", "router of its own"),
        ("wormhole,gemm-multicast,cores=8x8;shape=64x64", "shape= is '64x64', but .*MxKxN"),
        ("wormhole,gemm-multicast,cores=8;shape=1x1x1", "cores= is '8', but .*8x8"),
        ("wormhole,gemm-multicast,cores=9x8;shape=1x1x1", "no worker"),
        ("wormhole,gemm-multicast,cores=1x1;shape=1x1x1;fidelty=lofi", "fidelity"),
        (
            "wormhole,gemm-multicast,cores=1x1;shape=999x999x999;placement=a-c-sram",
            "placement=dram",
        ),
        ("wormhole,gemm-multicast,cores=8x8;shape=99999x99999x99999", "bytes of DRAM"),
        ("grayskull,gemm-multicast,cores=1x1;shape=1x1x1;format=f32", "has no f32"),
        ("grayskull,all-reduce,chips=2;bytes=1", "at most 1 chip"),
        ("wormhole,all-reduce,bytes=1", "Give chips="),
        ("wormhole,all-reduce,chips=2", "bytes= is missing"),
        ("wormhole,all-reduce,chips=2;bytes=1;topology=star", "topology= is 'star'"),
        ("wormhole,all-to-all,chips=2;bytes=1;links=0", "links= is '0'"),
        ("wormhole,all-to-all,chips=2;bytes=99999999999", "fewer bytes"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(row, message):
    with pytest.raises(emu.WaferbenchError, match=f"line 2.*{message}"):
        compared([f"{row},1,cycles"])
