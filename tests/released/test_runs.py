"""What release 3f99851 wrote still opens, and gives the right values."""

import json
import shutil
import tomllib
from pathlib import Path

import h5py
import pytest

import emu
from emu.machines.catalogue import load_machine
from emu.report.stored import StoredRun
from support import ROOT, assert_same_bits
from support.processes import launch, one_message
from support.swe import recorded_steps, records, swe

RELEASED = ROOT / "tests" / "data" / "released"
LOOP = ["long_loop.py", "--cores=2x2", "--rounding=stochastic", "--seed=3", "--json"]


@pytest.fixture(autouse=True)
def _copies(_in_an_empty_folder):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)


def stored_summary(folder):
    return json.loads((RELEASED / folder / "summary.json").read_text())


def test_a_run_file_repeats_its_run_in_its_form():
    summary, stored = swe("--config swe/run.toml --out again"), stored_summary("swe")
    assert (summary.format, summary.result["form"]) == ("f32", "classic")
    assert (summary.cores, summary.flops) == (tuple(stored["cores"]), stored["flops"])
    assert_same_bits(records("again"), records("swe"))


def test_a_machine_file_gives_its_machine():
    flags = "--nx 8 --ny 6 --cores 2x2 --steps 10 --form classic --optimize off"
    summary = swe(f"--machine swe/machine.toml {flags}")
    assert (summary.machine, summary.capacity_per_core) == ("roomy", 65536)
    assert summary.link_words == stored_summary("swe")["link_words"]
    assert "version 1 of the cost model" in summary.validation


def test_a_checkpoint_goes_on_to_the_bits_of_an_unbroken_run():
    whole = swe("--config swe/run.toml --steps 25 --out whole")
    swe("--resume swe --steps 15")
    resumed = swe("--resume swe --steps 25")
    assert "checked only in part" in resumed.remarks["Resumed"]
    assert recorded_steps("swe") == [0, 5, 10, 15, 20, 25]
    assert_same_bits(records("swe"), records("whole"))
    assert (resumed.cycles, resumed.result) == (whole.cycles, whole.result)
    assert tomllib.loads(Path("swe/run.toml").read_text())["form"] == "classic"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seed 5", "another seed"),
        ("--case vortices", "another case"),
    ],
)
def test_a_checkpoint_does_not_go_on_with_another_runs_records(flags, message):
    swe(f"--config swe/run.toml {flags} --out other")
    shutil.copy("other/fields.nc", "swe")
    with pytest.raises(emu.WaferbenchError, match=message):
        swe("--resume swe --steps 15")


def test_records_without_digests_are_compared_with_the_checkpoint_and_the_start():
    with h5py.File("swe/checkpoint.h5", "r+") as file:
        file["run/present/u"][0, 0] += 1
    with pytest.raises(emu.WaferbenchError, match="does not hold the state in the checkpoint"):
        swe("--resume swe --steps 15")
    Path("swe/checkpoint.h5").unlink()
    run_file = Path("swe/run.toml")
    run_file.write_text(run_file.read_text().replace("benchmark", "vortices"))
    with pytest.raises(emu.WaferbenchError, match="does not hold this run's initial state"):
        swe("--resume swe --steps 15")


def test_a_saved_loop_goes_on_and_says_how_far_it_was_checked():
    unbroken = json.loads(launch(*LOOP, "--out=unbroken").stdout)
    done = launch(*LOOP, "--resumable", "--out=loop", ranks=2)
    resumed = json.loads(done.stdout)
    assert (resumed["result"], resumed["cycles"]) == (unbroken["result"], unbroken["cycles"])
    assert resumed["result"]["last"][0][:2] == [0.9967477321624756, 0.29878345131874084]
    assert done.stderr.count("checked only in part") == 1
    assert any("checked only in part" in sentence for sentence in resumed["assumptions"])


def test_a_saved_loop_keeps_the_cores_that_its_version_chose():
    flags = [flag for flag in LOOP if not flag.startswith("--cores")]
    assert json.loads(launch(*flags, "--resumable", "--out=loop").stdout)["cores"] == [2, 2]


def test_a_saved_loop_is_refused_where_its_checksums_differ():
    script = Path("long_loop.py")
    script.write_text(script.read_text().replace("np.eye(6, 8)", "2 * np.eye(6, 8)"))
    done = launch(*LOOP, "--resumable", "--out=loop", status=2)
    assert "the script or its inputs changed" in one_message(done)


def test_a_policy_gives_the_error_that_its_search_found():
    summary = swe("--form scaled --nx 16 --ny 12 --steps 20 --cores 2x2 --policy policy.toml")
    assert summary.assumptions == []
    assert summary.error == pytest.approx(0.00149, rel=1e-3)


def test_a_profile_is_read_and_reported():
    worst, other = StoredRun.read(Path("profiled")).profiled_lines
    assert (worst.line, worst.operations, worst.cancellations) == (14, 720_000, 2623)
    assert (other.line, other.absorptions) == (15, 1415)
    launch("-m", "emu", "report", "profiled")
    assert "long_loop.py:14" in Path("profiled/report.html").read_text()


@pytest.mark.parametrize("name", ["wormhole", "groq", "galaxy"])
def test_a_copy_of_a_released_machine_file_keeps_its_values_and_runs(name):
    stated = tomllib.loads(Path(f"machines/{name}.toml").read_text())["parameters"]
    stated.pop("start_interval_cycles", None)
    loaded = load_machine(f"machines/{name}.toml").model_dump(mode="json")["parameters"]
    assert {key: loaded[key] for key in stated} == stated
    device = emu.Device(f"machines/{name}.toml", chips=1)
    assert emu.kernel(emu.exp)(device.zeros((4, 4))).gather().tolist() == [[1] * 4] * 4


def test_a_released_tensix_file_keeps_all_its_workers():
    device = emu.Device("machines/wormhole.toml", cores=(8, 10), set={"start_interval_cycles": 3})
    device.zeros((10, 8))
    report = device.report()
    assert not any("harvesting" in note for note in report.assumptions)
    assert "Changed for this run" not in report.validation
