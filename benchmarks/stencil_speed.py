"""The heat stencil in f64 on `host`, on one core, beside Devito with its default optimisations."""

import math

import numpy as np

import emu
from apps.stencil.kernels import heat_for
from benchmarks.measure import best_of, verdict

# The shape, and the steps that are timed at once.
CASES = (((256, 256), 2000), ((2048, 2048), 40), ((160, 160, 160), 40))
ROUNDS = 7
ALPHA = 0.1


class Ours:
    def __init__(self, start: np.ndarray) -> None:
        self._device, self._kernel = emu.Device("host"), emu.kernel(heat_for(start.ndim).function)
        self._t = self._device.array(start, boundary="fixed")

    def advance(self, steps: int) -> float:
        before = self._device.compute_seconds
        self._t = self._device.repeat(steps, lambda step, t: self._kernel(t, ALPHA), self._t)
        self._device.run()
        return self._device.compute_seconds - before

    def values(self) -> np.ndarray:
        return self._t.gather()


class Peer:
    """Devito's halo stays zero, so its fixed boundary costs it nothing."""

    def __init__(self, start: np.ndarray) -> None:
        from devito import Eq, Grid, Operator, TimeFunction, configuration

        configuration["log-level"] = "ERROR"
        configuration["language"] = "C"
        grid = Grid(shape=start.shape, dtype=np.float64)
        self._t = t = TimeFunction(name="heat", grid=grid, space_order=1)
        t.data[0] = start
        sides = sum(t.subs({x: x + n * x.spacing}) for x in grid.dimensions for n in (-1, 1))
        self._operator = Operator(Eq(t.forward, t + ALPHA * (sides - 2 * start.ndim * t)))
        self._step = 0

    def advance(self, steps: int) -> float:
        """Returns the seconds that Devito's own timers give for its generated code."""
        sections = self._operator.apply(time_m=self._step, time_M=self._step + steps - 1)
        self._step += steps
        return sum(section.time for section in sections.values())

    def values(self) -> np.ndarray:
        return np.array(self._t.data[self._step % 2])


def main() -> None:
    print("million point-steps a second")
    for shape, steps in CASES:
        times = _compare(shape, steps)
        ours, peer = (math.prod(shape) * steps / times[name] / 1e6 for name in ("ours", "Devito"))
        size, ratio = "x".join(map(str, shape)), verdict(ours / peer, at_least=1.5)
        print(f"  {size:<12} ours {ours:7.1f}  Devito {peer:7.1f}  {ratio}", flush=True)


def _compare(shape: tuple[int, ...], steps: int) -> dict[str, float]:
    start = np.random.default_rng(0).random(shape)
    ours, peer = Ours(start), Peer(start)
    rivals = {"ours": lambda: ours.advance(steps), "Devito": lambda: peer.advance(steps)}
    times = best_of(rivals, ROUNDS)
    np.testing.assert_allclose(ours.values(), peer.values(), rtol=1e-10)
    return times
