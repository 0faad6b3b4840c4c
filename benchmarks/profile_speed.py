"""Shallow water in NumPy under the profiler, beside the same code without it."""

import sys
from functools import partial
from pathlib import Path

import precision
from benchmarks.measure import best_of, verdict, wall_seconds

SIZE = 256
STEPS = 30
ROUNDS = 7
GOALS = {"op": 3, "shadow": 10}


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.numpy_swe import classic, initial_state

    state = initial_state(SIZE, SIZE)
    for format, rounding in (
        ("f32", None),
        ("bf16", None),
        ("e9m12", None),
        ("bf16", "stochastic"),
    ):
        profiled = partial(
            precision.profile, classic, state, STEPS, format=format, rounding=rounding
        )
        runs = {
            "plain": partial(classic, state, STEPS),
            **{x: partial(profiled, mode=x) for x in GOALS},
        }
        times = best_of({name: partial(wall_seconds, run) for name, run in runs.items()}, ROUNDS)
        ratios = (f"{x} {verdict(times[x] / times['plain'], at_most=GOALS[x])}" for x in GOALS)
        print(
            f"  {format:>5} {rounding or '':<10} plain {times['plain']:.2f} s; {'; '.join(ratios)}"
        )
