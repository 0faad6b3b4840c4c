"""The run from start to summary."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

import emu
from apps.sedov import model
from apps.sedov.cases import CASES, Case, Values
from apps.sedov.grades import BLOCK, GRADES
from apps.sedov.options import Options
from apps.sedov.output import SERIES, Output

Mean = Callable[[], float]


def run(options: Options) -> emu.Summary:
    case = replace(CASES[options.case], shape=(options.ny, options.nx))
    device = emu.Device.from_options(options, app="sedov")
    result: dict[str, Any] = {"case": case.name, "nx": options.nx, "ny": options.ny}
    result |= {"cutoff": options.cutoff, "reduced": options.reduced}
    problem = f"{case.name}: {options.nx}x{options.ny} cells to time {case.end:g}"
    why_not = options.why_no_reference(is_f64=device.format == "f64" and options.reduced is None)
    maps = [] if why_not else [emu.ErrorMap.blank("density", case.shape)]
    with closing(Output(device, case)) as output:
        state = _record(device, case, options, output)  # While it lives, a profile maps it.
        coarse_steps = [_mean(device, each, lambda rows, slab: slab) for each in state.coarse_steps]
        device.run()
        if options.estimate:
            remarks = {"Problem": f"{problem}, in an assumed {case.expected_steps} steps"}
            return device.finish(result | {"steps": case.expected_steps}, remarks)
        result |= device.on_root(lambda: _measured(case, output))
        if coarse_steps:
            result["reduced_share"] = coarse_steps[0]() / result["steps"]
        result["l1_error"] = error = None if why_not else _l1_error(case, output, *maps)
    remarks = {"Problem": f"{problem}, in {result['steps']} steps", **_in_words(case, result)}
    remarks["Answer"] = why_not or f"error in density against f64: {error:.2g} in L1"
    return device.finish(result, remarks, error=error, error_maps=maps)


def _record(device: emu.Device, case: Case, options: Options, output: Output) -> model.State:
    state = model.initial(device, case, options.cutoff is not None)
    output.record(state.gas)
    state = model.advanced(device, case, state, options.cutoff, options.reduced)
    output.record(state.gas, step=state.steps, time=state.time)
    return state


def _measured(case: Case, output: Output) -> dict[str, Any]:
    read = output.file.read
    found: dict[str, Any] = {"steps": int(read("step", -1)), "time": float(read("time", -1))}
    if found["time"] < case.end * (1 - 1e-6):
        raise emu.NonFiniteError(
            f"After {found['steps']} steps the time is only {found['time']:.3g}: rounding has made "
            "the waves too fast. Use a wider format, or a larger --cutoff."
        )
    for name in SERIES:
        first, last = float(read(name, 0)), float(read(name, -1))
        found[name] = {"first": first, "last": last, "drift": last / first - 1}
    if case.name == "sedov" and min(case.shape) > 2:
        found |= {
            "shock_radius": output.shock_radius(),
            "similarity_radius": case.similarity_radius,
        }
    return found


def _in_words(case: Case, result: dict[str, Any]) -> dict[str, str]:
    remarks = {"Drift": ", ".join(f"{name} {result[name]['drift']:+.1e}" for name in SERIES)}
    if "shock_radius" in result:
        remarks["Shock"] = (
            f"at radius {result['shock_radius']:.4f}; by Sedov's law, {case.similarity_radius:.4f}"
        )
    if "reduced_share" in result:
        remarks["Reduced"] = (
            f"{result['reduced_share']:.0%} of the scheme's operations in {result['reduced']}: "
            f"blocks of {BLOCK}x{BLOCK} below the top {result['cutoff']} of {GRADES} grades, which "
            "stand in for AMR levels"
        )
    return remarks


def _l1_error(case: Case, output: Output, where: emu.ErrorMap) -> float:
    host = emu.Device("host")
    density = model.advanced(host, case, model.initial(host, case, False), None, None).gas.density

    def errors(rows: slice, slab: Values) -> Values:
        recorded = output.file.read("density", -1, rows)
        where.add(recorded, slab, rows.start)
        return np.abs(recorded - slab)

    return _mean(host, density, errors)()


def _mean(device: emu.Device, array: emu.Array, of: Callable[[slice, Values], Values]) -> Mean:
    """Record a mean over the cells. What is returned runs the device, and gives it."""
    sums: list[float] = []
    device.write(array, lambda rows, slab: sums.append(float(of(rows, slab).sum(dtype=np.float64))))

    def mean() -> float:
        device.run()
        return device.on_root(lambda: sum(sums)) / math.prod(array.shape)

    return mean
