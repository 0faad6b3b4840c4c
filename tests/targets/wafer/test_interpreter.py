"""Core programs, run in each core's own memory, give the bits of the compiled path."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emu
from apps.swe.model import Model
from apps.swe.options import Options
from apps.swe.starts import make_start
from support.engines import interpret
from support.random_collectives import collectives
from support.random_kernels import recipes

wraps, overlaps = st.sampled_from(["long", "folded"]), st.sampled_from(["on", "off"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "format", "wrap", "overlap"),
    [
        ("classic", "f32", "long", "on"),
        ("classic", "f32", "folded", "off"),
        ("scaled", "f16", "folded", "on"),
        ("compensated", "f16", "long", "off"),
    ],
)
def test_shallow_water_on_uneven_tiles(form, format, wrap, overlap):
    device = emu.Device(cores=(5, 3), format=format, wrap=wrap, overlap=overlap)
    model = Model(device, make_start(Options(nx=23, ny=11), None), form, 90.0)
    model.advance_to(3)
    interpret(device, list(model.arrays.values()))


@given(recipes(longest=7), st.data(), wraps, overlaps)
def test_random_kernels_on_random_placements(recipe, data, wrap, overlap):
    height, width = (1, *recipe.shape)[-2:]
    device = emu.Device(
        cores=data.draw(st.tuples(st.integers(1, min(width, 4)), st.integers(1, min(height, 3)))),
        format=data.draw(st.sampled_from(["f32", "f16", "bf16"])),
        rounding=data.draw(st.sampled_from(["nearest-even", "stochastic"])),
        wrap=wrap,
        overlap=overlap,
        allow_non_finite=True,
    )
    interpret(device, recipe.kernel()(*recipe.arrays(device), 0.3))


@given(collectives(), wraps)
def test_collectives(case, wrap):
    device = emu.Device(cores=case.cores, format=case.format, wrap=wrap, rounding=case.rounding)
    interpret(device, [case.record(device)])


@pytest.mark.parametrize("rounding", ["nearest-even", "stochastic"])
@pytest.mark.parametrize("wrap", ["long", "folded"])
def test_reductions_and_loops(wrap, rounding):
    device = emu.Device(cores=(4, 3), format="f16", wrap=wrap, rounding=rounding)
    a = device.array(np.random.default_rng(0).random((2, 7, 9)))
    b, c = device.repeat(
        9,
        lambda step, state: (state[1], state[0] / 2),
        (a, a + 1),
        until=lambda state: device.max(state[1]) < 0.3,
    )
    interpret(device, [device.sum(b), device.sum(c, 1), device.min(c, 0), device.argmin(a), b])
