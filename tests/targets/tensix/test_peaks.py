"""Peak rates, beside those of Tenstorrent's talk on Blackhole, which assumes 1.30 GHz."""

import json

import pytest

from emu.machines.catalogue import load_machine
from emu.targets.tensix.peaks import peaks
from support.processes import launch


def values(machine, **overrides):
    return {peak.name: peak.value for peak in peaks(load_machine(machine, overrides).parameters)}


@pytest.mark.parametrize(
    ("machine", "name", "stated"),
    [
        ("blackhole", "matrix engine, lofi", 745e12),
        ("blackhole", "matrix engine, hifi2", 373e12),
        ("blackhole", "matrix engine, hifi4", 186e12),
        ("blackhole", "vector engine", 12e12),
        ("blackhole", "one link", 83e9),
        ("blackhole", "one worker's routers", 665e9),
        ("blackhole", "one worker's SRAM and networks", 333e9),
        ("blackhole", "all SRAM and networks", 47e12),
        ("blackhole", "neighbours", 47e12),
        ("blackhole", "multicast", 24e12),
        ("blackhole", "gather, 3 hops", 16e12),
        ("blackhole", "DRAM", 512e9),
        ("blackhole", "DRAM capacity", 32 * 2**30),
        ("galaxy", "matrix engine, lofi", 24e15),
        ("galaxy", "DRAM", 16e12),
        ("galaxy", "DRAM capacity", 2**40),
    ],
)
def test_the_talks_figures_follow_from_the_machine_file(machine, name, stated):
    assert values(machine, clock_hz=1.3e9)[name] == pytest.approx(stated, rel=0.03)


def test_the_figures_that_differ_from_the_talks_do_so_as_the_manual_says():
    found = values("blackhole", clock_hz=1.3e9)
    assert round(found["gather, 10 hops"] / 1e12) == 5
    assert found["local"] * 512 / (80 + 64) == pytest.approx(94e12, rel=0.01)
    assert found["Ethernet"] * 10 / 14 == pytest.approx(1e12)
    assert found["SRAM capacity"] == 210 * 2**20


def test_grayskull_has_its_published_peak_and_no_ethernet():
    found = values("grayskull")
    assert found["matrix engine, lofi"] == pytest.approx(332e12, rel=0.01) and not found["Ethernet"]


@pytest.mark.parametrize("machine", ["wormhole", "blackhole"])
def test_the_engine_stays_under_the_ceilings(machine):
    found = [x for x in peaks(load_machine(machine).parameters, emulated=True) if x.achieved]
    assert len(found) == 5 and all(0.1 * x.value < x.achieved < x.value for x in found)


def test_the_command_shows_them():
    assert "774 TFlop/s" in launch("-m", "emu", "machines", "blackhole").stdout
    shown = json.loads(launch("-m", "emu", "machines", "galaxy", "--json").stdout)["peaks"]
    assert {peak["name"]: peak["value"] for peak in shown} == values("galaxy")
