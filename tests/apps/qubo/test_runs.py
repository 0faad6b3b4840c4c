"""The command on machines and ranks, and how it stops."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

import emu
from support.applications import application, saved
from support.engines import assert_figures_agree
from support.processes import TIMEOUT_SECONDS, command, launch, one_message

TALK = "0 0 -5\n1 1 -3\n2 2 -8\n3 3 -6\n0 1 4\n0 2 8\n1 2 2\n2 3 10\n"
SHORT = "--steps 12 --rounds 2 --moves 0 --force --out run"


def test_the_talks_example():
    Path("talk.coo").write_text(TALK)
    result = application("qubo", "talk.coo --out run").result
    assert (result["value"], result["bits"]) == (-11, "1001")
    assert saved("run", "bits").tolist() == [1, 0, 0, 1] and saved("run", "value") == -11
    assert application("qubo", "--config run/run.toml --maximize").result["value"] == 2


def test_an_offset_counts_in_the_value_and_the_target():
    Path("spins").write_text("# vartype=SPIN\n# offset=10.5\n# three spins\n0 1 2\n1 2 -1\n")
    summary = application("qubo", "spins --machine host --target 7.5")
    assert (summary.result["value"], summary.result["stopped_by"]) == (7.5, "target")
    (read,) = summary.result["read"]
    assert (read["format"], *read["notes"]) == ("coo", "Left out line 3: titles or comments.")
    assert "3 variables, 2 terms and an offset of 10.5, as coo" in str(summary)


def test_names_reach_the_result():
    Path("m.lp").write_text("Maximize\n obj: 2 up - down + 7\nBinary\n up down\nEnd\n")
    result = application("qubo", "m.lp --machine host --rounds 1 --out run").result
    assert (result["value"], result["labels"], result["bits"]) == (9, ["up", "down"], "10")
    assert saved("run", "variable").tolist() == [b"up", b"down"]


@pytest.mark.parametrize(
    "flags",
    [
        "--storage sparse --cores 3x4",
        "--cores 2x5 --format f16 --variant heated-ballistic --rounding stochastic",
        "--storage dense --cores 4x4 --format bf16 --variant ballistic",
        "--storage dense --cores 3x2 --couplings f16 --variant heated",
    ],
)
def test_the_engines_and_an_estimate_agree(flags):
    reports, samples = [], []
    for engine in ("fast", "cycle"):
        reports.append(
            application("qubo", f"--size 30 --agents 5 {SHORT} {flags} --engine {engine}")
        )
        samples.append((saved("run", "samples").tolist(), reports[-1].result["unaided_value"]))
    assert_figures_agree(*reports)
    assert samples[0] == samples[1]
    estimate = application("qubo", f"--size 30 --agents 5 {SHORT} {flags} --estimate")
    assert (estimate.cycles, estimate.flops) == (reports[0].cycles, reports[0].flops)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "--storage sparse --agents 7 --format f16 --rounding stochastic",
        "--storage sparse --agents 2 --variant ballistic --engine cycle --cores 2x3",
        "--storage dense --variant ballistic --format f16 --rounding stochastic --cores 5x5",
        "--storage dense --machine host",
    ],
)
def test_nothing_depends_on_the_ranks(flags):
    found = []
    for ranks in (1, 4):
        done = launch("-m", "apps.qubo", *f"--size 41 --json {SHORT} {flags}".split(), ranks=ranks)
        summary = json.loads(done.stdout)
        del summary["result"]["search_seconds"]
        found.append((summary["cycles"], summary["result"], saved("run", "samples").tolist()))
    assert found[0] == found[1]


def test_a_time_limit_cuts_even_one_long_round():
    result = application("qubo", "--size 64 --steps 2000000000 --time-limit 0.1").result
    assert result["stopped_by"] == "time limit" and result["value"] > 0


def test_a_target_that_is_out_of_reach_ends_too():
    summary = application("qubo", "--size 8 --target 1000 --machine host --steps 2 --agents 2")
    assert summary.result["rounds"] == 200 and "short of the target" in str(summary)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_ctrl_c_keeps_the_best_so_far(ranks):
    flags = "-m apps.qubo --size 100 --machine host --time-limit 200 --out run"
    with subprocess.Popen(
        command(*flags.split(), ranks=ranks),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        best = float(process.stderr.readline().split("best ")[1])
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=TIMEOUT_SECONDS)
    result = json.loads(Path("run/summary.json").read_text())["result"]
    assert result["stopped_by"] == "interrupt" and result["value"] >= best
    assert saved("run", "value") == result["value"] and process.returncode == 0


def test_the_largest_dense_problem_just_fits():
    size = application("qubo", "--largest --cores 4x4 --agents 4").result["variables"]
    assert 0.6 < 4 * size**2 / (16 * 49152) < 1
    with pytest.raises(emu.DoesNotFitError):
        application("qubo", f"--size {size + 4} --cores 4x4 --agents 4 --estimate")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--size 5 --maximize --minimize", "not both"),
        ("--size 5 --largest", "one of"),
        ("--problem 2", "need a FILE"),
        ("--size 100000", "--estimate"),
        ("--largest --machine host", "with cores"),
        ("--size 5 --couplings f64", "has no f64"),
    ],
)
def test_bad_options_are_refused(flags, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        application("qubo", flags)


def test_a_bad_line_is_one_message_on_many_ranks():
    Path("graph").write_text("3 2\n1 2 1\n1 4 1\n")
    assert "line 3" in one_message(launch("-m", "apps.qubo", "graph", ranks=2, status=2))
