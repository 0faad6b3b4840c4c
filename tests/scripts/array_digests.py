"""Prints the digests of arrays of many shapes, each also with its last point changed."""

import json
import math

import numpy as np

import emu
from emu.targets.host import keeping

keeping._PANEL_POINTS = 50
device, digests = emu.Device("host", format="f32"), []
for shape in [(37, 23), (), (2, 2), (1, 9), (9, 1), (130,), (3, 7, 40), (70, 2, 3)]:
    values = np.arange(math.prod(shape), dtype=float).reshape(shape)
    for last in (-1, -2):
        values.flat[-1] = last
        array = device.array(values)
        device.run()
        executor, variable = device._session.executor, array._variable
        digests.append(keeping.values_digest(executor._share, executor.memory, [variable]))
if device.is_root:
    print(json.dumps(digests))
