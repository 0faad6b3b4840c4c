"""Refusing a program that is too large, before any of its input is read."""

import math
import os
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from emu.api.device import Device
from emu.ir.operations import Apply, Repeat, Statement, walk
from emu.mpi.world import World
from emu.options import Options
from emu.report.text import with_prefix
from emu.runtime.experiment import current_experiment
from precision.kernel.reach import reaches


def require_fit(device: Device | Options, record: Callable[[Device], object]) -> None:
    """Stop unless what `record(device)` records would fit. It gets a like device that estimates.

    Before there is a device, give the options that it will have.
    Except for an estimate, the values must also fit the memory of the hosts that emulate it.
    """
    if isinstance(device, Options):
        options, experiment, device = device, current_experiment(), Device.__new__(Device)
        device._start(experiment.changed(options) if experiment else options, False, None, None)
    trial = device._trial()
    record(trial)
    runner = trial._runner
    runner.require_fit()
    if not device.options.estimate:
        needed = max(map(_bytes_held, walk(runner.history)), default=0)
        if needed > (present := _memory_of(runner.world)):
            raise MemoryError(
                f"the problem does not fit: its arrays take at least {with_prefix(needed, 'B')}, "
                f"and there are {with_prefix(present, 'B')}"
            )


def _bytes_held(statement: Statement) -> int:
    """A lower bound. A kernel that reads no neighbours may write over its inputs."""
    if isinstance(statement, Repeat):
        return 0
    read, written = (
        sum(math.prod(array.grid) * array.format.carrier.itemsize for array in set(arrays))
        for arrays in (statement.reads, statement.writes)
    )
    is_stencil = isinstance(statement, Apply) and all(reaches(statement.graph)[1])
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
