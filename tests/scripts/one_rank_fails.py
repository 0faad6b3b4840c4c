"""Rank 1 goes wrong in the way that is named."""

import sys

import numpy as np
from mpi4py import MPI

import emu

device = emu.Device("host")
way = sys.argv[1] if MPI.COMM_WORLD.rank == 1 else None


def source(box):
    if way == "source":
        raise emu.WaferbenchError("The file is gone.")
    return np.ones((64, 64))[box]


t = device.read(source, (64, 64))
if way == "exception":
    raise RuntimeError("a fault of the script's own")
if way == "exit":
    sys.exit(0)
if sys.argv[1] == "kernel":
    t = emu.kernel(lambda t: t * (3 if way else 2))(t)
device.sum(t).item()
