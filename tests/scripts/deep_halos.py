"""Two points overflow in one pass of several steps: the later rank's a step earlier."""

import numpy as np

import emu
from emu.ir.program import Program
from emu.passes.time_tiling import tile_loops_in_time

grow = emu.kernel(lambda t: 16 * t + 0 * t[1])
start = np.zeros(100)
start[10], start[90] = 2.0**109, 2.0**113
device = emu.Device("host", format="f32")
try:
    device.repeat(1000, lambda _, t: grow(t), device.array(start)).gather()
except emu.NonFiniteError as error:
    session = device._session
    loop = tile_loops_in_time(Program(session.history), session.executor.ranks).statements[1]
    if device.is_root:
        print(f"{loop.fused.launches} steps a pass. {error}")
