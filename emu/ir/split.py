"""An axis shared out as evenly as possible, among cores or among ranks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Split:
    """A block distribution, whose first `extent % parts` parts get one point more than the rest."""

    extent: int
    parts: int

    @property
    def largest(self) -> int:
        return -(-self.extent // self.parts)

    @property
    def smallest(self) -> int:
        return self.extent // self.parts

    @property
    def occupied(self) -> int:
        """How many parts get a point."""
        return min(self.extent, self.parts)

    def start(self, part: int) -> int:
        return part * self.smallest + min(part, self.extent % self.parts)

    def size(self, part: int) -> int:
        return self.smallest + (part < self.extent % self.parts)

    def owner(self, index: int) -> int:
        longer = self.extent % self.parts
        if index < longer * self.largest:
            return index // self.largest
        return (index - longer) // self.smallest

    def owners(self, indices: NDArray[Any]) -> NDArray[np.int64]:
        longer = self.extent % self.parts
        later = (indices - longer) // max(1, self.smallest)
        return np.asarray(np.where(indices < longer * self.largest, indices // self.largest, later))

    def edges(self) -> NDArray[np.int64]:
        parts = np.arange(self.parts + 1, dtype=np.int64)
        return parts * self.smallest + np.minimum(parts, self.extent % self.parts)
