"""Simulated bifurcation on a device (Goto, Tatsumura and Dixon, 2019; Goto and others, 2021).

Arrays have a row for each spin, and a column for each agent.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu
from apps.qubo.ising import Ising
from apps.qubo.options import Settings
from apps.qubo.tuning import Dynamics, Formats, Shape, rounded_for_exact_sums
from emu import Value
from precision.formats import F32, float_format

Agent = list[emu.Array]


class Launch(NamedTuple):
    """How a round begins. Each agent has its own share of dt, and its own first and last 1 - a."""

    positions: NDArray[Any]
    momenta: NDArray[Any]
    paces: NDArray[Any]
    first_detunings: NDArray[Any]
    last_detunings: NDArray[Any]


_UNREAD = Launch(*[np.zeros(0)] * len(Launch._fields))  # For an estimate, which reads no values.


class Particles(NamedTuple):
    x: Any
    y: Any
    pull: Any  # What the couplings multiply: x, or its sign.


class _Rule(NamedTuple):
    is_discrete: bool
    is_heated: bool
    couplings: str
    forces: str


def _pull(x: Value, rule: _Rule) -> Value:
    return emu.cast(emu.where(x < 0, -1.0, 1.0) if rule.is_discrete else x, rule.couplings)


@emu.kernel
def begin(x: Value, rule: _Rule) -> Value:
    return _pull(x, rule)


@emu.kernel
def advance(
    x: Value,
    y: Value,
    force: Value,
    field: Value,
    agent: tuple[Value, Value, Value],
    step: Value,
    constants: tuple[Value, Value, Value],
    rule: _Rule,
) -> Particles:
    (dt, first, rise), (gain, heat, rate) = agent, constants
    with emu.arithmetic(rule.forces):
        push = emu.fma(gain, force, field)
        progress = emu.cast(step, rule.forces) * rate
    moved = emu.fma(dt, emu.fma(emu.fma(rise, progress, first), x, push), y)
    x = emu.fma(dt, moved, x)
    has_hit = abs(x) > 1.0
    x, moved = emu.where(has_hit, emu.where(x < 0, -1.0, 1.0), x), emu.where(has_hit, 0.0, moved)
    return Particles(x, emu.fma(heat * dt, y, moved) if rule.is_heated else moved, _pull(x, rule))


@emu.kernel
def is_up(x: Value) -> Value:
    return x >= 0


class Bifurcation:
    """The couplings stay on the device from round to round. An estimate needs no `ising`."""

    def __init__(
        self, device: emu.Device, shape: Shape, ising: Ising | None, settings: Settings
    ) -> None:
        self._device, self._size, self._agents = device, shape.size, settings.agents
        self.layout = layout = Formats.choose(device, shape, settings)
        self.dynamics = Dynamics.choose(ising, settings)
        formats = float_format(device.format), layout.sums, F32
        forces = max(formats, key=lambda each: each.precision).name
        is_discrete, is_heated = "ballistic" not in settings.variant, self.dynamics.heat > 0
        self._rule = _Rule(is_discrete, is_heated, layout.couplings.name, forces)
        couplings = fields = None
        if ising is not None:
            couplings = rounded_for_exact_sums(ising.couplings, shape, layout.sums)
            fields = self.dynamics.gain * ising.fields[:, None]
        self._couplings, self._how = self._loaded(couplings)
        self._fields = self._read(fields, (shape.size, 1), forces)

    def launch(self, launch: Launch | None) -> tuple[Particles, Agent]:
        """The particles; and each agent's dt, its first a - 1, and the rise of that."""
        positions, momenta, paces, first, last = launch or _UNREAD
        x, y = (self._read(each, (self._size, self._agents)) for each in (positions, momenta))
        own = paces * self.dynamics.dt, -first, first - last
        return Particles(x, y, begin(x, self._rule)), [self._read(x, (self._agents,)) for x in own]

    def advanced(self, particles: Particles, agent: Agent, steps: range, total: int) -> Particles:
        """By some of a round's `total` steps."""
        constants = self.dynamics.gain, self.dynamics.heat, 1 / total

        def one_step(step: emu.Array, now: Particles) -> Particles:
            force = self._device.matmul(self._couplings, now.pull, **self._how)
            return Particles(
                *advance(now.x, now.y, force, self._fields, agent, step, constants, self._rule)
            )

        return self._device.repeat(len(steps), one_step, particles, start=steps.start)

    def _loaded(self, couplings: Any) -> tuple[emu.Array | emu.Sparse, dict[str, Any]]:
        """The matrix, and the keywords of its products."""
        device, format = self._device, self.layout.couplings.name
        how = {"accumulate": self.layout.sums.name}
        if self.layout.storage == "sparse":
            return device.sparse(couplings, format=format), how
        columns, rows = device.cores or (1, 1)
        held = device.read(lambda box: couplings[box].toarray(), (self._size,) * 2, format=format)
        return held, how | {"algorithm": "stationary" if columns == rows else "summa"}

    def _read(self, values: Any, shape: tuple[int, ...], format: str | None = None) -> emu.Array:
        return self._device.read(lambda box: np.asarray(values[box]), shape, format=format)
