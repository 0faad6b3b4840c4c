"""The ranks of a run: their collectives, and how an error on one is raised on all.

All shared work starts with a barrier that carries each rank's status, and an exiting rank enters
it too. So a rank that fails, exits or takes another path is noticed there, and nothing deadlocks.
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

EXITING = "exit"

_MESSAGE_BYTES = 1 << 30  # Before MPI 4, as in Open MPI 5, a message counts to 2^31 - 1 at most.


class RankError(WaferbenchError):
    """What the other ranks raise when one meets an unexpected exception."""

    exit_status = 1


@dataclass(frozen=True)
class RankStatus:
    """What a rank brings to a barrier. Of several errors, that of least `order` is the cause."""

    rank: int
    label: str
    error: WaferbenchError | None = None
    order: tuple[int, ...] = ()


def message_chunks(array: NDArray[Any]) -> list[NDArray[np.uint8]]:
    """Split a contiguous array into views of its bytes, each small enough for one message."""
    flat = np.frombuffer(array.data, np.uint8)
    return [flat[start : start + _MESSAGE_BYTES] for start in range(0, flat.size, _MESSAGE_BYTES)]


def _private_communicator(mpi: Any) -> Any:
    """A communicator that keeps our messages from a user's own, and takes pickles of any size."""
    from mpi4py.util import pkl5  # Importing it starts MPI.

    return pkl5.Intracomm(mpi.COMM_WORLD.Dup())


class World:
    def __init__(self, mpi: Any | None) -> None:
        self.mpi = mpi
        self.rank: int = mpi.COMM_WORLD.rank if mpi else 0
        self.size: int = mpi.COMM_WORLD.size if mpi else 1
        self.comm: Any = _private_communicator(mpi) if mpi else None
        self._control: Any = _private_communicator(mpi) if mpi else None
        self.is_closed = False  # A rank has exited or diverged, so no barrier can follow.

    def agree(
        self, label: str, error: BaseException | None = None, order: tuple[int, ...] = ()
    ) -> None:
        """Wait for all ranks at the barrier named `label`. If any brings an error, all raise it."""
        if self.is_closed:
            raise RankError("Another rank has left, so the run cannot go on.")
        statuses = self.barrier(RankStatus(self.rank, label, self.sendable(error), order))
        assert statuses is not None
        if any(status.label != label for status in statuses):
            raise self._divergence(statuses)
        failures = [status for status in statuses if status.error is not None]
        if failures:
            first = min(failures, key=lambda status: status.order)
            cause = error if first.rank == self.rank else first.error
            assert cause is not None
            raise cause

    def everywhere(self, label: str, work: Callable[[], T]) -> T:
        """Do `work` on every rank, and fail on all if it fails on any."""
        try:
            result = work()
        except Exception as error:
            self.agree(label, error)
            raise
        self.agree(label)
        return result

    def on_root(self, label: str, work: Callable[[], T]) -> T:
        """Do `work` on rank 0, and give every rank its result or its failure."""
        result = self.everywhere(label, work if self.rank == 0 else lambda: None)
        shared: T = self.broadcast(result)
        return shared

    def broadcast(self, value: Any, root: int = 0) -> Any:
        return self.comm.bcast(value, root) if self.mpi else value

    def everyones(self, value: T) -> list[T]:
        return list(self.comm.allgather(value)) if self.mpi else [value]

    def exchange(self, values: list[T]) -> list[T]:
        """All-to-all: send one value to each rank, and return the one from each."""
        return list(self.comm.alltoall(values)) if self.mpi else values

    def gather(self, value: T) -> list[T]:
        """Every rank's value on rank 0, and an empty list elsewhere."""
        return (self.comm.gather(value) or []) if self.mpi else [value]

    def send(self, array: NDArray[Any], peer: int) -> None:
        """Send a contiguous array to a rank that calls `receive` with one of the same size."""
        for message in message_chunks(array):
            self.comm.Send(message, peer)

    def receive(self, array: NDArray[Any], peer: int) -> None:
        for message in message_chunks(array):
            self.comm.Recv(message, peer)

    def barrier(self, status: RankStatus, timeout: float = float("inf")) -> list[RankStatus] | None:
        """Return all ranks' statuses: only this one if they agree, and None after `timeout`."""
        if self.mpi is None:
            return [status]
        checksum = zlib.crc32(status.label.encode())
        extremes = np.array([checksum, -checksum, status.error is not None], np.int64)
        request = self._control.Iallreduce(self.mpi.IN_PLACE, extremes, self.mpi.MAX)
        started = time.monotonic()
        while not request.Test():
            waited = time.monotonic() - started
            if waited > timeout:
                return None
            if waited > 0.002:  # A rank is working alone, and may need this core.
                time.sleep(min(waited / 20, 0.02))
            else:
                os.sched_yield()
        if extremes.tolist() == [checksum, -checksum, 0]:
            return [status]
        return list(self._control.allgather(status))

    def sendable(self, error: BaseException | None) -> WaferbenchError | None:
        """Wrap an unexpected exception in a RankError, which can be sent to the other ranks."""
        if error is None or isinstance(error, WaferbenchError):
            return error
        return RankError(f"Rank {self.rank} of {self.size} failed: {type(error).__name__}: {error}")

    def _divergence(self, statuses: list[RankStatus]) -> BaseException:
        """The error for ranks at different barriers. One rank says why; the rest exit quietly."""
        self.is_closed = True
        for status in statuses:
            if status.label == EXITING and status.error is not None:
                return SystemExit(status.error.exit_status)
        reporter = next(status for status in statuses if status.label != EXITING)
        other = next(status for status in statuses if status.label != reporter.label)
        if self.rank != reporter.rank:
            return SystemExit(RankError.exit_status)
        return RankError(
            f"The ranks went different ways: rank {reporter.rank} is at '{reporter.label}' and "
            f"rank {other.rank} at '{other.label}'. Every rank must make the same device calls, "
            "gather() and report() too, and none may exit early."
        )
