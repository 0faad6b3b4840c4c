"""The cycle engine on one core, beside a bare mesh that only moves words."""

import time

import numpy as np
from numba import njit

import emu
from benchmarks.measure import best_of, run_app, verdict

SIDE, WORDS, STEPS = 64, 500, 30


def main() -> None:
    rivals = {"peer": _bare_seconds_per_hop, "ours": _seconds_per_hop, "swe": _seconds_per_cycle}
    rates = {name: 1e-6 / seconds for name, seconds in best_of(rivals, 3).items()}
    print(f"  a bare Numba mesh: {rates['peer']:.0f} million hops a second")
    print(
        f"  {SIDE} x {SIDE}, every link busy: {rates['ours']:.1f} million wavelet-hops a second, "
        f"{rates['ours'] / rates['peer']:.2f} of the bare mesh; of 10 million: "
        + verdict(rates["ours"] / 10, at_least=1)
    )
    print(
        f"  shallow water, {STEPS} steps of the talk's case: {rates['swe']:.0f} million "
        "core-cycles a second; of 20 million: " + verdict(rates["swe"] / 20, at_least=1)
    )


def _seconds_per_hop() -> float:
    """Each row and column carries a stream each way, from one edge to the other."""
    device = emu.Device()
    layout, inner = device.layout((SIDE, SIDE)), slice(1, -1)
    edges = {"west": (0, inner), "east": (-1, inner), "north": (inner, 0), "south": (inner, -1)}
    opposite = {"west": "east", "east": "west", "north": "south", "south": "north"}
    towards = {side: layout.colour(side) for side in edges}
    for side, at in edges.items():
        layout.route(towards[opposite[side]], "ramp", opposite[side], at=at)
        layout.route(towards[side], opposite[side], side, at=(inner, inner))
        layout.route(towards[side], opposite[side], "ramp", at=at)
        program = layout.program(at=at)
        with program.task("main"):
            program.move(
                towards[opposite[side]], program.array("out", WORDS, fill=1), background=True
            )
            program.move(program.array("in", WORDS), towards[side], background=True)
    layout.launch()
    report = device.report()
    return report.compute_seconds / report.link_words


def _seconds_per_cycle() -> float:
    flags = f"--form classic --engine cycle --steps {STEPS} --no-reference"
    summary = run_app("swe", flags).summary
    return summary["compute_seconds"] / (summary["cycles"] * np.prod(summary["cores"]))


def _bare_seconds_per_hop() -> float:
    _bare_mesh(1)
    started = time.perf_counter()
    hops = _bare_mesh(WORDS)
    return (time.perf_counter() - started) / hops


@njit
def _bare_mesh(cycles: int) -> int:
    """Two-word queues with back-pressure, on the same streams. No colours, cores or counters."""
    words = np.zeros((4 * SIDE, SIDE, 2), np.uint32)
    heads, counts = np.zeros((4 * SIDE, SIDE), np.int64), np.ones((4 * SIDE, SIDE), np.int64)
    hops = 0
    for _ in range(cycles):
        for line in range(4 * SIDE):
            counts[line, 0], counts[line, -1] = 1, 0
            for at in range(SIDE - 2, -1, -1):
                if counts[line, at] and counts[line, at + 1] < 2:
                    back = (heads[line, at + 1] + counts[line, at + 1]) % 2
                    words[line, at + 1, back] = words[line, at, heads[line, at]]
                    heads[line, at] ^= 1
                    counts[line, at] -= 1
                    counts[line, at + 1] += 1
                    hops += 1
    return hops
