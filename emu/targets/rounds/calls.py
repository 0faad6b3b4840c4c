"""Running one section of a routine. Each worker advances for as long as its messages have come."""

from collections.abc import Callable, Sequence

import numpy as np

from emu.targets.rounds.post import Integers, Workers
from emu.targets.rounds.program import Round
from waferio.errors import DeadlockError

HalfRound = Callable[[int, Integers], None]  # Runs half of round n on some workers.


class Team:
    """Workers with one program. `_waiting[n]` has those that have sent in round n, and wait."""

    def __init__(
        self,
        workers: Workers,
        rounds: Sequence[Round],
        numbers: Integers,
        opening: HalfRound,
        closing: HalfRound,
    ) -> None:
        self._workers, self._rounds, self._open, self._close = workers, rounds, opening, closing
        self._unstarted, self._waiting = numbers, [numbers[:0]] * len(rounds)

    @property
    def is_busy(self) -> bool:
        return any(map(len, self._waiting))

    def advance(self) -> bool:
        """Run every worker as far as it can go, and return whether any advanced."""
        arriving, self._unstarted, has_moved = self._unstarted, self._unstarted[:0], False
        for number, round in enumerate(self._rounds):
            if len(arriving):
                self._open(number, arriving)
            waiting = np.concatenate([self._waiting[number], arriving])
            is_ready = np.ones(len(waiting), np.bool_)
            for message in round.receives:
                is_ready &= self._workers.has_message(message.channel, waiting)
            has_moved |= bool(len(arriving) or is_ready.any())
            arriving, self._waiting[number] = waiting[is_ready], waiting[~is_ready]
            if len(arriving):
                self._close(number, arriving)
        return has_moved


def run_section(workers: Workers, teams: Sequence[Team]) -> None:
    is_done = False
    while not is_done:
        has_moved = sum(team.advance() for team in teams) > 0
        has_moved, is_done = workers.synchronise(has_moved, not any(team.is_busy for team in teams))
        if not (has_moved or is_done):
            raise DeadlockError("Every core that has work left waits for a message.")
