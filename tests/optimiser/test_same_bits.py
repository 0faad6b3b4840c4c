"""The fast engine takes its values from the program as recorded, and the cycle engine runs the
optimised one. So equal bits prove the optimiser."""

import random
from pathlib import Path

import pytest

import emu
from support import assert_same_bits
from support.engines import assert_figures_agree
from support.optimisable_programs import OptimisableProgram

MACHINES = ["wse2", "wse3", "wse2", "wormhole", "groq"]


def options_for(seed):
    rng, machine = random.Random(seed), MACHINES[seed % len(MACHINES)]
    cores = (rng.randint(1, 4), rng.randint(1, 3))
    options = {"machine": machine, "cores": cores, "format": rng.choice(["f32", "f32", "f16"])}
    options["rounding"] = rng.choice(["nearest-even"] * 4 + ["stochastic"])
    return options | ({"chips": 2, "cores": (2, 1)} if machine == "groq" else {})


def run(seed, **options):
    device = emu.Device(allow_non_finite=True, **options_for(seed), **options)
    results = OptimisableProgram(device, seed).record()
    values = []
    device.write(results[0], lambda rows, slab: None)
    device.run()
    values = [result.gather() for result in results]
    return values, device.report()


def assert_same(values, expected):
    for actual, wanted in zip(values, expected, strict=True):
        assert_same_bits(actual, wanted)


def seeds(quick, slow):
    return [*range(quick), *(pytest.param(n, marks=pytest.mark.slow) for n in range(quick, slow))]


@pytest.mark.parametrize("seed", seeds(10, 40))
def test_every_level_gives_the_same_bits_and_none_beats_the_bound(seed):
    expected, plain = run(seed, optimize="off")
    values, fast = run(seed)
    assert_same(values, expected)
    values, cycle = run(seed, engine="cycle")
    assert_same(values, expected)
    assert_figures_agree(fast, cycle)
    assert plain.bound == fast.bound and 0 <= fast.bound.cycles <= min(fast.cycles, plain.cycles)


@pytest.mark.parametrize("seed", seeds(1, 6))
def test_a_search_keeps_the_bits(seed):
    expected, _ = run(5 * seed, optimize="off")
    values, report = run(5 * seed, optimize="search", engine="cycle")
    assert_same(values, expected)
    assert report.bound.cycles <= report.cycles


class WholeProgram(OptimisableProgram):
    pause = OptimisableProgram.operators


@pytest.mark.parametrize("seed", seeds(6, 30))
def test_legal_schedules_keep_the_bits(seed):
    def recorded(**options):
        device = emu.Device(allow_non_finite=True, **options_for(seed), **options)
        return device, WholeProgram(device, seed).record()

    device, expected = recorded()
    schedules, schedule, rng = device.schedules(), [], random.Random(seed)
    for _ in range(4):
        legal = [x for x in schedules.transformations(schedule) if schedules.check([*schedule, x])]
        kind = rng.choice(sorted({step.kind for step in legal}) or [None])
        schedule += rng.sample([step for step in legal if step.kind == kind], bool(legal))
    schedules.save(schedule, "schedule.toml")
    device, results = recorded(schedule=Path("schedule.toml"), engine="cycle")
    device.run()
    assert device._session.build.schedule == tuple(schedule)
    assert_same([x.gather() for x in results], [x.gather() for x in expected])
