"""Loops whose passes are not all executed in Python leave what Python's own would."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.numpy.recording import Recording
from emu.numpy.script import skipping
from emu.numpy.script.loading import Script

START = """\
import numpy as np
a, b, c, d = (np.linspace(k, 1, 12) ** 2 for k in range(4))
first, second, total, log, spare = a, b, 0, [], []
first_log = log
def smooth(f, weight=0.5):
    return weight * (f[2:] + f[:-2])
"""
ALIKE = [
    "a[1:-1] = smooth(a) + 0.01",
    "b[1:-1] = smooth(a) + 0.01; a, b = b, a",
    "c[:] = 0.9 * a + 0.01 * b; a, b, c = b, c, a",
    "old = a.copy(); a = np.roll(a, 1) * np.cos(0.1) + 0.01; total = total + old.sum()",
    "a += 0.01; log, spare = spare, log",
    "a += 0.01\n    for n in range(40): a[1:-1] = smooth(a)",
]
UNLIKE = [
    "a += n",
    "total += 0.5; a += 1",
    "a += 1; log.append(1)",
    "a += np.random.default_rng(len(log)).random(12); log += [0]",
    "a += 1; total += counted()",
    "a += step()",
    "a += 1; ring = ring[1:] + ring[:1]; ring[0] += a",
    "a[total % 12] += 1; total += 1",
    "a += 1; log += [[]]; log = log[0]",
]
HELPERS = """\
calls, ring = 0, [np.ones(12) * k for k in range(7)]
kept = ring[:]
def counted():
    global calls
    calls += 1
    return 0
def step():
    return n
"""


def recorded(body, passes, monkeypatch):
    """How many instructions Python gave the tape. The variables must end as NumPy's do."""
    path, emitted, emit = Path("script.py"), [], Recording.emit
    path.write_text(f"{START}{HELPERS}for n in range({passes}):\n    {body}\nfirst_log += [7]")
    expected = runpy.run_path(str(path))
    monkeypatch.setattr(Recording, "emit", lambda *x: emitted.append(None) or emit(*x))
    with Script(path, (), 0, input).run(Recording(emu.Device("host"))) as execute:
        found = execute()
        for name in ("a", "b", "c", "first", "second", "total", "log", "n", "calls", "kept"):
            np.testing.assert_allclose(np.array(found[name]), expected[name], 1e-13, err_msg=name)
    return len(emitted)


@pytest.mark.parametrize("passes", [500, 501, 502])
@pytest.mark.parametrize("body", ALIKE)
def test_like_passes_are_recorded_from_a_few(body, passes, monkeypatch):
    assert recorded(body, passes, monkeypatch) < passes


@pytest.mark.parametrize("body", UNLIKE)
def test_passes_that_differ_in_python_are_all_executed(body, monkeypatch):
    assert recorded(body, 100, monkeypatch) >= 100


@pytest.mark.parametrize("body", ALIKE[:3])
def test_a_loop_costs_the_cycles_that_all_its_passes_would(body, monkeypatch):
    def cycles():
        device = emu.Device("wse3", estimate=True)
        recording = Recording(device)
        with Script(path, (), 0, input).run(recording) as execute:
            execute()
            recording.close()
            return device.report().cycles

    path = Path("script.py")
    path.write_text(f"{START}for n in range(101):\n    {body}\n")
    skipped = cycles()
    monkeypatch.setattr(skipping, "_LEAST_PASSES", 101)
    assert skipped == cycles() > 101
