"""What the optimiser saves, in emulated cycles, against the same work written by hand."""

import numpy as np
import pytest

import emu
from emu.machines.catalogue import load_machine
from support import assert_same_bits
from support.applications import application
from support.engines import compare


@emu.kernel
def heat(u):
    return u + 0.1 * (u[1, 0] + u[-1, 0] + u[0, 1] + u[0, -1] - 4 * u)


def report(record, machine="wse3", shape=(128, 128), **options):
    device = emu.Device(machine, estimate=True, **{"cores": (8, 8)} | options)
    held = record(device, device.array(np.ones(shape), boundary=0.0))
    summary = device.report()
    del held  # Only now: what the user holds is not dead.
    return summary


def cycles(record, **options):
    return report(record, **options).cycles


def stepping(step):
    return lambda device, u: device.repeat(20, lambda n, u: step(n, u), u)


@pytest.mark.parametrize("machine", ["wse3", "blackhole", "groq"])
def test_operators_and_slices_take_the_cycles_of_one_kernel(machine):
    where = {"machine": machine} | ({"cores": (1, 1)} if machine == "groq" else {})

    def formula(a, b):
        return (a * 2 + b) * a - b

    kernel = emu.kernel(formula)
    assert cycles(lambda d, a: formula(a, a + 1), **where) <= 1.05 * cycles(
        lambda d, a: kernel(a, a + 1), **where
    )

    def by_slices(device, a):
        inner = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        device.write(inner, lambda rows, slab: None)

    star = emu.kernel(lambda a: 0.2 * (a + a[0, -1] + a[0, 1] + a[1, 0] + a[-1, 0]))
    assert cycles(by_slices, **where) <= 1.05 * cycles(lambda d, a: star(a), **where)


@emu.kernel
def with_source(u, step, row):
    pulse = emu.exp(-0.1 * step)
    return heat(u) + emu.where((emu.index(0) == row) & (emu.index(1) == 5), pulse, 0.0)


@emu.kernel
def with_walls(u, step, row):
    y, x = emu.index(0), emu.index(1)
    return emu.where((y == 0) | (y == 255) | (x == 0) | (x == 255), u, heat(u))


@pytest.mark.parametrize("machine", ["wse2", "wse3", "wormhole"])
@pytest.mark.parametrize("kernel", [with_source, with_walls])
def test_a_source_or_a_wall_costs_little(kernel, machine):
    where = {"machine": machine, "shape": (256, 256)}
    plain = cycles(stepping(lambda n, u: heat(u)), **where)
    assert cycles(stepping(lambda n, u: kernel(u, n, 40)), **where) <= 1.2 * plain


def test_what_a_loop_does_not_change_is_done_once():
    def in_a_kernel(device, k):
        step = emu.kernel(lambda u, k: u * emu.exp(-k))
        return device.repeat(20, lambda _, u: step(u, k), k + 1)

    def by_operators(device, k):
        return device.repeat(20, lambda _, u: u * emu.kernel(emu.exp)(-k), k + 1)

    def by_hand(device, k):
        decay = emu.kernel(emu.exp)(-k)
        return device.repeat(20, lambda _, u: u * decay, k + 1)

    assert max(cycles(in_a_kernel), cycles(by_operators)) <= 1.02 * cycles(by_hand)
    assert cycles(by_operators, optimize="off") > 10 * cycles(by_hand)


def test_common_and_dead_work_goes_and_the_summary_says_so():
    def wasteful(device, a):
        device.sum(a * a * a)
        return a / device.max(a) + device.max(a)

    def tidy(device, a):
        largest = device.max(a)
        return a / largest + largest

    assert cycles(wasteful) == cycles(tidy) < cycles(wasteful, optimize="off")
    assert "Nothing uses the results of these lines" in report(wasteful).assumptions[0]
    assert report(tidy).assumptions == []


def test_the_last_work_is_timed_though_nobody_holds_its_result():
    def dropped(device, a):
        heat(a)

    assert cycles(dropped) == cycles(lambda device, a: heat(a)) > 0


def test_an_overflow_in_dead_work_still_stops_both_engines():
    for engine in ("fast", "cycle"):
        device = emu.Device(format="f16", engine=engine, cores=(1, 1))
        large = device.full(4, 6e4)
        large * 2
        with pytest.raises(emu.NonFiniteError, match="overflows f16"):
            (large - 1).gather()


def test_a_run_takes_the_same_cycles_wherever_its_loop_is_cut():
    def in_parts(device, u):
        for start in (0, 7, 14):
            u = device.repeat(min(7, 20 - start), lambda _, u: heat(u), u, start=start)
            device.run()

    assert cycles(in_parts) == cycles(stepping(lambda n, u: heat(u)))


def test_a_small_array_does_not_confine_the_others():
    def with_coarse(device, u):
        return device.repeat(20, lambda _, u: heat(u), u), heat(device.zeros((4, 4)))

    plain = report(stepping(lambda n, u: heat(u)), cores=None)
    both = report(with_coarse, cores=None)
    assert min(both.cores) >= 64 and both.cycles <= 1.1 * plain.cycles


@pytest.mark.parametrize("machine", ["wse2", "wormhole"])
def test_a_small_array_exchanges_among_the_cores_that_hold_it(machine):
    def record(device):
        return [heat(device.random((3, 2))), heat(device.random((12, 14)))]

    compare(record, machine=machine, cores=(7, 6))


