"""Every schedule passes the cycle engine's checker, and gives the fast engine's bits."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import emu
from precision.products.units import MatrixUnit
from precision.wide_sums import add_wide_products
from support import assert_same_bits
from support.applications import application, saved
from support.engines import compare
from support.random_kernels import recipes
from support.random_operations import KINDS, case
from support.swe import swe

# With few lanes, small arrays take many vectors and all the quads.
chips = st.fixed_dictionaries(
    {"superlanes": st.sampled_from([1, 1, 20]), "effort": st.sampled_from(["standard", "high"])},
    optional={
        "sxm_vectors": st.just(64),
        "vxm_cycles": st.sampled_from([1, 7]),
        "power_cap_watts": st.just(220),
        "topology": st.just("ring"),
        "most_chips": st.just(72),
    },
)
formats = st.sampled_from(["f32", "f16"])
roundings = st.sampled_from(["nearest-even", "stochastic", "down"])


def fewer(factor):
    return settings(max_examples=settings().max_examples // factor)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@fewer(12)
@given(seed=st.integers(0, 10**6), chip=chips, format=formats, rounding=roundings)
def test_every_operation(kind, seed, chip, format, rounding):
    example = case(kind, seed)
    assume(max(example.cores) <= 5)
    options = example.options | {"set": chip, "format": format, "rounding": rounding}
    compare(example.record, machine="groqrack", cores=example.cores, **options)


@fewer(4)
@given(recipes(longest=12, outputs=[2]), chips, formats, roundings, st.data())
def test_random_kernels(recipe, chip, format, rounding, data):
    height, width = (1, *recipe.shape)[-2:]
    kernel = recipe.kernel()

    def record(device):
        return device.repeat(2, lambda step, state: kernel(*state, 0.3), recipe.arrays(device))

    cores = data.draw(st.tuples(st.integers(1, min(2, width)), st.integers(1, min(3, height))))
    compare(
        record,
        machine="groqnode",
        cores=cores,
        set=chip | {"most_chips": 8},
        format=format,
        rounding=rounding,
    )


@pytest.mark.slow
@pytest.mark.parametrize("effort", ["standard", "high"])
@pytest.mark.parametrize(
    "record",
    [
        lambda device, a: [a.T, device.sum(a, axis=0), device.sum(a, axis=1), a[3:, ::2]],
        lambda device, a: [device.matmul(a[:, :11], a[:11]), device.matmul(a, a[0])],
        lambda device, a: [device.fft(a[:24, :30]).real],
    ],
    ids=["moves and sums", "products", "transform"],
)
def test_arrays_that_span_all_quads(record, effort):
    values = np.random.default_rng(0).normal(size=(170, 150))
    options = {
        "set": {"superlanes": 1, "sxm_vectors": 64, "effort": effort},
        "rounding": "stochastic",
    }
    compare(lambda device: record(device, device.array(values)), machine="groq", **options)


@pytest.mark.parametrize(
    ("cores", "algorithm"), [((1, 1), "summa"), ((3, 2), "summa"), ((2, 2), "cannon")]
)
def test_products_in_many_blocks_on_the_mxm(cores, algorithm):
    a, b = np.random.default_rng(1).normal(size=(2, 70, 75))

    def record(device):
        return [
            device.matmul(device.array(a), device.array(b.T), algorithm=algorithm, accumulate="f32")
        ]

    chip = {"superlanes": 1, "accumulator_vectors": 16, "checksum": True}
    compare(record, machine="groqnode", cores=cores, format="f16", set=chip)


@given(st.integers(0, 10**6), st.sampled_from([0, 4, 40]))
@fewer(4)
def test_wide_sums_are_exact_sums_rounded_once(seed, spread):
    rng = np.random.default_rng(seed)
    scales = 2.0 ** (13 - rng.integers(0, spread + 1, (2, 5, 330)))
    a, b = (rng.uniform(-4, 4, (2, 5, 330)) * scales).astype(np.float16).astype(np.float64)
    b[:, 1::2], a[:2, 1:100:2] = b[:, ::2], -a[:2, :100:2]  # Large terms that cancel.
    sums = np.zeros((5, 5), np.float32)
    add_wide_products(sums, a, b.T, 160)
    assert_same_bits(sums.astype(np.float64), MatrixUnit("f16", 160).multiply(a, b.T))


def test_a_device_rounds_once_for_160_terms():
    a, b = np.random.default_rng(2).normal(size=(2, 7, 500))
    device = emu.Device("groq", format="f16", engine="cycle")
    product = device.matmul(device.array(a), device.array(b.T), accumulate="f32").gather()
    np.testing.assert_array_equal(product, MatrixUnit("f16", 160).multiply(a, b.T))


def test_ozakis_scheme_runs_on_the_mxm():
    summary = application("gemm", "--machine groq --shape 20x200x20 --method ozaki2 --engine cycle")
    assert summary.compiler.uses["MXM"].peak > 0
    assert max(summary.result["error"].values()) < 1e-12


@pytest.mark.parametrize("bit", [0, 9, 14, 15])
def test_the_checksum_catches_an_upset_weight(bit):
    plain = "--machine groq --format f16 --shape 9x200x12 --engine cycle --accumulate f32"
    flags = f"{plain} --upset 3,5,{bit}"
    application("gemm", f"{plain} --set checksum=true --out clean")
    application("gemm", f"{flags} --out silent")
    assert np.flatnonzero((saved("clean") != saved("silent")).any(axis=0)).tolist() == [5]
    with pytest.raises(emu.ChecksumError, match="9 of 9 rows"):
        application("gemm", f"{flags} --set checksum=true")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--machine groq --upset 1,2,3", "Add --engine cycle"),
        ("--machine wse2 --upset 1,2,3 --engine cycle", "takes no --upset"),
        ("--machine groq --upset 1,2", "TERM,COLUMN,BIT"),
        ("--machine groqnode --cores 3x3", "has 8, one on each chip"),
        ("--machine groq --format bf16", "has no bf16"),
        ("--machine groq --set power_cap_watts=61", "Raise the cap"),
        ("--machine groq --nx 9000 --ny 9000 --estimate", "more --chips"),
    ],
)
def test_refusals(flags, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        swe(f"--nx 16 --ny 16 --steps 1 {flags}")


def test_the_listing_and_the_timeline_are_the_same_in_both_engines():
    for engine in ("fast", "cycle"):
        flags = f"--machine groqnode --cores 2x1 --shape 8x8 --steps 2 --trace --engine {engine}"
        application("stencil", f"{flags} --out {engine}")
    for name in ("schedule.txt", "trace.json"):
        assert Path("fast", name).read_text() == Path("cycle", name).read_text()
    assert all(
        x in Path("fast/schedule.txt").read_text() for x in (".unit VXM 0", "send", "add f32")
    )


@pytest.mark.parametrize(("upset", "note"), [("3,5,9", "was upset: 3"), ("200,5,9", "Nothing was")])
def test_the_summary_says_whether_an_upset_met_a_weight(upset, note):
    flags = f"--machine groq --format f16 --shape 9x20x12 --engine cycle --upset {upset}"
    assert note in " ".join(application("gemm", flags).assumptions)
