"""What the run found: its rate beside the ideal, its drift, and its error against f64."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

import emu
from apps.swe.basin import Basin
from apps.swe.diagnostics import SERIES
from apps.swe.model import Model
from apps.swe.options import Options
from apps.swe.output import Output
from apps.swe.scheme import Level

# The model of EPCC's talk: each core does one operation a cycle, at 800 MHz.
TALKS_MACHINE = "wse2"
IDEAL_FLOPS_PER_CORE = 800e6

_LOST = 0.5  # An error of this share of the signal leaves nothing to read.
_SPOILT = 0.05
_NAMES = {"u": "velocity", "v": "velocity", "p": "pressure"}
_NEXT_STEP = {
    "classic": "Use --form scaled.",
    "scaled": "Use --form compensated, or a wider format.",
    "compensated": "Use a wider format.",
}


@dataclass(frozen=True)
class FieldError:
    """`signal` is the reference's largest distance from its own mean."""

    error: float
    signal: float
    relative: float


@dataclass
class Findings:
    result: dict[str, Any] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    error: float | None = None
    maps: list[emu.ErrorMap] = field(default_factory=list)

    def add_problem(self, options: Options, basin: Basin) -> None:
        start = options.case or str(options.init)
        self.result |= {"nx": basin.nx, "ny": basin.ny, "dx": basin.dx, "dy": basin.dy}
        self.result |= {
            "steps": options.steps,
            "dt": options.dt,
            "form": options.form,
            "case": start,
        }
        self.remarks["Problem"] = (
            f"{start}, {options.form} form: {basin.nx}x{basin.ny} cells of {basin.dx:g} x "
            f"{basin.dy:g} m, {options.steps:,} steps of {options.dt:g} s"
        )

    def add_rate(self, summary: emu.Summary) -> None:
        if not (summary.cores and summary.seconds):
            return
        rate = self.result["flops_per_second"] = summary.flops / summary.seconds
        if summary.machine != TALKS_MACHINE:
            return
        ideal = math.prod(summary.cores) * IDEAL_FLOPS_PER_CORE
        self.result["ideal_flops_per_second"] = ideal
        self.remarks["Rate"] = (
            f"{emu.with_prefix(rate, 'Flop/s')} emulated, {rate / ideal:.0%} of the ideal "
            f"{emu.with_prefix(ideal, 'Flop/s')} in EPCC's talk (one operation a core and cycle, "
            "at 800 MHz)"
        )

    def add_drift(self, device: emu.Device, output: Output) -> None:
        def ends() -> dict[str, tuple[float, float]]:
            read = output.file.read
            return {name: (float(read(name, 0)), float(read(name, -1))) for name in SERIES}

        drifts = []
        for name, (first, last) in device.on_root(ends).items():
            drift = _ratio(last - first, first)
            self.result[name] = {"first": first, "last": last, "drift": drift}
            drifts.append(f"{name} {drift:+.1e}")
        self.remarks["Drift"] = ", ".join(drifts) + ", as shares of the first record"

    def add_errors(self, reference: Model, output: Output, options: Options) -> None:
        self.maps = [emu.ErrorMap.blank(name, reference.basin.shape) for name in Level._fields]
        errors = _compare(reference, output, self.maps)
        self.result["errors"] = {name: asdict(each) for name, each in errors.items()}
        lines = [
            f"{name}: error {each.error:.2g} against f64, signal {each.signal:.3g}, "
            f"ratio {each.relative:.2g}"
            for name, each in errors.items()
        ]
        self.result["lost"] = lost = [name for name, x in errors.items() if x.relative >= _LOST]
        worst = self.error = max(each.relative for each in errors.values())
        if lost:
            what = " and ".join(dict.fromkeys(_NAMES[name] for name in lost))
            verdict = (
                f"{options.format} loses the {what} signal. {_NEXT_STEP[options.settled_form]}"
            )
        elif worst >= _SPOILT:
            verdict = f"Errors reach {worst:.0%} of the signal. {_NEXT_STEP[options.settled_form]}"
        else:
            verdict = f"Every field is right to {worst:.1e} of its signal."
        self.result["verdict"] = verdict
        self.remarks["Answer"] = "\n".join([verdict, *lines])

    def add_no_errors(self, reason: str) -> None:
        self.result |= {"errors": None, "lost": None, "verdict": reason}
        self.remarks["Answer"] = reason


def _compare(reference: Model, output: Output, maps: list[emu.ErrorMap]) -> dict[str, FieldError]:
    """The last record against the reference, a slab at a time."""
    slabs: dict[str, list[tuple[float, ...]]] = {name: [] for name in Level._fields}

    def take(rows: slice, fields: Level) -> None:
        for where, values in zip(maps, fields, strict=True):
            recorded = output.file.read(where.name, -1, rows)
            where.add(recorded, values, rows.start)
            error = np.abs(recorded - values).max()
            slabs[where.name].append((error, values.min(), values.max(), values.sum()))

    def total(name: str) -> FieldError:
        errors, lows, highs, sums = np.array(slabs[name]).T
        mean = np.clip(sums.sum() / math.prod(reference.basin.shape), lows.min(), highs.max())
        error, signal = float(errors.max()), float(max(highs.max() - mean, mean - lows.min()))
        # A uniform field has no signal but its own value.
        return FieldError(error, signal, _ratio(error, signal or abs(float(mean))))

    reference.write(take)
    reference.device.run()
    return reference.device.on_root(lambda: {name: total(name) for name in slabs})


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.copysign(math.inf, part) if part else 0.0
