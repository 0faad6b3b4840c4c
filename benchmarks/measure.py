"""Timing rivals fairly on a noisy machine, and running applications as users do."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import emu

_WITH_PEAK = Path(__file__).with_name("with_peak.py")


def best_of(rivals: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each rival's least time. They take turns, so that a slow spell hits all alike."""
    times = [{name: rival() for name, rival in rivals.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in times) for name in rivals}


def wall_seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def device_seconds(device: emu.Device, record: Callable[[], object]) -> float:
    """What is recorded is kept until it has run, or the device would leave it out."""
    before, kept = device.compute_seconds, record()
    device.run()
    del kept
    return device.compute_seconds - before


def verdict(ratio: float, *, at_least: float = 0.0, at_most: float = float("inf")) -> str:
    goal = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    return f"{ratio:5.2f}x (goal: {goal}){'' if at_least <= ratio <= at_most else '  MISSED'}"


@dataclass(frozen=True)
class Run:
    summary: dict[str, Any]
    wall_seconds: float
    peak_bytes: int  # Of the largest rank.


def run_app(app: str, flags: str, ranks: int = 1) -> Run:
    return run_module(f"apps.{app}", [*flags.split(), "--json"], ranks)


def run_module(module: str, arguments: list[str], ranks: int = 1) -> Run:
    launcher = [str(Path(sys.executable).with_name("mpirun")), "-n", str(ranks)]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, str(_WITH_PEAK), module, *arguments]
        started = time.perf_counter()
        done = subprocess.run(launcher + command, cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if done.returncode:
            sys.exit(done.stderr)
        peak = max(int(path.read_text()) for path in Path(folder).glob("peak-*"))
    return Run(json.loads(done.stdout), seconds, 1024 * peak)
