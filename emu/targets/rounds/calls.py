"""One section of a routine. Workers go on for as long as their messages have come."""

from collections.abc import Callable, Sequence

import numpy as np

from emu.targets.rounds.post import Integers, Workers
from emu.targets.rounds.program import Round
from waferio.errors import DeadlockError

Half = Callable[[int, Integers], None]  # Of the round with that number, on these workers.


class Team:
    """Workers with one program. `_waiting[n]` are those that have sent, in round n."""

    def __init__(
        self,
        workers: Workers,
        rounds: Sequence[Round],
        numbers: Integers,
        opening: Half,
        closing: Half,
    ) -> None:
        self._workers, self._rounds, self._open, self._close = workers, rounds, opening, closing
        self._fresh, self._waiting = numbers, [numbers[:0]] * len(rounds)

    @property
    def is_busy(self) -> bool:
        return any(map(len, self._waiting))

    def advance(self) -> bool:
        """Whether any worker could."""
        arriving, self._fresh, has_moved = self._fresh, self._fresh[:0], False
        for number, each in enumerate(self._rounds):
            if len(arriving):
                self._open(number, arriving)
            waiting = np.concatenate([self._waiting[number], arriving])
            is_ready = np.ones(len(waiting), np.bool_)
            for message in each.receives:
                is_ready &= self._workers.have(message.channel, waiting)
            has_moved |= bool(len(arriving) or is_ready.any())
            arriving, self._waiting[number] = waiting[is_ready], waiting[~is_ready]
            if len(arriving):
                self._close(number, arriving)
        return has_moved


def run_section(workers: Workers, teams: Sequence[Team]) -> None:
    is_done = False
    while not is_done:
        has_moved = sum(each.advance() for each in teams) > 0
        has_moved, is_done = workers.meet(has_moved, not any(x.is_busy for x in teams))
        if not (has_moved or is_done):
            raise DeadlockError("Every core that has work left waits for a message.")
