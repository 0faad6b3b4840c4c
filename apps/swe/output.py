"""The records of `fields.nc`. Only rank 0 ever opens the file."""

import json
from bisect import bisect_left
from functools import cached_property, partial
from typing import Any

import numpy as np

import emu
from apps.swe import diagnostics
from apps.swe.basin import Basin
from apps.swe.model import Model
from apps.swe.options import Options
from apps.swe.scheme import Level
from waferio.fields import Contents, FieldsFile
from waferio.run_folder import FIELDS_FILE

IDENTITY_ATTRIBUTE = "waferbench_identity"

_FIELDS = {
    "u": {"long_name": "x velocity", "units": "m s-1", "comment": "on west faces, at x - dx/2"},
    "v": {"long_name": "y velocity", "units": "m s-1", "comment": "on south faces, at y - dy/2"},
    "p": {"long_name": "g times the depth", "units": "m2 s-2"},
}


class Output:
    def __init__(
        self, device: emu.Device, basin: Basin, options: Options, identity: dict[str, Any]
    ) -> None:
        self.identity = identity
        self._device, self._basin, self._options = device, basin, options
        self._means: dict[str, float] = {}

    @cached_property
    def file(self) -> FieldsFile:
        basin, options = self._basin, self._options
        attributes = {
            "title": "Shallow water",
            "source": f"waferbench: {options.form} form, {self._device.format}, {options.rounding}",
            "history": "Written by python -m apps.swe; run.toml repeats the run.",
            IDENTITY_ATTRIBUTE: json.dumps(self.identity),
        }
        spacing, origin = (basin.dy, basin.dx), (basin.first_y, basin.first_x)
        contents = Contents(basin.shape, spacing, origin, attributes, _FIELDS, diagnostics.SERIES)
        return FieldsFile(self._device.folder / FIELDS_FILE, contents)

    def record(self, model: Model) -> None:
        model.write(partial(self._take, model.step), margin=1)

    def amend(self, model: Model) -> None:
        """As `record`, for a state whose transfer has been charged already."""
        model.write(partial(self._take, model.step), margin=1, charged=False)

    def close(self) -> None:
        if "file" in vars(self):
            self.file.close()

    def _take(self, step: int, rows: slice, fields: Level) -> None:
        if self.file.steps and step <= self.file.steps[-1]:
            self._require_unchanged(step, rows, fields)
            return
        if rows.start == 0:
            self.file.begin()
            self._means = dict.fromkeys(diagnostics.SERIES, 0.0)
        for name, values in fields._asdict().items():
            self.file.write(name, rows, values[1:-1])
        for name, share in diagnostics.shares_of_means(fields, self._basin).items():
            self._means[name] += share
        if rows.stop == self._basin.ny:
            self.file.end(step, step * self._options.dt, self._means)

    def _require_unchanged(self, step: int, rows: slice, fields: Level) -> None:
        """A step that is done again must give the record that it gave before the run stopped."""
        record = bisect_left(self.file.steps, step)
        if self.file.steps[record] == step and not all(
            np.array_equal(self.file.read(name, record, rows), values[1:-1])
            for name, values in fields._asdict().items()
        ):
            raise emu.WaferbenchError(
                f"Step {step:,} no longer gives its record in {self._device.folder / FIELDS_FILE}. "
                "Put back what was changed, or start a new run."
            )
