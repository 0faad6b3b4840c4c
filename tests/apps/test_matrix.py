"""Every application on every machine: the engines agree in bits, in link words and in cycles."""

import pytest

import emu
from emu.machines.catalogue import machine_names
from jobs.targets import application_names
from support import assert_same_bits
from support.application_cases import CASES, CORES, results, run
from support.engines import assert_figures_agree

QUICK = ("host", "wse2", "groq")
ENGINES = ("fast", "cycle")
NEED_F32 = ("xtx", "qubo", "sedov")


@pytest.mark.parametrize(
    "machine",
    [pytest.param(x, marks=[] if x in QUICK else pytest.mark.slow) for x in machine_names()],
)
@pytest.mark.parametrize("app", application_names())
def test_the_engines_agree(app, machine):
    if machine == "grayskull" and app in NEED_F32:
        with pytest.raises(emu.WaferbenchError, match="grayskull has no f32"):
            run(app, f"{CASES[app]} --machine {machine} --out refused")
        return
    flags = f"{CASES[app]} --machine {machine} --cores {CORES.get(machine, '3x3')}"
    if not uses_links(app, flags, "on"):  # So small a problem may be faster on one core.
        assert uses_links(app, flags, "off")


def uses_links(app, flags, optimize):
    """Compare the engines, and say whether cores talked to one another, if there are several."""
    flags += f" --optimize {optimize}"
    fast, cycle = (run(app, f"{flags} --engine {e} --out {e}-{optimize}") for e in ENGINES)
    pairs = list(zip(*(results(app, f"{e}-{optimize}") for e in ENGINES), strict=True))
    assert pairs
    for actual, expected in pairs:
        assert_same_bits(actual, expected)
    if "--machine host" in flags:  # It has one engine and no cycles: this shows only that it runs.
        return True
    assert_figures_agree(fast, cycle)
    assert fast.cycles
    return fast.link_words or fast.cores == (1, 1)
