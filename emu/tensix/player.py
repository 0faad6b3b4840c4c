"""The networks' engine as the timer's player."""

import math
from collections.abc import Sequence

import numpy as np

from emu.tensix.kernels import Composer
from emu.tensix.noc.timing import Performance
from emu.tensix.streams import CAUSES
from emu.timer.model import Order

_PACKET_WEIGHT = 32  # With its acknowledgement, one goes round a whole ring.


class ScorePlayer:
    least_batch = 2  # A sender cannot run ahead of its credits.

    def __init__(
        self, composer: Composer, segments: list[Order], traced: Sequence[int] = ()
    ) -> None:
        self.segments = segments
        self.packets = [math.ceil(_PACKET_WEIGHT * each) for each in composer.packets]
        self.clocks = np.zeros(len(composer.score.ways.cores), np.int64)
        self.performance = Performance(composer.score, traced)

    def is_crowded(self, segment: int) -> bool:
        return self.packets[segment] > 0

    def play(self, playlist: list[int]) -> dict[str, int]:
        self.clocks[:] = np.rint(self.performance.play(playlist, self.clocks).max(axis=1))
        return dict(zip(CAUSES, map(round, self.performance.waits.tolist()), strict=False))
