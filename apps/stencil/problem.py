"""A stencil with its grid and its arguments, and the program that steps it."""

from collections.abc import Mapping
from dataclasses import dataclass

import emu
from apps.common import uniform
from apps.stencil.arguments import Boundary, Given
from apps.stencil.definition import STEP, Constant, Stencil
from waferio.array_files import ArrayFile
from waferio.labels import NO_LABELS, Labels

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Problem:
    """`arrays` are in the order of the stencil's arguments. One that is None is random."""

    stencil: Stencil
    shape: Shape
    steps: int
    seed: int
    arrays: Mapping[str, Given | None]
    boundaries: Mapping[str, Boundary]
    constants: Mapping[str, Constant]
    fields: tuple[str, ...] = ()

    def record(self, device: emu.Device) -> dict[str, emu.Array]:
        """The fields after the last step."""
        arrays = [self._load(device, name) for name in self.arrays]
        state, fixed = tuple(arrays[: len(self.fields)]), arrays[len(self.fields) :]
        last = device.repeat(
            self.steps, lambda n, now: self.advance(device, n, *now, *fixed), state
        )
        return dict(zip(self.fields, last, strict=True))

    def advance(
        self, device: emu.Device, step: emu.Array, *arrays: emu.Array
    ) -> tuple[emu.Array, ...]:
        values = dict(zip(self.arrays, arrays, strict=True))
        if STEP in self.stencil.arguments and STEP not in self.constants:
            values.setdefault(STEP, step)
        return self.stencil.kernel(list(values), self.constants, device.format)(*values.values())

    def labels(self, field: str) -> Labels:
        """Those of its own file, or else the coordinates of another that covers the grid."""
        files = (each for each in self.arrays.values() if isinstance(each, ArrayFile))
        own = self.arrays[field]
        if isinstance(own, ArrayFile):
            return own.labels
        return next(
            (Labels(x.labels.dimensions) for x in files if x.shape == self.shape), NO_LABELS
        )

    def _load(self, device: emu.Device, name: str) -> emu.Array:
        given, boundary = self.arrays[name], self.boundaries[name]
        if isinstance(given, ArrayFile):
            return device.read(given.read, given.shape, boundary=boundary[-len(given.shape) :])
        if given is not None:
            return device.full(self.shape, float(given), boundary=boundary)
        source = uniform(self.shape, self.seed, stream=list(self.arrays).index(name))
        return device.read(source, self.shape, boundary=boundary)

    def trial(self) -> int:
        """Trace a step, without data, and count the fields that it returns."""
        device = emu.Device("host", estimate=True)
        arrays = [self._load(device, name) for name in self.arrays]
        return len(self.advance(device, device.zeros((), format="int32"), *arrays))
