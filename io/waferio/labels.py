"""What an array's axes and values mean, as far as its file says."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Dimension:
    """`units` and `calendar` are those of the coordinates, which are numbers or strings."""

    name: str = ""
    coordinates: NDArray[Any] | None = None
    units: str = ""
    calendar: str = ""


@dataclass(frozen=True)
class Labels:
    """There is one dimension for each axis, or none at all. `columns` are a table's headings."""

    dimensions: tuple[Dimension, ...] = ()
    units: str = ""
    columns: tuple[str, ...] = ()

    def dimension(self, axis: int) -> Dimension:
        return self.dimensions[axis] if self.dimensions else Dimension()


NO_LABELS = Labels()
