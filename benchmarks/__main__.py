"""`python -m benchmarks [NAME ...]`"""

import sys

from benchmarks import cycle_scale, cycle_speed, engines, swe_footprint, swe_ranks, swe_speed

BENCHMARKS = {
    "swe_speed": swe_speed.main,
    "swe_ranks": swe_ranks.main,
    "swe_footprint": swe_footprint.main,
    "cycle_speed": cycle_speed.main,
    "cycle_scale": cycle_scale.main,
    "engines": engines.main,
}

if __name__ == "__main__":
    unknown = set(sys.argv[1:]) - set(BENCHMARKS)
    if unknown:
        sys.exit(f"Unknown benchmark {unknown.pop()!r}. Choose from: {', '.join(BENCHMARKS)}.")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n{name}", flush=True)
        BENCHMARKS[name]()
