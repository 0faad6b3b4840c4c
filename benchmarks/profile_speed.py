"""NumPy code and loops over single elements under the profiler, beside the same code without it."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import precision
from benchmarks.measure import best_of, verdict, wall_seconds

SIZE = 256
ROUNDS = 7
ARRAY_GOALS = {"op": 2, "shadow": 6}
LOOP_GOALS = {"op": 50, "shadow": 50}
ARITHMETICS = (("f32", None), ("bf16", None), ("e9m12", None), ("bf16", "stochastic"))


def heat_by_slices(u: Any, steps: int) -> Any:
    for _ in range(steps):
        middle = u[1:-1, 1:-1]
        middle += 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * middle)
    return u


def heat_by_elements(u: Any, steps: int) -> Any:
    new = u.copy()
    for _ in range(steps):
        for j in range(1, len(u) - 1):
            for i in range(1, len(u) - 1):
                around = u[j + 1, i] + u[j - 1, i] + u[j, i + 1] + u[j, i - 1]
                new[j, i] = u[j, i] + 0.2 * (around - 4 * u[j, i])
        u, new = new, u
    return u


def compare(name: str, goals: dict[str, int], function: Callable[..., Any], *given: Any) -> None:
    print(f"  {name}")
    for format, rounding in ARITHMETICS:
        profiled = partial(precision.profile, function, *given, format=format, rounding=rounding)
        runs = {"plain": partial(function, *given), **{x: partial(profiled, mode=x) for x in goals}}
        times = best_of({mode: partial(wall_seconds, run) for mode, run in runs.items()}, ROUNDS)
        ratios = (f"{x} {verdict(times[x] / times['plain'], at_most=goals[x])}" for x in goals)
        print(
            f"  {format:>7} {rounding or '':<10} plain {times['plain']:.3f} s; {'; '.join(ratios)}"
        )


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.numpy_swe import classic, initial_state

    field = np.random.default_rng(0).random((SIZE, SIZE))
    compare("shallow water", ARRAY_GOALS, classic, initial_state(SIZE, SIZE), 30)
    compare("heat by slices", ARRAY_GOALS, heat_by_slices, field, 200)
    compare("heat by elements", LOOP_GOALS, heat_by_elements, field[:32, :32].copy(), 10)
