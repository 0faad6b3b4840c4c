"""`python -m benchmarks [NAME ...]`"""

import sys
from importlib import import_module

BENCHMARKS = (
    *("swe_speed", "swe_ranks", "swe_footprint", "main_job", "growth"),
    *("stencil_speed", "fft_speed", "product_speed", "ozaki_speed", "round_speed", "profile_speed"),
    *("qubo_speed", "covariance_speed", "lookup_speed", "script_speed", "compiled_profiler"),
    *("cycle_speed", "cycle_scale", "engines"),
)

if __name__ == "__main__":
    unknown = set(sys.argv[1:]) - set(BENCHMARKS)
    if unknown:
        sys.exit(f"Unknown benchmark {unknown.pop()!r}. Choose from: {', '.join(BENCHMARKS)}.")
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n{name}", flush=True)
        import_module(f"benchmarks.{name}").main()
