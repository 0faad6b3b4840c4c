"""Hand-written Tensix kernels: their values, their cycles and their reports."""

import json
import operator
from pathlib import Path

import numpy as np
import pytest

import emu
import precision
from emu.machines.catalogue import load_machine
from support import ROOT
from support.processes import launch
from support.tensix_kernels import Rig, copy, source_of

GIVEN = load_machine("blackhole", {}).parameters


@pytest.mark.parametrize("format", ["f32", "tf32", "bf16", "f16", "bfp8", "bfp4", "bfp2"])
def test_a_ragged_matrix_comes_back_rounded(format):
    layout = emu.Device("blackhole").layout((1, 1))
    values = np.random.default_rng(1).standard_normal((40, 70))
    a, c = layout.dram("a", values.shape, format), layout.dram("c", (64, 96), format)
    pages = layout.circular_buffer("pages", 6, format)

    def reader(core):
        core.read(a[:, :], core.reserve_back(pages, 6))
        core.read_barrier()
        core.write(pages[:], c[:, :])

    layout.load(a, values)
    layout.launch(reader=reader)
    rounded = precision.round(values, format)
    assert np.array_equal(layout.read(a), rounded)
    assert np.array_equal(layout.read(c), np.pad(rounded, [(0, 24), (0, 26)]))


@pytest.mark.parametrize(
    ("format", "sums", "fidelity"),
    [
        ("bf16", "f32", None),
        ("bf16", "bf16", "lofi"),
        ("bfp8", "f32", None),
        ("f16", "f16", "hifi3"),
    ],
)
def test_products_have_the_bits_of_matmul(format, sums, fidelity):
    layout = emu.Device("blackhole").layout((1, 1))
    left, right = np.random.default_rng(2).standard_normal((2, 96, 96))
    left, right = left[:32], right[:, :32]
    a, b = layout.dram("a", left.shape, format), layout.dram("b", right.shape, format)
    c, result = layout.dram("c", (32, 32), sums), layout.circular_buffer("result", 1, sums)
    factors = layout.circular_buffer("factors", 6, format)

    def reader(core):
        pages = core.reserve_back(factors, 6)
        core.read(a[0, :], pages[0::2])
        core.read(b[:, 0], pages[1::2])
        core.read_barrier()
        core.push_back(factors, 6)
        core.write(core.wait_front(result), c[0, 0])

    def compute(core):
        pages = core.wait_front(factors, 6)
        with core.acquire_registers(sums) as registers:
            core.matmul_tiles(pages[0], pages[1], registers[3], fidelity=fidelity)
            core.matmul_tiles(pages[2::2], pages[3::2], registers[3], fidelity=fidelity)
            core.pack_tile(registers[3], core.reserve_back(result))
        core.push_back(result)

    layout.load(a, left)
    layout.load(b, right)
    layout.launch(reader=reader, compute=compute)
    device = emu.Device("blackhole", cores=(1, 1), set={"fidelity": fidelity or "auto"})
    held = device.array(left, format=format), device.array(right, format=format)
    assert np.array_equal(layout.read(c), device.matmul(*held, accumulate=sums).gather())


def test_the_matrix_engine_cuts_f32_short():
    def square(core, page, registers):
        core.matmul_tiles(page, page, registers[0])

    whole, cut = Rig(), Rig()
    cut.layout.load(cut.a, precision.round(cut.values, "tf32", "toward-zero"))
    assert np.array_equal(whole.through(square), cut.through(square))


def test_kernels_give_the_bits_that_they_give_on_arrays():
    @emu.kernel
    def both(x, scale):
        return emu.exp(x) * scale + 1, emu.where(x > 0, x, 0.5)

    divide = emu.kernel(operator.truediv)

    def work(core, page, registers):
        core.copy_tile(page, registers[1])
        core.apply(both, registers[1], scale=0.3, into=(registers[2], registers[1]))
        core.apply(divide, registers[2], registers[1], into=registers[0])

    rig = Rig()
    expected = divide(*both(emu.Device("blackhole", cores=(1, 1)).array(rig.values), 0.3))
    assert np.array_equal(rig.through(work), expected.gather())


def test_a_chip_without_f32_computes_in_its_own_format():
    third = emu.kernel(lambda x: x / 3 + 1)

    def work(core, page, registers):
        core.copy_tile(page, registers[7])
        core.apply(third, registers[7], into=registers[0])

    rig = Rig(machine="grayskull", format=None)
    expected = third(emu.Device("grayskull", cores=(1, 1)).array(rig.values))
    assert np.array_equal(rig.through(work, None), expected.gather())
    with pytest.raises(emu.WaferbenchError, match="grayskull has no f32"):
        rig.through(copy, "f32")


@pytest.mark.parametrize("rounding", ["nearest-even", "toward-zero"])
def test_narrow_registers_round(rounding):
    rig = Rig(rounding=rounding)
    assert np.array_equal(rig.through(copy, "bf16"), precision.round(rig.values, "bf16", rounding))


def test_stochastic_rounding_draws_anew_for_each_tile():
    rig = Rig(rounding="stochastic")
    rig.layout.load(rig.a, np.full(rig.a.shape, 1 + 2**-9))
    tiles = rig.through(copy, "bf16").reshape(4, -1)
    assert (tiles[0] != tiles[1]).any()
    assert tiles.mean() == pytest.approx(1 + 2**-9, abs=2**-12)