def test_a_tile_that_does_not_fit_whole_goes_in_strips():
    wide = emu.kernel(lambda u: u + 0.1 * (u[0, 1] + u[-1, 0]) + 0.2 * (u[2, 0] + u[-2, -2]))

    def record(device):
        return [wide(device.random((130, 128)))]

    compare(record, machine="wse2", cores=(2, 2))
    with pytest.raises(emu.DoesNotFitError, match=r"Most bytes go to: .*f32\[130x128\] from test_"):
        record(emu.Device(cores=(2, 2), optimize="off"))[0].gather()


def test_shallow_water_on_small_tiles_does_a_quarter_of_a_flop_a_cycle():
    flags = "--machine wse3 --form classic --nx 16 --ny 16 --cores 8x8 --steps 50 --estimate"
    summary = application("swe", flags)
    assert summary.flops / summary.cycles / 64 > 0.25
    assert 0.3 * summary.cycles < summary.bound.cycles < summary.cycles


def test_advice_is_in_order_and_its_gains_come_true():
    divide = emu.kernel(lambda u, k: (u[0, 1] + u[0, -1]) / k)
    record = stepping(lambda n, u: divide(u, 3.0))
    now = report(record)
    gains = {advice.text.split(": ")[-1]: advice.gain for advice in now.advice}
    assert list(gains.values()) == sorted(gains.values(), reverse=True)
    for flag, options in {
        "--fast-math.": {"fast_math": True},
        "--cores 16x16.": {"cores": (16, 16)},
    }.items():
        assert gains[flag] == pytest.approx(now.cycles / cycles(record, **options), rel=0.3)


def test_fast_math_contracts_operators_alike_in_both_engines_and_at_every_level():
    x, results = np.float32(1 + 2**-12), set()
    for options in ({}, {"engine": "cycle"}, {"optimize": "off"}, {"machine": "host"}):
        device = emu.Device(fast_math=True, format="f32", **options)
        a = device.array(np.full((2, 2), x))
        results.add(float((a * a - 1).gather()[0, 0]))
    assert results == {2**-11 + 2**-24} != {float(x * x - 1)}


def test_fast_math_leaves_emulated_precision_alone():
    device = emu.Device(fast_math=True, format="f32x2")
    a = device.array(np.full((2, 2), 1 / 3))
    assert (a * a + a).gather() == pytest.approx(4 / 9, rel=1e-13)


def heated_wafers(chips, columns, rows, steps, **options):
    """Heat with 16 x 16 points a core, on so many columns of each wafer."""
    device = emu.Device("wse2", chips=chips, cores=(chips * columns, rows), **options)
    heat = emu.kernel(lambda t: t + 0.2 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t))
    start = device.random((16 * rows, 16 * chips * columns))
    return device, device.repeat(steps, lambda step, t: heat(t), start)


def test_a_moving_grid_hides_the_links_between_wafers_in_both_engines():
    (fast, expected), (cycle, actual) = (
        heated_wafers(2, 16, 1, 41, engine=engine) for engine in ("fast", "cycle")
    )
    assert [step.kind for step in fast.schedules().default] == ["translate"]
    assert_same_bits(actual.gather(), expected.gather())
    assert cycle.report().cycles == pytest.approx(fast.report().cycles, rel=0.05)
    plain, _ = heated_wafers(2, 16, 1, 41, optimize="off", estimate=True)
    latency = load_machine("wse2").parameters.link_latency_seconds.value
    assert cycle.report().seconds < 41 * latency < plain.report().seconds


@pytest.mark.slow
def test_sixteen_wafers_keep_most_of_the_speed_of_one():
    one, many = (heated_wafers(n, 750, 994, 1000, estimate=True)[0].report() for n in (1, 16))
    assert one.cycles / many.cycles > 0.8


def test_every_long_loop_hides_the_links():
    def loops(*counts):
        device = emu.Device("wse3", cores=(8, 8), chips=4)
        u = device.zeros((32, 32))
        for count in counts:
            u = device.repeat(count, lambda _, u: heat(u), u)
            u.gather()
        return device.report().cycles

    assert loops(32, 32) < 1.2 * loops(64)


def test_a_wall_or_a_source_leaves_the_bound_to_the_other_points():
    def bound(kernel):
        return report(stepping(lambda n, u: emu.kernel(kernel)(u))).bound.cycles

    plain = bound(heat)
    half = bound(lambda u: emu.where(emu.index(1) < 64, 1.0, heat(u)))
    source = bound(lambda u: heat(u) + emu.where(emu.index(0) == 9, 1.0, 0.0))
    assert half == pytest.approx(plain / 2, abs=1) and plain <= source < 1.2 * plain


def test_deep_halos_are_not_tried_where_each_core_near_a_wall_would_need_a_program(monkeypatch):
    monkeypatch.setattr("emu.passes.transformations.unrolled", pytest.fail)
    assert report(stepping(lambda n, u: heat(u)), cores=(128, 128)).cycles


def test_a_run_is_reported_when_only_its_own_wrap_has_colours_enough():
    def record(device, _):
        def step(n, u):
            return (v := heat(u)) * device.sum(v)

        return device.repeat(4, step, device.zeros((96, 96))), device.sum(device.zeros((8,)))

    summary = report(record, cores=(24, 24))
    assert summary.cycles and summary.wrap is None


def test_the_advice_on_fast_math_is_near_what_it_gains():
    record = stepping(lambda n, u: heat(u))
    now = report(record)
    (gain,) = (advice.gain for advice in now.advice if "--fast-math" in advice.text)
    assert gain == pytest.approx(now.cycles / cycles(record, fast_math=True), rel=0.1)
