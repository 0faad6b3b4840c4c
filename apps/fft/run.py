"""The run from start to summary."""

from typing import Any

import emu
from apps.common import Results, add_inputs, check_inputs, discard, options_for, spell
from apps.fft.options import Options
from apps.fft.problem import Problem, pose

_LOCAL_OPERATIONS = ("summa", "fourier", "kernel")


def record(device: emu.Device, **options: Any) -> None:
    """Record the application's program on `device`, given its options, such as `shape=(8, 8)`."""
    problem = pose(options_for(device, Options, options))
    _check_input(device, problem)
    device.write(problem.record(device)[0], discard)


def run(options: Options) -> emu.Summary:
    problem = pose(options)
    device = emu.Device.from_options(options, app="fft")
    _check_input(device, problem)
    with Results(device) as results:
        transformed, scale = problem.record(device)
        results.add("result", transformed, scale=scale)
    result, remarks = _description(problem, scale)
    add_inputs([problem.file.store] if problem.file else [], result, remarks)
    result["transpose_share"] = share = _transpose_share(device.report())
    if share is not None:
        remarks["Transpose"] = f"{share:.0%} of the time goes into transposes, with their packing"
    why_not = options.why_no_reference(is_f64=device.format == "f64")
    result["error"], remarks["Answer"] = results.verdict(lambda x: problem.record(x)[0], why_not)
    return results.finish(result, remarks)


def _check_input(device: emu.Device, problem: Problem) -> None:
    if problem.file:
        check_inputs(
            device,
            [problem.file],
            problem.options,
            lambda trial: trial.write(problem.record(trial)[0], discard),
        )


def _transpose_share(report: emu.Summary) -> float | None:
    """Whatever the busiest core does not spend on butterflies, products and twiddles."""
    if not (report.cycles and report.operations):
        return None
    local = sum(n for name, n in report.operations.items() if name.startswith(_LOCAL_OPERATIONS))
    return max(0.0, 1 - local / report.cycles)


def _description(problem: Problem, scale: float) -> tuple[dict[str, Any], dict[str, str]]:
    options = problem.options
    name = f"{'i' * options.inverse}{'r' * options.real}fft"
    origin = str(problem.file.spec) if problem.file else "random"
    result = {
        "transform": name,
        "input": origin,
        "shape": problem.shape,
        "axes": problem.axes,
        "norm": options.norm,
        "scale": scale,
    }
    text = f"{name} of {spell(problem.shape)} points ({origin}), axes {problem.axes}"
    if scale != 1:
        text += f"; scaled to stay in range, and multiplied by {scale:.6g} on the host"
    return result, {"Problem": text}
