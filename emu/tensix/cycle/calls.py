"""One call of a routine, with its values. Workers go on for as long as their messages have come."""

from collections.abc import Callable, Sequence

import numpy as np

from emu.tensix.cycle.arithmetic import Batch, Frame
from emu.tensix.cycle.workers import Integers, Workers
from emu.tensix.lowering import Lowered
from emu.tensix.program import CoreProgram, Round
from emu.timer.model import in_turn
from waferio.errors import DeadlockError


def run_call(workers: Workers, lowered: Lowered, frame_of: Callable[[CoreProgram], Frame]) -> None:
    kinds = lowered.assignment[workers.rows, workers.columns]
    groups = [
        (lowered.programs[kind], np.flatnonzero(kinds == kind), frame_of(lowered.programs[kind]))
        for kind in np.unique(kinds).tolist()
    ]
    for section in in_turn(lowered.order):
        teams = [
            _Team(workers, x.sections[section], numbers, frame) for x, numbers, frame in groups
        ]
        is_done = False
        while not is_done:
            has_moved = sum(each.advance() for each in teams) > 0
            has_moved, is_done = workers.meet(has_moved, not any(x.is_busy for x in teams))
            if not (has_moved or is_done):
                raise DeadlockError("Every core that has work left waits for a message.")


class _Team:
    """Workers with one program. `_waiting[n]` are those that have sent, in round n."""

    def __init__(
        self, workers: Workers, rounds: Sequence[Round], numbers: Integers, frame: Frame
    ) -> None:
        self._workers, self._rounds, self._frame = workers, rounds, frame
        self._fresh, self._waiting = numbers, [numbers[:0]] * len(rounds)

    @property
    def is_busy(self) -> bool:
        return any(map(len, self._waiting))

    def advance(self) -> bool:
        """Whether any worker could."""
        arriving, self._fresh, has_moved = self._fresh, self._fresh[:0], False
        for number, each in enumerate(self._rounds):
            if len(arriving):
                self._open(each, arriving)
            waiting = np.concatenate([self._waiting[number], arriving])
            is_ready = np.ones(len(waiting), np.bool_)
            for message in each.receives:
                is_ready &= self._workers.have(message.channel, waiting)
            has_moved |= bool(len(arriving) or is_ready.any())
            arriving, self._waiting[number] = waiting[is_ready], waiting[~is_ready]
            if len(arriving):
                self._close(each, arriving)
        return has_moved

    def _open(self, of: Round, numbers: Integers) -> None:
        batch = Batch(self._workers, numbers, self._frame)
        batch.run(of.opening)
        for channel, view in of.sends:
            self._workers.send(channel, numbers, batch.read(view))
        batch.run(of.meanwhile)

    def _close(self, of: Round, numbers: Integers) -> None:
        batch = Batch(self._workers, numbers, self._frame)
        for channel, view in of.receives:
            codes = self._workers.take(channel, numbers)
            batch.write(view, codes.reshape(len(numbers), *view.shape))
