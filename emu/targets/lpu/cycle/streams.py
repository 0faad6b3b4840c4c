"""The vectors that are on their way, a byte on each stream."""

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
        self._waves = defaultdict[tuple[int, int, int], dict[int, Vectors]](dict)

    def give(self, by: Instruction, flow: Flow, vectors: Vectors) -> None:
        codes = np.ascontiguousarray(vectors, CODES[flow.width])
        planes, wave = codes.view(np.uint8).reshape(*codes.shape, flow.width), by.wave(flow)
        for byte in range(flow.width):
            own = self._waves[flow.heading, flow.stream + byte, wave]
            own[flow.heading * by.position] = planes[..., byte]

    def take(self, by: Instruction, flow: Flow) -> Vectors:
        """What the nearest slice upstream put there."""
        wave, here, planes = by.wave(flow), flow.heading * by.position, []
        for byte in range(flow.width):
            own = self._waves[flow.heading, flow.stream + byte, wave]
            planes.append(own[max(place for place in own if place < here)])
        return np.stack(planes, axis=-1).view(CODES[flow.width])[..., 0]
