"""The networks of Wormhole and Blackhole: laws that they must keep, and times from real chips."""

import json
import statistics
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import emu
from apps.validation import compare, errors
from emu.machines.catalogue import load_machine
from emu.tensix import traffic
from emu.tensix.chip import Chip
from emu.tensix.noc.commands import Barrier, Mover, Multicast, Transfer
from emu.tensix.noc.timing import time_movers
from support import outside_data
from support.processes import launch

PROBES = {"noc": traffic.TrafficBenchmark}
HEADER = "machine,benchmark,parameters,value,unit\n"
WORMHOLE = Chip(load_machine("wormhole").parameters)

workers = st.builds(WORMHOLE.worker, st.integers(0, 7), st.integers(0, 9))
sizes = st.sampled_from([1, 32, 33, 2048, 5000, 20000])
transfers = st.builds(
    Transfer, workers | st.sampled_from(WORMHOLE.banks), sizes, st.booleans(), st.integers(1, 4)
)
multicasts = st.builds(
    Multicast, st.sets(workers, min_size=1).map(tuple), sizes, st.integers(1, 3), st.booleans()
)


def movers(commands):
    programs = st.dictionaries(
        st.tuples(workers, st.integers(0, 1)),
        st.lists(commands, max_size=5),
        min_size=1,
        max_size=30,
    )
    return programs.map(lambda x: [Mover(*key, [*each, Barrier()]) for key, each in x.items()])


def cycles(machine="wormhole", **parameters):
    given = {"cores": "8x8", **parameters}
    return traffic.TrafficBenchmark(machine, {k: str(v) for k, v in given.items()}).cycles()


@given(movers(transfers))
def test_every_flit_takes_its_route_and_no_link_carries_more_than_one_a_cycle(group):
    loads = {}
    for mover in group:
        for each in mover.commands[:-1]:
            packets = -(-each.size // 8192)
            data, empty = packets + -(-each.size // 32), packets
            ways = (mover.router, each.peer), (each.peer, mover.router)
            for ends, flits in zip(
                ways, (empty, data) if each.is_read else (data, empty), strict=True
            ):
                for hop in WORMHOLE.route(mover.noc, *ends):
                    loads[mover.noc, hop] = loads.get((mover.noc, hop), 0) + flits * each.times
    timing = time_movers(WORMHOLE, group)
    assert timing.flit_hops == sum(loads.values())
    assert max(timing.cycles) >= max(loads.values(), default=0)


@given(movers(transfers | multicasts | st.just(Barrier())))
def test_any_traffic_ends_and_ends_alike(group):
    assert time_movers(WORMHOLE, group) == time_movers(WORMHOLE, group)


@pytest.mark.parametrize("noc", [0, 1])
def test_a_round_trip_is_a_whole_ring_for_each_axis_whatever_the_distance(noc):
    def round_trip(peer):
        commands = [Transfer(WORMHOLE.worker(*peer), 32), Barrier()]
        return time_movers(WORMHOLE, [Mover(WORMHOLE.worker(0, 0), noc, commands)]).cycles[0]

    own = round_trip((0, 0))
    for x, y in product((0, 1, 6), (0, 2, 9)):
        assert round_trip((x, y)) - own == 9 * (10 * bool(x) + 12 * bool(y))


@pytest.mark.parametrize(("machine", "cores"), [("wormhole", "8x8"), ("blackhole", "11x10")])
def test_dram_is_read_faster_on_one_network_and_written_faster_on_the_other(machine, cores):
    how = {"cores": cores, "memory": "dram-interleaved", "bytes": 4096, "transfers": 24}
    reads, writes = (
        [cycles(machine, pattern=pattern, noc=noc, **how) for noc in (0, 1)]
        for pattern in ("all_from_all", "all_to_all")
    )
    assert 1.2 * reads[0] < reads[1] and writes[0] > 1.2 * writes[1]


@pytest.mark.parametrize(
    ("parameters", "measured"),
    [  # From Tenstorrent's tt-low-level-documentation, CC-BY-4.0.
        ({"pattern": "one_to_one", "same_axis": 1, "bytes": 64}, 205),
        ({"pattern": "one_to_one", "bytes": 8192, "transfers": 64}, 17193),
        ({"pattern": "one_from_one", "noc": 1, "bytes": 8192, "transfers": 64}, 18738),
        ({"pattern": "one_to_all", "mechanism": "multicast", "loopback": 1, "bytes": 8192}, 910),
    ],
)
def test_times_of_a_real_wormhole(parameters, measured):
    assert cycles(**parameters) == pytest.approx(measured, rel=0.05)


def test_a_long_run_is_extrapolated_well(monkeypatch):
    how = {"pattern": "all_to_all", "peers": 16, "bytes": 4096, "transfers": 256}
    extrapolated = cycles(**how)
    monkeypatch.setattr(traffic, "_MOST_PIECES", 10**9)
    assert extrapolated != cycles(**how) == pytest.approx(extrapolated, rel=0.05)


def test_a_sample_of_the_vendors_table_is_predicted():
    header, *rows = outside_data("measurements/tenstorrent-noc.csv").read_text().splitlines(True)
    Path("sample.csv").write_text("".join([header, *rows[::13]]))
    found = compare(Path("sample.csv"), PROBES)
    assert statistics.median(abs(each.error) for each in found) <= 0.10
    assert len(errors(found)["machines"]["wormhole"]["benchmarks"]) == 10


def test_the_command_converts_units_and_takes_overrides():
    row = "blackhole,noc,cores=2x2;pattern=one_to_one;bytes=64"
    Path("t.csv").write_text(f"{HEADER}{row},1,cycles\n{row},1,ns\n{row};hop_cycles=10,1,cycles\n")
    rows = json.loads(launch("-m", "emu", "validate", "t.csv", "--json").stdout)["rows"]
    plain, nanoseconds, slower = (each["predicted"] for each in rows)
    assert nanoseconds == pytest.approx(plain / 1.35) and slower - plain == 17 + 12


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("wse2,noc,cores=2x2;pattern=one_to_one;bytes=1", "Name a Tenstorrent"),
        ("wormhole,noc,cores=9x9;pattern=one_to_all;bytes=1", "no worker"),
        ("wormhole,noc,cores=2x2;pattern=some_to_one;bytes=1", "one_to_one"),
        ("wormhole,noc,cores=2x2;pattern=one_from_all;mechanism=multicast;bytes=1", "Only a write"),
        ("wormhole,noc,cores=2x2;pattern=one_to_one;bytes=1;torus_rows=4", "router of its own"),
        ("wormhole,gemm-summa,shape=8x8x8", "runs no arrays"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(row, message):
    Path("t.csv").write_text(f"{HEADER}{row},1,cycles\n")
    with pytest.raises(emu.WaferbenchError, match=f"line 2.*{message}"):
        compare(Path("t.csv"), PROBES)
