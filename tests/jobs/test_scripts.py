"""The sbatch scripts as text, and under a plain shell."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import emu
from jobs.launchers import job_launcher
from jobs.sites import read_site
from jobs.targets import application_names
from support import ROOT
from support.processes import launch, one_message

ODD = ["a b", "it's", '"q"', "$HOME", "$(touch pwned)", "`touch pwned`", "<script>", "=1+1", "a\nb"]


def site(text):
    Path("site.toml").write_text(text)
    return read_site(None)


def test_every_word_reaches_a_users_script_as_it_was_typed():
    folder = Path("".join(ODD))
    folder.mkdir()
    os.chdir(folder)
    Path("my $script.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    site('launcher = "env"\nmodules = ["x; touch pwned"]\nsetup = "module() { :; }"')
    script = launch("-m", "jobs", "slurm", "my $script.py", "--", *ODD).stdout
    assert "#SBATCH --job-name=my__script\n" in script
    shell = ["bash", "-c", "module() { :; }\n" + script]
    done = subprocess.run(shell, capture_output=True, text=True, cwd="/", timeout=60)
    assert json.loads(done.stdout) == ODD and not Path("pwned").exists()


def test_a_forgotten_separator_is_named():
    assert "follow --" in launch("-m", "jobs", "slurm", "swe", "--steps=4", status=2).stderr


def test_a_pasted_launcher_is_split_at_its_hard_spaces():
    assert site('launcher = "srun\\u00a0--mpi=pmix"').launcher == "srun --mpi=pmix"


def test_a_misspelt_flag_is_refused_before_it_is_queued():
    done = launch("-m", "jobs", "slurm", "swe", "--", "--stpes=4", status=2)
    assert "Did you mean '--steps'" in one_message(done)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('partiton = "a"', "Did you mean 'partition'"),
        ('account = "a\\n#SBATCH --x"', "without spaces"),
        ('directives = ["--a\\nrm b"]', "on one line"),
        ('time = "an hour"', "H:MM:SS"),
        ('launcher = "\'srun"', "quotation"),
        ('directives = "--time=5"', "set by the keys"),
        ('launcher = "mpirun -n $N"', "{tasks}"),
        ("version = 2", "Upgrade"),
    ],
)
def test_a_bad_site_file(text, message):
    with pytest.raises(emu.WaferbenchError, match=message):
        site(text)


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("90", 5400), ('"2:30"', 150), ("01:30:00", 5400), ('"1-2"', 93600), ('"1-0:1"', 86460)],
)
def test_times_are_read_as_slurm_reads_them(time, seconds):
    assert site(f"time = {time}").seconds == seconds


def fake_programs(monkeypatch, **bodies):
    Path("bin").mkdir()
    for name, body in bodies.items():
        Path("bin", name).write_text(f"#!/bin/bash\n{body}\n")
        Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)


@pytest.mark.parametrize("name", ["swe", "sedov", "stencil"])
@pytest.mark.parametrize(
    ("run", "said", "status"),
    [
        ("kill -USR1 $PPID; exec sleep 20", "requeue 7_1\n", 0),  # A warning during start-up.
        ("exit 75", "requeue 7_1\n", 0),
        ("exit 2", "", 2),
    ],
)
def test_a_shipped_script_requeues_itself_when_warned(monkeypatch, name, run, said, status):
    python = f'[ "$1" = -c ] && exec {sys.executable} "$@"\nsleep 0.1; {run}'
    fake_programs(monkeypatch, python=python, scontrol='echo "$@"')
    job = {"SLURM_JOB_ID": "7", "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "1"}
    command = ["bash", ROOT / f"jobs/{name}.sbatch"]
    done = subprocess.run(command, env=os.environ | job, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.returncode) == (said, status)


def test_launchers_that_fail_say_why(monkeypatch):
    fake_programs(monkeypatch, srun="echo 'no such plugin' >&2; exit 1")
    monkeypatch.setattr("jobs.launchers._mpirun", lambda vendor: None)
    with pytest.raises(emu.WaferbenchError, match=r"pmix \(no such plugin\)"):
        job_launcher(2)


def test_the_shipped_files():
    assert read_site(ROOT / "jobs/site.toml").python == sys.executable
    for name in application_names():
        assert f"-m apps.{name} " in (ROOT / f"jobs/{name}.sbatch").read_text()
        subprocess.run(["bash", "-n", ROOT / f"jobs/{name}.sbatch"], check=True)
