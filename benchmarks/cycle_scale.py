"""The cycle engine on two ranks beside one, and on a whole wafer."""

from functools import partial

from benchmarks.measure import best_of, run_app, verdict

FLAGS = "--form classic --engine cycle --no-reference"


def main() -> None:
    times = best_of({str(ranks): partial(_seconds, ranks) for ranks in (1, 2)}, 3)
    ratio = verdict(times["1"] / times["2"], at_least=1.5)
    print(f"  256 x 256 cores: {times['1']:.1f} s on one rank, {times['2']:.1f} s on two: {ratio}")
    wafer = run_app("swe", f"{FLAGS} --nx 1500 --ny 1988 --cores 750x994 --steps 2")
    print(
        f"  two steps on 750 x 994 cores: {wafer.wall_seconds:.0f} s and "
        f"{wafer.peak_bytes / 1e9:.1f} GB; of 8 GB: {verdict(wafer.peak_bytes / 8e9, at_most=1)}"
    )


def _seconds(ranks: int) -> float:
    flags = f"{FLAGS} --nx 512 --ny 512 --cores 256x256 --steps 6"
    return run_app("swe", flags, ranks).summary["compute_seconds"]
