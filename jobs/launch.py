"""`python -m jobs.launch ARGUMENTS`: in a Slurm job, run `python ARGUMENTS` on all its tasks."""

import os
import sys

from emu.mpi.process import report_failures_briefly
from emu.mpi.slurm_steps import forget_inherited_step
from jobs.launchers import job_launcher
from waferio.errors import WaferbenchError


def launch(arguments: list[str]) -> None:
    """This process becomes the launcher, so signals and the exit status pass straight through."""
    if "SLURM_NTASKS" not in os.environ:
        raise WaferbenchError(
            "This is no Slurm job with a number of tasks. Submit the script with sbatch --ntasks N."
        )
    forget_inherited_step()
    tasks = int(os.environ["SLURM_NTASKS"])
    command = [*(job_launcher(tasks) if tasks > 1 else []), sys.executable, *arguments]
    os.execvp(command[0], command)


if __name__ == "__main__":
    report_failures_briefly()
    launch(sys.argv[1:])
