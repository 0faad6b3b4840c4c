"""Multi-linear regression: the device reduces the samples to a small factor, and the host solves.

That factor F has the centred samples' cross-products, F'F. It is taken from the covariance, which
squares the condition number, or from a QR, which does not.
"""

import math
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import emu
from apps.common import require_kind
from apps.xtx.covariance import Covariance, Values, shared
from apps.xtx.options import Solver
from apps.xtx.tsqr import triangular_factor
from precision.formats import float_format
from waferio.errors import unknown_name

_ROUNDINGS = 8  # A direction within so many of nothing is left out.
_WORST_BY_QR = 1e-3


class ConditionWarning(UserWarning):
    """The predictors are too nearly dependent for the format."""


@dataclass(frozen=True)
class Fit:
    """The intercept comes first. `condition` is that of X'X, for centred and scaled predictors.

    The deviation and the errors are NaN if the residual is lost in the normal equations' rounding.
    """

    names: tuple[str, ...]
    coefficients: Values
    standard_errors: Values
    r_squared: float
    residual_deviation: float
    condition: float
    warning: str | None


class Regression:
    """Of the `target` column, by its name or number, on all the others."""

    def __init__(
        self, covariance: Covariance, target: str | int, solver: Solver = "normal"
    ) -> None:
        require_kind(covariance, Covariance, "xtx.covariance")
        if solver not in get_args(Solver):
            raise unknown_name("solver", str(solver), get_args(Solver))
        passes = self.passes = covariance.passes
        self.covariance, self._solver = covariance, solver
        self.target, self._slabs = passes.data.find(target), list[NDArray[Any]]()
        if passes.data.shape[1] == 1:
            raise emu.WaferbenchError(
                f"{passes.data.origin} has one column of numbers. A regression needs another."
            )
        if solver == "tsqr":
            if len(passes.panels) > 1:
                raise emu.DoesNotFitError(
                    "tsqr needs all columns in one panel. Leave out --panel, or use more cores, "
                    "fewer columns or --solver normal."
                )
            factor = triangular_factor(passes, covariance.centres[0])
            passes.device.write(factor, lambda _, slab: self._slabs.append(slab))

    @cached_property
    def fit(self) -> Fit:
        """It gives a `ConditionWarning` if the coefficients cannot be trusted."""
        fit = shared(self.passes.device, self._least_squares, "least_squares")
        if fit.warning and self.passes.device.is_root:
            warnings.warn(fit.warning, ConditionWarning, stacklevel=3)
        return fit

    @property
    def names(self) -> tuple[str, ...]:
        data = self.passes.data
        return "intercept", *(data.name(n) for n in range(data.shape[1]) if n != self.target)

    def _least_squares(self) -> Fit:
        length, means = self.passes.data.shape[0], self.covariance.root_mean
        with threadpool_limits(1):  # The bits would depend on the threads.
            factor = self._factor()
            scales = np.linalg.norm(factor, axis=0)
            response, predictors = factor[:, self.target], np.arange(len(means)) != self.target
            units = np.where(scales, scales, 1.0)[predictors]
            left, values, right = np.linalg.svd(factor[:, predictors] / units, full_matrices=False)
            is_kept = values > self._resolution() * values[0]
            inverse = right[is_kept].T / values[is_kept] / units[:, None]
            slopes = inverse @ (response @ left[:, is_kept])
            residual = float(np.linalg.norm(response - factor[:, predictors] @ slopes))
            spreads = np.linalg.norm(np.vstack([means[predictors] @ inverse, inverse]), axis=1)
        spreads[0] = math.hypot(spreads[0], length**-0.5)
        freedom = length - 1 - int(is_kept.sum())
        total = float(scales[self.target])
        is_lost = self._solver == "normal" and residual < _ROUNDINGS * self._resolution() * total
        deviation = residual / math.sqrt(freedom) if freedom > 0 and not is_lost else math.nan
        intercept = math.fsum([means[self.target], *(-means[predictors] * slopes)])
        condition = float(values[0] / values[-1]) ** 2 if is_kept.all() else math.inf
        return Fit(
            self.names,
            np.array([intercept, *slopes]),
            deviation * spreads,
            1 - (residual / total) ** 2 if total else math.nan,
            deviation,
            condition,
            self._warning(condition),
        )

    def _factor(self) -> Values:
        if self._solver == "tsqr":
            return np.concatenate(self._slabs, dtype=np.float64)
        covariance = self.covariance
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance.root_correlation()))
        roots = np.sqrt(np.maximum(values, 0.0) * covariance.divisor)
        return np.asarray(roots[:, None] * vectors.T * covariance.root_deviations())

    @property
    def _roundoff(self) -> float:
        formats = self.passes.formats
        return formats.roundoff if self._solver == "normal" else 2.0**-formats.samples.precision

    def _resolution(self) -> float:
        """The least share of the largest singular value that is more than rounding error."""
        noise = _ROUNDINGS * self._roundoff
        return math.sqrt(noise) if self._solver == "normal" else noise

    def _warning(self, condition: float) -> str | None:
        """The normal equations may lose half their digits, and a QR all but three."""
        formats, roundoff = self.passes.formats, self._roundoff
        is_normal = self._solver == "normal"
        error = roundoff * (condition if is_normal else math.sqrt(condition))
        if error <= (math.sqrt(roundoff) if is_normal else max(_WORST_BY_QR, 32 * roundoff)):
            return None
        length, width = self.passes.data.shape
        if length < width or np.count_nonzero(self.covariance.root_deviations()) < 2:
            return (
                "X'X is singular: there are fewer samples than coefficients, or the columns are "
                "constant. These are the least coefficients that fit. Give more varied samples."
            )
        remedies = ["--solver tsqr"] if is_normal else []
        if float_format(formats.work).precision <= 24:
            remedies.append("--method ozaki2 or --format f32x2")
        remedy = f"Use {', or '.join([*remedies, 'fewer columns'])}."
        if condition == math.inf:
            return (
                f"X'X is singular, or too ill-conditioned for {formats}: some predictors are "
                "constant or depend on the others, and these are the least coefficients that fit. "
                + remedy
            )
        digits = max(0, math.floor(-math.log10(error)))
        return (
            f"X'X is too ill-conditioned for {formats}: at a condition number of {condition:.1e}, "
            f"the coefficients may have only {digits} correct digit{'s' * (digits != 1)}. {remedy}"
        )
