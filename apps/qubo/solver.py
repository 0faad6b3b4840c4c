"""A search from its problem to its solution: rounds on the device, with the host between them."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import emu
from apps.common import discard, options_for
from apps.qubo.bifurcation import Bifurcation, is_up
from apps.qubo.ising import Ising, terms_of
from apps.qubo.options import Settings
from apps.qubo.stopping import Stopper
from apps.qubo.tuning import Shape, steps_of
from waferio.quadratic import Kind, Terms

MAX_POINTS = 2**28  # Of spins times agents, which the host holds.

_ROUNDS, _ROUNDS_TO_A_TARGET, _ROUNDS_IN_TIME = 30, 200, 2**31
_MOST_ROUNDS_ESTIMATED = 1000
_LEG_WORK = {"fast": 2e9, "cycle": 1e6}  # Multiply-adds between two looks at the clock.
_WORK_OF_A_SPIN = 16
_LONG_ROW = 1000  # A core may not hold a sparse row of more entries.


@dataclass(frozen=True)
class Solution:
    """`value` is exact for `bits`, in which 1 stands for a spin of +1.

    `samples` has as many rows as agents: those bits, and then the agents' own bests in order.
    `history` has the best value after each round. `unaided_value` is the best that the machine
    found from random starts, before any local search. `stopped_by` is rounds, target, time limit or
    interrupt.
    """

    value: float
    bits: NDArray[np.int8]
    samples: NDArray[np.int8]
    history: NDArray[np.float64]
    unaided_value: float
    stopped_by: str
    seconds: float


def solve(
    device: emu.Device,
    matrix: Any,
    kind: Kind = "qubo",
    maximize: bool | None = None,
    **settings: Any,
) -> Solution | None:
    """Minimise x'Qx, or an Ising energy with its fields on the diagonal, or maximise a cut.

    The matrix is dense or SciPy's sparse. `settings` are the command's options, such as `agents=`.
    An estimate gives None.
    """
    terms = terms_of(matrix, kind, kind == "maxcut" if maximize is None else maximize)
    return solve_terms(device, terms, settings)


def solve_terms(device: emu.Device, terms: Terms, settings: dict[str, Any]) -> Solution | None:
    checked = options_for(device, Settings, settings)
    solution = Search.of(device, terms, checked).run()
    if solution is not None and solution.stopped_by == "interrupt" and device.is_root:
        warnings.warn("Ctrl-C cut a search short. It returns the best so far.", stacklevel=3)
    return solution


class Search:
    """All ranks make the same calls. An estimate needs no `ising`."""

    def __init__(
        self, device: emu.Device, shape: Shape, ising: Ising | None, settings: Settings
    ) -> None:
        if ising and shape.size * settings.agents > MAX_POINTS and not device.options.estimate:
            raise emu.WaferbenchError(
                f"{settings.agents:,} agents of {shape.size:,} variables are more than the "
                f"{MAX_POINTS:,} values that the host keeps. Use fewer --agents."
            )
        if device.options.estimate and (settings.rounds or 0) > _MOST_ROUNDS_ESTIMATED:
            raise emu.WaferbenchError(
                f"An estimate takes up to {_MOST_ROUNDS_ESTIMATED:,} --rounds. The later ones all "
                "cost the same, so estimate fewer and multiply."
            )
        self._device, self._ising, self._settings = device, ising, settings
        self._size, self.steps = shape.size, 0  # Those of all rounds so far.
        self.machine = Bifurcation(device, shape, ising, settings)
        work = (shape.entries + _WORK_OF_A_SPIN * shape.size) * settings.agents
        self._leg = max(1, int(_LEG_WORK[device.options.engine] / work))
        self.rounds = settings.rounds or _ROUNDS
        if not (settings.rounds or device.options.estimate):
            aimed = _ROUNDS if settings.target is None else _ROUNDS_TO_A_TARGET
            self.rounds = _ROUNDS_IN_TIME if settings.time_limit else aimed

    @classmethod
    def of(cls, device: emu.Device, terms: Terms, settings: Settings) -> "Search":
        ising = Ising.of(terms)
        shape = Shape.of(ising)
        longest = int(np.diff(ising.couplings.indptr).max())

        def fits(chosen: Settings) -> bool:
            return device.fits(lambda trial: cls(trial, shape, ising, chosen).record_a_step())

        if settings.storage != "auto" or longest <= _LONG_ROW or fits(settings):
            return cls(device, shape, ising, settings)
        dense = settings.model_copy(update={"storage": "dense"})
        cause = f"A variable has {longest:,} couplings, which do not fit a core as a sparse row"
        if not fits(dense):
            raise emu.DoesNotFitError(
                f"{cause}, and the whole matrix does not fit either. Use a 16-bit format, more "
                "cores, or --machine host."
            )
        if device.is_root:
            slow = "so the matrix is held dense. --machine host keeps it sparse, and is quicker"
            print(f"note: {cause}, {slow}.", file=sys.stderr)
        return cls(device, shape, ising, dense)

    def record_a_step(self) -> None:
        """For a trial of the fit."""
        for _ in range(2):  # The couplings outlive a round.
            particles = self.machine.advanced(*self.machine.launch(None), range(1), 1)
            self._device.write(is_up(particles.x), discard)

    def run(self, observer: Callable[[int, float], None] | None = None) -> Solution | None:
        """On rank 0, `observer` is told the number of each round and the best value then."""
        device, settings, driver = self._device, self._settings, self._driver()

        def restart() -> Any:
            return driver.launch()

        def local_search_and_evolution(are_up: NDArray[Any]) -> str | None:
            driver.evolve(are_up, stopper.reason)
            if observer is not None:
                observer(len(driver.history), driver.value)
            return "target" if driver.is_done else stopper.reason()

        reason = None
        with Stopper(settings.time_limit) as stopper:
            for number in range(self.rounds):
                signs = self._round(number, device.on_host(restart), stopper)
                if reason := device.on_host(local_search_and_evolution, signs):
                    break
        if device.options.estimate:
            return None
        return device.on_root(lambda: _solution(driver, reason or "rounds", stopper.seconds))

    def _driver(self) -> Any:
        """None but on rank 0, which then is the only one to import Numba; and in an estimate."""
        driver = None

        def make() -> None:
            from apps.qubo.driver import Driver

            nonlocal driver
            assert self._ising is not None
            driver = Driver(self._ising, self._settings, self._device.options.seed)

        if not self._device.options.estimate:
            self._device.on_root(make)
        return driver

    def _round(self, number: int, launch: Any, stopper: Stopper) -> Any:
        """A long one goes in legs, and may be cut short after any."""
        device, steps = self._device, range(steps_of(number, self._size, self._settings))
        particles, agent = self.machine.launch(launch)
        leg = len(steps) if device.options.estimate else self._leg
        for first in steps[::leg]:
            if first:
                device.run()
                if device.on_root(stopper.reason):
                    break
            part = steps[first : first + leg]
            particles = self.machine.advanced(particles, agent, part, len(steps))
            self.steps += len(part)
        return is_up(particles.x)


def _solution(driver: Any, reason: str, seconds: float) -> Solution:
    ranked = sorted(driver.own, key=lambda each: each.energy)
    others = ranked[1:] if np.array_equal(ranked[0].spins, driver.best.spins) else ranked[:-1]
    samples = (np.array([each.spins for each in (driver.best, *others)]) > 0).astype(np.int8)
    history = np.array(driver.history)
    return Solution(driver.value, samples[0], samples, history, driver.unaided, reason, seconds)
