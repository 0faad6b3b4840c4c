"""On systems of chips, no result depends on the ranks, nor a stencil's bits on the chips."""

from pathlib import Path

import numpy as np
import pytest

from support import assert_same_bits
from support.applications import application, saved
from support.processes import SCRIPTS, launch


def run_cases(machine, ranks):
    launch(SCRIPTS / "chip_cases.py", machine, ranks=ranks, cwd=Path.cwd())
    with np.load("chips.npz") as file:
        return dict(file)


@pytest.mark.slow
@pytest.mark.parametrize("machine", ["galaxy", "groqrack"])
def test_bits_and_cycles_equal_those_of_one_rank(machine):
    serial, parallel = (run_cases(machine, ranks) for ranks in (1, 3))
    assert parallel.keys() == serial.keys()
    for name, expected in serial.items():
        assert_same_bits(parallel[name], expected)


@pytest.mark.parametrize("machine", ["blackhole", "groq"])
def test_a_stencils_bits_do_not_depend_on_the_chips(machine):
    flags = f"--machine {machine} --shape 40x36 --steps 5 --format f16 --rounding stochastic"
    for chips, cores in ((1, "1x1"), (2, "2x1"), (8, "4x2")):
        more = f"--chips {chips} --cores {cores} --engine cycle --out {chips} --no-reference"
        assert application("stencil", f"{flags} {more}").chips == chips
        assert_same_bits(saved(chips), saved(1))
