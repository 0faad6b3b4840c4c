"""The arrays that stay in SRAM when a program spills."""

from itertools import pairwise

import pytest

import emu


@emu.kernel
def heat(t):
    return t + 0.2 * (t[-1, 0] + t[1, 0] + t[0, -1] + t[0, 1] - 4 * t)


def heated(side, **options):
    device = emu.Device("wormhole", estimate=True, cores=(8, 8), wrap="folded", **options)
    device.repeat(8, lambda step, t: heat(t), device.zeros((side, side)))
    return device.report()


def test_a_program_that_outgrows_sram_slows_by_degrees():
    sides = (3000, 3600, 4200, 4800, 5400)
    reports = list(map(heated, sides))
    paces = [report.cycles / side**2 for report, side in zip(reports, sides, strict=True)]
    assert not reports[0].memory.dram_bytes and reports[-1].memory.dram_bytes
    assert all(larger < 1.1 * smaller for smaller, larger in pairwise(paces))


@pytest.mark.parametrize("options", [{"memory": "dram"}, {"optimize": "off"}])
def test_all_arrays_can_go_to_dram(options):
    assert heated(4800, **options).memory.dram_bytes > 4 * 600**2 > heated(4800).memory.dram_bytes


@pytest.mark.parametrize("is_first", [False, True])
def test_the_array_of_a_loop_stays_and_an_idle_one_goes(is_first):
    def cycles(steps, has_idle):
        device = emu.Device("wormhole", estimate=True, cores=(8, 8))
        arrays = [device.random((4000, 4000)), device.zeros((4000, 4000))]
        busy, idle = arrays if is_first else arrays[::-1]
        busy = device.repeat(steps, lambda step, x: x * 0.5, busy)
        device.sum(busy + idle if has_idle else busy)
        return device.report().cycles

    with_idle, alone = (cycles(40, has) - cycles(20, has) for has in (True, False))
    assert with_idle == pytest.approx(alone, rel=0.05)
