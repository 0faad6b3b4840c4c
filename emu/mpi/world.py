"""The ranks of a run, and how they agree to fail together.

All shared work starts with a roll call, which a rank also answers when it leaves. So a rank that
fails, exits or takes another path is noticed at the next roll call, and nobody waits for ever.
"""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError

T = TypeVar("T")

LEAVING = "exit"

_MESSAGE_BYTES = 1 << 30  # Before MPI 4, as in Open MPI 5, a message counts to 2^31 - 1 at most.


class RankError(WaferbenchError):
    """Stands in, on the other ranks, for something unexpected on one."""

    exit_status = 1


@dataclass(frozen=True)
class Answer:
    """A rank's answer to a roll call. Of several errors, that of least `order` is the cause."""

    rank: int
    place: str
    error: WaferbenchError | None = None
    order: tuple[int, ...] = ()


def in_messages(array: NDArray[Any]) -> list[NDArray[np.uint8]]:
    """Views of a contiguous array's bytes, each small enough to be one message."""
    flat = np.frombuffer(array.data, np.uint8)
    return [flat[start : start + _MESSAGE_BYTES] for start in range(0, flat.size, _MESSAGE_BYTES)]


def _private_communicator(mpi: Any) -> Any:
    """Keeps our messages apart from a user's own, and carries pickles of any size."""
    from mpi4py.util import pkl5  # Importing it starts MPI.

    return pkl5.Intracomm(mpi.COMM_WORLD.Dup())


class World:
    def __init__(self, mpi: Any | None) -> None:
        self.mpi = mpi
        self.rank: int = mpi.COMM_WORLD.rank if mpi else 0
        self.size: int = mpi.COMM_WORLD.size if mpi else 1
        self.comm: Any = _private_communicator(mpi) if mpi else None
        self._control: Any = _private_communicator(mpi) if mpi else None
        self.disbanded = False

    def agree(
        self, place: str, error: BaseException | None = None, order: tuple[int, ...] = ()
    ) -> None:
        """Meet the other ranks at `place`. If any brings an error, all raise it."""
        if self.disbanded:
            raise RankError("Another rank has left, so the run cannot go on.")
        answers = self.roll_call(Answer(self.rank, place, self.portable(error), order))
        assert answers is not None
        if any(answer.place != place for answer in answers):
            raise self._parting(answers)
        failures = [answer for answer in answers if answer.error is not None]
        if failures:
            first = min(failures, key=lambda answer: answer.order)
            cause = error if first.rank == self.rank else first.error
            assert cause is not None
            raise cause

    def everywhere(self, place: str, work: Callable[[], T]) -> T:
        """Do `work` on every rank, and fail on all if it fails on any."""
        try:
            result = work()
        except Exception as error:
            self.agree(place, error)
            raise
        self.agree(place)
        return result

    def on_root(self, place: str, work: Callable[[], T]) -> T:
        """Do `work` on rank 0, and give every rank its result or its failure."""
        result = self.everywhere(place, work if self.rank == 0 else lambda: None)
        shared: T = self.broadcast(result)
        return shared

    def broadcast(self, value: Any, root: int = 0) -> Any:
        return self.comm.bcast(value, root) if self.mpi else value

    def everyones(self, value: T) -> list[T]:
        return list(self.comm.allgather(value)) if self.mpi else [value]

    def exchange(self, parcels: list[T]) -> list[T]:
        """Send a parcel to each rank, and return the one from each."""
        return list(self.comm.alltoall(parcels)) if self.mpi else parcels

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list elsewhere."""
        return (self.comm.gather(value) or []) if self.mpi else [value]

    def send(self, array: NDArray[Any], peer: int) -> None:
        """Send a contiguous array to a rank that calls `receive` with one of the same size."""
        for message in in_messages(array):
            self.comm.Send(message, peer)

    def receive(self, array: NDArray[Any], peer: int) -> None:
        for message in in_messages(array):
            self.comm.Recv(message, peer)

    def roll_call(self, answer: Answer, patience: float = float("inf")) -> list[Answer] | None:
        """All answers, or just this one if they are the same. None if `patience` runs out."""
        if self.mpi is None:
            return [answer]
        place = zlib.crc32(answer.place.encode())
        extremes = np.array([place, -place, answer.error is not None], np.int64)
        request = self._control.Iallreduce(self.mpi.IN_PLACE, extremes, self.mpi.MAX)
        started = time.monotonic()
        while not request.Test():
            waited = time.monotonic() - started
            if waited > patience:
                return None
            # A long wait means that a rank is working alone, and may need this core.
            time.sleep(min(waited / 20, 0.02)) if waited > 0.002 else os.sched_yield()
        if extremes.tolist() == [place, -place, 0]:
            return [answer]
        answers: list[Answer] = self._control.allgather(answer)
        return answers

    def portable(self, error: BaseException | None) -> WaferbenchError | None:
        """An error as it is sent to the other ranks."""
        if error is None or isinstance(error, WaferbenchError):
            return error
        return RankError(f"Rank {self.rank} of {self.size} failed: {type(error).__name__}: {error}")

    def _parting(self, answers: list[Answer]) -> BaseException:
        """The ranks are in different places. One says why; the rest stop quietly."""
        self.disbanded = True
        for answer in answers:
            if answer.place == LEAVING and answer.error is not None:
                return SystemExit(answer.error.exit_status)
        speaker = next(answer for answer in answers if answer.place != LEAVING)
        other = next(answer for answer in answers if answer.place != speaker.place)
        if self.rank != speaker.rank:
            return SystemExit(RankError.exit_status)
        return RankError(
            f"The ranks went different ways: rank {speaker.rank} is at '{speaker.place}' and rank "
            f"{other.rank} at '{other.place}'. Every rank must make the same device calls, "
            "gather() and report() too, and none may exit early."
        )
