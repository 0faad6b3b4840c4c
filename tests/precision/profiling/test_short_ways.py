"""The short ways through arrays and single elements, against the general one."""

import math

import numpy as np
import pytest

import precision
from precision.profiling.arrays import elements, shortcut
from precision.profiling.arrays.shortcut import Shortcut
from support import assert_same_bits


class Keeper:
    def __rmul__(self, values):
        self.values = values
        return 1.0

    __array_ufunc__ = None

    def __add__(self, other):
        return self.values


def of_arrays(a, b):
    c = (a + b) * (a - 0.1) / (3 - b * a[0, 0]) - np.sqrt(a * a + b**2)
    c[1:-1, 1:] += 0.2 * (a[2:, 1:] - a[:-2, :-1] + c[:-2, 1:])
    c[1:] -= c[:-1]
    c *= (b + 1000) - 1000
    _ = (a * 300 * 300 - b * 300 * 300) * 1e-9
    keeper = Keeper()
    kept = (a + b) * keeper
    twice = (keeper + 0) * 2 * kept
    return c, twice, keeper.values, -abs(c[::2] / a[::2])


def of_elements(a, b):
    total = 0.0
    for j in range(1, len(a)):
        for i in np.arange(3):
            step = a[j, i] - a[j - 1][i] * 0.3 + math.exp(-b[j, i]) + b[j, 0] ** 1.5
            b[j, i] = step if step > 2 else max(abs(step), np.sqrt(a[j, i]) ** 2)
            a[j, -1] = b[0, i]
            total += (step + 1000) - 1000
    a[0, 0] = 0.1
    return a, b, total


@pytest.mark.parametrize("function", [of_arrays, of_elements])
@pytest.mark.parametrize(
    "options",
    [
        {"format": "f16"},
        {"format": "e9m12", "rounding": "up", "mode": "op"},
        {"format": "bf16", "rounding": "stochastic", "mode": "op"},
        {"format": "bf16", "storage": "f16", "mode": "op"},
    ],
    ids=["shadows", "directed", "stochastic", "storage"],
)
def test_the_short_ways_give_the_same_bits_and_findings(function, options, monkeypatch):
    a, b = np.random.default_rng(0).uniform(0.5, 1.5, (2, 6, 7))
    monkeypatch.setattr(shortcut, "_WORTH_A_KERNEL", 0)
    short = precision.profile(function, a, b, **options)
    monkeypatch.setattr(Shortcut, "operate", lambda *_: None)
    for name in ("operate", "ufunc"):
        monkeypatch.setattr(elements.Elements, name, lambda *_: None)
    for name in ("_BASIC", "_INDICES"):
        monkeypatch.setattr(elements, name, frozenset())
    general = precision.profile(function, a, b, **options)
    for ours, theirs in zip(short.result, general.result, strict=True):
        assert_same_bits(ours, theirs)
    for ours, theirs in zip(short.lines, general.lines, strict=True):
        assert vars(ours) | {"growth": ()} == vars(theirs) | {"growth": ()}


def test_an_element_that_is_a_running_sum_is_charged_for_all_its_passes():
    def summed(x):
        for _ in range(4000):
            x[1] += x[0]

    profile = precision.profile(summed, np.array([1.0, 0.0]))
    assert profile.result[1] == 2048
    assert profile.lines[0].largest_local_error == pytest.approx(1 - 2048 / 4000)


def test_a_busy_operations_sampled_measures_are_near_those_of_all_its_calls(monkeypatch):
    def stepping(u):
        for step in range(200):
            u += 1e-4
            squares = (u + 300 * (step == 150)) * u * 200
        return u, squares

    def lines():
        given = np.linspace(1, 2, 1 << 14)
        return sorted(precision.profile(stepping, given, format="f16").lines, key=lambda x: x.line)

    sampled = lines()
    monkeypatch.setattr("precision.profiling.arrays.sampling._MEASURED_SHARE", 1)
    for ours, exact in zip(sampled, lines(), strict=True):
        assert (ours.operations, ours.overflows) == (exact.operations, exact.overflows)
        assert ours.absorptions == pytest.approx(exact.absorptions, rel=0.01)
        assert ours.local_error == pytest.approx(exact.local_error, rel=0.15)
    assert sampled[-1].overflows > 10_000 and sampled[0].growth[0][1] < sampled[0].growth[-1][1] / 9
