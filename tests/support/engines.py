"""Holding the fast engine to the cycle engine, and to the interpreter of core programs."""

import pytest
from hypothesis import strategies as st

import emu
from emu.ir.operations import Load
from emu.plan.tasks import Plan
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
    runner = device._runner
    loads = [each for each in runner.history if isinstance(each, Load)]
    arrays = [device._recorder.handle(each) for load in loads for each in load.writes]
    stored = []
    for array in (*results, *arrays):
        device.write(array, lambda rows, slab: stored.append(slab))
    report = device.report()
    plan = Plan(runner.history)
    interpreter = Interpreter(runner.family, plan, runner.placement, device.options.seed)
    for actual, expected in zip(interpreter.run(stored[len(results) :]), stored, strict=True):
        assert_same_bits(actual, expected)
    assert interpreter.network.link_words == report.link_words
