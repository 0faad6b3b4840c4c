"""Faults on links show that values really travel as wavelets; and the timeline."""

import json
import re
import runpy
import sys
from collections import defaultdict
from pathlib import Path

import h5py
import numpy as np
import pytest

import emu
from emu.targets.common.probes import TRACE_SPANS
from support import ROOT
from support.swe import final_state, swe

GRID = "--nx 32 --ny 32 --cores 8x8 --wrap long --case vortices --form scaled --engine cycle"


def test_a_flipped_bit_arrives_where_its_wavelet_does():
    def shifted(**options):
        device = emu.Device(cores=(4, 1), engine="cycle", wrap="long", **options)
        values = device.array(np.arange(1.0, 25).reshape(3, 8))
        return emu.kernel(lambda x: x[0, -1])(values).gather()

    expected = shifted()
    expected[2, 4] *= -1
    np.testing.assert_array_equal(shifted(flip="1,0,east,2,31"), expected)


@pytest.mark.parametrize("steps", [1, 2, 5])
def test_a_flipped_bit_changes_nothing_outside_its_cone(steps):
    """The wavelet is u at row 12 of column 11; a step reaches one point further each way."""
    flags = f"{GRID} --steps {steps}"
    changed = (final_state(f"{flags} --flip 2,3,east,1,22") != final_state(flags)).any(axis=0)
    rows, columns = np.nonzero(changed)
    assert changed[12, 12]
    assert max(abs(rows - 12).max(), abs(columns - 11).max()) <= steps
    assert steps == 1 or changed.sum() > 4


def test_a_flip_that_never_happens_is_reported():
    summary = swe(f"{GRID} --steps 1 --flip 2,3,east,9999,0")
    assert "was not flipped: too few came" in summary.assumptions[0]


@pytest.mark.parametrize(("wrap", "side"), [("long", "east"), ("folded", "north")])
def test_a_cut_link_deadlocks_and_is_named(wrap, side):
    with pytest.raises(emu.DeadlockError) as deadlock:
        swe(f"{GRID} --wrap {wrap} --cut 5,4,{side}")
    heading, first, *_, last = str(deadlock.value).splitlines()
    assert heading.startswith("Deadlock at cycle")
    assert "in kernel scaled_step, waits to" in first and "on colour" in first
    assert last == f"  The link {side} of core (5, 4) is cut."


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cut 1,1,east", "Add --engine cycle"),
        ("--engine cycle --cut 3,0,east", "no link east of core"),
        ("--engine cycle --flip 1,1,east,0,32", "a bit below 32"),
        ("--machine host --trace", "has no cores to emulate"),
    ],
)
def test_probes_that_cannot_work_are_refused(flags, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        swe(f"--nx 8 --ny 8 --cores 4x4 {flags}")
    assert not Path("runs").exists()


def threads(folder):
    found = defaultdict(list)
    for event in json.loads(Path(folder, "trace.json").read_text())["traceEvents"]:
        if event["ph"] == "X":
            found[event["pid"], event["tid"]].append(event)
    return found


def test_the_timeline_accounts_for_a_cores_cycles():
    summary = swe("--nx 4 --ny 4 --cores 2x2 --steps 2 --engine cycle --trace --out run")
    own = threads("run")[1, 1]
    instructions = [span for span in own if not span["name"].startswith(("kernel", "loop"))]
    assert sum(span["dur"] for span in instructions) == summary.cycles
    assert [span["name"] for span in own].count("kernel scaled_step") == 2
    assert all("scheme.py:" in x["args"]["source"] for x in own if x["name"] == "divide")
    with h5py.File("run/run.h5") as file:
        assert file["links/words"][:].sum() == summary.link_words


@pytest.mark.slow
def test_the_timeline_is_bounded_and_the_same_in_both_engines():
    for engine in ("fast", "cycle"):
        swe(f"--nx 24 --ny 24 --cores 12x12 --steps 20 --trace --engine {engine} --out {engine}")
    assert threads("fast") == threads("cycle")
    assert sum(map(len, threads("fast").values())) == 64 * TRACE_SPANS


def test_a_cut_link_leaves_the_timeline_up_to_the_deadlock():
    with pytest.raises(emu.DeadlockError):
        swe("--nx 8 --ny 8 --cores 4x4 --engine cycle --cut 1,1,east --trace --out run")
    names = {event["name"] for events in threads("run").values() for event in events}
    assert {"kernel scaled_step (unfinished)", "receive (unfinished)"} <= names


def test_the_manuals_flip_changes_the_result(monkeypatch):
    manual = (ROOT / "docs" / "cycle-engine.md").read_text()
    script, *flags = re.search(r"^python (examples/.*--flip.*)$", manual, re.MULTILINE)[1].split()
    monkeypatch.setattr(sys, "argv", [script, *flags, "--out", "run"])
    runpy.run_path(ROOT / script)
    assert json.loads(Path("run/summary.json").read_text())["result"]["error"] > 0.5
