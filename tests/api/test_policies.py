"""Rules govern a device's sums, products, scans and transforms, and what it stores."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import emu
import precision
from precision import Policy
from support import assert_same_bits
from support.processes import launch

FAMILIES = ["wse2", "wormhole", "groq"]
# Of 11 bits, so that an f16 device starts from the same values as an f32 one.
X = np.random.default_rng(0).uniform(0.5, 1, (8, 8)).astype(np.float16).astype(float)
BAND = sparse.csr_array(np.triu(np.tril(X, 2), -2))
DECAY = emu.kernel(lambda carried, x: carried * 0.75 + x)

OPERATIONS = {
    "sum": lambda d, x: d.sum(x, axis=1, algorithm="chain"),
    "sum of a stack": lambda d, x: d.sum(x.reshape(4, 2, 2, 4), axis=0),
    "cumsum": lambda d, x: d.cumsum(x, axis=0),
    "scan": lambda d, x: d.scan(DECAY, 0.0, x, axis=1),
    "scatter": lambda d, x: x.at[[1, 5, 1, 1]].add(x[:4]),
    "slice": lambda d, x: x.at[2:5].add(x[:3]),
    "product": lambda d, x: x @ x,
    "vector product": lambda d, x: d.matmul(x, x[0], algorithm="chain"),
    "small products": lambda d, x: x.reshape(16, 2, 2) @ x.reshape(16, 2, 2),
    "large products": lambda d, x: x.reshape(2, 4, 8) @ x.reshape(2, 8, 4),
    "sparse product": lambda d, x: d.sparse(BAND) @ x,
    "sparse vector product": lambda d, x: d.sparse(BAND) @ x[0],
    "fft": lambda d, x: d.fft(x, axes=1).imag,
    "irfft": lambda d, x: d.irfft(x[:, :5], axes=1),
}
MAIN = ["sum", "scan", "product", "fft"]


def governed(operation, device, x):
    return operation(device, x)


def device_of(machine, **options):
    cores = {"wse2": {"cores": (2, 2)}, "wormhole": {"cores": (2, 2)}}.get(machine, {})
    return emu.Device(machine, **cores, **options)


def run(name, machine, rule=None, **options):
    policy = Policy(functions={"governed": rule}) if rule else Policy()
    device = device_of(machine, policy=policy, **options)
    result = governed(OPERATIONS[name], device, device.array(X))
    return result.gather(), result.format, device.report()


def cases(names, machines):
    return [(name, machine) for name in names for machine in machines]


@pytest.mark.parametrize(
    ("name", "machine"),
    [
        *cases(OPERATIONS, ["host"]),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in cases(OPERATIONS, FAMILIES)),
    ],
)
def test_an_operation_under_an_f16_rule_has_the_bits_of_an_f16_device(name, machine):
    values, format, _ = run(name, machine, "f16", format="f32")
    assert format == "f32"
    assert_same_bits(values, run(name, machine, format="f16")[0])
    assert (values != run(name, machine, format="f32")[0]).any()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "machine"), cases(MAIN, FAMILIES))
def test_the_engines_agree_under_a_rule(name, machine):
    fast, cycle = (run(name, machine, "f16", engine=engine) for engine in ("fast", "cycle"))
    assert_same_bits(fast[0], cycle[0])
    assert fast[2].cycles == pytest.approx(cycle[2].cycles, rel=0.05)


def test_sums_under_rules_are_numpys_in_those_types():
    terms = np.random.default_rng(1).uniform(0, 1, (200, 1, 1))  # One core adds them in order.
    single, half = (emu.Device(cores=(1, 1), format=format) for format in ("f32", "f16"))
    with precision.region("sums", "f16"):
        x = single.array(terms)
        total, running = single.sum(x), single.cumsum(x, axis=0)
    expected = np.cumsum(terms.astype(np.float32).astype(np.float16))
    assert_same_bits(running.gather().ravel(), expected)
    assert total.item() == expected[-1]
    with precision.region("sums", "f32"):
        total = half.sum(half.array(terms))
    assert total.format == "f16"
    assert total.item() == np.cumsum(terms.astype(np.float16), dtype=np.float32)[-1].astype("f2")


def test_a_sum_at_indices_leaves_the_other_points_alone():
    start, places = np.array([0.1, 1e6, 2048, 0.3], np.float32), [2, 0, 2]
    device = emu.Device("host", format="f32")
    with precision.region("sums", "f16"):
        result = device.array(start).at[places].add(1.0)
    assert_same_bits(result.gather(), [np.float16(0.1) + np.float16(1), 1e6, 2048, start[3]])


@pytest.mark.parametrize("name", ["sum", "cumsum", "product", "sparse product", "fft"])
def test_a_rules_rounding_holds_as_the_devices_would(name):
    values = run(name, "host", {"format": "f16", "rounding": "up"}, format="f32")[0]
    assert_same_bits(values, run(name, "host", format="f16", rounding="up")[0])
    assert (values != run(name, "host", format="f16")[0]).any()


def test_what_a_call_states_comes_before_a_rule():
    def results(device):
        x = device.array(X * 1.001)
        return [
            device.sum(x, format="f32"),
            device.matmul(x, x, accumulate="f32"),
            device.matmul(x, x, method="bf16x3"),
            device.max(x),
            device.argmin(x),
            device.sum(device.arange(5001)),
        ]

    with precision.region("all", "f16", storage="f32"):
        ruled = results(emu.Device("host", format="f32"))
    for actual, plain in zip(ruled, results(emu.Device("host", format="f32")), strict=True):
        assert actual.format == plain.format
        assert_same_bits(actual.gather(), plain.gather())


@pytest.mark.slow
@pytest.mark.parametrize("machine", FAMILIES)
def test_a_rule_costs_the_cycles_of_its_format_and_of_its_conversions(machine):
    def cycles(record, **options):
        device = device_of(machine, estimate=True, **options)
        result = governed(record, device, device.read(lambda _: 0.0, (32, 32)))
        device.write([result], lambda *slabs: None)
        return device.report().cycles

    def by_hand(device, x):
        narrow = x.astype("f16")
        return device.sum(narrow, axis=0).astype("f32")

    rule = Policy(functions={"governed": "f16"})
    ruled = cycles(lambda device, x: device.sum(x, axis=0), policy=rule)
    assert ruled == cycles(by_hand) != cycles(lambda device, x: device.sum(x, axis=0))
    plain = cycles(OPERATIONS["product"], format="f16")
    assert cycles(OPERATIONS["product"], policy=Policy("f16")) == plain
    assert cycles(OPERATIONS["product"], policy=rule) != cycles(OPERATIONS["product"])


def test_a_policy_without_rules_acts_as_its_format():
    device = emu.Device(cores=(1, 1), policy=Policy("f32"))
    pairs, halves = device.array(X / 3, format="f32x2"), device.array(X, format="f16")
    assert abs((pairs * 3).gather() - X).max() < 1e-13
    assert device.sum(halves.reshape(-1, 1, 1)).item() == np.cumsum(X.astype(np.float16))[-1]


@pytest.mark.parametrize("name", ["sum", "cumsum", "scan", "small products", "fft"])
def test_a_rules_storage_is_the_format_of_a_result(name):
    values, format, _ = run(name, "host", {"storage": "bf16"}, format="f32")
    assert format == "bf16"
    assert_same_bits(values, precision.round(run(name, "host", format="f32")[0], "bf16"))


def test_a_loops_state_keeps_the_storage_that_it_was_made_in():
    @emu.kernel
    def third(x):
        with precision.region("kept", storage="f16"):
            return x / 3

    device = emu.Device("host", format="f32")
    wide = device.repeat(2, lambda step, x: third(x), device.array(X))
    with precision.region("made", storage="f16"):
        start = device.array(X)
    narrow = device.repeat(2, lambda step, x: x / 3, start)
    assert (wide.format, narrow.format, third(wide).format) == ("f32", "f16", "f16")
    for state in (wide, narrow):
        assert_same_bits(state.gather(), X.astype(np.float16) / np.float16(3) / np.float16(3))


def test_an_overflow_under_a_rule_stops_the_run():
    device = emu.Device("host", format="f32")
    with precision.region("sums", "f16"):
        total = device.sum(device.full(8, 1e4))
    with pytest.raises(emu.NonFiniteError, match="f16"):
        total.item()


@pytest.mark.parametrize("name", MAIN)
def test_a_profile_gives_the_rules_format_and_its_error(name):
    lines = run(name, "host", "f16", format="f32", profile=True)[2].profile.lines
    (line,) = [line for line in lines if line.operations]
    assert "f16" in line.formats and 1e-5 < line.error < 1e-1


@pytest.mark.slow
def test_rules_for_lines_reach_the_sums_and_loops_of_a_numpy_script():
    lines = ["import numpy as np", "x = np.linspace(0, 1, 64).reshape(8, 8)", "for _ in range(3):"]
    lines += ["    x = x @ x / 4", "print(float(np.sum(x)))"]
    Path("mine.py").write_text("\n".join(lines))

    def printed(**rules):
        Policy("f32", lines=rules).save("policy.toml")
        flags = "--machine", "host", "--policy", "policy.toml"
        return float(launch("-m", "emu", "run", "mine.py", *flags).stdout.split()[0])

    plain, summed = printed(), printed(**{"5": "f16"})
    stored = printed(**{"4": {"format": "f16", "storage": "f16"}})
    assert summed == np.float16(summed) != plain != stored
    assert [summed, stored] == pytest.approx([plain, plain], rel=1e-2)
