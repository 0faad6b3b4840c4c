"""Shallow water on one core: f64 and f32 beside Devito, and emulated formats beside our f32."""

from collections.abc import Callable

import numpy as np

import emu
from apps.swe.model import FILTER, Model
from apps.swe.options import Options
from apps.swe.starts import Start, make_start
from benchmarks.measure import best_of, verdict

# The size, and the steps that are timed at once in f32.
CASES = ((256, 600), (2048, 12))
ROUNDS = 7
DT = 90.0

# The slowdown allowed to each format. Those of narrow range need the scaled form, and are set
# beside f32 in that form.
CLASSIC = {"bf16": 4, "tf32": 10, "e9m7": 10, "e11m10": 10, "e8m16": 20, "e11m20": 20}
CLASSIC |= {"e8m30": 20, "e11m40": 20, "e11m51": 20, "e10m52": 20}
SCALED = {"f16": 4, "cb16": 10, "e5m2": 10}


def main() -> None:
    from benchmarks.devito_swe import DevitoModel

    for size, steps in CASES:
        start = make_start(Options(nx=size, ny=size), lambda work: work())
        fields = [source((slice(0, size),) * 2) for source in start.fields]
        peer = DevitoModel(fields, start.basin.dx, DT, FILTER)
        _check_peer(peer, start)
        rivals = {
            "Devito f64": lambda peer=peer, steps=steps: peer.advance(steps) / steps,
            "f64": _ours(start, "host", "f64", "classic", steps),
            "f32 on wse2": _ours(start, "wse2", "f32", "classic", steps),
            "f32 scaled": _ours(start, "host", "f32", "scaled", steps),
        }
        for form, goals in (("classic", CLASSIC), ("scaled", SCALED)):
            rivals |= {name: _ours(start, "host", name, form, steps // 4) for name in goals}
        _print(size, best_of(rivals, ROUNDS))


def _ours(start: Start, machine: str, format: str, form: str, steps: int) -> Callable[[], float]:
    # Eight bits cannot hold this flow, but they can still be timed.
    device = emu.Device(machine, format=format, allow_non_finite=format == "e5m2")
    model = Model(device, start, form, DT)

    def seconds_per_step() -> float:
        before = device.compute_seconds
        model.advance_to(model.step + steps)
        device.run()
        return (device.compute_seconds - before) / steps

    return seconds_per_step


def _check_peer(peer, start: Start) -> None:
    model = Model(emu.Device("host"), start, "classic", DT)
    peer.advance(9)
    model.advance_to(10)
    np.testing.assert_allclose(peer.pressure(), model.arrays["present/p"].gather(), 0, 1e-8)


def _print(size: int, times: dict[str, float]) -> None:
    notes = {
        "f64": "of Devito's speed: " + verdict(times["Devito f64"] / times["f64"], at_least=1.5),
        "f32 on wse2": "of Devito's speed: "
        + verdict(times["Devito f64"] / times["f32 on wse2"], at_least=3),
    }
    for base, goals in (("f32 on wse2", CLASSIC), ("f32 scaled", SCALED)):
        for name, goal in goals.items():
            notes[name] = "of our f32's time: " + verdict(times[name] / times[base], at_most=goal)
    print(f"{size} x {size}, million point-steps a second")
    for name, seconds in times.items():
        print(f"  {name:<12}{size * size / seconds / 1e6:7.1f}  {notes.get(name, '')}", flush=True)
