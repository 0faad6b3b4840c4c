"""More cores do not slow a transform or a product: those that would are left idle."""

import json
import tomllib
from pathlib import Path

import pytest

import emu
from emu.report.stored import read_summary
from support import assert_same_bits
from support.engines import compare
from support.processes import launch


def transform(device):
    return list(device.fft(device.random((16, 16))))


def product(device, **how):
    return [device.matmul(device.random((16, 16)), device.random((16, 16)), **how)]


def report(record, **options):
    device = emu.Device(estimate=True, **options)
    record(device)
    return device.report()


@pytest.mark.parametrize(
    ("machine", "record", "sides"),
    [
        ("wse3", lambda d: d.fft(d.zeros((64, 64))), (4, 8, 11, 64)),
        ("wse3", lambda d: d.zeros((64, 64)) @ d.zeros((64, 64)), (8, 16, 21, 64)),
        ("wse3", lambda d: d.zeros((64, 64)).T, (8, 16, 64)),
        ("wse3", lambda d: d.max(d.zeros((64, 64))), (8, 16, 64)),
        ("wse3", lambda d: (d.fft(d.zeros((64, 64))), d.sum(d.zeros((8,)))), (8, 64)),
        ("wormhole", product, (1, 2, 7)),
        ("groqnode", product, (1, 2)),
    ],
)
def test_more_cores_are_not_slower(machine, record, sides):
    cycles = [report(record, machine=machine, cores=(n, n)).cycles for n in sides]
    assert all(own <= 1.1 * min(cycles[: n + 1]) for n, own in enumerate(cycles))


def beside_a_small_sum(device):
    return [*transform(device), device.sum(device.random((3, 5)))]


@pytest.mark.parametrize("record", [transform, product, beside_a_small_sum])
def test_idle_cores_change_no_bit(record):
    options = {"cores": (13, 13), "format": "f16", "rounding": "stochastic"}
    on, off = emu.Device(**options), emu.Device(optimize="off", **options)
    for actual, expected in zip(record(on), record(off), strict=True):
        assert_same_bits(actual.gather(), expected.gather())
    assert on.report().placement.cores != off.report().placement.cores == (13, 13)
    assert on.report().cycles < off.report().cycles
    compare(record, **options)


@pytest.mark.parametrize(
    "record",
    [
        lambda d: product(d, algorithm="summa"),
        lambda d: d.sum(product(d)[0]),
        lambda d: d.zeros((16, 16)) + 1,
    ],
)
def test_a_stated_algorithm_a_sum_and_plain_kernels_keep_all_cores(record):
    summary = report(record, machine="wormhole", cores=(4, 4))
    assert summary.placement.cores == (4, 4)
    assert not any("are used" in sentence for sentence in summary.assumptions)


def test_a_fault_keeps_all_cores():
    device = emu.Device(cores=(8, 8), engine="cycle", flip=["7,7,north,100000,0"])
    transform(device)
    assert device.report().placement.cores == (8, 8)


@pytest.mark.parametrize("engine", ["fast", "cycle"])
def test_a_later_sum_gets_all_cores_back(engine):
    totals = []
    for optimize in ("off", "on"):
        device = emu.Device(cores=(13, 13), engine=engine, optimize=optimize)
        real, _ = transform(device)
        assert (device.report().placement.cores == (13, 13)) == (optimize == "off")
        totals.append(device.sum(real).gather())
        assert device.report().placement.cores == (13, 13)
    assert_same_bits(*totals)


def test_the_folder_keeps_the_given_cores_and_names_those_in_use():
    launch("-m", "apps.fft", "--shape=16x16", "--cores=16x16", "--out=run")
    summary = read_summary(Path("run"))
    columns, rows = summary.placement.cores
    assert summary.cores == (16, 16) and columns * rows < 256
    assert tomllib.loads(Path("run/run.toml").read_text())["cores"] == "16x16"
    assert f"Only {columns}x{rows} of the 16x16 cores" in " ".join(summary.assumptions)
    launch("-m", "emu", "report", "run")
    assert f"{columns} x {rows} cores" in Path("run/report.html").read_text()
    again = launch("-m", "apps.fft", "--config=run/run.toml", "--out=again", "--json")
    assert json.loads(again.stdout)["cycles"] == summary.cycles
