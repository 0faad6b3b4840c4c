"""Telling a Slurm step's own tasks from commands that only inherit the step's variables."""

import os
from collections.abc import Mapping
from pathlib import Path

# Prefixes of the variables through which a process finds its peers: under PMI, and under PMIx.
_LAUNCHER_PREFIXES = (("PMI_", "MPI_LOCAL"), ("PMIX_",))


def forget_inherited_step() -> None:
    """Drop a step's variables from the environment, if the step did not launch this program.

    A command typed into `srun -n 2 --pty bash` has them, and so has a batch script that was
    submitted from there. MPI would wait for ever for the step's other task. The variables of an
    mpirun that was started since then are kept.
    """
    try:
        task = int(os.environ["SLURM_TASK_PID"])
        if not (_is_our_interactive_shell(task) or _is_batch_script(task)):
            return
        entries = os.fsdecode(Path(f"/proc/{task}/environ").read_bytes()).split("\0")
    except (KeyError, OSError):  # Outside Slurm, or in a container that hides the task.
        return
    task_environment = dict(entry.partition("=")[::2] for entry in entries)
    for prefixes in _LAUNCHER_PREFIXES:
        inherited = _starting_with(prefixes, task_environment)
        if inherited == _starting_with(prefixes, os.environ):
            for name in inherited:
                del os.environ[name]
    os.environ.pop("SLURM_STEP_NUM_TASKS", None)


def _is_our_interactive_shell(task: int) -> bool:
    """Only with --pty has a task a terminal, and only job control gives a command its own group."""
    has_terminal = Path(f"/proc/{task}/fd/0").readlink().is_relative_to("/dev/pts")
    return has_terminal and os.getpgid(task) != os.getpgrp()


def _is_batch_script(task: int) -> bool:
    """Slurm runs its own copy of a batch script, named `slurm_script`."""
    return b"/slurm_script\0" in Path(f"/proc/{task}/cmdline").read_bytes()


def _starting_with(prefixes: tuple[str, ...], variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name.startswith(prefixes)}
