"""The examples compare themselves with NumPy and SciPy; these hold them to their format."""

import json

import pytest

from support import ROOT
from support.processes import launch


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "in_f64", "in_f32"),
    [
        ("conjugate_gradients", 2e-5, 2e-5),
        ("advection", 1e-14, 2e-6),
        ("schroedinger", 1e-14, 4e-6),
    ],
)
def test_an_example_gives_the_libraries_answer(name, in_f64, in_f32):
    def result(*flags, ranks=1):
        done = launch(ROOT / "examples" / f"{name}.py", "--json", *flags, ranks=ranks)
        return json.loads(done.stdout)["result"]

    on_wafer = result("--cores", "5x5", ranks=2)
    assert 1e-8 < on_wafer["error"] < in_f32 and on_wafer.get("iterations", 0) < 200
    assert result("--machine", "host")["error"] < in_f64


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "limit"),
    [("seismic", 5e-6), ("molecular_dynamics", 2e-4), ("cross_sections", 1e-6), ("ising", 0.02)],
)
def test_an_irregular_example_gives_numpys_answer(name, limit):
    done = launch(ROOT / "examples" / f"{name}.py", "--json", "--machine", "wse3", ranks=2)
    result = json.loads(done.stdout)["result"]
    assert 0 < result["error"] < limit and not result.get("wrong_spins")
