"""The fast engine is held to the cycle engine: the same bits and link words, and cycles to 5%."""

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emu
from support import assert_same_bits
from support.engines import assert_figures_agree, compare, machines
from support.random_collectives import collectives
from support.random_kernels import recipes
from support.swe import records, swe


def compare_shallow_water(flags):
    fast, cycle = (swe(f"{flags} --no-reference --engine {e} --out {e}") for e in ("fast", "cycle"))
    assert_same_bits(records("cycle"), records("fast"))
    assert_figures_agree(fast, cycle)
    with h5py.File("fast/run.h5") as timed, h5py.File("cycle/run.h5") as counted:
        for name in timed["cores"].keys() - {"wait"}:
            np.testing.assert_array_equal(counted["cores"][name], timed["cores"][name])
    return cycle


@pytest.mark.slow
@pytest.mark.parametrize("wrap", ["long", "folded"])
@pytest.mark.parametrize("grid", ["--nx 24 --ny 16", "--nx 27 --ny 14"])
@pytest.mark.parametrize("numbers", ["--format f32", "--format f16 --form scaled"])
def test_shallow_water(numbers, grid, wrap):
    compare_shallow_water(f"{numbers} {grid} --cores 6x4 --wrap {wrap} --steps 12 --output-every 5")


@pytest.mark.parametrize("wrap", ["long", "folded"])
def test_shallow_water_when_traffic_is_the_limit(wrap):
    flags = f"--nx 41 --ny 33 --cores 10x8 --wrap {wrap} --steps 20 --set cycles_per_wavelet=200"
    summary = compare_shallow_water(flags)
    assert summary.breakdown["halo_wait"] > summary.cycles / 2


@pytest.mark.slow
def test_shallow_water_on_256_by_256_cores():
    compare_shallow_water("--nx 512 --ny 512 --cores 256x256 --wrap long --steps 3")


@pytest.mark.slow
@given(recipes(longest=12, outputs=[2]), machines, st.data())
def test_random_kernels_on_random_placements(recipe, machine, data):
    height, width = (1, *recipe.shape)[-2:]
    kernel, steps = recipe.kernel(), data.draw(st.integers(1, 4))

    def record(device):
        return device.repeat(steps, lambda step, state: kernel(*state, 0.3), recipe.arrays(device))

    compare(
        record,
        cores=data.draw(st.tuples(st.integers(1, width), st.integers(1, height))),
        overlap=data.draw(st.sampled_from(["on", "off"])),
        format=data.draw(st.sampled_from(["f32", "f16", "bf16", "cb16"])),
        rounding=data.draw(st.sampled_from(["nearest-even", "stochastic", "up"])),
        **machine,
    )


@pytest.mark.slow
@given(st.tuples(st.integers(2, 9), st.integers(2, 9)), st.integers(1, 60), machines)
def test_a_kernel_that_only_moves_data(cores, levels, machine):
    swap = emu.kernel(lambda a, b, c, d: (a[0, 1, 0], b[0, -1, 0], c[0, 0, 1], d[0, 0, -1]))

    def record(device):
        fields = [device.random((levels, cores[1] + 1, cores[0]))] * 4
        return device.repeat(3, lambda step, state: swap(*state), tuple(fields))

    compare(record, cores=cores, **machine)


@given(collectives(most_cores=10, levels=40), machines)
def test_collectives(case, machine):
    options = {"cores": case.cores, "format": case.format, "rounding": case.rounding}
    compare(lambda device: [case.record(device)], **options, **machine)


def test_loops_that_stop_by_themselves_and_write_as_they_go():
    def record(device):
        written = []

        def inner(step, x):
            x = device.repeat(9, lambda _, y: y * 0.7, x, until=lambda y: device.max(y) < 0.5)
            device.write(x, lambda rows, slab: written.append(slab))
            return x * 2 + step

        result = device.repeat(4, inner, device.random((6, 5)), start=1)
        device.run()
        return [result, device.array(np.array(written))]

    compare(record, cores=(3, 2))


def test_a_program_that_is_run_in_pieces():
    shift = emu.kernel(lambda x, weight: x[1, 1] * weight + emu.uniform())

    def record(device):
        first = shift(device.random((6, 5)), 0.5)
        second = shift(first, float(device.sum(first)))
        return [second, shift(second, float(device.max(second))), first]

    compare(record, cores=(3, 2))


def test_checkpoints_resuming_and_estimates_change_nothing():
    flags = "--nx 12 --ny 10 --cores 3x2 --engine cycle --rounding stochastic"
    whole = swe(f"{flags} --steps 9 --out whole")
    swe(f"{flags} --steps 4 --checkpoint-every 3 --out broken")
    for other in (swe("--resume broken --steps 9"), swe(f"{flags} --steps 9 --estimate")):
        assert (other.cycles, other.breakdown) == (whole.cycles, whole.breakdown)
    assert_same_bits(records("broken")[-1], records("whole")[-1])


def test_an_overflow_names_the_line_and_the_core():
    with pytest.raises(emu.NonFiniteError, match=r"(?s)step 1 at core \(0, 0\).*scheme.py.*scaled"):
        swe("--nx 8 --ny 8 --cores 2x2 --format f16 --form classic --engine cycle")


@pytest.mark.slow
@pytest.mark.parametrize("cores", [200, 750])
@pytest.mark.parametrize("side", [3, 4, 5, 6])
def test_work_hides_as_much_of_the_long_route_as_it_lasts(cores, side):
    """The EPCC talk's rule, on its core of one operation a cycle."""
    ideal = "vector_start_cycles=0 descriptor_load_cycles=0 divide_cycles=1 rate_f32_add=1"
    flags = f"--nx {cores * side} --ny {side} --cores {cores}x1 --overlap on --steps 4 --estimate"
    flags += " --case vortices --form classic --engine cycle "
    flags += " ".join(f"--set {x}" for x in ideal.split())
    long, folded = (swe(f"{flags} --wrap {wrap}").cycles / 4 for wrap in ("long", "folded"))
    # The interior's 65 operations a point, and its first stage's on a rim round that.
    least, most = 65 * (side - 2) ** 2, 41 * (side - 2) ** 2 + 24 * side**2 + 12 * side
    assert max(0, cores - most) <= long - folded <= max(0, cores + 3 * side - least)
