"""Unmodified NumPy stencil scripts on `host` in f64, beside NumPy itself, on one core."""

import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.measure import best_of, run_module, verdict, wall_seconds

EXAMPLES = Path(__file__).parents[1] / "examples" / "numpy"
SIDE, FEW, MANY, ROUNDS = 512, 100, 10_000, 3
SWEEPS = 50  # The cavity's passes are those of its inner loop.

_PEAKS = defaultdict[tuple[str, int], list[int]](list)  # They vary by a tenth from run to run.


def main() -> None:
    for name in ("jacobi", "heat", "cavity"):
        rivals = {
            f"{run.__name__} {passes}": partial(wall_seconds, partial(run, name, passes))
            for run in (_ours, _numpy)
            for passes in (FEW, MANY)
        }
        times = best_of(rivals, ROUNDS)
        ours, peer = (times[f"{x} {MANY}"] - times[f"{x} {FEW}"] for x in ("_ours", "_numpy"))
        whole = times[f"_numpy {MANY}"] / times[f"_ours {MANY}"]
        print(f"  {name:<7} a pass {verdict(peer / ours, at_least=3)}; the command {whole:.2f}x")
        growth = min(_PEAKS[name, MANY]) / min(_PEAKS[name, FEW])
        print(f"  {name:<7} memory of {MANY} passes over {FEW} {verdict(growth, at_most=1.05)}")


def _arguments(name: str, passes: int) -> list[str]:
    counts = (passes // SWEEPS, SWEEPS) if name == "cavity" else (passes,)
    return list(map(str, (SIDE, *counts)))


def _ours(name: str, passes: int) -> None:
    script = str(EXAMPLES / f"{name}.py")
    flags = ["run", script, "--machine=host", "--json", "--", *_arguments(name, passes)]
    _PEAKS[name, passes].append(run_module("emu", flags).peak_bytes)


def _numpy(name: str, passes: int) -> None:
    command = [sys.executable, str(EXAMPLES / f"{name}.py"), *_arguments(name, passes)]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
