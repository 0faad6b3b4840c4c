"""Where the samples come from: a file, an array, or a shape and the seed."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import emu
from apps.common import Source, on_root, uniform
from apps.xtx.options import Settings
from precision.arrays import real_array
from waferio.array_files import Box
from waferio.errors import unknown_name
from waferio.labels import Dimension
from waferio.readers.store import Store
from waferio.samples import open_samples

_NAMES_OFFERED = 100


@dataclass(frozen=True)
class Data:
    origin: str
    shape: tuple[int, int]
    read: Source
    names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    dropped: int = 0
    rows: Dimension = field(default_factory=lambda: Dimension("row"))
    store: Store | None = None

    @classmethod
    def of(cls, samples: Any, settings: Settings) -> Self:
        """From the name of a file, or from an array that every rank holds."""
        if isinstance(samples, str | PathLike):
            return cls._of_file(Path(samples), settings)
        if settings.drop_missing or settings.fill is not None or any(settings.selection.values()):
            raise emu.WaferbenchError(
                "drop_missing=, fill=, header= and the choice of columns are for files. Mend the "
                "array first."
            )
        values = real_array(samples)
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or not values.size:
            raise emu.WaferbenchError(
                f"The samples have shape {values.shape}. Give a matrix, with a row for each."
            )
        names = tuple(map(str, getattr(samples, "columns", ())))
        return cls("The array", (len(values), values.shape[1]), partial(_finite, values), names)

    @classmethod
    def random(cls, shape: tuple[int, int], seed: int) -> Self:
        return cls("random", shape, uniform(shape, seed))

    @classmethod
    def _of_file(cls, spec: Path, settings: Settings) -> Self:
        how: dict[str, Any] = {"drop_missing": settings.drop_missing, "fill": settings.fill}
        file = on_root(
            lambda: open_samples(spec, check=not settings.estimate, **how, **settings.selection)
        )
        rows = file.labels.dimension(0)
        source: Any = file.read
        own = file.names, file.notes, file.dropped, rows if rows.name else Dimension("row")
        return cls(file.origin, file.shape, source, *own, replace(file.store, shape=file.shape))

    def columns(self, name: str = "column") -> Dimension:
        return Dimension(name, np.array(self.names, object) if self.names else None)

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column}"

    def find(self, column: str | int) -> int:
        """By its name, then by that in any letter case, and then by its number."""
        width, text = self.shape[1], str(column)
        for spell in (str, str.casefold) if isinstance(column, str) else ():
            found = [n for n, name in enumerate(self.names) if spell(name) == spell(text)]
            if len(found) > 1:
                raise emu.WaferbenchError(
                    f"Columns {found[0]} and {found[1]} are both called {text!r}. Give a number."
                )
            if found:
                return found[0]
        if re.fullmatch(r"-?[0-9]{1,9}", text) and -width <= int(text) < width:
            return int(text) % width
        if note := next((each for each in self.notes if repr(text) in each), None):
            raise emu.WaferbenchError(f"{note} Choose a column of numbers.")
        if self.names and not text.lstrip("-").isdigit():
            raise unknown_name("column", text, self.names[:_NAMES_OFFERED])
        raise emu.WaferbenchError(
            f"{self.origin} has no column {text!r}. Give a number from 0 to {width - 1}."
        )


def _finite(values: NDArray[Any], box: Box) -> NDArray[Any]:
    slab = values[box]
    if not np.isfinite(slab).all():
        row, column = np.argwhere(~np.isfinite(slab))[0] + [part.start for part in box]
        raise emu.WaferbenchError(
            f"The samples are missing or not finite in row {row}, column {column}. Leave out such "
            "rows, or fill them in."
        )
    return slab
