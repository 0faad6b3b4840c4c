"""Runs kernels as threads, one at a time and in a fixed order, so that they are plain functions."""

import ctypes
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from inspect import iscoroutine, isgenerator
from types import FrameType
from typing import NamedTuple

from emu.ir.callers import calling_line, is_ours
from emu.targets.common.by_hand import Notices, mistake
from emu.targets.tensix.by_hand.instances import Instance, Wait
from precision.kernel.graph import SourceLine
from waferio.errors import WaferbenchError

_RANKS = 3  # Of waits.
_LOOK_SECONDS = 0.1
_LEAVING_SECONDS = 2.0
_LIBRARIES = (f"{sys.prefix}/lib/", f"{sys.base_prefix}/lib/", "<frozen ")


class Limits(NamedTuple):
    calls: int  # Of all kernels together.
    seconds: float  # From one call to the next.


class _Stop(BaseException):
    """Unwinds a kernel of a launch that has failed."""


class Scheduler:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._calls = limits, 0
        self._bodies: Mapping[Instance, Callable[[], object]] = {}
        self._ready: list[deque[Instance]] = [deque() for _ in range(_RANKS)]
        self._threads: dict[Instance, threading.Thread] = {}
        self._gates: dict[Instance, threading.Lock] = {}
        self._running: Instance | None = None
        self._failure: BaseException | None = None
        self._is_quiet, self._is_over = threading.Event(), False

    def run(self, bodies: Mapping[Instance, Callable[[], object]]) -> None:
        """Until each has ended or waits for ever."""
        self._bodies = bodies
        self._ready[0].extend(bodies)
        try:
            self._hand_over()
            self._watch()
        finally:
            self._stop()
        if self._failure is not None:
            raise self._failure

    def enter(self, instance: Instance, call: str) -> None:
        """Every call of a kernel starts here."""
        thread = threading.current_thread()
        if self._is_over and thread in self._threads.values():
            raise _Stop
        if thread is not self._threads[instance]:
            raise mistake(f"This `core` belongs to {instance}. Use it in that kernel alone.")
        instance.call, instance.line = call, calling_line()
        self._calls += 1
        if self._calls > self._limits.calls:
            self._fail(
                instance,
                mistake(
                    f"The kernels have made {self._limits.calls:,} calls. Look for an endless "
                    "loop, or give launch a larger max_calls."
                ),
            )
            raise _Stop

    def wait(self, instance: Instance, wait: Wait) -> None:
        if wait.rank == 0 and wait.is_over():
            return
        instance.wait = wait
        self.wake(instance)
        self._hand_over()
        self._gates[instance].acquire()
        if self._is_over:
            raise _Stop

    def wake(self, instance: Instance | None) -> None:
        """It gets a turn if what it waits for has come."""
        if instance is not None and instance.wait is not None and instance.wait.is_over():
            self._ready[instance.wait.rank].append(instance)
            instance.wait = None

    def _hand_over(self) -> None:
        following = self._running = next((each.popleft() for each in self._ready if each), None)
        if following is None:
            self._is_quiet.set()
        elif following in self._threads:
            self._gates[following].release()
        else:
            self._start(following)

    def _start(self, instance: Instance) -> None:
        self._gates[instance] = threading.Lock()
        self._gates[instance].acquire()
        thread = threading.Thread(target=self._live, args=(instance,), daemon=True)
        self._threads[instance] = thread
        try:
            thread.start()
        except RuntimeError:
            raise WaferbenchError(
                f"The host allows only {len(self._threads) - 1} of {len(self._bodies)} kernels a "
                "thread. Use fewer cores, or raise its limits (ulimit -u and -v)."
            ) from None

    def _live(self, instance: Instance) -> None:
        try:
            result = self._bodies[instance]()
            if isgenerator(result) or iscoroutine(result):
                result.close()
                raise WaferbenchError("A kernel is a plain function. Leave out yield and async.")
            if not self._is_over:
                instance.has_ended = True
                self._hand_over()
        except _Stop:
            pass
        except BaseException as error:
            self._fail(instance, error, traceback.walk_tb(error.__traceback__))

    def _fail(
        self, instance: Instance, error: BaseException, frames: Iterable[tuple[FrameType, int]] = ()
    ) -> None:
        """The first failure counts. `frames` are from the outermost."""
        if self._is_over:
            return
        lines = [SourceLine(frame.f_code.co_filename, line) for frame, line in frames]
        own = (x for x in reversed(lines) if not (is_ours(x.file) or x.file.startswith(_LIBRARIES)))
        line = next(own, instance.line)
        kind, text = WaferbenchError, f"{type(error).__name__}: {error}".removesuffix(": ")
        if isinstance(error, WaferbenchError):
            kind, text = type(error), str(error).removeprefix(f"{line}: ")
        self._failure, self._is_over = kind(f"{line}: in {instance}: {text}"), True
        self._failure.__cause__ = error
        self._is_quiet.set()

    def _watch(self) -> None:
        """Time is counted in looks, so that a process which was suspended is not taken as stuck."""
        notices = Notices()
        seen, silence = (self._running, self._calls), 0.0
        while not self._is_quiet.wait(_LOOK_SECONDS):
            running, calls = latest = self._running, self._calls
            seen, silence = latest, (silence + _LOOK_SECONDS) * (latest == seen)
            if running is not None and silence >= self._limits.seconds:
                self._fail_silent(running)
            elif running is not None and notices.is_due():
                line = f"call {calls:,} of at most {self._limits.calls:,}"
                notices.show(f"{line}; {running} is at {running.line}")

    def _fail_silent(self, instance: Instance) -> None:
        error = WaferbenchError(
            f"It has made no call for {self._limits.seconds:g} s. Look for an endless loop, or "
            "give launch a larger patience_seconds."
        )
        frame = sys._current_frames().get(self._threads[instance].ident or 0)
        self._fail(instance, error, reversed(list(traceback.walk_stack(frame))))

    def _stop(self) -> None:
        """The kernel that runs may be in a loop without calls, so it is interrupted."""
        self._is_over = True
        deadline = time.monotonic() + _LEAVING_SECONDS
        for instance, thread in list(self._threads.items()):
            if self._gates[instance].locked():
                self._gates[instance].release()
            if thread.is_alive():
                thread.join(_LOOK_SECONDS)
            if thread.is_alive():
                identity, stop = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Stop)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(identity, stop)
                thread.join(max(0.0, deadline - time.monotonic()))
