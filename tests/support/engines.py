"""Holding the fast engine to the cycle engine, and to the interpreter of core programs."""

import pytest
from hypothesis import strategies as st

import emu
from emu.ir.operations import Load, Store
from support import assert_same_bits
from support.interpreter import Interpreter

machines = st.fixed_dictionaries(
    {
        "machine": st.sampled_from(["wse2", "wse3"]),
        "wrap": st.sampled_from(["long", "folded"]),
        "set": st.fixed_dictionaries(
            {},
            optional={
                "cycles_per_wavelet": st.sampled_from([0.5, 2, 4]),
                "hop_cycles": st.sampled_from([5, 20]),
                "descriptor_load_cycles": st.just(0),
            },
        ),
    }
)


def assert_figures_agree(fast, cycle):
    assert (fast.engine, cycle.engine) == ("fast", "cycle")
    if fast.compiler is not None:
        return  # An LPU's engines both report its one schedule, which the checker tests.
    assert fast.link_words == cycle.link_words
    assert fast.cycles == pytest.approx(cycle.cycles, rel=0.05)


def compare(record, **options):
    values, reports = [], []
    for engine in ("fast", "cycle"):
        device = emu.Device(engine=engine, allow_non_finite=True, **options)
        results = record(device)
        values.append([each.gather() for each in results])
        reports.append(device.report())
    for actual, expected in zip(*values, strict=True):
        assert_same_bits(actual, expected)
    assert_figures_agree(*reports)


def interpret(device, results):
    """The interpreter must give the fast engine's words for `results`, from those of the loads."""
    session, stored = device._session, []
    session.lower(device._workspace.live)
    words = [word for array in results for word in session.lowering.words_of(array._variable)]
    loaded = [v for load in session.history if isinstance(load, Load) for v in load.writes]
    for variable in (*words, *loaded):
        session._pending.append(Store((variable,), (), lambda rows, slab: stored.append(slab)))
    session._run_pending()
    report = device.report()
    interpreter = Interpreter(session.setup.family, session.compiled(), device.options.seed)
    for actual, expected in zip(interpreter.run(stored[len(words) :]), stored, strict=True):
        assert_same_bits(actual, expected)
    assert interpreter.network.link_words == report.link_words
