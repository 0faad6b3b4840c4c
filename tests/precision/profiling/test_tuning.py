"""Policies, sweeps, searches and significant digits; the commands and their files."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

import emu
import precision
from support import assert_same_bits
from support.processes import launch, one_message
from support.swe import swe
from waferio.errors import WaferbenchError

SCRIPT = """\
import sys
import numpy as np
from scipy.linalg import solve_toeplitz

def smooth(u):
    return 0.25 * (np.roll(u, 1) + 2 * u + np.roll(u, -1))

u = np.sin(np.linspace(0, 3, int(sys.argv[1])))
for _ in range(5):
    u = smooth(u)
slope = ((u + 1000.0) - 1000.0) * 3  # <script>alert("$x^$")</script>
x = solve_toeplitz(np.eye(len(u))[0], slope)
print(f"{x.max():.6f}", isinstance(x.max(), float))
"""


def delicate(x):
    return (x + 1000.0) - 1000.0


def robust(x):
    return x * 0.001


def mixed(x):
    small = robust(x)
    large = delicate(x)
    return small + large


X = np.random.default_rng(0).uniform(1, 2, 200)


def command(*arguments, **how):
    return launch("-m", "precision", *arguments, **how)


def test_a_sweep_gives_the_error_by_scope_and_bits():
    errors = precision.sweep(mixed, X, bits=[11, 24, 53])
    assert list(errors) == ["everything", "function delicate", "function robust", "function mixed"]
    assert errors["everything"][53] == 0
    for bits in (11, 24):
        assert errors["function delicate"][bits] == pytest.approx(2.0 ** (8 - bits), rel=0.1)
        assert errors["function robust"][bits] < 2.0 ** (-8 - bits)


def test_a_search_narrows_what_it_can_and_its_policy_repeats_it():
    found = precision.search(mixed, X, tolerance=1e-4, by="function")
    assert found.formats == {
        "function delicate": "f32",
        "function robust": "bf16",
        "function mixed": "f32",
    }
    assert found.error < 1e-4 and 1.5 < found.gain < 2.5
    found.policy.save("policy.toml")
    profile = precision.profile(mixed, X, policy="policy.toml")
    assert abs(profile.result - profile.reference).max() / profile.reference.max() == found.error


def test_a_search_takes_the_users_error_and_cost():
    found = precision.search(
        mixed, X, tolerance=1, error=lambda a, b: abs(a - b).max(), cost=lambda x: 7
    )
    assert set(found.formats.values()) <= {"bf16", "f16"} and found.gain == 1
    with pytest.raises(WaferbenchError, match="even with everything in f16"):
        precision.search(mixed, X, tolerance=1e-9, formats=["f16"])
    with pytest.raises(WaferbenchError, match="Seed"):
        precision.search(lambda x: x * np.random.random(), X, tolerance=1)


def test_a_search_survives_a_loop_that_never_converges_in_a_narrow_format():
    def root(x):
        while abs(x * x - 2).max() > 1e-5:
            x = (x + 2 / x) / 2
        return x

    assert (
        precision.search(root, np.ones(3), tolerance=1e-5, by="function").formats.popitem()[1]
        == "f32"
    )


def test_stochastic_rounding_shows_the_digits_that_cancellation_takes():
    kept, lost = precision.significant_digits(lambda x: (robust(x), delicate(x)), X)
    assert np.median(kept) == pytest.approx(7.2, abs=0.3)
    assert np.median(lost) == pytest.approx(4.7, abs=0.3)


def test_a_policy_governs_a_kernel_as_it_does_numpy():
    policy = precision.Policy("f32", functions={"delicate": "f16", "nothing": "f16"})
    device = emu.Device("wse2", policy=policy, cores=(2, 1))
    result = emu.kernel(mixed)(device.array(X))
    assert result.format == "f32"
    assert_same_bits(result.gather(), precision.profile(mixed, X, policy=policy).result)
    assert "rule for function nothing" in " ".join(device.report().assumptions)


def test_regions_and_masks_in_and_round_kernels():
    @emu.kernel
    def third(x):
        with precision.region("far", "bf16", where=x > 6):
            return x / 3

    device, x = emu.Device("host", profile=True), np.arange(10.0)
    expected = np.where(x > 6, precision.round(x / 3, "bf16"), x / 3)
    assert_same_bits(third(device.array(x)).gather(), expected)
    assert device.report().profile.operations == (3, 7)
    with precision.region("all", "f16"):
        assert_same_bits((device.array(x) / 3).gather(), precision.round(x / 3, "f16"))


def test_a_line_is_found_again_by_its_text():
    rule = {"format": "f16", "text": "return (x + 1000.0) - 1000.0"}
    policy = precision.Policy("f64", lines={"test_tuning.py:1": rule})
    assert precision.profile(mixed, X, policy=policy).operations == (400, 400)
    with pytest.raises(WaferbenchError, match="no longer has"):
        precision.profile(
            mixed, X, policy=precision.Policy(lines={"test_tuning.py:1": rule | {"text": "x"}})
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 2", "version"),
        ('fromat = "f16"', "Did you mean 'format'"),
        ('[lines]\nflux = "f16"', "names no line"),
        ("[functions]\nflux = 16", "Give a table"),
        ('[regions]\na = {format = "f17"}', "Unknown floating-point format"),
    ],
)
def test_a_bad_policy_file_is_explained(text, message):
    Path("p.toml").write_text(text)
    with pytest.raises(WaferbenchError, match=message):
        precision.Policy.load("p.toml")


@pytest.mark.slow
def test_the_command_profiles_a_script_that_was_not_written_for_it():
    Path("mine.py").write_text(SCRIPT)
    done = command("profile", "mine.py", "--format", "f32", "--json", "--out", "p", "--", "50")
    profile = json.loads(done.stdout)
    assert [each["line"] for each in profile["lines"]] == [11, 8, 6]
    assert [each["line"] for each in profile["escapes"]] == [12]
    assert done.stderr.split()[1] == "True"
    page = Path("p/profile.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page and "http" not in page
    assert page.count("data:image/png") == 2
    with h5py.File("p/profile.h5") as file:
        assert file["lines/operations"][:].tolist() == [150, 50, 1000]
        assert file["lines/exponents"][0].sum() > 140 and file["maps/0"].shape == (1, 50)
    assert "--force" in one_message(command("profile", "mine.py", "--out", "p", status=2))
    failed = command("profile", "mine.py", status=1).stderr
    assert "IndexError" in failed and "profiling" not in failed


@pytest.mark.slow
def test_the_commands_sweep_search_and_count_digits_of_a_script():
    declared = "import precision\nwith precision.region('solve', 'f64'):\n    x = solve"
    Path("mine.py").write_text(SCRIPT.replace("x = solve", declared))

    def output(*flags):
        return json.loads(command(flags[0], "mine.py", *flags[1:], "--json", "--", "50").stdout)

    errors = output("sweep", "--bits", "11", "24", "--out", "sweep.png")["errors"]
    assert errors["everything"]["11"] > 100 * errors["function smooth"]["11"]
    assert Path("sweep.png").stat().st_size > 5000
    formats = output("search", "--tolerance", "0.01", "--result", "x", "--formats", "f16", "f32")[
        "formats"
    ]
    assert formats == {"mine.py:6": "f16", "mine.py:8": "f16", "mine.py:11": "f32"}
    digits = output("digits")["digits"]
    assert digits["u"]["median"] > digits["slope"]["median"] + 2


@pytest.mark.slow
def test_a_search_narrows_scaled_shallow_water_and_holds_on_another_grid():
    flags = ["--form", "scaled", "--nx", "24", "--ny", "16", "--steps", "100", "--cores", "4x4"]
    goal = ["--tolerance", "0.02", "--error", "result.errors.p.relative"]
    found = json.loads(command("search", "apps.swe", *goal, "--json", "--", *flags).stdout)
    assert set(found["formats"].values()) == {"f16", "f32"}
    same = swe(f"{' '.join(flags)} --policy policy.toml")
    assert (same.cycles, same.result["errors"]["p"]["relative"]) == (found["cost"], found["error"])
    other = swe("--form scaled --nx 32 --ny 24 --steps 100 --cores 4x4 --policy policy.toml")
    assert other.result["errors"]["p"]["relative"] < 0.02


@pytest.mark.slow
def test_a_profile_does_not_depend_on_the_ranks():
    flags = "-m apps.sedov --nx 19 --ny 13 --machine host --format f32 --profile"
    for ranks in (1, 3):
        launch(*flags.split(), "--out", f"on{ranks}", ranks=ranks)
    assert Path("on1/profile.json").read_text() == Path("on3/profile.json").read_text()
    with h5py.File("on1/profile.h5") as one, h5py.File("on3/profile.h5") as three:
        assert_same_bits(one["maps/0"], three["maps/0"])


def test_a_script_whose_globals_are_only_inputs_is_judged_by_what_it_prints():
    lines = ["import os, numpy as np", "X = np.linspace(0, 1, 9)", "def main():"]
    lines += ["    print(f'sum={((X * X + 1e4) - 1e4).sum()}m')", "os.chdir('/')", "main()"]
    Path("mine.py").write_text("\n".join(lines))
    done = command("search", "mine.py", "--tolerance", "1e-3", "--json")
    assert json.loads(done.stdout)["formats"] == {"mine.py:4": "f32"}
    assert "the numbers that it prints" in done.stderr and Path("policy.toml").exists()


def test_a_format_that_takes_more_steps_gives_way_to_the_cheapest_plain_one():
    def settled(x):
        has_few_digits = (x + 1e-5 == x).all()
        for _ in range(30 if has_few_digits else 3):
            x = 0.5 * (x + 2 / x)
        return x

    found = precision.search(settled, np.full(8, 1.4), tolerance=0.1)
    assert set(found.formats.values()) == {"f32"} and found.gain > 1.5
