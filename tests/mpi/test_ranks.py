"""Nothing that a run reports depends on the ranks, and no failure leaves a rank waiting."""

import json
from pathlib import Path

import numpy as np
import pytest

from support import assert_same_bits
from support.processes import SCRIPTS, launch, one_message
from support.swe import last_record, records, swe, write_state


def run_cases(parent, ranks):
    bump = np.array([np.zeros((8, 8)), np.zeros((8, 8)), np.full((8, 8), 50000.0)])
    bump[2, 4, 4] += 100
    write_state(parent / "bump.nc", bump)
    launch(SCRIPTS / "rank_cases.py", "cases", ranks=ranks, cwd=parent)
    return parent / "cases"


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    return run_cases(tmp_path_factory.mktemp("serial"), 1)


def findings(folder):
    summary = json.loads((folder / "summary.json").read_text())
    return {key: summary[key] for key in summary.keys() - {"ranks", "compute_seconds"}}


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 3, 4, 7, 8])
def test_fields_and_cycles_equal_those_of_one_rank(serial, ranks):
    parallel = run_cases(Path.cwd(), ranks)
    runs = [each.name for each in serial.iterdir() if each.is_dir()]
    assert len(runs) == 5
    for name in runs:
        assert_same_bits(records(parallel / name), records(serial / name))
        assert findings(parallel / name) == findings(serial / name)
    with np.load(parallel / "script.npz") as actual, np.load(serial / "script.npz") as expected:
        for name in expected:
            assert_same_bits(actual[name], expected[name])


def run_operations(parent, ranks, script="operation_cases.py"):
    launch(SCRIPTS / script, ranks=ranks, cwd=parent)
    with np.load(parent / "operations.npz") as file:
        return dict(file)


@pytest.mark.slow
def test_indexing_on_three_ranks_equals_numpy_and_one_rank():
    serial, parallel = (run_operations(Path.cwd(), n, "irregular_cases.py") for n in (1, 3))
    assert serial and parallel.keys() == serial.keys()
    for name, expected in serial.items():
        assert_same_bits(parallel[name], expected)


@pytest.fixture(scope="module")
def serial_operations(tmp_path_factory):
    return run_operations(tmp_path_factory.mktemp("serial"), 1)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 4, 7])
def test_every_operation_equals_that_of_one_rank(serial_operations, ranks):
    parallel = run_operations(Path.cwd(), ranks)
    assert parallel.keys() == serial_operations.keys()
    for name, expected in serial_operations.items():
        assert_same_bits(parallel[name], expected)
    for machine in ("host", "wse2"):
        ones = parallel[f"ones {machine} 0"] + 1j * parallel[f"ones {machine} 1"]
        np.testing.assert_allclose(ones, np.pad([[15]], ((0, 4), (0, 2))), atol=1e-6)
        np.testing.assert_allclose(parallel[f"back {machine} 0"], [1, 2, 3, 4, 5], rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "before", "after"), [(100, 2, 3), (1, 3, 2)])
def test_a_run_resumes_on_other_ranks(stop, before, after):
    flags = "--nx 37 --ny 23 --cores 5x3 --rounding stochastic"
    whole = swe(f"{flags} --steps 200 --out whole")
    launch("-m", "apps.swe", *flags.split(), "--steps", stop, "--out", "broken", ranks=before)
    launch("-m", "apps.swe", "--resume", "broken", "--steps", 200, ranks=after)
    assert_same_bits(last_record("broken"), last_record("whole"))
    assert findings(Path("broken"))["cycles"] == whole.cycles


@pytest.mark.parametrize(
    ("way", "status", "message"),
    [
        ("source", 2, "The file is gone"),
        ("exit", 1, "different ways"),
        ("kernel", 1, "different kernels"),
    ],
)
def test_a_failure_on_one_rank_is_one_message(way, status, message):
    assert message in one_message(
        launch(SCRIPTS / "one_rank_fails.py", way, ranks=3, status=status)
    )


def test_a_scripts_own_exception_is_shown_once():
    stderr = launch(SCRIPTS / "one_rank_fails.py", "exception", ranks=3, status=1).stderr
    assert stderr.startswith("Rank 1 of 3 failed") and stderr.count("Traceback") == 1
