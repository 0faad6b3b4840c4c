"""The steps at which a long run looks for a signal to stop."""

import math
import time

import emu
from apps.swe.options import Options
from waferio import stop_signals

_FIRST_POINT_STEPS = 300_000_000  # A few seconds of one core.
_MOST_FIRST_STEPS = 4000
_SECONDS = 1.0, 20.0  # Between pauses: at first, and at most.


class Pauses:
    """They change neither a bit nor a cycle.

    The cycle engine has none but its checkpoints, because it would have to run twice.
    """

    def __init__(self, device: emu.Device, options: Options, step: int) -> None:
        self._device, self._options = device, options
        points = options.nx * options.ny
        self._stride = min(_MOST_FIRST_STEPS, math.ceil(_FIRST_POINT_STEPS / points))
        is_plain = options.engine == "fast" and not (options.estimate or options.profile)
        self.are_regular = is_plain and step + self._stride < options.steps
        self._began = self._last_time = time.monotonic()
        self._last_step = step

    def next_after(self, step: int) -> int:
        options = self._options
        every = 0 if options.estimate else options.checkpoint_every
        checkpoint = (step // every + 1) * every if every else options.steps
        return min(
            options.steps, checkpoint, step + self._stride if self.are_regular else checkpoint
        )

    def must_stop(self, step: int) -> bool:
        """All ranks ask at each pause."""
        must_stop, self._stride = self._device.on_root(lambda: self._decide(step))
        return must_stop

    def _decide(self, step: int) -> tuple[bool, int]:
        now, (least, most) = time.monotonic(), _SECONDS
        rate = (step - self._last_step) / (now - self._last_time)
        self._last_step, self._last_time = step, now
        seconds = min(max(least, (now - self._began) / 50), most)
        return stop_signals.has_come(), math.ceil(rate * seconds)
