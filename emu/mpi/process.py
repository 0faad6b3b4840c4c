"""Start-up and exit of a process: one `World`, one message on failure, no rank left waiting."""

import atexit
import os
import sys
import traceback
from collections.abc import Callable
from functools import cache
from types import TracebackType
from typing import Any, NoReturn

from emu.mpi.launch import start_mpi
from emu.mpi.utf8 import use_utf8
from emu.mpi.world import EXITING, RankError, RankStatus, World
from waferio.errors import StoppedError, WaferbenchError

_TIMEOUT_SECONDS = 5.0  # How long a failed rank waits for the others before it aborts them.
_STAGGER_SECONDS = 0.5  # Higher ranks wait longer, so that only one prints.


class _InterruptedError(WaferbenchError):
    exit_status = 130


@cache
def world() -> World:
    report_failures_briefly()
    started = World(start_mpi())
    atexit.register(_announce_exit, started)
    return started


@cache
def report_failures_briefly() -> None:
    """Make an uncaught WaferbenchError one message and an exit status, except at a prompt."""
    use_utf8()
    if not (hasattr(sys, "ps1") or sys.flags.interactive):
        sys.excepthook = _excepthook


def at_successful_exit(finish: Callable[[], object]) -> None:
    """Call `finish` when the script ends, unless it failed."""
    failures: list[object] = []
    plain_exit = sys.exit

    def recording_exit(status: Any = None) -> NoReturn:
        """Record a failing status, which an exit handler has no other way to learn."""
        if status:
            failures.append(status)
        plain_exit(status)

    def guarded() -> None:
        try:
            if not (world().is_closed or failures):
                finish()
        except SystemExit as stop:
            _exit_now(stop.code if isinstance(stop.code, int) else 1)
        except BaseException as error:
            _exit_now(_fail(error))

    world()  # The world's exit handler must be registered first, so that it runs last.
    sys.exit = recording_exit
    atexit.register(guarded)


def _excepthook(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
    raise SystemExit(_fail(error))


def _fail(error: BaseException) -> int:
    """Tell the other ranks of `error`, have one rank print the cause, and return the status."""
    if isinstance(error, MemoryError):
        error = WaferbenchError(
            f"The host ran out of memory ({error}). Use more nodes, a smaller grid or --estimate."
        )
    elif isinstance(error, UnicodeEncodeError) and sys.getfilesystemencoding() == "ascii":
        error = WaferbenchError(f"This locale has only ASCII ({error}). Set PYTHONUTF8=1.")
    elif isinstance(error, KeyboardInterrupt):
        error = _InterruptedError("Interrupted.")
    ranks = world() if world.cache_info().currsize else World(None)
    sendable = ranks.sendable(error)
    assert sendable is not None
    # A RankError is ordered last, because the rank that really failed has the traceback.
    status = RankStatus(ranks.rank, EXITING, sendable, (isinstance(error, RankError),))
    timeout = _TIMEOUT_SECONDS + _STAGGER_SECONDS * min(ranks.rank, 20)
    statuses = [status] if ranks.is_closed else ranks.barrier(status, timeout)
    ranks.is_closed = True
    if statuses is None:
        _print_error(error, ranks)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI would add a message of its own.
        ranks.comm.Abort(sendable.exit_status)
        return sendable.exit_status
    failed = [peer for peer in statuses if peer.label == EXITING and peer.error is not None]
    first = min(failed, key=lambda peer: peer.order)
    if first.rank == ranks.rank:
        _print_error(error, ranks)
    return (first.error or sendable).exit_status


def _print_error(error: BaseException, ranks: World) -> None:
    if isinstance(error, BrokenPipeError):  # As after `| head`: nobody is listening.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return
    if isinstance(error, WaferbenchError):
        message = f"{'stopped' if isinstance(error, StoppedError) else 'error'}: {error}\n"
    else:
        heading = f"Rank {ranks.rank} of {ranks.size} failed:\n" if ranks.size > 1 else ""
        message = heading + "".join(traceback.format_exception(error))
    sys.stderr.write(message)
    sys.stderr.flush()


def _announce_exit(ranks: World) -> None:
    if not ranks.is_closed:
        ranks.is_closed = True
        ranks.barrier(RankStatus(ranks.rank, EXITING))


def _exit_now(status: int) -> None:
    """Exit at once, which is the only way for an exit handler to set the exit status."""
    sys.stdout.flush()
    if mpi := world().mpi:
        mpi.Finalize()
    os._exit(status)
