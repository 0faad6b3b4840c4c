"""Products on one chip, whose panels are fetched from where they lie."""

import numpy as np
import pytest

import emu
from support import assert_same_bits
from support.engines import assert_figures_agree, compare
from support.processes import launch

SMALL = {"sram_bytes": 2**17, "runtime_bytes": 2**15}


def product(shape, held=None):
    rows, depth, columns = shape
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(rows, depth)), generator.normal(size=(depth, columns))
    return lambda device: [device.array(a, format=held) @ device.array(b, format=held)]


@pytest.mark.parametrize(
    ("shape", "held", "options"),
    [
        ((70, 150, 90), None, {"cores": (3, 2), "format": "bf16"}),
        ((70, 150, 90), "bfp4", {"cores": (4, 3), "format": "bf16", "wrap": "long"}),
        ((3, 41, 2), None, {"cores": (4, 3), "format": "f32"}),
        ((50, 3, 60), None, {"cores": (5, 4), "format": "f16"}),
        ((90, 100, 70), None, {"cores": (1, 2), "format": "f32", "memory": "dram"}),
        ((601, 150, 521), None, {"cores": (3, 2), "format": "bf16", "set": SMALL}),
        ((60, 700, 521), None, {"cores": (2, 3), "format": "bf16", "set": SMALL}),
    ],
)
def test_the_bits_are_those_of_the_straightforward_product(shape, held, options):
    record = product(shape, held)
    compare(record, machine="wormhole", **options)
    on, off = (
        record(emu.Device("wormhole", engine="cycle", optimize=level, **options))[0].gather()
        for level in ("on", "off")
    )
    assert_same_bits(on, off)


@pytest.mark.parametrize("shape", [(4096, 4096, 4096), (5000, 3001, 7100)])
@pytest.mark.parametrize("memory", [None, "dram"])
def test_a_large_product_hides_its_panels_behind_the_arithmetic(shape, memory):
    device = emu.Device("wormhole", format="bf16", cores=(8, 8), memory=memory, estimate=True)
    device.zeros(shape[:2]) @ device.zeros(shape[1:])
    report = device.report()
    assert report.breakdown["arithmetic"] > 0.75 * report.cycles


def test_the_listing_shows_where_each_panel_comes_from():
    device = emu.Device("wormhole", format="bf16", cores=(2, 3), set=SMALL, dump=True)
    product((60, 700, 521))(device)
    listing = device.stages()["core_programs"]
    assert "from DRAM" in listing and "from tile 1" in listing


@pytest.mark.slow
def test_a_panel_is_fetched_from_any_rank():
    script = """
import hashlib, numpy, emu
device = emu.Device("wormhole", cores=(3, 2), format="bf16", engine="cycle")
a = device.array(numpy.random.default_rng(0).normal(size=(29, 100)))
result, cycles = (a @ a.T).gather(), device.report().cycles
device.on_root(lambda: print(hashlib.sha256(result.tobytes()).hexdigest(), cycles))
"""
    alone, shared = (launch("-c", script, ranks=ranks).stdout for ranks in (1, 3))
    assert alone.strip() and alone == shared


@pytest.mark.slow
@pytest.mark.parametrize(
    ("machine", "shape", "memory"),
    [("wormhole", (6000, 2000, 7000), None), ("blackhole", (640, 3000, 9000), "dram")],
)
def test_the_engines_agree_on_a_product_from_dram(machine, shape, memory):
    def report(engine):
        device = emu.Device(machine, engine=engine, format="bf16", memory=memory, estimate=True)
        device.zeros(shape[:2]) @ device.zeros(shape[1:])
        return device.report()

    assert_figures_agree(report("fast"), report("cycle"))
