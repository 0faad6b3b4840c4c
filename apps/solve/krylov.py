"""Conjugate gradients, and BiCGStab (van der Vorst, 1992). The device decides when to stop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import emu
from apps.solve.formats import Formats, dot, is_at_most, product, ratio


class _State(NamedTuple):
    x: emu.Array
    residual: emu.Array
    direction: emu.Array
    rho: emu.Array
    square: emu.Array  # Of the residual's norm.
    iterations: emu.Array


@emu.kernel
def _axpy(a: emu.Value, x: emu.Value, y: emu.Value) -> emu.Value:
    return emu.fma(a, x, y)


@emu.kernel
def _less_ax(a: emu.Value, x: emu.Value, y: emu.Value) -> emu.Value:
    return emu.fma(-a, x, y)


@dataclass(frozen=True)
class Krylov:
    """`times` multiplies by A. A call takes up to `most` iterations, and all calls `budget`."""

    device: emu.Device
    formats: Formats
    times: Callable[[emu.Array], emu.Array]
    method: str
    most: int
    budget: int

    def __call__(
        self, b: emu.Array, reduction: emu.Array, done: emu.Array
    ) -> tuple[emu.Array, emu.Array]:
        """Solve until the residual is a `reduction` of b. Gives x, and the iterations `done`."""
        sums, square = self.formats.sums, self._dot(b, b)
        goal = product(square, product(reduction, reduction, sums), sums)
        step = self._cg if self.method == "cg" else partial(self._bicgstab, b)

        def is_over(state: _State) -> emu.Array:
            is_met: emu.Array = is_at_most(state.square, goal, sums)
            return is_met | (state.iterations >= self.budget)

        start = _State(0 * b, b, b, square, square, done)
        end = self.device.repeat(self.most, lambda _, old: step(old), start, until=is_over)
        return end.x, end.iterations

    def _cg(self, old: _State) -> _State:
        p, q = old.direction, self.times(old.direction)
        alpha = self._ratio(old.rho, self._dot(p, q))
        r = _less_ax(alpha, q, old.residual)
        square = self._dot(r, r)
        direction = _axpy(self._ratio(square, old.rho), p, r)
        return _State(_axpy(alpha, p, old.x), r, direction, square, square, old.iterations + 1)

    def _bicgstab(self, shadow: emu.Array, old: _State) -> _State:
        p, v, sums = old.direction, self.times(old.direction), self.formats.sums
        alpha = self._ratio(old.rho, self._dot(shadow, v))
        s = _less_ax(alpha, v, old.residual)
        t = self.times(s)
        omega = self._ratio(self._dot(s, t), self._dot(t, t))
        x, r = _axpy(omega, s, _axpy(alpha, p, old.x)), _less_ax(omega, t, s)
        rho = self._dot(shadow, r)
        beta = product(self._ratio(rho, old.rho), self._ratio(alpha, omega), sums)
        direction = _axpy(beta, _less_ax(omega, v, p), r)
        return _State(x, r, direction, rho, self._dot(r, r), old.iterations + 1)

    def _dot(self, a: emu.Array, b: emu.Array) -> emu.Array:
        return dot(self.device, a, b, self.formats)

    def _ratio(self, above: emu.Array, below: emu.Array) -> emu.Array:
        quotient: emu.Array = ratio(above, below, self.formats.sums)
        return quotient
