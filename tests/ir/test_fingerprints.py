"""A saved loop is refused after any change to its program or its inputs, and after no other."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import emu
from emu.ir.fingerprints import digest
from emu.ir.operations import Take
from emu.machines.catalogue import machine_path
from emu.targets.host import keeping
from support import assert_same_bits
from support.processes import SCRIPTS, launch
from waferio import stop_signals

SOURCE = np.eye(6)


@emu.kernel
def mix(t, a, b, weight, format, eastward):
    with emu.arithmetic(format):
        change = weight * a - b
    return 0.5 * t[0, 1 if eastward else -1] + change


def script(
    flags="",
    *,
    source=SOURCE,
    boundary="even",
    weight=0.25,
    format="f32",
    eastward=True,
    reduction="max",
    axis=0,
    algorithm="chain",
    sparse=SOURCE,
    transform="fft",
    exchanged=False,
    crossed=False,
    limit=1e9,
    count=9,
):
    device = emu.Device.from_args(f"--cores 2x2 --resumable --out run {flags}".split())
    matrix, given = device.sparse(sparse), device.array(source)

    def body(_, state):
        t, old = state
        peak = getattr(device, reduction)(t, axis=axis, keepdims=True, algorithm=algorithm)
        parts = matrix @ given, getattr(device, transform)(given).imag
        a, b = parts[::-1] if exchanged else parts
        new = mix(t, a, b, weight, format, eastward) + 0.125 * (peak + old)
        new = new.with_boundary(boundary)
        return (t, new) if crossed else (new, t)

    start = [device.array(np.arange(36.0).reshape(6, 6) * n, boundary=boundary) for n in (1, 2)]
    last, _ = device.repeat(count, body, tuple(start), until=lambda x: device.max(x[0]) > limit)
    values = last.gather()
    device.finish()
    return values


@pytest.fixture
def stop(monkeypatch):
    """A function that runs the script until its loop is saved after one pass."""
    # A run that stopped in this process still holds its folder's lock.
    monkeypatch.setattr("waferio.run_folder.claim", lambda folder: folder.mkdir(exist_ok=True))
    monkeypatch.setattr(stop_signals, "listen", lambda notice: None)
    monkeypatch.setattr(keeping.LoopKeeper, "current", None)

    def run(flags="", program=script):
        start = keeping.LoopKeeper.__init__

        def as_after_long_loops(keeper, *arguments):
            start(keeper, *arguments)
            keeper._saved_seconds = 1e9

        with monkeypatch.context() as patch, pytest.raises(emu.StoppedError, match="Pass 1 of 9"):
            patch.setattr(stop_signals, "has_come", lambda: True)
            patch.setattr(keeping.LoopKeeper, "__init__", as_after_long_loops)
            program(flags)

    return run


CHANGES = {
    "program": [
        {"boundary": "odd"},
        {"weight": -0.25},
        {"format": "f16"},
        {"eastward": False},
        {"reduction": "min"},
        {"axis": 1},
        {"algorithm": "tree"},
        {"sparse": -SOURCE},
        {"sparse": SOURCE[::-1]},
        {"transform": "ifft"},
        {"exchanged": True},
        {"crossed": True},
        {"limit": 1e8},
        {"count": 10},
    ],
    "inputs": [
        {"source": -SOURCE},
        {"source": SOURCE[::-1]},
        {"source": np.roll(SOURCE, 1, 0)},
        {"source": np.where(SOURCE, 1, -0.0)},
    ],
}


def test_every_change_is_refused_and_the_saved_loop_survives(stop):
    stop()
    for part, changes in CHANGES.items():
        for change in changes:
            with pytest.raises(emu.WaferbenchError, match=f"before the loop's {part} changed"):
                script(**change)
    assert Path("run/saved-loop-0.h5").exists()
    assert_same_bits(script(), script("--out unbroken"))


def test_inner_loops_that_did_not_converge_before_the_stop_still_count(stop):
    def nested(flags):
        def solve(_, t):
            return device.repeat(2, lambda _, x: x + 1, t, until=lambda x: device.max(x) < 0)

        device = emu.Device.from_args(["--machine=host", "--resumable", *flags.split()])
        last = device.repeat(9, solve, device.zeros((4, 4)))
        return device.finish({"last": last})

    stop("--out run", nested)
    assert nested("--out run").unconverged == nested("--out unbroken").unconverged != []


def test_force_starts_a_changed_loop_again(stop):
    stop()
    assert_same_bits(script("--force", source=-SOURCE), script("--out fresh", source=-SOURCE))


def test_a_seed_that_changes_in_the_run_file_too_is_refused(stop):
    stop()
    run_file = Path("run/run.toml")
    run_file.write_text(run_file.read_text().replace("seed = 0", "seed = 1"))
    with pytest.raises(emu.WaferbenchError, match="the seed or the placement changed"):
        script("--seed 1")


def test_a_changed_machine_file_or_policy_is_refused(stop):
    shutil.copy(machine_path("wse3"), "mine.toml")
    Path("policy.toml").write_text('[functions]\nmix = "f32"')
    flags = "--machine mine.toml --policy policy.toml"
    stop(flags)
    Path("policy.toml").write_text('[functions]\nmix = "f16"')
    with pytest.raises(emu.WaferbenchError, match="the loop's program changed"):
        script(flags)
    Path("mine.toml").write_text(machine_path("wse3").read_text().replace("49152", "65536"))
    with pytest.raises(emu.WaferbenchError, match="another machine"):
        script(flags)


def test_names_and_source_lines_do_not_count():
    def one(t):
        return 2 * t + 1

    def other(values):
        doubled = 2 * values
        return doubled + 1

    options = emu.Options(machine="host")
    first, second, third = (
        emu.Device.fingerprint(options, lambda device, f=f: emu.kernel(f)(device.zeros(4)))
        for f in (one, other, lambda t: 2 * t - 1)
    )
    assert first == second != third


def test_a_new_field_counts_unless_it_has_its_default():
    extended = dataclasses.make_dataclass(
        "Take", [("bias", float, 0.0)], bases=(Take,), eq=False, frozen=True
    )
    arguments = (), (), 1, 2
    assert digest(extended(*arguments)) == digest(Take(*arguments))
    assert digest(extended(*arguments, -0.0)) != digest(Take(*arguments))


@pytest.mark.slow
def test_the_digest_of_arrays_does_not_depend_on_the_ranks():
    alone, *shared = (
        json.loads(launch(SCRIPTS / "array_digests.py", ranks=ranks).stdout) for ranks in (1, 3, 8)
    )
    assert shared == [alone, alone] and len(set(alone)) == len(alone)
