"""The run from start to summary."""

import sys
import warnings
from dataclasses import asdict
from functools import partial
from typing import Any

import emu
import precision
from apps.common import Results, discard, options_for
from apps.gemm.options import Options
from apps.gemm.problem import Problem, pose
from precision.formats import F32X2
from precision.products.methods import OZAKI


def record(device: emu.Device, **options: Any) -> None:
    """Record the application's program on `device`, given its options, such as `shape=(8, 8)`."""
    device.write(pose(options_for(device, Options, options)).record(device), discard)


def run(options: Options) -> emu.Summary:
    problem = pose(options)
    device = emu.Device.from_options(options, app="gemm")
    with Results(device) as results, warnings.catch_warnings():
        warnings.simplefilter("ignore", precision.AccuracyWarning)  # It is given below, in brief.
        product = problem.record(device)
        results.add("result", product, problem.labels)
    left, right, factors = problem.left, problem.right, problem.factors_format(device)
    sums = (product.real if isinstance(product, emu.Complex) else product).format
    mean = None if options.estimate or isinstance(product, emu.Complex) else results.mean("result")
    result: dict[str, Any] = {
        "inputs": [left.origin, right.origin],
        "shapes": [left.shape, right.shape],
        "algorithm": problem.algorithm,
        "method": options.method,
        "factors": factors,
        "accumulate": sums,
        "mean": mean,
    }
    sides = (f"{'x'.join(map(str, each.shape))} ({each.origin})" for each in (left, right))
    text = f"{' times '.join(sides)} in {factors}, by {problem.algorithm}, with sums in {sums}"
    remarks = {"Problem": text + ("" if mean is None else f"; mean {mean:.6g}")}
    _add_method(device, problem, sums, result, remarks)

    is_exact = options.method in OZAKI or sums == "f32x2"
    rounded_to = options.method if is_exact else factors if sums == "f64" else sums
    reference = partial(problem.reference, is_exact=is_exact)
    against = "the exact product" if is_exact else "f64"
    why_not = options.why_no_reference(rounded_to)
    result["error"], remarks["Answer"] = results.verdict(reference, why_not, against)
    return results.finish(result, remarks)


def _add_method(
    device: emu.Device, problem: Problem, sums: str, result: dict[str, Any], remarks: dict[str, str]
) -> None:
    report = device.report()
    result["products"] = 1
    for figures in report.methods:
        result |= asdict(figures)
        remarks["Method"] = str(figures)
        if figures.warning and device.is_root:
            print(f"warning: {figures.warning}", file=sys.stderr)
    rate = problem.flops / report.seconds if report.seconds else None
    result["effective_tflops"] = rate and rate / 1e12
    formats, bits = {result["factors"], sums}, problem.options.bits or F32X2.precision
    is_like_f64 = (
        formats <= {"f64", "f32x2"} and bits >= F32X2.precision and not result.get("warning")
    )
    result["effective_f64_tflops"] = result["effective_tflops"] if is_like_f64 else None
    if rate and (report.methods or sums == "f32x2"):
        kind = (" f64" + ", at 48 bits" * ("f32x2" in formats)) * is_like_f64
        remarks["Rate"] = (
            f"{rate / 1e12:.3g} TFlop/s effective{kind}: the plain flops over the time"
        )
