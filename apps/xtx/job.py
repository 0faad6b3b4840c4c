"""The steps that the command records, and the arrays that they leave in `result.h5`."""

from collections.abc import Callable
from typing import Any

import numpy as np

import emu
from apps.common import Results, discard
from apps.xtx.components import Components, Projection
from apps.xtx.covariance import Covariance, named
from apps.xtx.options import Options
from apps.xtx.passes import Passes
from apps.xtx.regression import Regression
from waferio.labels import Dimension, Labels

_MOST_COLUMNS_UNASKED = 512  # Up to here, all eigenvectors are found even without --components.


class Job:
    """Without `results`, it is only recorded."""

    def __init__(self, passes: Passes, options: Options, results: Results | None = None) -> None:
        self.passes, self._results, width = passes, results, passes.data.shape[1]
        self.covariance = Covariance(passes, options.ddof)
        self.components = self.regression = None
        self.fit: Any = None  # The regression's, once it is saved.
        count = options.components or (width if width <= _MOST_COLUMNS_UNASKED else 0)
        if options.standardize and not count:
            raise emu.WaferbenchError("With so many columns, --standardize needs --components.")
        if count:
            self.components = Components(self.covariance, count, options.standardize)
        if self.components and options.components:
            Projection(self.components, self._put_projection if results else discard)
        if options.target is not None:
            self.regression = Regression(self.covariance, options.target, options.solver)
        if results is not None:
            for name, (axes, _) in self._arrays().items():
                results.declare(name, *_layout(*axes))
            if options.components:
                axes = [(passes.data.shape[0], passes.data.rows), (count, Dimension("component"))]
                results.declare("projection", *_layout(*axes))

    def save(self) -> None:
        """Once the device has run. The projection has gone into the file by then."""
        device, results = self.passes.device, self._results
        assert results is not None

        def correlation() -> None:
            results.put("correlation", (), self.covariance.root_correlation())

        def put_the_rest() -> None:
            for name, (_, values) in self._arrays().items():
                if values is not None:
                    results.put(name, (), values())

        device.on_host(correlation)
        if self.components:
            device.on_host(named("eigenvectors", self.components.root_spectrum))
        if not device.options.estimate:
            self.fit = self.regression.fit if self.regression else None
            device.on_root(put_the_rest)

    def _arrays(self) -> dict[str, tuple[list[tuple[int, Dimension]], Callable[[], Any] | None]]:
        """The axes of each, and what gives its values on rank 0."""
        data, covariance, width = self.passes.data, self.covariance, self.passes.data.shape[1]
        columns = (width, data.columns())
        square = [columns, (width, data.columns("other_column"))]
        arrays: dict[str, Any] = {
            "mean": ([columns], lambda: covariance.root_mean),
            "covariance": (square, lambda: covariance.root_matrix),
            "correlation": (square, None),
        }
        if components := self.components:
            kept = (components.count, Dimension("component"))
            arrays["eigenvalues"] = [kept], lambda: components.root_spectrum().values
            arrays["components"] = [kept, columns], lambda: components.root_spectrum().vectors
        if regression := self.regression:
            terms = [(width, Dimension("term", np.array(regression.names, object)))]
            arrays["coefficients"] = terms, lambda: self.fit.coefficients
            arrays["standard_errors"] = terms, lambda: self.fit.standard_errors
        return arrays

    def _put_projection(self, rows: slice, slab: Any) -> None:
        assert self._results is not None
        self._results.put("projection", (rows,), slab)


def _layout(*axes: tuple[int, Dimension]) -> tuple[tuple[int, ...], Labels]:
    shape, dimensions = zip(*axes, strict=True)
    return shape, Labels(dimensions)
