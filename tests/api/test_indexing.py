"""Indexing, reshapes, sorts and sparse products equal NumPy's, and their data really travels."""

import numpy as np
import pytest
from scipy import sparse

import emu
from support import assert_same_bits
from support.engines import assert_figures_agree, compare
from support.irregular_cases import CASES, ROOMY, assert_close, run

LARGE = ("large_gather", "large_scatter", "long_vector")
CORES = {"wse3": [(3, 5), (4, 1), (7, 2)], "wormhole": [(3, 2)], "groqnode": [(2, 3)]}


@pytest.mark.parametrize("name", CASES)
def test_values_are_numpys(name):
    for seed in range(8):
        assert_close(*run(name, seed, machine="host")[:2])


def cases_on_machines():
    for name in CASES:
        for machine, grids in CORES.items():
            for number, cores in enumerate(grids):
                is_quick = machine == "wse3" and number == 0 and name not in LARGE
                marks = [] if is_quick else pytest.mark.slow
                yield pytest.param(
                    name, machine, cores, marks=marks, id=f"{name}-{machine}-{number}"
                )


@pytest.mark.parametrize(("name", "machine", "cores"), list(cases_on_machines()))
def test_the_engines_agree_and_equal_numpy(name, machine, cores):
    options = {"machine": machine, "cores": cores, "set": ROOMY if machine == "wse3" else {}}
    fast, cycle = (run(name, sum(cores), engine=own, **options) for own in ("fast", "cycle"))
    assert_close(*fast[:2])
    assert_same_bits(cycle[0], fast[0])
    assert_figures_agree(fast[2].report(), cycle[2].report())


def gathered_within(reach, **options):
    """The report of a gather from a 48 x 48 array, of points up to `reach` from each request."""
    device, random = emu.Device("wse3", cores=(12, 12), **options), np.random.default_rng(0)
    near = (np.indices((48, 48)) + random.integers(-reach, reach + 1, (2, 48, 48))) % 48
    values = random.random((48, 48), np.float32)
    found = device.array(values)[tuple(device.array(own, format="int32") for own in near)]
    if not device.options.estimate:
        assert_same_bits(found.gather(), values[tuple(near)])
    return device.report()


def test_traffic_follows_the_indices_and_an_estimate_says_what_it_assumed():
    near, far, estimate = gathered_within(2), gathered_within(24), gathered_within(2, estimate=True)
    assert_figures_agree(near, gathered_within(2, engine="cycle"))
    assert near.link_words < far.link_words / 2 and near.cycles < far.cycles / 2
    assert estimate.cycles == pytest.approx(far.cycles, rel=0.1)
    assumed = [text for text in estimate.assumptions if "Indices are assumed" in text]
    assert len(assumed) == 1 and "test_indexing.py:" in assumed[0]
    assert not any("Indices are assumed" in text for text in near.assumptions)


