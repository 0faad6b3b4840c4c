"""The stream registers: the vectors in flight, a byte on each stream."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.targets.lpu.instructions import Flow, Instruction

Vectors = NDArray[Any]  # By vector and lane, as unsigned integers of the flow's width.

CODES = {1: np.uint8, 2: np.uint16, 4: np.uint32}


class StreamRegisters:
    """A vector moves a register a cycle, so it is known by the cycle at which it passes the VXM."""

    def __init__(self) -> None:
        self._vectors = defaultdict[tuple[int, int, int], dict[int, Vectors]](dict)

    def give(self, op: Instruction, flow: Flow, vectors: Vectors) -> None:
        codes = np.ascontiguousarray(vectors, CODES[flow.width])
        planes, time = codes.view(np.uint8).reshape(*codes.shape, flow.width), op.time_at_vxm(flow)
        for byte in range(flow.width):
            writers = self._vectors[flow.direction, flow.stream + byte, time]
            writers[flow.direction * op.position] = planes[..., byte]

    def take(self, op: Instruction, flow: Flow) -> Vectors:
        """The vectors that the nearest slice upstream put on a flow's streams."""
        time, here, planes = op.time_at_vxm(flow), flow.direction * op.position, []
        for byte in range(flow.width):
            writers = self._vectors[flow.direction, flow.stream + byte, time]
            planes.append(writers[max(place for place in writers if place < here)])
        return np.stack(planes, axis=-1).view(CODES[flow.width])[..., 0]
