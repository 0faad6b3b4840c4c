"""The default job from start to end, on 8 ranks beside one."""

import os

from benchmarks.measure import run_app


def main() -> None:
    best = {
        ranks: min((run_app("swe", "", ranks) for _ in range(3)), key=lambda x: x.wall_seconds)
        for ranks in (1, 8)
    }
    for ranks, run in best.items():
        idle = min(run_app("swe", "--steps 0", ranks).wall_seconds for _ in range(2))
        print(
            f"  {ranks} on {len(os.sched_getaffinity(0))} processors: {run.wall_seconds:.1f} s, "
            f"{run.wall_seconds / best[1].wall_seconds:.2f}x one rank's; {idle:.1f} s with no steps"
        )
