"""A Hypothesis strategy for collectives on uneven tiles."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

from emu.ir.trees import ALGORITHMS


@dataclass(frozen=True)
class Collective:
    name: str
    cores: tuple
    shape: tuple
    axis: int | None
    index: int
    algorithm: str
    everywhere: bool
    format: str
    rounding: str

    def values(self):
        return np.random.default_rng(0).random(self.shape)

    def record(self, device):
        array = device.array(self.values())
        if self.name == "take":
            return device.take(array, self.index, self.axis)
        if self.name == "all_to_all":
            return device.all_to_all(array, self.axis)
        how = {"algorithm": self.algorithm, "everywhere": self.everywhere}
        return getattr(device, self.name)(array, self.axis, **how)

    def by_numpy(self):
        if self.name == "take":
            return np.take(self.values(), self.index, self.axis)
        if self.name == "all_to_all":
            return np.swapaxes(self.values(), 0, self.axis)
        return getattr(np, self.name)(self.values(), self.axis)


@st.composite
def collectives(draw, most_cores=7, levels=12):
    name = draw(st.sampled_from(["sum", "sum", "max", "take", "all_to_all"]))
    columns, rows = (draw(st.integers(1, most_cores)) for _ in range(2))
    least = max(2, columns, rows) if name == "all_to_all" else 1
    extents = [draw(st.integers(max(2, n), 3 * n)) for n in (rows, columns)]
    shape = (draw(st.integers(least, least + levels)), *extents)
    axis = draw(st.sampled_from([1, 2] if name == "all_to_all" else [None, 0, 1, 2]))
    return Collective(
        name,
        (columns, rows),
        shape,
        axis,
        draw(st.integers(0, (np.prod(shape) if axis is None else shape[axis]) - 1)),
        draw(st.sampled_from(ALGORITHMS)),
        draw(st.booleans()),
        draw(st.sampled_from(["f32", "f16"])),
        draw(st.sampled_from(["nearest-even", "stochastic"])),
    )
