"""Running a row's programs. Nothing here is given the measured value."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import emu
from apps.validation.benchmarks import BENCHMARKS, probed_product
from apps.validation.programs import ByHand, Programs, Recorded, counts
from waferio.errors import unknown_name
from waferio.measurements import Experiment

_SECONDS = {"s": 1.0, "seconds": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_DEVICE_OPTIONS = ("cores", "chips", "format", "wrap")
_MOST_CORE_CYCLES = 10**8  # Up to here, a measured program runs in the cycle engine too.


class Probe(Protocol):
    """A vendor's benchmark, as commands to a machine's network. It runs packet by packet."""

    clock_hz: float

    def cycles(self) -> float: ...


Probes = Mapping[str, Callable[[str, Mapping[str, str]], Probe]]  # From a machine and parameters.


@dataclass(frozen=True)
class Prediction:
    """In the row's unit. `engines` has the measured program's time in each, the truest last.

    `program` says how that was written: by `hand`, by a `schedule`, or not at all, so that the
    `automatic` one stands in.
    """

    program: str | None = None
    engines: dict[str, float] = field(default_factory=dict)
    automatic: float | None = None
    note: str = ""


def prediction(experiment: Experiment, probes: Probes) -> Callable[[], Prediction]:
    """Check a row now, and give the function that runs it."""
    if experiment.benchmark not in (*BENCHMARKS, *probes):
        raise unknown_name("benchmark", experiment.benchmark, (*BENCHMARKS, *probes))
    if experiment.benchmark in probes:
        probe = probes[experiment.benchmark](experiment.machine, experiment.parameters)
        return partial(_probed, experiment, probe, _unit_seconds(experiment))
    if experiment.machine.lower() == "host":
        raise emu.WaferbenchError("host has no timing. Name a machine with cores.")
    benchmark, rest = BENCHMARKS[experiment.benchmark], dict(experiment.parameters)
    own: dict[str, str] = {}
    for name, parameter in inspect.signature(benchmark).parameters.items():
        if name in rest:
            own[name] = rest.pop(name)
        elif parameter.default is parameter.empty and parameter.kind != parameter.VAR_KEYWORD:
            raise emu.WaferbenchError(f"{experiment.benchmark} needs a {name}=. Add it.")
    programs = benchmark(**own)
    if not (programs.measured or programs.automatic):
        emu.Device(experiment.machine)
        return lambda: Prediction(note=programs.note)
    # Parameters that are neither the benchmark's nor the device's override the machine's.
    options: dict[str, Any] = {key: rest.pop(key) for key in _DEVICE_OPTIONS if key in rest}
    fixed = programs.automatic and programs.automatic.options.get("cores")
    if fixed and "cores" in options and counts("cores", options["cores"], 2) != fixed:
        raise emu.WaferbenchError(f"{experiment.benchmark} sets its own cores. Leave out cores=.")
    runner = _Runner(experiment.machine, options | {"set": rest}, _unit_seconds(experiment))
    runner.recorded(programs.automatic or Recorded(lambda device: None), "fast")
    return partial(runner.predict, programs)


def _unit_seconds(experiment: Experiment) -> float | None:
    """None for cycles."""
    if experiment.unit not in ("cycles", *_SECONDS):
        raise unknown_name("unit", experiment.unit, ("cycles", *_SECONDS))
    return _SECONDS.get(experiment.unit)


def _probed(experiment: Experiment, probe: Probe, unit: float | None) -> Prediction:
    engines = {"cycle": probe.cycles() / (probe.clock_hz * unit if unit else 1)}
    if experiment.benchmark not in ("gemm-multicast", "attention-product"):
        return Prediction("hand", engines)
    given = experiment.parameters
    options = {"cores": given["cores"], "set": {"fidelity": given.get("fidelity", "auto").lower()}}
    runner = _Runner(experiment.machine, options, unit)
    return Prediction("hand", engines, *runner.automatic(probed_product(given)))


@dataclass(frozen=True)
class _Runner:
    machine: str
    options: Mapping[str, Any]
    unit: float | None  # In seconds, or None for cycles.

    def predict(self, programs: Programs) -> Prediction:
        measured, automatic = programs.measured, programs.automatic
        if isinstance(measured, ByHand):
            options = {key: value for key, value in self.options.items() if key != "cores"}
            device = emu.Device(self.machine, **options)
            kind, engines = "hand", {"cycle": self._time(measured.cycles(device), device.report())}
        else:
            program = measured or automatic
            assert program is not None
            kind, engines = "schedule" if measured else "automatic", self._in_engines(program)
        if measured is None or measured is automatic:
            return Prediction(kind, engines, list(engines.values())[-1], programs.note)
        time, note = self.automatic(automatic) if automatic else (None, programs.note)
        return Prediction(kind, engines, time, note)

    def automatic(self, program: Recorded) -> tuple[float | None, str]:
        """The time in the fast engine, or else the refusal."""
        try:
            report = self.recorded(program, "fast").report()
        except emu.DoesNotFitError as error:
            return None, f"The automatic program does not fit. {error}"
        return self._time((report.cycles or 0) / program.steps, report), ""

    def recorded(self, program: Recorded, engine: str) -> emu.Device:
        options = {**self.options, **program.options}
        device = emu.Device(self.machine, engine=engine, estimate=True, **options)
        program.record(device)
        return device

    def _in_engines(self, program: Recorded) -> dict[str, float]:
        reports = [self.recorded(program, "fast").report()]
        if math.prod(reports[0].cores or ()) * (reports[0].cycles or 0) <= _MOST_CORE_CYCLES:
            reports.append(self.recorded(program, "cycle").report())
        return {r.engine: self._time((r.cycles or 0) / program.steps, r) for r in reports}

    def _time(self, cycles: float, report: emu.Summary) -> float:
        if self.unit is None:
            return int(cycles) if cycles % 1 == 0 else cycles
        return (report.seconds or 0) * (cycles / (report.cycles or 1)) / self.unit
