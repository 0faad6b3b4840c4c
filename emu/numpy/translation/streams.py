"""Values that a script keeps from the passes of a loop, as in a list. They go to the host."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import emu
from emu.numpy.translation.fields import Field, Fields


class Stream:
    """The arrays that are sent, in order. Rank 0 gets them while the device runs."""

    def __init__(self) -> None:
        self._slabs: list[list[NDArray[Any]]] = []  # By array; each slab has its parts stacked.
        self._is_shared = False

    def send(self, fields: Fields, field: Field) -> None:
        array = fields.exact(field)
        fields.device.write(tuple(array) if isinstance(array, emu.Complex) else array, self._keep)

    def entry(self, number: int) -> "Entry":
        return Entry(self, number)

    def values(self, device: emu.Device, number: int) -> NDArray[Any]:
        """One array, flat, on every rank. The device must have run."""
        if not self._is_shared:
            self._slabs, self._is_shared = device.on_root(lambda: self._slabs), True
        parts = np.concatenate(self._slabs[number], axis=1)
        return np.asarray(parts[0]) if len(parts) == 1 else parts.T.astype(float, "C").view(complex)

    def _keep(self, rows: slice, *slabs: NDArray[Any]) -> None:
        if not rows.start:
            self._slabs.append([])
        self._slabs[-1].append(np.stack([slab.reshape(-1) for slab in slabs]))


class Entry(NamedTuple):
    stream: Stream
    number: int
