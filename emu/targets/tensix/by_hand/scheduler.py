"""Runs kernels as greenlets, one at a time and in a fixed order, so that they are plain functions.

The greenlets share one thread. The caller's thread stays free to hear Ctrl-C, and to end a kernel
that makes no more calls.
"""

import ctypes
import math
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from inspect import iscoroutine, isgenerator
from numbers import Real
from types import FrameType

from greenlet import GreenletExit, getcurrent, greenlet

from emu.ir.callers import calling_line, is_ours
from emu.targets.common.by_hand import Notices, int_if_round, mistake
from emu.targets.tensix.by_hand.indices import checked_int
from emu.targets.tensix.by_hand.instances import Instance, Wait
from precision.kernel.graph import SourceLine
from waferio.errors import WaferbenchError

_MOST_CALLS = 10**12
_PRIORITIES = 3
_POLL_SECONDS = 0.1
_STOP_POLLS = 20  # After so many, a kernel that will not stop is left behind.
_LIBRARIES = (f"{sys.prefix}/lib/", f"{sys.base_prefix}/lib/", "<frozen ")


class Scheduler:
    """All kernels together may make `max_calls`, and go `patience_seconds` without any."""

    def __init__(self, max_calls: int, patience_seconds: float) -> None:
        self._patience_seconds = _checked_patience(patience_seconds)
        self._max_calls = checked_int(int_if_round(max_calls), "max_calls", 1, _MOST_CALLS)
        self._calls = 0
        self._ready: list[deque[Instance]] = [deque() for _ in range(_PRIORITIES)]
        self._greenlets: dict[Instance, greenlet] = {}
        self._running: Instance | None = None
        self._failure: BaseException | None = None
        self._over = threading.Event()

    def run(self, bodies: Mapping[Instance, Callable[[], object]]) -> None:
        """Run the kernels until each has ended or waits for ever."""
        thread = threading.Thread(target=self._dispatch, args=(bodies,), daemon=True)
        try:
            thread.start()
            self._watch(thread)
        finally:
            self._stop(thread)
        if self._failure is not None:
            raise self._failure

    def enter(self, instance: Instance, call: str) -> None:
        """Every call of a kernel starts here."""
        if self._over.is_set() and getcurrent() in self._greenlets.values():
            raise GreenletExit
        if getcurrent() is not self._greenlets[instance]:
            raise mistake(f"This `core` belongs to {instance}. Use it in that kernel alone.")
        instance.call, instance.line = call, calling_line()
        self._calls += 1
        if self._calls > self._max_calls:
            error = mistake(
                f"The kernels have made {self._max_calls:,} calls. Look for an endless loop, "
                "or give launch a larger max_calls."
            )
            self._fail(instance, error)
            raise GreenletExit

    def wait(self, instance: Instance, wait: Wait) -> None:
        if wait.priority > 0 or not wait.is_over():
            instance.wait = wait
            self.wake(instance)
            self._dispatcher.switch()

    def wake(self, instance: Instance | None) -> None:
        """Queue a kernel for a turn, if its wait is over."""
        if instance is not None and instance.wait is not None and instance.wait.is_over():
            self._ready[instance.wait.priority].append(instance)
            instance.wait = None

    def _dispatch(self, bodies: Mapping[Instance, Callable[[], object]]) -> None:
        """Give turns until no kernel is ready, and then unwind those that still wait."""
        with suppress(GreenletExit):  # An interrupt from `_stop` may land between two kernels.
            self._dispatcher = getcurrent()
            for instance, body in bodies.items():
                self._greenlets[instance] = greenlet(partial(self._run_kernel, instance, body))
            self._ready[0].extend(bodies)
            while not self._over.is_set() and (queue := next(filter(None, self._ready), None)):
                self._running = queue.popleft()
                self._greenlets[self._running].switch()
            self._over.set()
            for instance, kernel in self._greenlets.items():
                self._running = instance
                kernel.throw()

    def _run_kernel(self, instance: Instance, body: Callable[[], object]) -> None:
        try:
            result = body()
            if isgenerator(result) or iscoroutine(result):
                result.close()
                raise WaferbenchError("A kernel is a plain function. Leave out yield and async.")
            instance.has_ended = not self._over.is_set()
        except BaseException as error:
            self._fail(instance, error, traceback.walk_tb(error.__traceback__))

    def _fail(
        self, instance: Instance, error: BaseException, frames: Iterable[tuple[FrameType, int]] = ()
    ) -> None:
        """End the launch with an error, unless it is over. `frames` start at the outermost."""
        if self._over.is_set():
            return
        line = instance.line
        for frame, number in frames:
            if not (is_ours(file := frame.f_code.co_filename) or file.startswith(_LIBRARIES)):
                line = SourceLine(file, number)
        kind, text = WaferbenchError, f"{type(error).__name__}: {error}".removesuffix(": ")
        if isinstance(error, WaferbenchError):
            kind, text = type(error), str(error).removeprefix(f"{line}: ")
        self._failure = kind(f"{line}: in {instance}: {text}")
        self._failure.__cause__ = error
        self._over.set()

    def _watch(self, thread: threading.Thread) -> None:
        """Wait for the end. Time is counted in polls, so a suspension does not count."""
        notices, seen, silence = Notices(), (self._running, self._calls), 0.0
        while not self._over.wait(_POLL_SECONDS):
            running, calls = latest = self._running, self._calls
            seen, silence = latest, silence + _POLL_SECONDS if latest == seen else 0.0
            if running is not None and silence >= self._patience_seconds:
                error = WaferbenchError(
                    f"It has made no call for {self._patience_seconds:g} s. Look for an endless "
                    "loop, or give launch a larger patience_seconds."
                )
                frame = sys._current_frames().get(thread.ident or 0)
                self._fail(running, error, reversed(list(traceback.walk_stack(frame))))
            elif running is not None and notices.is_due():
                line = f"call {calls:,} of at most {self._max_calls:,}"
                notices.show(f"{line}; {running} is at {running.line}")

    def _stop(self, thread: threading.Thread) -> None:
        """Wait for the kernels to unwind, and interrupt any that loops without making a call."""
        self._over.set()
        for _ in range(_STOP_POLLS):
            running = self._running
            if thread.is_alive():
                thread.join(_POLL_SECONDS)
            if thread.is_alive() and self._running is running:
                identity, stop = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(GreenletExit)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(identity, stop)


def _checked_patience(seconds: float) -> float:
    if not (isinstance(seconds, Real) and 0 < seconds <= math.inf):
        raise mistake(f"patience_seconds is {seconds!r}. Give a positive number.")
    return seconds
