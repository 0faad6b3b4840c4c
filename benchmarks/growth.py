"""Each application at ten times its default size, beside the default, from start to end."""

from benchmarks.measure import run_app, verdict

# Ten times the points or entries. The main job's cores grow with it.
CASES = {
    "swe": "--nx 810 --ny 810 --cores 405x405",
    "stencil": "--shape 810x810",
    "fft": "--shape 128x128x160",
    "gemm": "--shape 1620x1620x1620",
    "xtx": "--shape 81920x64",
    "qubo": "--size 810",
    "sedov": "--nx 405 --ny 405",
}
SIZE = 10


def main() -> None:
    for app, flags in CASES.items():
        small, large = (run_app(app, each) for each in ("", flags))
        work = large.summary["flops"] / small.summary["flops"]
        time = verdict(large.wall_seconds / small.wall_seconds, at_most=round(work, 1))
        memory = verdict(large.peak_bytes / small.peak_bytes, at_most=SIZE)
        print(f"  {app:<8}{small.wall_seconds:5.1f} s; time {time}; memory {memory}", flush=True)
