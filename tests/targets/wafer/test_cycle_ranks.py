import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from support import assert_same_bits
from support.processes import SCRIPTS, launch
from support.swe import records


def run_cases(parent, ranks):
    launch(SCRIPTS / "cycle_cases.py", "cases", ranks=ranks, cwd=parent)
    return parent / "cases"


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return run_cases(tmp_path_factory.mktemp("serial"), 1)


def contents(folder):
    summary = json.loads((folder / "summary.json").read_text())
    del summary["ranks"], summary["compute_seconds"]
    with h5py.File(folder / "run.h5") as file:
        counters = {
            name: file[group][name][:].tolist()
            for group in ("cores", "links")
            for name in file[group]
        }
    return summary, counters, (folder / "trace.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_bits_cycles_counters_and_diagnoses_equal_those_of_one_rank(serial, ranks):
    parallel = run_cases(Path.cwd(), ranks)
    for name in ("long", "few_cores", "by_hand"):
        assert contents(parallel / name) == contents(serial / name)
    timelines = (run.with_suffix(".cut") / "trace.json" for run in (parallel, serial))
    assert len({path.read_text() for path in timelines}) == 1
    for name in ("long", "few_cores"):
        assert_same_bits(records(parallel / name), records(serial / name))
    with np.load(parallel / "script.npz") as actual, np.load(serial / "script.npz") as expected:
        assert len(expected) == 15
        for name in expected:
            assert_same_bits(actual[name], expected[name])
