"""Time to the best-known value on one core, beside the annealer of dwave-samplers.

It is given as the time for a 99% chance, and as the mean.
The instances are not ours to ship: `python -m benchmarks.qubo_speed FOLDER` looks there for
gset/G1.txt, gset/G11.txt, gset/G43.txt and orlib/bqp500.txt.
"""

import math
import sys
import time
from itertools import product
from pathlib import Path

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler
from threadpoolctl import threadpool_limits

import emu
from apps.qubo.options import Settings
from apps.qubo.solver import Search
from benchmarks.measure import verdict
from waferio.quadratic import Terms, read_terms

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "qubo"
CASES = {
    "G1": ("gset/G1.txt", 11624),
    "G11": ("gset/G11.txt", 564),
    "G43": ("gset/G43.txt", 6660),
    "bqp500-1": ("orlib/bqp500.txt", 116586),
}
SEEDS = 100
READS = 100  # In one call, so that the annealer's set-up hardly counts.
HITS, PATIENCE, TRIAL = 40, 45.0, 4.0
# The first and the last inverse temperature, in units of a spin's typical force; and the sweeps.
TUNINGS = list(product([None, (0.5, 5), (1, 3), (1, 30)], [200, 1000, 4000]))


def main(folder: Path = FOLDER) -> None:
    if not all((folder / name).exists() for name, _ in CASES.values()):
        print("  Skipped: the instances are missing. Run python -m benchmarks.qubo_speed FOLDER.")
        return
    ratios = []
    with threadpool_limits(1):
        for label, (name, best) in CASES.items():
            terms = read_terms(folder / name)
            _search(terms, best, SEEDS)  # Compiling does not count.
            times = [_search(terms, best, seed) for seed in range(SEEDS)]
            ours, model = np.array([np.quantile(times, 0.99), np.mean(times)]), _model(terms)
            peers = [_anneal(model, best, PATIENCE, 1, **how) for how in ({}, _tuned(model, best))]
            ratios.append(peers / ours)
            rivals = zip(("ours", "defaults", "tuned"), (ours, *peers), strict=True)
            print(
                f"  {label:>8}", *(f" {name} {a:.3f} s (mean {b:.3f})" for name, (a, b) in rivals)
            )
    means = np.exp(np.log(ratios).mean(axis=0))
    for name, (defaults, tuned) in zip(("99%", "mean"), means.T, strict=True):
        print(
            f"  {name:>8}  beside the defaults {verdict(defaults, at_least=5)}; tuned {tuned:.2f}x"
        )


def _search(terms: Terms, best: float, seed: int) -> float:
    """With the set-up, and all of the host's work."""
    started = time.perf_counter()
    solution = Search.of(emu.Device("host", seed=seed), terms, Settings(target=best)).run()
    assert solution.value == best
    return time.perf_counter() - started


def _model(terms: Terms) -> dimod.BQM:
    """Its energy is the value, negated."""
    model = dimod.BQM(terms.size, "BINARY")
    for i, j, weight in zip(
        terms.rows.tolist(), terms.columns.tolist(), terms.weights, strict=True
    ):
        if terms.kind == "maxcut":
            model.add_linear_from([(i, -weight), (j, -weight)])
            model.add_quadratic(i, j, 2 * weight)
        elif i == j:
            model.add_linear(i, -weight)
        else:
            model.add_quadratic(i, j, -weight)
    return model.change_vartype("SPIN", inplace=False)


def _anneal(
    model: dimod.BQM, best: float, patience: float, seed: int, **how
) -> tuple[float, float]:
    """From the share of its reads that hit. Without any, half a hit is counted."""
    started, reads, hits, seeds = time.perf_counter(), 0, 0, np.random.default_rng(seed)
    while hits < HITS and time.perf_counter() - started < patience:
        found = SimulatedAnnealingSampler().sample(
            model, num_reads=READS, seed=int(seeds.integers(2**31)), **how
        )
        reads, hits = reads + READS, hits + int((found.record.energy <= -best).sum())
    seconds, chance = (time.perf_counter() - started) / reads, min(0.99, max(hits, 0.5) / reads)
    return seconds * math.log(0.01) / math.log(1 - chance), seconds / chance


def _tuned(model: dimod.BQM, best: float) -> dict:
    force = math.sqrt(2 * sum(each**2 for each in model.quadratic.values()) / len(model.variables))
    choices = [
        {"beta_range": betas and [each / force for each in betas], "num_sweeps": sweeps}
        for betas, sweeps in TUNINGS
    ]
    return min(choices, key=lambda how: _anneal(model, best, TRIAL, 0, **how))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:2]))
