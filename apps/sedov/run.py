"""The run from start to summary."""

import math
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

import emu
from apps.sedov.amr.driver import AdaptiveRun
from apps.sedov.amr.geometry import Geometry
from apps.sedov.amr.model import Problem
from apps.sedov.cases import CASES, Case, Values
from apps.sedov.grades import BLOCK, GRADES
from apps.sedov.options import Options
from apps.sedov.output import SERIES, Output
from apps.sedov.uniform import UniformRun


def run(options: Options) -> emu.Summary:
    case = replace(CASES[options.case], shape=(options.ny, options.nx))
    device = emu.Device.from_options(options, app="sedov")
    result: dict[str, Any] = {"case": case.name, "nx": options.nx, "ny": options.ny}
    result |= {"levels": options.levels, "cutoff": options.cutoff, "reduced": options.reduced}
    problem = f"{case.name}: {options.nx}x{options.ny} cells to time {case.end:g}"
    why_not = options.why_no_reference(is_f64=device.format == "f64" and options.reduced is None)
    maps = [] if why_not else [emu.ErrorMap.blank("density", case.shape)]
    with closing(Output(device, case, has_levels=options.levels is not None)) as output:
        flow = _started(device, case, options)  # While it lives, a profile maps its state.
        output.record(flow.write)
        flow.advance()
        output.record(flow.write, step=flow.state.steps, time=flow.state.time)
        result |= flow.findings(output.steps)
        if options.estimate:
            remarks = {"Problem": f"{problem}, in an assumed {flow.expected_steps} steps"}
            result["steps"] = flow.expected_steps
            return device.finish(result, remarks | _mesh_in_words(result))
        result |= device.on_root(lambda: _measured(case, output))
        result["l1_error"] = error = None if why_not else _l1_error(case, options, output, *maps)
    remarks = {"Problem": f"{problem}, in {result['steps']} steps"}
    remarks |= _mesh_in_words(result) | _in_words(case, result)
    remarks["Answer"] = why_not or f"error in density against f64: {error:.2g} in L1"
    return device.finish(result, remarks, error=error, error_maps=maps)


def _started(device: emu.Device, case: Case, options: Options) -> UniformRun | AdaptiveRun:
    if options.levels is None:
        return UniformRun(device, case, options.cutoff, options.reduced)
    geometry = Geometry.of(case.shape, options.levels, is_periodic=case.boundary == "periodic")
    problem = Problem(case, geometry, options.refine_above, options.cutoff, options.reduced)
    return AdaptiveRun(device, problem, options.blocks)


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
        where = (
            f"blocks below the finest {result['cutoff']} of {result['levels']} levels"
            if result["levels"]
            else f"blocks of {BLOCK}x{BLOCK} below the top {result['cutoff']} of {GRADES} grades. "
            "For a cut-off by real levels, give --levels"
        )
        share, format = result["reduced_share"], result["reduced"]
        remarks["Reduced"] = f"{share:.0%} of the scheme's operations in {format}: {where}"
    return remarks


def _mesh_in_words(result: dict[str, Any]) -> dict[str, str]:
    if result["levels"] is None:
        return {}
    cells, (height, width) = result["cells"], result["block"]
    mesh = f"{result['levels']} levels, in a stack of {result['blocks']} blocks of {width}x{height}"
    if "most" not in cells:
        return {"Mesh": f"{mesh}, which is assumed to be enough"}
    most, mean = (cells[key] / cells["uniform"] for key in ("most", "mean"))
    regrids = f"{result['regrids']} regrid{'s' * (result['regrids'] != 1)}"
    return {
        "Mesh": f"{mesh}; {regrids}; at most {cells['most']:,} cells, {most:.0%} "
        f"of the uniform grid's, and {mean:.0%} on average"
    }


def _l1_error(case: Case, options: Options, output: Output, where: emu.ErrorMap) -> float:
    """Against the same run in f64, which adapts a mesh of its own."""
    host, sums = emu.Device("host"), list[float]()

    def compare(rows: slice, density: Values, *_: Values) -> None:
        recorded = output.file.read("density", -1, rows)
        where.add(recorded, density, rows.start)
        sums.append(float(np.abs(recorded - density).sum()))

    reference = _started(host, case, options.model_copy(update={"cutoff": None, "reduced": None}))
    reference.advance()
    reference.write(compare)
    host.run()
    return host.on_root(lambda: sum(sums)) / math.prod(case.shape)
