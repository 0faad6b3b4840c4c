"""The workers that a program may use, and where its arrays lie."""

import numpy as np
import pytest

import emu


def report(machine, shape=(2048, 2048), **options):
    device = emu.Device(machine, estimate=True, format="bf16", **options)
    emu.kernel(emu.exp)(device.read(lambda box: 0.0, shape))
    return device.report()


@pytest.mark.parametrize(
    ("machine", "cores"), [("grayskull", (12, 9)), ("wormhole", (8, 8)), ("blackhole", (13, 10))]
)
def test_harvesting_and_dispatch_take_workers(machine, cores):
    assert report(machine).cores == cores


def test_asking_for_the_whole_die_is_noted():
    assert "A real wormhole offers 8x8" in " ".join(report("wormhole", cores=(8, 10)).assumptions)


def test_a_small_die_keeps_a_line_of_workers():
    assert report("wormhole", (64, 64), set={"worker_rows": "1,2"}).cores[1] == 1


def test_arrays_go_to_dram_on_request():
    assert not report("wormhole").memory.dram_bytes
    assert report("wormhole", memory="dram").memory.dram_bytes == 2 * 2048**2 / 64  # A worker's.
    with pytest.raises(emu.WaferbenchError, match="no DRAM"):
        report("wse2", memory="dram")


@pytest.mark.parametrize(("format", "cycles_a_tile"), [("bf16", 84), ("f32", 2 * 84 + 32 * 5)])
def test_sums_of_16_bits_use_the_matrix_engine(format, cycles_a_tile):
    device, tiles = emu.Device("wormhole", cores=(1, 1), format=format), np.ones((320, 32))
    device.array(tiles) + device.array(tiles)
    assert device.report().breakdown["arithmetic"] == 10 * cycles_a_tile
