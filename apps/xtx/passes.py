"""Passes over the samples, a chunk of rows and a panel of columns at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

import emu
import precision
from apps.common import Source
from apps.xtx.data import Data
from apps.xtx.formats import Formats
from apps.xtx.options import Settings
from emu import Array, Value
from waferio.array_files import Box

T = TypeVar("T")
Words = tuple[Array, ...]

_CHUNK_POINTS = 1 << 19  # These stay in the host's last cache.
_LEAST_ROWS, _MOST_ROWS = 1 << 12, 1 << 16
_ROWS_ON_CORES = 1 << 11
_MOST_PANELS = 64


class Centre(NamedTuple):
    """A panel's mean is the `origin`, which is its first row, plus a `shift`.

    So a large mean costs no digits, and a constant column has no variance at all.
    """

    origin: Words
    shift: Any


@emu.kernel
def centred(words: Sequence[Value], centre: Centre, work: str, format: str) -> Value:
    with emu.arithmetic(work):
        first, *rest = (word - origin for word, origin in zip(words, centre.origin, strict=True))
        return emu.cast(sum(rest, first) - centre.shift, format)


@dataclass(frozen=True)
class Passes:
    device: emu.Device
    data: Data
    formats: Formats
    rows: int
    panels: tuple[range, ...]

    @classmethod
    def fitted(
        cls, device: emu.Device, data: Data, settings: Settings, record: Callable[[Self], object]
    ) -> Self:
        """With smaller chunks, and then narrower panels, until what `record` records would fit."""
        length, width = data.shape
        suited = min(_MOST_ROWS, max(_LEAST_ROWS, _CHUNK_POINTS >> (width - 1).bit_length()))
        rows = min(length, settings.chunk or (_ROWS_ON_CORES if device.has_cores else suited))
        count = math.ceil(width / (settings.panel or width))
        if count > _MOST_PANELS:
            raise emu.WaferbenchError(
                f"--panel {settings.panel} makes more than {_MOST_PANELS} panels. Give at least "
                f"{math.ceil(width / _MOST_PANELS)}."
            )
        passes = cls(device, data, Formats.choose(device, settings), rows, _cut(width, count))
        while device.has_cores and (smaller := passes._smaller(settings)):
            if device.fits(partial(passes._try, record)):
                break
            passes = smaller
        return passes

    def stream(
        self,
        panels: Sequence[range],
        body: Callable[[list[Words], T], T],
        state: T,
    ) -> T:
        """`state = body(chunks, state)`, with a chunk for each of these panels."""
        words, length = self.formats.words, self.data.shape[0]
        sources = tuple(source for each in panels for source in self._sources(each))
        shapes = [(length, len(each)) for each in panels for _ in range(words)]

        def by_panel(flat: Words, held: T) -> T:
            return body([flat[n : n + words] for n in range(0, len(flat), words)], held)

        format = self.formats.samples.name
        return self.device.stream(sources, shapes, self.rows, by_panel, state, format=format)

    def first_rows(self, panel: range, count: int) -> Words:
        shape, format = (count, len(panel)), self.formats.samples.name
        return tuple(self.device.read(x, shape, format=format) for x in self._sources(panel))

    def centred(self, chunk: Words, centre: Centre, format: str | None = None) -> Array:
        """By default in the format of a product's factors."""
        result: Array = centred(
            chunk, centre, self.formats.work, format or self.formats.samples.name
        )
        return result

    def _sources(self, panel: range) -> Sequence[Source]:
        def whole(box: Box) -> NDArray[Any]:
            return self.data.read((box[0], slice(panel[box[1]].start, panel[box[1]].stop)))

        def rest(box: Box) -> NDArray[Any]:
            values = whole(box)
            return np.asarray(values - precision.round(values, self.formats.samples.name))

        return [whole, rest][: self.formats.words]

    def _try(self, record: Callable[[Self], object], trial: emu.Device) -> None:
        record(replace(self, device=trial))

    def _smaller(self, settings: Settings) -> Self | None:
        width, count = self.data.shape[1], len(self.panels)
        can_cut = not settings.panel and count < min(width, _MOST_PANELS)
        can_halve = not settings.chunk and self.rows > 2
        if can_halve and (8 * self.rows > len(self.panels[0]) or not can_cut):
            return replace(self, rows=2 ** ((self.rows - 1).bit_length() - 1))
        more = min(width, _MOST_PANELS, max(count + 1, count * 4 // 3))
        return replace(self, panels=_cut(width, more)) if can_cut else None


def _cut(width: int, count: int) -> tuple[range, ...]:
    edges = [-(-width * n // count) for n in range(count + 1)]
    return tuple(map(range, edges, edges[1:]))
