"""Starting MPI, and the guards against a launcher that does not match the library."""

import atexit
import os
from typing import Any

from emu.mpi.slurm_steps import forget_inherited_step
from waferio.errors import WaferbenchError

# SLURM_NTASKS is not here: it describes the allocation, and is set for serial commands too.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")


def start_mpi() -> Any | None:
    """Start MPI and return the `mpi4py.MPI` module, or None for a serial run."""
    forget_inherited_step()
    if int(os.environ.get("MPI_LOCALNRANKS", "1")) > (_usable_cores() or 1):
        # MPICH's ranks spin while they wait, which starves the others on a crowded node.
        os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        _check_launcher(1, "no MPI library was found", "Load your site's MPI, or install mpich.")
        return None
    if not MPI.Is_initialized():  # Some libraries import mpi4py without starting it.
        MPI.Init()
        atexit.register(lambda: None if MPI.Is_finalized() else MPI.Finalize())
    size, vendor = MPI.COMM_WORLD.size, MPI.get_vendor()[0]
    interface = "pmix" if vendor == "Open MPI" else "pmi2"
    _check_launcher(
        size,
        f"MPI sees {size}, so the launcher does not match the MPI library",
        f"Use the mpirun of {vendor}, or srun --mpi={interface}. For one rank, start one task.",
    )
    return MPI if size > 1 else None


def _check_launcher(size: int, cause: str, remedy: str) -> None:
    name = next((name for name in _SIZE_VARIABLES if name in os.environ), None)
    if name is None or os.environ[name] == str(size) or size > 1:
        return
    if next((os.environ[key] for key in _RANK_VARIABLES if key in os.environ), "0") != "0":
        raise SystemExit(WaferbenchError.exit_status)  # Only the first task prints the error.
    raise WaferbenchError(f"{os.environ[name]} tasks were started ({name}), but {cause}. {remedy}")


def _usable_cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
