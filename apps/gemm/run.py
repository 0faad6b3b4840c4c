"""The run from start to summary."""

from typing import Any

import emu
from apps.common import Results, discard, options_for
from apps.gemm.options import Options
from apps.gemm.problem import pose


def record(device: emu.Device, **options: Any) -> None:
    """Record the application's program on `device`, given its options, such as `shape=(8, 8)`."""
    checked = options_for(device, Options, options)
    device.write(pose(checked).record(device, checked.accumulate), discard)


def run(options: Options) -> emu.Summary:
    problem = pose(options)
    device = emu.Device.from_options(options, app="gemm")
    with Results(device) as results:
        product = problem.record(device, options.accumulate)
        results.add("result", product, problem.labels)
    left, right = problem.left, problem.right
    result: dict[str, Any] = {
        "inputs": [left.origin, right.origin],
        "shapes": [left.shape, right.shape],
        "algorithm": problem.algorithm,
        "method": options.method,
        "accumulate": product.format,
        "mean": None if options.estimate else results.mean("result"),
    }
    factors = (f"{'x'.join(map(str, each.shape))} ({each.origin})" for each in (left, right))
    text = f"{' times '.join(factors)}, by {problem.algorithm}, with sums in {product.format}"
    remarks = {"Problem": text + (f"; mean {result['mean']:.6g}" if not options.estimate else "")}
    narrowest = device.format if product.format == "f64" else product.format
    why_not = options.why_no_reference(narrowest)
    result["error"], remarks["Answer"] = results.verdict(problem.record, why_not)
    return device.finish(result, remarks)
