"""The run from start to summary."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import emu
from apps.common import Error, Results, add_inputs, discard, options_for, spell
from apps.stencil.options import Options
from apps.stencil.posing import check_files, pose
from apps.stencil.problem import Problem
from waferio.array_files import ArrayFile

_FIRST = "result"
_REMEDY = "Use a wider format or, if the scheme is unstable, a smaller time step."


def record(device: emu.Device, **options: Any) -> dict[str, emu.Array]:
    """Record the application's program on `device`, and return the last fields by name.

    The keywords are the application's own options, such as `kernel="wave25"`, `shape=(z, y, x)`,
    `steps=1000` and `boundary="fixed"`. The fields are sent to the host, but no file is written.
    """
    settings = options_for(device, Options, options)
    problem = pose(settings)
    check_files(device, problem, settings)
    fields = problem.record(device)
    for each in fields.values():
        device.write(each, discard)
    return fields


def run(options: Options) -> emu.Summary:
    problem = pose(options)
    device = emu.Device.from_options(options.anchored(Path.cwd()), app="stencil")
    check_files(device, problem, options)
    try:
        with Results(device) as results, device.progress(problem.steps):
            for name, array in problem.record(device).items():
                results.add(_dataset(problem, name), array, problem.labels(name))
    except emu.NonFiniteError as error:
        raise emu.NonFiniteError(f"{error}\n{_REMEDY}") from None
    result, remarks = _description(problem)
    files = [given for given in problem.arrays.values() if isinstance(given, ArrayFile)]
    add_inputs([file.store for file in files], result, remarks)
    seconds = device.report().seconds
    if seconds and problem.steps:
        rate = result["updates_per_second"] = math.prod(problem.shape) * problem.steps / seconds
        remarks["Rate"] = f"{rate:.3g} point updates a second, emulated"
    reason = options.why_no_reference(is_f64=device.format == "f64")
    errors = {} if reason else _errors(problem, results)
    by_field = {name: asdict(each) for name, each in errors.items()}
    result |= {"error": by_field.get(problem.fields[0]), "errors": by_field or None}
    remarks["Answer"] = reason or "\n".join(f"{name}: {each}" for name, each in errors.items())
    return results.finish(result, remarks)


def _dataset(problem: Problem, field: str) -> str:
    if field == problem.fields[0]:
        return _FIRST
    return f"{field}_2" if field == _FIRST else field


def _errors(problem: Problem, results: Results) -> dict[str, Error]:
    host = emu.Device("host", seed=problem.seed)
    with host.progress(problem.steps, label="f64 reference"):
        fields = problem.record(host)
    return {name: results.error(_dataset(problem, name), host, x) for name, x in fields.items()}


def _description(problem: Problem) -> tuple[dict[str, Any], dict[str, str]]:
    origins = {
        name: str(x.spec) if isinstance(x, ArrayFile) else "random" if x is None else x
        for name, x in problem.arrays.items()
    }
    result = {
        "kernel": problem.stencil.name,
        "shape": problem.shape,
        "steps": problem.steps,
        "fields": problem.fields,
        "inputs": origins,
        "boundaries": problem.boundaries,
        "parameters": problem.constants,
    }
    lines = [f"{problem.stencil.name} on {spell(problem.shape)} points, {problem.steps:,} steps"]
    for name, origin in origins.items():
        edges = problem.boundaries[name]
        shown = edges if len(set(edges)) > 1 else edges[:1]
        lines.append(f"{name}: {origin}; boundary {', '.join(map(str, shown))}")
    if problem.constants:
        lines.append(", ".join(f"{name} = {x}" for name, x in problem.constants.items()))
    return result, {"Problem": "\n".join(lines)}
