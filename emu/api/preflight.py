"""Refusing a program that is too large, before any of its input is read."""

import math
import os
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from emu.api.device import Device
from emu.ir.statement import Statement, walk
from emu.mpi.world import World
from emu.options import Options
from emu.report.text import with_prefix
from emu.runtime.experiment import current_experiment
from emu.runtime.session import Session
from emu.runtime.setup import settle
from precision.kernel.reach import reaches


def require_fit(device: Device | Options, record: Callable[[Device], object]) -> None:
    """Stop unless what `record(device)` records would fit. It is called as by `Device.fits`.

    Before there is a device, give the options that it will have.
    Except for an estimate, the values must also fit the memory of the hosts that emulate it.
    """
    if isinstance(device, Options):
        session = Session(settle(device, None, False, current_experiment()))
    else:
        session = device._session
    trial = Device._trial(session.trial(), record)
    trial.require_fit()
    if not session.setup.options.estimate:
        needed = max(map(_bytes_held, walk(trial.history)), default=0)
        if needed > (present := _memory_of(trial.setup.world)):
            raise MemoryError(
                f"the problem does not fit: its arrays take at least {with_prefix(needed, 'B')}, "
                f"and there are {with_prefix(present, 'B')}"
            )


def _bytes_held(statement: Statement) -> int:
    """A lower bound on a statement's memory. Only a stencil cannot write over its inputs."""
    if statement.nested:
        return 0
    read, written = (
        sum(math.prod(array.grid) * array.format.carrier.itemsize for array in set(arrays))
        for arrays in (statement.reads, statement.writes)
    )
    is_stencil = statement.kernel and all(reaches(statement.kernel)[1])
    return read + written if is_stencil else max(read, written)


def _memory_of(world: World) -> float:
    """The bytes that all ranks could hold between them."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    own = math.inf if limit == resource.RLIM_INFINITY else limit
    nodes, limits = zip(
        *world.everyones(((socket.gethostname(), _node_memory()), own)), strict=True
    )
    return float(min(sum(dict(nodes).values()), sum(limits)))


def _node_memory() -> int:
    """Physical memory, or less if a container or a batch system has set a limit (cgroup v2)."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        group = Path(os.fsdecode(Path("/proc/self/cgroup").read_bytes()).split(":")[-1].strip())
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # There is no such file, or it says "max".
                limits.append(int(Path(f"/sys/fs/cgroup{folder}/memory.max").read_bytes()))
    return min(limits)