def test_the_engines_agree_on_a_loop_whose_indices_reach_farther_and_farther():
    def record(device):
        at = device.arange(60).reshape(60, 1), device.arange(40)

        def move(step, a):
            rows = (at[0] + 9 * step) % 60
            return a.at[rows // 2 * 2, at[1] // 3 * 3].add(a[rows, at[1]])

        return [device.repeat(4, move, device.random((60, 40)))]

    compare(record, machine="wse3", cores=(3, 10))


@pytest.mark.parametrize("engine", ["fast", "cycle"])
@pytest.mark.parametrize("wrong", [7, -8, 2**31 - 1])
@pytest.mark.parametrize("use", [lambda a, i: a[i], lambda a, i: a.at[i].add(1.0)])
def test_an_index_out_of_range_stops_with_its_line(engine, wrong, use):
    device = emu.Device(cores=(2, 1), engine=engine, allow_non_finite=True)
    found = use(device.zeros(7), device.array([0, wrong, -7], format="int32"))
    with pytest.raises(emu.IndexRangeError, match=rf"(?s)(?=.*test_indexing\.py:\d+).*{wrong}"):
        found.gather()


@pytest.mark.parametrize("options", [{"machine": "host"}, {"cores": (1, 1), "engine": "cycle"}])
def test_a_scatter_on_one_core_adds_in_numpys_order(options):
    random = np.random.default_rng(0)
    at, terms = random.integers(5, size=(2, 19, 23)), random.normal(size=(19, 23)).astype("f4") ** 5
    expected = np.zeros((40, 33), "f4")
    np.add.at(expected, tuple(7 * at), terms)
    device = emu.Device(format="f32", **options)
    key = tuple(device.array(7 * own, format="int32") for own in at)
    assert_same_bits(device.zeros((40, 33)).at[key].add(device.array(terms)).gather(), expected)


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda d, a: a[a > 0], "mask cannot be an index"),
        (lambda d, a: a[a], "holds integers, not f32"),
        (lambda d, a: a[d.arange(2), d.arange(3)], "do not broadcast"),
        (lambda d, a: a[: d.zeros((), format="int32")], "device.arange"),
        (lambda d, a: a[[0, 4]].gather(), "Index 4 is out of range"),
        (lambda d, a: a.at[0].set(a), "shape"),
        (lambda d, a: a.reshape(5, -1), "24"),
        (lambda d, a: a.reshape((1,) * 5 + (4, 6)), "up to six"),
        (lambda d, a: d.concatenate([a, a.T]), "cannot be joined"),
        (lambda d, a: d.searchsorted(a, a), "Give a vector"),
        (lambda d, a: a << 1, "integer"),
        (lambda d, a: d.sparse(emu.SparsePattern((4, 4), nonzeros=3)), "--estimate"),
    ],
)
def test_a_slip_is_named(slip, message):
    device = emu.Device(cores=(2, 2))
    with pytest.raises(emu.WaferbenchError, match=message):
        slip(device, device.zeros((4, 6)))


@pytest.mark.parametrize(
    "options",
    [{"format": "f32x2"}, {"format": "bf16"}, {"format": "f16", "rounding": "stochastic"}],
)
def test_points_keep_their_bits_in_any_format(options):
    order = np.random.default_rng(0).permutation(35)

    def record(device):
        a = device.array(np.random.default_rng(1).random((5, 7)))
        moved = a.ravel()[order]
        back = device.zeros(35).at[device.array(order, format="int32")].set(moved).reshape(5, 7)
        assert_same_bits(back.gather(), a.gather())
        return [moved, back]

    compare(record, cores=(3, 2), **options)


def test_a_profile_follows_errors_through_a_gather():
    device = emu.Device("host", format="f16", profile=True)
    at = device.array([2, 0, 2], format="int32")
    rounded = device.array([1.0, 2.0, 3.0]) + 1e-4
    difference = rounded[at] - device.array([3.0, 1.0, 3.0])
    assert not difference.gather().any()
    assert max(line.error for line in device.report().profile.lines) > 0.5


@pytest.mark.parametrize("spread", ["auto", "any", "3x5"])
def test_a_long_vector_has_the_same_random_numbers_however_it_is_spread(spread):
    expected = emu.Device("host", format="f32", spread="off").random(5003).gather()
    assert_same_bits(emu.Device(cores=(6, 6), spread=spread).random(5003).gather(), expected)


@pytest.mark.parametrize("format", ["f32", "f16", "f32x2"])
def test_a_spread_vectors_padding_is_never_seen(format):
    def record(device):
        x, bins = 1 + device.random(5003), device.arange(5003) % 10
        found = [
            device.min(x),
            device.max(-x),
            device.matmul(x, x, accumulate="f32x2" if format == "f32x2" else "f32"),
        ]
        if format != "f32x2":
            found.append(device.full(10, 9.0).at[bins].min(x))
            assert found[3].gather().tolist() == [x.gather()[n::10].min() for n in range(10)]
        values = x.gather().astype(float)
        assert found[0].item() == -found[1].item() == values.min()
        assert found[2].item() == pytest.approx(values @ values, rel=1e-6)
        return found

    compare(record, machine="wse3", cores=(6, 5), format=format)


def test_a_dot_product_of_millions_of_points_is_spread():
    device = emu.Device("wse3", estimate=True)
    device.write((x := device.zeros(3 * 10**6)) @ x, lambda *_: None)
    assert device.report().cycles < 3000


