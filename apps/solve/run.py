"""The run from start to summary."""

from typing import Any

import numpy as np

import emu
from apps.common import Results, add_inputs, discard, options_for
from apps.solve.options import Options
from apps.solve.plans import Plan
from apps.solve.problems import Values, pose

_NAMES = {"cg": "conjugate gradients", "bicgstab": "BiCGStab"}
_ADVICE = {
    "lu": "The matrix may be singular, or need --pivot on or a wider --format.",
    "cg": "The matrix may not be positive definite, or need more --iterations or a wider --format.",
}
_OTHER_ADVICE = "Try a wider --format, or another --method."


def record(device: emu.Device, **options: Any) -> None:
    """Record the application's program on `device`, given its options, such as `shape=(8, 8)`."""
    checked = options_for(device, Options, options)
    device.write(Plan.of(device, pose(checked), checked).record(device)[1].x, discard)


def run(options: Options) -> emu.Summary:
    problem = pose(options)
    device = emu.Device.from_options(options, app="solve")
    plan = Plan.of(device, problem, options)
    system, outcome = plan.record(device)

    def take_solution(
        iterations: Values, step: Values, *parts: Values
    ) -> tuple[int, int, float, float]:
        x = system.solution(np.sum(parts, axis=0, dtype=float))
        results.put("result", (), x)
        return int(iterations), int(step), *problem.errors(x)

    with Results(device) as results:
        results.declare("result", problem.shape)
        try:
            found = device.on_host(
                take_solution, outcome.iterations, outcome.refinements, *outcome.x
            )
        except emu.NonFiniteError as error:
            advice = _ADVICE.get(plan.method, _OTHER_ADVICE)
            error.args = (f"{error}\nThe solve has broken down. {advice}",)
            raise
        except emu.DoesNotFitError as error:
            if plan.formats.wide != plan.formats.narrow:
                error.args = (f"{error} With --no-refine, nothing is kept in {plan.formats.wide}.",)
            raise
    result, remarks = _findings(plan, device.report(), found)
    add_inputs([file.store for file in problem.files], result, remarks)
    return device.finish(result, remarks, error=result["residual"])


def _findings(
    plan: Plan, report: emu.Summary, found: tuple[int, int, float, float] | None
) -> tuple[dict[str, Any], dict[str, str]]:
    iterations, refinements, residual, backward = found or (
        plan.budget,
        plan.passes - 1,
        None,
        None,
    )
    error, seconds = backward if plan.method == "lu" else residual, report.seconds
    # A true residual that is rounded otherwise than the device's may miss by a hair.
    is_met = None if error is None else error <= 1.05 * plan.tolerance
    with_transfers = seconds and seconds + (report.transfer_seconds or 0)
    result = {
        "unknowns": plan.problem.size,
        "method": plan.method,
        "tolerance": plan.tolerance,
        "iterations": iterations,
        "refinements": refinements,
        "residual": residual,
        "backward_error": backward,
        "converged": is_met,
        "seconds_to_tolerance": with_transfers if is_met else None,
        "seconds_per_iteration": seconds and seconds / iterations,
    }
    remarks = {"Problem": plan.problem.name, "Method": _method_text(plan)}
    count = _counted(iterations, "iteration")
    if plan.method in _NAMES and refinements:
        count += f" and {_counted(refinements, 'restart')}"
    if residual is None:
        remarks["Answer"] = f"Not checked: an estimate computes no values, and assumes {count}."
    else:
        errors = f"true residual {residual:.2g}, backward error {backward:.2g}"
        verdict = "reached" if is_met else "did NOT reach"
        remarks["Answer"] = f"{verdict} {plan.tolerance:g} in {count}: {errors}"
        remarks["Answer"] += "" if is_met else f". {_ADVICE.get(plan.method, _OTHER_ADVICE)}"
    if plan.method == "multigrid":
        result |= {"levels": plan.levels, "factor": residual and residual ** (1 / iterations)}
    if plan.method == "lu":
        rate = result["effective_tflops"] = (
            seconds and 2 / 3 * plan.problem.size**3 / seconds / 1e12
        )
        if rate:
            remarks["Rate"] = (
                f"{emu.with_prefix(rate * 1e12, 'Flop/s')}: 2/3 n^3 over the solve's time"
            )
    elif seconds:
        remarks["Rate"] = f"{emu.with_prefix(seconds / iterations, 's')} an iteration"
    return result, remarks


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _method_text(plan: Plan) -> str:
    name, formats = _NAMES.get(plan.method), plan.formats
    if plan.method == "multigrid":
        name = f"V-cycles on {plan.levels} levels"
    elif plan.method == "lu":
        name = f"blocked LU {'with partial' if plan.pivots else 'without'} pivoting"
    refined = f", refined in {formats.wide}" if formats.wide != formats.narrow else ""
    return f"{name} in {formats.narrow}{refined}"
