"""Two points overflow in one pass of several steps: the later rank's a step earlier."""

import numpy as np

import emu
from emu.passes import time_tiling as unrolling

grow = emu.kernel(lambda t: 16 * t + 0 * t[1])
start = np.zeros(100)
start[10], start[90] = 2.0**109, 2.0**113
device = emu.Device("host", format="f32")
try:
    device.repeat(1000, lambda _, t: grow(t), device.array(start)).gather()
except emu.NonFiniteError as error:
    loop = next(each for each in device._runner.history if hasattr(each, "body"))
    steps = unrolling.several_steps(loop, device._runner.executor.ranks)
    if device.is_root:
        print(f"{steps.count} steps a pass. {error}")