def test_a_search_compares_mixed_formats_as_numpy_does():
    device = emu.Device("host")
    halves, whole = (device.array([0, 2048, 2050], format=own) for own in ("f16", "int32"))
    assert device.searchsorted(halves, device.array([2049], format="int32")).item() == 2
    assert device.searchsorted(whole, 2048.5).item() == 2


def test_a_long_vector_uses_all_the_rows_of_cores():
    def report(**options):
        device = emu.Device("wse3", estimate=True, **options)
        device.repeat(10, lambda _, x: x * x + 1, device.zeros(2**16))
        return device.report()

    assert report(cores=(32, 1)).cycles > 10 * report(cores=(32, 32)).cycles


@pytest.mark.parametrize(("size", "density", "cores"), [(300, 0.01, (18, 18)), (70, 0.2, (4, 5))])
def test_a_sparse_product_on_long_and_short_lines_of_cores(size, density, cores):
    matrix = sparse.random_array((size, size), density=density, rng=0)

    def record(device):
        x = device.random(size)
        y = device.sparse(matrix) @ x
        assert_close(y.gather(), matrix @ x.gather())
        return [y]

    compare(record, machine="wse3", cores=cores)


def test_a_band_times_a_matrix_exchanges_only_its_halo():
    band = sparse.diags_array([1.0, -2, 3], offsets=[-2, 0, 1], shape=(2101, 2101))

    def record(device):
        x = device.random((2101, 3))
        y = device.sparse(band) @ x
        assert_close(y.gather(), band @ x.gather())
        assert device.report().link_words < x.size / 10
        return [y]

    compare(record, machine="wse3", cores=(3, 7))


def test_a_tridiagonal_product_of_a_million_rows():
    device = emu.Device("wse3", estimate=True)
    pattern = emu.SparsePattern((10**6, 10**6), offsets=(-1, 0, 1))
    device.write(device.sparse(pattern) @ device.zeros(10**6), lambda *_: None)
    assert 3 < device.report().cycles <= 5000


def test_a_pattern_is_timed_as_its_matrix():
    def cycles(matrix, **options):
        device = emu.Device("wse3", cores=(8, 8), **options)
        device.write(device.sparse(matrix) @ device.zeros(5000), lambda *_: None)
        return device.report().cycles

    band = sparse.diags_array([1.0, 2, 3], offsets=[-70, 0, 1], shape=(5000, 5000))
    assert cycles(emu.SparsePattern(band.shape, offsets=(-70, 0, 1)), estimate=True) == cycles(band)
    scattered = cycles(sparse.random_array(band.shape, density=1e-3, rng=0))
    described = cycles(emu.SparsePattern(band.shape, nonzeros=25_000), estimate=True)
    assert described == pytest.approx(scattered, rel=0.1)


def test_a_sparse_product_on_the_host_needs_no_room_for_zeros():
    device, size = emu.Device("host"), 10**6
    shift = sparse.eye_array(size, k=size // 2)
    found = (device.sparse(shift) @ device.arange(size)).gather()
    assert_same_bits(found, shift @ np.arange(size))


@pytest.mark.parametrize("depth", [9, 256, 1030])
@pytest.mark.parametrize("format", ["f16", "f32"])
def test_a_dot_along_deep_columns_keeps_its_bits_when_fused(depth, format):
    def record(device):
        a, b = (device.random((depth, 2, 3)) for _ in range(2))
        dots = device.sum(a * b, 0, format="f32")
        assert_close(dots.gather(), (a * b).gather().astype(float).sum(0))
        return [dots]

    compare(record, cores=(3, 2), format=format)


def test_a_loop_splits_a_constant_factor_once():
    def cycles(count, optimize):
        device = emu.Device("wse3", cores=(8, 8), optimize=optimize, estimate=True)
        a, x = (device.read(None, shape, format="f64") for shape in ((128, 128), (128,)))
        x = device.repeat(count, lambda _, x: device.matmul(a, x, method="ozaki2", moduli=8), x)
        return device.report().cycles

    assert cycles(6, "on") - cycles(2, "on") < 0.6 * (cycles(6, "off") - cycles(2, "off"))
