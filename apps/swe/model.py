"""The state of the flow on one device, in one form."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
import precision
from apps.swe import scheme
from apps.swe.scheme import Level
from apps.swe.starts import Box, Start, Values

FILTER = 0.001

State = tuple[Level, ...]  # The words of the present level, and then those of the lagged one.


class Model:
    def __init__(self, device: emu.Device, start: Start, form: str, dt: float) -> None:
        self.device, self.basin, self.step = device, start.basin, 0
        self._form, self._dt = form, dt
        basin = start.basin
        self._factors = Level(basin.scale, basin.scale, basin.scale / basin.wave_speed)
        self._offsets = Level(0.0, 0.0, basin.rest_pressure)
        present = tuple(
            Level(*(self._read(source, n, word) for n, source in enumerate(start.fields)))
            for word in range(2 if form == "compensated" else 1)
        )
        self._state: State = present + present

    @property
    def arrays(self) -> dict[str, emu.Array]:
        """All that a restart needs, by name."""
        words = ["", "_residual"][: len(self._state) // 2]
        levels = [time + word for time in ("present", "lagged") for word in words]
        return {
            f"{level}/{name}": array
            for level, fields in zip(levels, self._state, strict=True)
            for name, array in fields._asdict().items()
        }

    def advance_to(self, step: int) -> None:
        if self.step == 0 < step:
            self._repeat(1, self._dt, 0.0)  # Forward Euler, with no filter.
        if self.step < step:
            self._repeat(step - self.step, 2 * self._dt, FILTER)

    def write(
        self, sink: Callable[[slice, Level], None], margin: int = 0, charged: bool = True
    ) -> None:
        """Have rank 0 call `sink` with slabs of the present fields, in f64 and physical units."""

        def convert(rows: slice, *words: NDArray[Any]) -> None:
            sink(rows, Level(*(self._physical(n, words[n::3]) for n in range(3))))

        present = self._state[: len(self._state) // 2]
        send = self.device.write if charged else self.device.save
        send([array for level in present for array in level], convert, margin=margin)

    def _repeat(self, count: int, tau: float, alpha: float) -> None:
        advance = self._stepper(tau, alpha)
        self._state = self.device.repeat(
            count, lambda step, state: advance(*state), self._state, start=self.step + 1
        )
        self.step += count

    def _stepper(self, tau: float, alpha: float) -> Callable[..., State]:
        dx, dy = self.basin.dx, self.basin.dy
        if self._form == "classic":
            classic = scheme.Classic(4 / dx, 4 / dy, tau / 8, tau / dx, tau / dy, alpha)
            return partial(scheme.classic_step, k=classic)
        s, c = self.basin.scale, self.basin.wave_speed
        scaled = scheme.Scaled(
            unscale=1 / s,
            depth=1 / (s * c),
            corner_depth=1 / (4 * s * c),
            aspect=dx / dy,
            turning=tau / (8 * dx),
            wave_x=tau * c / dx,
            wave_y=tau * c / dy,
            advection_x=tau / dx,
            advection_y=tau / dy,
            kinetic_x=tau * s / (4 * dx),
            kinetic_y=tau * s / (4 * dy),
            alpha=alpha,
        )
        kernel = scheme.scaled_step if self._form == "scaled" else scheme.compensated_step
        return partial(kernel, k=scaled, square=dx == dy)

    def _read(self, source: Callable[[Box], Values], field: int, word: int) -> emu.Array:
        def stored(box: Box) -> Values:
            values = source(box)
            if self._form != "classic":
                values = (values - self._offsets[field]) * self._factors[field]
            return values - precision.round(values, self.device.format) if word else values

        return self.device.read(stored, self.basin.shape)

    def _physical(self, field: int, words: Sequence[NDArray[Any]]) -> Values:
        words = [x[name] for x in words for name in x.dtype.names or [...]]  # Saved f32x2 has two.
        values = words[0].astype(np.float64)
        for residual in words[1:]:
            values += residual
        if self._form != "classic":
            values = values / self._factors[field] + self._offsets[field]
        return values
