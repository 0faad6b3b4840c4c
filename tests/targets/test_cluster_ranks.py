"""Two ranks cut the grid along a border between wafers, and three cut it within rows."""

import json
from pathlib import Path

import h5py
import pytest

from support import assert_same_bits
from support.processes import SCRIPTS, launch
from support.swe import records


def run_cases(parent, ranks):
    launch(SCRIPTS / "cluster_cases.py", "cases", ranks=ranks, cwd=parent)
    return parent / "cases"


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return run_cases(tmp_path_factory.mktemp("serial"), 1)


def figures(folder):
    summary = json.loads((folder / "summary.json").read_text())
    del summary["ranks"], summary["compute_seconds"]
    with h5py.File(folder / "run.h5") as file:
        groups = [file[name] for name in ("cores", "links") if name in file]
        return summary, [{name: each[:].tolist() for name, each in x.items()} for x in groups]


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 3])
def test_bits_cycles_and_counters_equal_those_of_one_rank(serial, ranks):
    parallel = run_cases(Path.cwd(), ranks)
    for name in ("line", "mesh", "fast"):
        assert figures(parallel / name) == figures(serial / name)
        assert_same_bits(records(parallel / name), records(serial / name))
