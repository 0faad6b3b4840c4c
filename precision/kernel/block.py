"""Host memory in the layout that compiled kernels expect."""

from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from precision.kernel.graph import HERE, Triple, triple

MAX_LANES = 32
GUARD = 2 * MAX_LANES  # Elements that whole vectors may read beyond either end of the ghosts.

_LINE_BYTES = 64
_PAGE_BYTES = 4096
_serial = count()


class Block:
    """A 3-D array with `pad` ghost points round it and rows that start on a cache line.

    Each row has room for a last, partly filled vector. Unless it is `cleared`, it holds anything.
    """

    def __init__(
        self, shape: Triple, dtype: np.dtype[Any], pad: Triple = HERE, cleared: bool = True
    ) -> None:
        self.shape, self.dtype, self.pad = shape, dtype, pad
        self.serial = next(_serial)
        padded = triple(extent + 2 * width for extent, width in zip(shape, pad, strict=True))
        row = -(-padded[2] // MAX_LANES) * MAX_LANES
        self.strides: Triple = (padded[1] * row, row, 1)
        size = padded[0] * self.strides[0]

        allocate = np.zeros if cleared else np.empty
        memory = allocate(size + 2 * GUARD + _PAGE_BYTES // dtype.itemsize, dtype)
        # Blocks start at different places in a page, or all would fall in the same cache sets.
        wanted = self.serial * 5 * _LINE_BYTES
        first_point = memory.ctypes.data + (GUARD + pad[2]) * dtype.itemsize
        start = GUARD + (wanted - first_point) % _PAGE_BYTES // dtype.itemsize
        rows = memory[start : start + size].reshape(padded[0], padded[1], row)
        self.padded: NDArray[Any] = rows[:, :, : padded[2]]
        self.values = self.window(HERE, shape)
        ghosts = sum(width * stride for width, stride in zip(pad, self.strides, strict=True))
        self.address = memory.ctypes.data + (start + ghosts) * dtype.itemsize

    def window(self, start: Triple, shape: Triple) -> NDArray[Any]:
        """A view from the local index `start`, which may lie among the ghosts."""
        spans = zip(self.pad, start, shape, strict=True)
        return self.padded[tuple(slice(p + low, p + low + n) for p, low, n in spans)]
