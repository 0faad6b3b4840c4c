"""The life of a process: one `World`, one message when it fails, and no rank left waiting."""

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
from emu.mpi.world import LEAVING, Answer, RankError, World
from waferio.errors import StoppedError, WaferbenchError

_PATIENCE_SECONDS = 5.0  # How long a failed rank waits for the others before it aborts them.
_STAGGER_SECONDS = 0.5  # Higher ranks wait longer, so that one speaks.


class _InterruptedError(WaferbenchError):
    exit_status = 130


@cache
def world() -> World:
    report_failures_briefly()
    started = World(start_mpi())
    atexit.register(_leave, started)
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

    def noting_exit(status: Any = None) -> NoReturn:
        """An exit handler has no other way to learn the status."""
        failures.extend([status] if status else [])
        plain_exit(status)

    def guarded() -> None:
        try:
            if not (world().disbanded or failures):
                finish()
        except SystemExit as stop:
            _exit_now(stop.code if isinstance(stop.code, int) else 1)
        except BaseException as error:
            _exit_now(_fail(error))

    world()  # Its own handler must be registered first, so that it runs last.
    sys.exit = noting_exit
    atexit.register(guarded)


def _excepthook(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
    raise SystemExit(_fail(error))


def _fail(error: BaseException) -> int:
    """Tell the other ranks, let one of them all explain, and return the exit status."""
    if isinstance(error, MemoryError):
        error = WaferbenchError(
            f"The host ran out of memory ({error}). Use more nodes, a smaller grid or --estimate."
        )
    elif isinstance(error, UnicodeEncodeError) and sys.getfilesystemencoding() == "ascii":
        error = WaferbenchError(f"This locale has only ASCII ({error}). Set PYTHONUTF8=1.")
    elif isinstance(error, KeyboardInterrupt):
        error = _InterruptedError("Interrupted.")
    ranks = world() if world.cache_info().currsize else World(None)
    portable = ranks.portable(error)
    assert portable is not None
    # A stand-in for another rank's failure ranks last: that rank has the traceback.
    answer = Answer(ranks.rank, LEAVING, portable, (isinstance(error, RankError),))
    patience = _PATIENCE_SECONDS + _STAGGER_SECONDS * min(ranks.rank, 20)
    answers = [answer] if ranks.disbanded else ranks.roll_call(answer, patience)
    ranks.disbanded = True
    if answers is None:
        _explain(error, ranks)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # MPI would add a message of its own.
        ranks.comm.Abort(portable.exit_status)
        return portable.exit_status
    failed = [each for each in answers if each.place == LEAVING and each.error is not None]
    first = min(failed, key=lambda each: each.order)
    if first.rank == ranks.rank:
        _explain(error, ranks)
    return (first.error or portable).exit_status


def _explain(error: BaseException, ranks: World) -> None:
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


def _leave(ranks: World) -> None:
    if not ranks.disbanded:
        ranks.disbanded = True
        ranks.roll_call(Answer(ranks.rank, LEAVING))


def _exit_now(status: int) -> None:
    """An exit handler cannot change the exit status in any gentler way."""
    sys.stdout.flush()
    if mpi := world().mpi:
        mpi.Finalize()
    os._exit(status)
