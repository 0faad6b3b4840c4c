"""Chains in the destination register, padded rows, and kernels in blocks."""

import re

import numpy as np
import pytest

import emu
from apps.stencil import record as stencil
from support import assert_same_bits
from support.engines import compare

SMALL = {"sram_bytes": 2**17, "runtime_bytes": 2**15}


@emu.kernel
def heat(t):
    return t + 0.2 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t)


@emu.kernel
def staggered(u, v):
    flux = u * v[1, 0] + emu.index(0) * 1e-3
    speed = flux[0, 1] * flux[-1, 0] - u[0, -1]
    return u + 0.1 * (speed[1, 0] - speed[-1, 1]), emu.where(flux > 0.3, v * 0.5, speed * 0.25)


@emu.kernel
def crowded(t):
    nested = t * t
    multiples = [nested * (n / 16) for n in range(1, 13)]
    for multiple in multiples:
        nested = emu.fma(multiple, nested, 0.1)
    return nested * 0.1


@emu.kernel
def deep(t):
    return 0.25 * (t[0, 0, -4] + t[0, 0, 4] + t[1, 0, 0] + t[-1, 1, 1])


def iterated(kernel, shape, fields=1):
    def record(device):
        starts = np.random.default_rng(0).uniform(size=(fields, *shape))
        if fields == 1:
            return [device.repeat(2, lambda step, t: kernel(t), device.array(starts[0]))]
        return device.repeat(2, lambda step, x: kernel(*x), tuple(map(device.array, starts)))

    return record


def listing(record, **options):
    device = emu.Device("wormhole", dump=True, estimate=True, **options)
    record(device)
    return device.stages()["core_programs"]


@pytest.mark.parametrize(
    ("record", "options", "shown"),
    [
        (iterated(heat, (90, 100)), {}, "tile by tile"),
        (iterated(heat, (150, 40)), {"format": "bf16"}, "compact"),
        (iterated(crowded, (90, 100)), {"rounding": "stochastic"}, "register_3"),
        (iterated(deep, (40, 12, 40)), {"format": "f16", "overlap": "off"}, "merge 4 lanes"),
        (iterated(deep, (40, 12, 11)), {"format": "bf16"}, "wide_array"),
        (iterated(heat, (301, 330)), {"set": SMALL}, "1 behind"),
        (iterated(staggered, (201, 230), 2), {"set": SMALL, "rounding": "stochastic"}, "along y"),
        (iterated(deep, (150, 20, 31)), {"set": SMALL}, "along z"),
        (iterated(crowded, (2, 16_000)), {"set": SMALL}, "along x"),
    ],
)
def test_an_optimisation_is_listed_and_keeps_the_bits(record, options, shown):
    options = {"cores": (2, 2), **options}
    assert shown in listing(record, **options)
    assert shown not in listing(record, optimize="off", **options)
    compare(record, machine="wormhole", **options)
    on, off = (
        record(emu.Device("wormhole", engine="cycle", optimize=level, **options))
        for level in ("on", "off")
    )
    for ours, plain in zip(on, off, strict=True):
        assert_same_bits(ours.gather(), plain.gather())


@pytest.mark.parametrize(("format", "registers"), [("f32", 4), ("bf16", 8)])
def test_a_chain_keeps_within_the_registers(format, registers):
    text = listing(iterated(crowded, (64, 64)), cores=(1, 1), format=format)
    assert max(map(int, re.findall(r"register_(\d+)", text))) == registers - 1


def test_a_chain_unpacks_only_its_inputs():
    device = emu.Device("wormhole", cores=(1, 1), format="f32", estimate=True)
    emu.kernel(lambda x: (x * 2.5 + 1) * 3)(device.array(np.ones((320, 32))))
    assert device.report().breakdown["arithmetic"] == 10 * (84 + 3 * 32 * 4)


@pytest.mark.parametrize("width", [10, 40])
def test_an_overflow_in_a_chain_names_its_core(width):
    device = emu.Device("wormhole", cores=(2, 2), format="f16", engine="cycle")
    with pytest.raises(emu.NonFiniteError, match=r"core \(0, 0\)"):
        heat(device.array(np.full((200, width), 3e4))).gather()


@pytest.mark.parametrize(("kernel", "side"), [("wave25", 128), ("heat7", 64)])
def test_a_narrower_format_is_not_slower(kernel, side):
    def cycles(format):
        device = emu.Device("blackhole", format=format, cores=(13, 10), estimate=True)
        stencil(device, kernel=kernel, shape=(side,) * 3, steps=4, boundary="fixed")
        return device.report().cycles

    assert cycles("bf16") < 1.1 * cycles("f32")


def test_a_padded_move_leaves_the_ghosts_and_the_next_rows_alone():
    def record(device):
        moved = emu.kernel(lambda a: a[-1, -1])(device.random((12, 8)))
        return [emu.kernel(lambda a: a[0, 1] + a[0, -1])(moved), moved]

    compare(record, machine="wormhole", format="f16", cores=(2, 3))
