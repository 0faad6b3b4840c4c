"""Recording knows no machine and runs nothing, and every stage after it can be printed."""

import re
from dataclasses import FrozenInstanceError
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.compile import OPTIMISATIONS, PASSES
from support import assert_same_bits
from support.random_programs import RandomProgram

MACHINES = ["host", "wse3", "blackhole", "groq"]
OPTIMISED = list(dict.fromkeys(step.__name__ for step in reversed(OPTIMISATIONS)))[::-1]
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
        names += [*OPTIMISED, "schedule", "plan", "routines", "core_programs"]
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


def test_a_result_on_root_cores_can_be_written_beside_another_array():
    device, slabs = emu.Device(cores=(2, 2), engine="cycle"), []
    sums = device.sum(device.array(np.eye(4)), axis=1, everywhere=False)
    device.write([sums, device.array(np.arange(4))], lambda rows, *parts: slabs.extend(parts))
    device.run()
    np.testing.assert_array_equal(slabs, [np.ones(4), np.arange(4)])


@pytest.mark.parametrize("machine", ["host", "wse2"])
def test_an_axis_of_one_point_keeps_its_boundary(machine):
    device, neighbours = emu.Device(machine), emu.kernel(lambda x: x[1] + x[-1])
    total = device.sum(device.array(np.ones((1, 4)), boundary=("even", -2.0)), axis=1)
    assert (neighbours(total).item(), neighbours(neighbours(total)).item()) == (8, 16)
    turned = device.array(np.ones((1, 1)), boundary=("even", -2.0)).T
    assert emu.kernel(lambda x: 10 * x[1, 0] + x[0, 1])(turned).item() == -19


@pytest.mark.parametrize("where", ["emu.compile.place", "emu.runtime.lowering.Lowering.warn"])
def test_an_interrupted_run_goes_on_as_if_it_had_not_been(where, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    def outcome(is_interrupted):
        device, slabs = emu.Device(cores=(2, 2)), []
        x = device.random((4, 4))
        device.write(x, lambda rows, slab: slabs.append(slab))
        x = device.matmul(device.sum(x, 0, keepdims=True), x, method="ozaki2") + device.random(4)
        if is_interrupted:
            with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
                patch.setattr(where, interrupt)
                device.run()
        values, report = x.gather().tolist(), device.report()
        return values, len(slabs), report.cycles, report.methods

    assert outcome(True) == outcome(False)


def test_the_stages_of_a_run_that_fails():
    device = emu.Device(cores=(1, 1), dump=True)
    device.zeros((400, 400))
    stages = device.stages()
    assert "apply(" in stages["split_words"] and "tile needs" in stages["plan"]
    device = emu.Device.from_args(["--dump", "--format=f16", "--out=run"])
    with pytest.raises(emu.NonFiniteError):
        (device.full(4, 6e4) * 2).gather()
    assert "multiply.f16" in next(Path("run/stages").glob("*-core_programs.*")).read_text()


def test_what_was_replayed_has_no_values_but_a_sparse_matrix():
    device = emu.Device()
    with device.replaying():
        matrix, x = device.sparse(np.eye(4)), device.zeros(4)
        with pytest.raises(emu.WaferbenchError, match="nor replayed work"):
            device.matmul(x, x, method="ozaki2")
    assert (matrix @ device.full(4, 2.0)).gather().tolist() == [2] * 4
    with pytest.raises(emu.WaferbenchError, match=r"device\.restore"):
        x.gather()
