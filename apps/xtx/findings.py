"""What the summary says of a finished job."""

import math
import sys
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

import emu
from apps.common import add_inputs
from apps.xtx import comparison
from apps.xtx.job import Job
from apps.xtx.options import Options

_SHOWN = 8
_BLURRED = 0.03  # A rounding of this share of a deviation adds about a thousandth to the variance.


@dataclass
class Findings:
    job: Job
    options: Options
    result: dict[str, Any] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    error: float | None = None
    maps: list[emu.ErrorMap] = field(default_factory=list)

    @classmethod
    def of(cls, job: Job, options: Options) -> Self:
        findings = cls(job, options)
        findings._add_problem()
        findings._add_cost()
        if not options.estimate:
            findings._add_components()
            findings._add_regression()
        findings._add_errors()
        return findings

    def _add_problem(self) -> None:
        passes, data, formats = self.job.passes, self.job.passes.data, self.job.passes.formats
        notes = [*data.notes, *self._doubtful_columns()]
        panels = len(passes.panels)
        self.result |= {
            "input": data.origin,
            "shape": data.shape,
            "columns": data.names or None,
            "dropped_rows": data.dropped,
            "notes": notes,
            "ddof": self.options.ddof,
            "method": formats.method,
            "samples": formats.samples.name,
            "accumulate": formats.sums.name,
            "chunk": passes.rows,
            "panels": panels,
        }
        size = f"a {data.shape[0]:,} x {data.shape[1]:,} table of samples ({data.origin})"
        self.remarks["Problem"] = "\n".join([size, *notes[len(data.notes) :]])
        add_inputs([data.store] if data.store else [], self.result, self.remarks)
        self.remarks["Method"] = f"{formats}, in chunks of {passes.rows:,}"
        if panels > 1:
            self.remarks["Method"] += (
                f"; the covariance is in {panels} x {panels} blocks, of which the upper "
                f"{math.comb(panels + 1, 2)} each take a pass over their columns"
            )

    def _add_cost(self) -> None:
        report = self.job.passes.device.report()
        if figures := max(report.methods, key=lambda each: each.products, default=None):
            self.remarks["Method"] += f"\n{figures}"
        self.result |= {"products": figures.products if figures else 1, "limit": None}
        if report.seconds and report.transfer_seconds:
            ratio = report.transfer_seconds / report.seconds
            self.result["limit"] = "host link" if ratio > 1 else "device"
            self.remarks["Limit"] = (
                f"the host link is the limit: it takes {ratio:.3g} times as long as the device"
                if ratio > 1
                else f"the device is the limit: it takes {1 / ratio:.3g} times as long as the link"
            )

    def _add_components(self) -> None:
        if (components := self.job.components) is None:
            return
        values, _, null = self.job.passes.device.on_root(components.root_spectrum)
        self.result |= {"eigenvalues": values, "null_components": null}
        text = f"eigenvalues {_listed([f'{each:.6g}' for each in values])}"
        if null:
            text += f"\nNull directions, with no variance beyond rounding error: {_listed(null)}."
        self.remarks["Components"] = text

    def _add_regression(self) -> None:
        if self.job.regression is None:
            return
        fit, data = self.job.fit, self.job.passes.data
        target = data.name(self.job.regression.target)
        self.result |= {"target": target, "solver": self.options.solver, **asdict(fit)}
        self.result["terms"] = self.result.pop("names")
        terms = [f"{name} {x:.6g}" for name, x in zip(fit.names, fit.coefficients, strict=True)]
        text = f"{target}, with R² {fit.r_squared:.6g}: {_listed(terms)}"
        lacks_errors = math.isnan(fit.residual_deviation) and self.options.solver == "normal"
        if lacks_errors and not fit.warning:
            text += "\nThe fit is too close for standard errors. --solver tsqr may give them."
        self.remarks["Regression"] = "\n".join(filter(None, [text, fit.warning]))
        if fit.warning and self.job.passes.device.is_root:
            print(f"warning: {fit.warning}", file=sys.stderr)

    def _add_errors(self) -> None:
        options, passes = self.options, self.job.passes
        formats = {passes.formats.samples.name, passes.formats.sums.name, options.method}
        why_not = options.why_no_reference(is_f64=formats == {"f64", "native"})
        is_wanted = not why_not or (options.compare and options.reference and not options.estimate)
        exact = comparison.reference(passes.data, options.ddof) if is_wanted else None
        error = None
        if exact and not why_not:
            side = passes.device.on_root(lambda: len(exact.root_matrix))
            self.maps = [emu.ErrorMap.blank("covariance", (side, side))]
            error = comparison.error(self.job.covariance, exact, *self.maps)
            self.error = error.relative_max
        self.result["error"] = error and asdict(error)
        self.remarks["Answer"] = why_not or f"the covariance's {error}"
        if options.compare:
            rows = self.result["comparison"] = comparison.compare(passes.data, options, exact)
            self.remarks["Methods"] = comparison.as_text(rows)

    def _doubtful_columns(self) -> list[str]:
        if self.options.estimate:
            return []
        passes, covariance = self.job.passes, self.job.covariance
        format = passes.formats.samples
        means, deviations = passes.device.on_root(
            lambda: (covariance.root_mean, covariance.root_deviations())
        )
        steps = np.abs(means) * 2.0 ** -(format.precision * passes.formats.words)
        kinds = {
            f"Constant in {format.name}, and so with no correlation: {{}}.": deviations == 0,
            f"Rounding to {format.name} blurs these columns, whose mean is far above their spread: "
            "{}. Subtract an offset from them, or use --method ozaki2.": (
                (deviations > 0) & (steps > _BLURRED * deviations)
            ),
        }
        return [
            text.format(_listed([passes.data.name(n) for n in np.flatnonzero(which).tolist()]))
            for text, which in kinds.items()
            if which.any()
        ]


def _listed(items: list[Any]) -> str:
    return ", ".join(map(str, items[:_SHOWN])) + ", ..." * (len(items) > _SHOWN)
