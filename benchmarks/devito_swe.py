"""The peer: the same scheme in Devito, in f64, on one core, with its default optimisations."""

import numpy as np
from devito import Constant, Eq, Function, Grid, Operator, TimeFunction, configuration

configuration["log-level"] = "ERROR"
configuration["language"] = "C"


class DevitoModel:
    """Fields carry one ring of ghost points, which each step refreshes."""

    def __init__(self, fields: list[np.ndarray], dx: float, dt: float, alpha: float) -> None:
        ny, nx = fields[0].shape
        grid = Grid(shape=(ny + 2, nx + 2), dtype=np.float64)
        (y, x), t = grid.dimensions, grid.stepping_dim
        self.now = u, v, p = [TimeFunction(name=name, grid=grid, space_order=1) for name in "uvp"]
        lagged = u0, v0, p0 = [Function(name=f"{n}0", grid=grid, space_order=1) for n in "uvp"]
        f, g, q, b = (Function(name=name, grid=grid, space_order=1) for name in "fgqb")
        for present, old, values in zip(self.now, lagged, fields, strict=True):
            present.data[0] = old.data[:] = np.pad(values, 1, mode="wrap")
        tau, weight = (Constant(name=name, dtype=np.float64) for name in ("tau", "weight"))

        def at(field: Function, north: int, east: int) -> Function:
            return field.subs({y: y + north * y.spacing, x: x + east * x.spacing})

        curl = 4 / dx * (v - at(v, 0, -1)) - 4 / dx * (u - at(u, -1, 0))
        equations = [
            Eq(f, 0.5 * (p + at(p, 0, -1)) * u),
            Eq(g, 0.5 * (p + at(p, -1, 0)) * v),
            Eq(q, curl / (at(p, -1, -1) + at(p, -1, 0) + p + at(p, 0, -1))),
            Eq(b, p + 0.25 * (at(u, 0, 1) ** 2 + u**2 + at(v, 1, 0) ** 2 + v**2)),
        ]
        u_turn = tau / 8 * (at(q, 1, 0) + q) * (at(g, 1, 0) + at(g, 1, -1) + at(g, 0, -1) + g)
        v_turn = tau / 8 * (at(q, 0, 1) + q) * (at(f, 0, 1) + f + at(f, -1, 0) + at(f, -1, 1))
        updates = [
            (u.forward, u0 + u_turn - tau / dx * (b - at(b, 0, -1))),
            (v.forward, v0 - v_turn - tau / dx * (b - at(b, -1, 0))),
            (p.forward, p0 - tau / dx * (at(f, 0, 1) - f) - tau / dx * (at(g, 1, 0) - g)),
            *(
                (old, each + weight * (each.forward - 2 * each + old))
                for each, old in zip(self.now, lagged, strict=True)
            ),
        ]
        equations += [Eq(*update, subdomain=grid.interior) for update in updates]
        for ghost, source in ((0, nx), (nx + 1, 1)):
            equations += [Eq(h[t + 1, y, ghost], h[t + 1, y, source]) for h in self.now]
        for ghost, source in ((0, ny), (ny + 1, 1)):
            equations += [Eq(h[t + 1, ghost, x], h[t + 1, source, x]) for h in self.now]
        self._operator = Operator(equations)
        self._operator.apply(time_m=0, time_M=0, tau=dt, weight=0.0)
        self.step, self._later = 1, {"tau": 2 * dt, "weight": alpha}

    def advance(self, steps: int) -> float:
        """Returns the seconds that Devito's own timers give for its generated code."""
        span = {"time_m": self.step, "time_M": self.step + steps - 1}
        sections = self._operator.apply(**span, **self._later)
        self.step += steps
        return sum(section.time for section in sections.values())

    def pressure(self) -> np.ndarray:
        return np.array(self.now[2].data[self.step % 2, 1:-1, 1:-1])
