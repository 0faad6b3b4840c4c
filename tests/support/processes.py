"""Running Python as users do, alone or under mpirun, always with a time-out."""

import os
import subprocess
import sys
from pathlib import Path

from support import ROOT

SCRIPTS = ROOT / "tests" / "scripts"
TIMEOUT_SECONDS = 240


def command(*arguments, ranks=1, python=sys.executable):
    launcher = [Path(python).with_name("mpirun"), "-n", ranks] if ranks > 1 else []
    return [str(each) for each in (*launcher, python, *arguments)]


def launch(*arguments, ranks=1, status=0, environment=None, python=sys.executable, **options):
    # mpirun takes its ranks down with it when its own time-out comes first.
    variables = {**os.environ, "MPIEXEC_TIMEOUT": str(TIMEOUT_SECONDS - 10), **(environment or {})}
    done = subprocess.run(
        command(*arguments, ranks=ranks, python=python),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
        env=variables,
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def one_message(done):
    """The single complaint of a run that failed as expected."""
    assert "Traceback" not in done.stderr
    assert done.stderr.count("error: ") == 1, done.stderr
    return done.stderr[done.stderr.index("error: ") :]
