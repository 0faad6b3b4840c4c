"""`python -m jobs`: many runs, here or on a cluster."""

import signal

import tyro

from emu.command_line import split_arguments
from emu.ranks.process import report_failures_briefly
from jobs.compare import compare
from jobs.slurm import slurm
from jobs.sweep import sweep

if __name__ == "__main__":
    report_failures_briefly()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that no run is left behind.
    tyro.extras.subcommand_cli_from_dict(
        {"slurm": slurm, "sweep": sweep, "compare": compare},
        prog="python -m jobs",
        args=split_arguments()[0],
    )
