"""Recording knows no machine and runs nothing, and every stage after it can be printed."""

import re
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.compile import PASSES
from support import assert_same_bits
from support.random_programs import RandomProgram

MACHINES = ["host", "wse3", "blackhole", "groq"]
PASS_NAMES = [transform.__name__ for transform in PASSES]


def recorded(machine, seed):
    device = emu.Device(machine, format="f32", estimate=True, dump=True)
    RandomProgram(device, seed).record()
    return device.stages()["recorded"]


@pytest.mark.parametrize("seed", range(6))
def test_every_machine_records_the_same_program(seed):
    first, *others = (recorded(machine, seed) for machine in MACHINES)
    assert "load(" in first and others == [first] * len(others)


def test_recording_a_product_by_ozakis_scheme_reads_no_value():
    reads = []

    def source(box):
        reads.append(box)
        return np.eye(4)[box]

    device = emu.Device(dump=True)
    factor = device.read(source, (4, 4))
    product = device.matmul(factor, factor, method="ozaki2")
    assert not reads
    np.testing.assert_array_equal(product.gather(), np.eye(4))
    assert len(reads) == 1
    stages = device.stages()
    assert re.search(r"survey_factors\(.*\n.* = emulated_matmul\(", stages["recorded"])
    assert "matmul" not in stages["split_words"] and " = product(" in stages["split_words"]


def test_a_refused_call_leaves_nothing_in_the_program():
    device = emu.Device(dump=True)
    x = device.zeros((4, 4))
    with pytest.raises(emu.WaferbenchError, match="takes no slices"):
        device.matmul(x, x, transposed=True, method="ozaki2", slices=3)
    assert "permute" not in device.stages()["recorded"]


@pytest.mark.parametrize("machine", MACHINES)
def test_dump_writes_every_stage_and_changes_no_result(machine):
    def run(flags):
        device = emu.Device.from_args(f"--machine {machine} --format f32 {flags}".split())
        x = device.random((8, 8))
        values = abs(device.fft(x @ x.T)).gather()
        return values, device.finish().cycles

    values, cycles = run("--dump --out run")
    files = sorted(Path("run/stages").iterdir())
    names = ["recorded", *PASS_NAMES]
    if machine != "host":
        names += ["plan", "routines", "core_programs"]
    assert [file.name for file in files] == [f"{n:02}-{x}.dump.txt" for n, x in enumerate(names)]
    texts = dict(zip(names, (file.read_text() for file in files), strict=True))
    assert "= matmul(" in texts["assign_layouts"] and "= matmul(" not in texts["lower_products"]
    assert "= transform(" in texts["lower_products"] and "fourier(" in texts["lower_transforms"]
    assert all(texts.values()) and not any(" at 0x" in text for text in texts.values())

    Path("run/stages/01-notes.txt").write_text("mine")
    plain_values, plain_cycles = run("--out run --force")
    assert_same_bits(plain_values, values)
    assert plain_cycles == cycles
    assert [file.name for file in Path("run/stages").iterdir()] == ["01-notes.txt"]


def test_stages_need_the_option():
    with pytest.raises(emu.WaferbenchError, match="dump=True"):
        emu.Device().stages()


@pytest.mark.parametrize("engine", ["fast", "cycle"])
def test_no_engine_writes_into_the_program(engine):
    device = emu.Device(cores=(2, 2), engine=engine)
    device.repeat(9, lambda _, x: x + 1, device.zeros((4, 4)), until=lambda x: device.max(x) > 2)
    device.run()
    (_, loop), compiled = device._session.history, device._session.compiled()
    assert device._session.trips[loop.step] == [3]
    with pytest.raises(FrozenInstanceError):
        loop.count = 3
    with pytest.raises(FrozenInstanceError):
        compiled.placement = None


@pytest.mark.parametrize("machine", MACHINES)
def test_a_real_transforms_result_has_the_boundary_of_the_real_part(machine):
    device = emu.Device(machine, format="f32")
    back = device.irfft(device.rfft(device.zeros(8, boundary=0.5)))
    assert emu.kernel(lambda x: x[1])(back).gather()[-1] == 0.5


def test_results_on_root_cores_are_not_transposed_to_be_written_together():
    device = emu.Device(cores=(2, 2))
    x = device.random((4, 4))
    device.write([device.sum(x, axis, everywhere=False) for axis in (0, 1)], print)
    with pytest.raises(emu.WaferbenchError, match="only the host can read it"):
        device.run()
