"""The run from start to summary."""

import sys
import warnings
from dataclasses import asdict
from functools import partial
from typing import Any

import emu
import precision
from apps.common import Results, add_inputs, check_inputs, discard, options_for, spell
from apps.gemm.options import Options
from apps.gemm.problem import Problem, pose
from precision.formats import F32X2
from precision.products.methods import OZAKI


def record(device: emu.Device, **options: Any) -> None:
    """Record the application's program on `device`, given its options, such as `shape=(8, 8)`."""
    problem = pose(options_for(device, Options, options))
    _check_inputs(device, problem)
    device.write(problem.record(device), discard)


def run(options: Options) -> emu.Summary:
    problem = pose(options)
    device = emu.Device.from_options(options, app="gemm")
    with warnings.catch_warnings(), Results(device) as results:
        warnings.simplefilter("ignore", precision.AccuracyWarning)  # It is given below, in brief.
        _check_inputs(device, problem)
        product = problem.record(device)
        results.add("result", product, problem.labels)
    factors = problem.factors_format(device)
    sums = (product.real if isinstance(product, emu.Complex) else product).format
    mean = None if options.estimate or isinstance(product, emu.Complex) else results.mean("result")
    result, remarks = _description(problem, factors, sums, mean)
    add_inputs([x.file.store for x in (problem.left, problem.right) if x.file], result, remarks)
    _add_method(device, result, remarks)
    _add_rate(device.report(), problem, result, remarks)
    is_exact = options.method in OZAKI or sums == "f32x2"
    reference = partial(problem.reference, is_exact=is_exact)
    against = "the exact product" if is_exact else "f64"
    why_not = options.why_no_reference(is_f64=not is_exact and factors == sums == "f64")
    result["error"], remarks["Answer"] = results.verdict(reference, why_not, against)
    return results.finish(result, remarks)


def _check_inputs(device: emu.Device, problem: Problem) -> None:
    files = [factor.file for factor in (problem.left, problem.right) if factor.file]
    check_inputs(
        device,
        files,
        problem.options,
        lambda trial: trial.write(problem.record_at_least(trial), discard),
    )


def _description(
    problem: Problem, factors: str, sums: str, mean: float | None
) -> tuple[dict[str, Any], dict[str, str]]:
    sides = problem.left, problem.right
    result = {
        "inputs": [each.origin for each in sides],
        "shapes": [each.shape for each in sides],
        "algorithm": problem.algorithm_name,
        "method": problem.options.method,
        "factors": factors,
        "accumulate": sums,
        "mean": mean,
    }
    product = " times ".join(f"{spell(each.shape)} ({each.origin})" for each in sides)
    text = f"{product} in {factors}, by {problem.algorithm_name}, with sums in {sums}"
    return result, {"Problem": text + ("" if mean is None else f"; mean {mean:.6g}")}


def _add_method(device: emu.Device, result: dict[str, Any], remarks: dict[str, str]) -> None:
    result["products"] = 1
    for figures in device.report().methods:
        result |= asdict(figures)
        remarks["Method"] = str(figures)
        if figures.warning and device.is_root:
            print(f"warning: {figures.warning}", file=sys.stderr)


def _add_rate(
    report: emu.Summary, problem: Problem, result: dict[str, Any], remarks: dict[str, str]
) -> None:
    factors, sums = result["factors"], result["accumulate"]
    rate = problem.flops / report.seconds if report.seconds else None
    result["effective_tflops"] = rate and rate / 1e12
    formats, bits = {factors, sums}, problem.options.bits or F32X2.precision
    is_like_f64 = (
        formats <= {"f64", "f32x2"} and bits >= F32X2.precision and not result.get("warning")
    )
    result["effective_f64_tflops"] = result["effective_tflops"] if is_like_f64 else None
    if rate and (report.methods or sums == "f32x2"):
        kind = (" f64" + ", at 48 bits" * ("f32x2" in formats)) * is_like_f64
        remarks["Rate"] = (
            f"{rate / 1e12:.3g} TFlop/s effective{kind}: the plain flops over the time"
        )
