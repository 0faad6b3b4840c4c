"""A signalled run saves itself, and goes on to the bits and cycles of an unbroken one."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

import emu
from apps.swe import pauses
from support import assert_same_bits
from support.processes import SCRIPTS, command, launch, one_message
from support.slurm import wait_until
from support.swe import records, swe
from waferio import stop_signals


def figures(summary):
    return summary.cycles, summary.link_words, summary.cores, summary.bytes_per_core, summary.result


@pytest.mark.parametrize("machine", ["wse2", "groq"])
def test_shallow_water_stopped_at_a_pause(monkeypatch, machine):
    flags = (
        f"--machine {machine} --nx 20 --ny 12 --steps 50 --output-every 20 --rounding stochastic"
    )
    unbroken = swe(f"{flags} --out unbroken")
    monkeypatch.setattr(pauses, "_MOST_FIRST_STEPS", 7)
    with monkeypatch.context() as patch, pytest.raises(emu.StoppedError, match="Step 7 is saved"):
        patch.setattr(stop_signals, "has_come", lambda: True)
        swe(f"{flags} --out broken --resumable")
    monkeypatch.setattr("waferio.run_folder.claim", lambda folder: None)  # This process holds it.
    assert figures(swe(f"{flags} --out broken --resumable --force")) == figures(unbroken)
    assert_same_bits(records("broken"), records("unbroken"))
    with pytest.raises(emu.WaferbenchError, match="already holds"):
        swe(f"{flags} --out broken --resumable")


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
def test_a_signal_to_shallow_water_gives_75(number):
    flags = "-m apps.swe --nx 16 --ny 16 --cores 2x2 --case vortices --steps 1000000000 --out run"
    with subprocess.Popen(command(*flags.split()), stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(Path("run/fields.nc").exists)
            process.send_signal(number)
            assert "Go on with --resume" in process.communicate(timeout=100)[1]
        finally:
            process.kill()
    assert process.returncode == 75 and Path("run/checkpoint.h5").exists()


@pytest.mark.slow
def test_a_script_goes_on_from_its_loop_on_other_ranks():
    script = [SCRIPTS / "long_loops.py", "--machine=host", "--format=f32", "--json", "--out"]
    unbroken = json.loads(launch(*script, "unbroken").stdout)
    script += ["broken", "--resumable"]
    stopped = launch(*script, ranks=2, status=75, environment={"SIGNAL_AT": "100"})
    assert stopped.stderr.count("stopped: Pass") == 1 and list(Path("broken").glob("saved-*"))
    assert "another seed" in one_message(launch(*script, "--seed=1", status=2))
    edited = Path("long_loops.py")
    edited.write_text(
        script[0]
        .read_text()
        .replace("start, 0.0", "start, 1.0")
        .replace("first, 0.0", "first, 1.0")
    )
    assert "inputs changed" in one_message(launch(edited, *script[1:], status=2))
    assert json.loads(launch(*script).stdout)["result"] == unbroken["result"]
    assert not list(Path("broken").glob("saved-*"))
