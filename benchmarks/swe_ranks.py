"""Shallow water on two ranks beside one."""

from functools import partial

from benchmarks.measure import best_of, run_app, verdict

FLAGS = "--form classic --nx 2048 --ny 2048 --steps 200 --no-reference"


def main() -> None:
    for name, machine in (("f32", "--cores 128x128"), ("f64", "--machine host")):
        rivals = {str(ranks): partial(_seconds, machine, ranks) for ranks in (1, 2)}
        times = best_of(rivals, 3)
        ratio = verdict(times["1"] / times["2"], at_least=1.6)
        print(
            f"  {name}, 2048 x 2048: {times['1']:.2f} s on one, {times['2']:.2f} s on two: {ratio}"
        )


def _seconds(machine: str, ranks: int) -> float:
    return run_app("swe", f"{FLAGS} {machine}", ranks).summary["compute_seconds"]
