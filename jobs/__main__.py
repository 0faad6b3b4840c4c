"""`python -m jobs`: many runs, here or on a cluster."""

import signal
import sys

import tyro

from emu.command_line import split_arguments
from emu.mpi.process import report_failures_briefly
from jobs.compare import compare
from jobs.slurm import slurm
from jobs.sweep import sweep

_BAD_FLAGS = 2  # The parser's exit status.

if __name__ == "__main__":
    report_failures_briefly()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no run is left behind.
    own, after = split_arguments()
    try:
        tyro.extras.subcommand_cli_from_dict(
            {"slurm": slurm, "sweep": sweep, "compare": compare}, prog="python -m jobs", args=own
        )
    except SystemExit as stop:
        if stop.code == _BAD_FLAGS and own[:1] in (["slurm"], ["compare"]) and not after:
            print("The run's own flags follow --, as in: -- --steps 100", file=sys.stderr)
        raise