def test_tiles_pass_along_a_chain_of_cores():
    rig = Rig(cores=(3, 1), count=6)

    def reader(core):
        if core.x == 0:
            return rig.reader(core)
        for _ in range(rig.count):
            core.reserve_back(rig.inputs)
            core.semaphore_inc(rig.ready, at=(core.x - 1, 0))
            core.semaphore_wait(rig.sent)
            core.push_back(rig.inputs)
        return None

    def writer(core):
        for number in range(rig.count):
            if core.x == 2:
                rig.store(core, rig.inputs, rig.count - 1 - number)
                continue
            page = core.wait_front(rig.inputs)
            core.semaphore_wait(rig.ready)
            core.write(page, rig.inputs[number % 2], at=(core.x + 1, 0))
            core.semaphore_inc(rig.sent, at=(core.x + 1, 0))
            core.write_barrier()
            core.pop_front(rig.inputs)

    rig.launch(reader=reader, writer=writer)
    assert np.array_equal(rig.layout.read(rig.c).reshape(6, -1), rig.values.reshape(6, -1)[::-1])


def test_cores_may_run_ahead_through_a_counting_barrier():
    """A wait can end on the next round's increments, but those imply that this round is over."""
    rig = Rig(cores=(4, 1))

    def meet(core):
        core.write_barrier()
        core.semaphore_multicast(rig.ready, at=(slice(None), 0))
        core.semaphore_wait(rig.ready, 3)

    def reader(core):
        page = rig.fetch(core, core.x)
        for _ in range(3):
            core.write(page, rig.c[(core.x + 1) % 4, 0])
            meet(core)
            core.read(rig.c[core.x, 0], page)
            core.read_barrier()
            meet(core)

    rig.launch(reader=reader)
    assert np.array_equal(rig.layout.read(rig.c), np.roll(rig.values, 3 * 32, axis=0))


def test_launches_share_dram_and_add_up():
    rig = Rig(cores=(2, 2))

    def reader(core, source, target, number):
        page = core.reserve_back(rig.inputs)
        core.read(source[number, 0], page)
        core.read_barrier()
        core.write(page, target[(number + 1) % 4, 0])

    cycles = [
        rig.launch(
            reader=reader, arguments={at: (*pair, 2 * at[0] + at[1]) for at in np.ndindex(2, 2)}
        )
        for pair in ((rig.a, rig.c), (rig.c, rig.a))
    ]
    assert np.array_equal(rig.layout.read(rig.a), np.roll(rig.values, 64, axis=0))
    assert rig.device.report().cycles == sum(cycles)


def test_a_semaphore_holds_its_waiter_back():
    def cycles(work, signals):
        rig = Rig(cores=(2, 1))

        def reader(core):
            if core.x == 1 and signals:
                core.semaphore_wait(rig.sent)
            for _ in range(work):
                core.reserve_back(rig.inputs)
            if core.x == 0 and signals:
                core.semaphore_inc(rig.sent, at=(1, 0))

        return rig.launch(reader=reader)

    work = 100 * GIVEN.buffer_call_cycles.value
    assert cycles(100, signals=False) == work
    assert cycles(100, signals=True) == 2 * work + cycles(0, signals=True)
    assert cycles(0, signals=True) > GIVEN.write_issue_cycles.value + GIVEN.hop_cycles.value


def test_more_pages_overlap_transfers_and_work():
    def square(core, page, registers):
        for _ in range(10):
            core.matmul_tiles(page, page, registers[0])

    single, double = (Rig(count=16, pages=pages, format="bf16") for pages in (1, 2))
    assert np.array_equal(single.through(square), double.through(square))
    stall = np.ceil(2048 / GIVEN.operand_bytes_per_cycle.value)
    busy = 16 * 10 * (64 + stall)  # The vendor's 64 at hifi4.
    assert double.device.report().breakdown["arithmetic"] == busy
    assert busy < double.cycles < 1.25 * busy < 1.5 * busy < single.cycles


def test_the_report_counts_what_the_kernels_did():
    triple = emu.kernel(lambda x: 3 * x)

    def work(core, page, registers):
        core.copy_tile(page, registers[0])
        core.apply(triple, registers[0], into=registers[0])

    rig = Rig(machine="wormhole")
    rig.through(work)
    report = rig.device.report()
    assert report.flops == rig.values.size
    assert report.memory.data_bytes == 4 * 4096 + 2 * 16
    assert sum(report.breakdown.values()) == report.cycles == rig.cycles
    # A tile's way into the registers; then a load, a product of two cycles, and a store.
    assert report.breakdown["arithmetic"] == 4 * (84 + 32 * 4)
    assert report.breakdown["input_wait"] > report.breakdown["output_wait"]
    assert report.link_words > 2 * rig.values.size
    assert report.energy.active_joules > 0


@pytest.mark.slow
def test_the_example_is_the_same_on_any_ranks():
    example, summaries = ROOT / "examples" / "tensix_matmul.py", []
    for ranks in (1, 2):
        flags = "--machine", "wormhole", "--cores", "3x2", "--trace", "--out", f"run{ranks}"
        assert launch(example, *flags, ranks=ranks).stdout.count("Fit") == 1
        summary = json.loads(Path(f"run{ranks}/summary.json").read_text())
        summaries.append(summary | {"ranks": None, "compute_seconds": None})
    assert summaries[0] == summaries[1]
    result = summaries[0]["result"]
    assert result["same_bits_as_matmul"] and result["error"] < 1e-3
    assert result["double_buffered_cycles"] < 0.8 * result["single_buffered_cycles"]
    events = json.loads(Path("run2/trace.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert max(span["ts"] + span["dur"] for span in spans) == pytest.approx(
        summaries[0]["cycles"], abs=1
    )
    for call in ("read", "multicast", "semaphore_wait", "matmul_tiles"):
        span = next(span for span in spans if span["name"] == call)
        assert f"core.{call}(" in source_of(span["args"]["source"])
