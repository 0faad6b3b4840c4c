"""What users hold: buffers, their pages, and semaphores. These name memory, and hold no values."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from emu.targets.common.by_hand import mistake
from emu.targets.tensix.by_hand.indices import Coord, checked_range
from emu.targets.tensix.costs import TILE_SIDE, tile_bytes
from precision.formats import FloatFormat


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    _format: FloatFormat = field(repr=False)

    @cached_property
    def _page_bytes(self) -> int:
        return tile_bytes(self._format)


@dataclass(frozen=True, eq=False)
class DramBuffer(Buffer):
    """A matrix in DRAM. `buffer[i, j]` is the page with the tile in row i and column j of tiles."""

    shape: tuple[int, int]

    @property
    def tiles(self) -> tuple[int, int]:
        """The number of rows and columns of tiles."""
        return -(-self.shape[0] // TILE_SIDE), -(-self.shape[1] // TILE_SIDE)

    @property
    def _bytes(self) -> int:
        return self.tiles[0] * self.tiles[1] * self._page_bytes

    def __getitem__(self, key: tuple[int | slice, int | slice]) -> Pages:
        if not (isinstance(key, tuple) and len(key) == 2):
            raise mistake(f"'{self.name}' takes a row and a column of tiles, not {key!r}.")
        height, width = self.tiles
        rows = checked_range(key[0], height, f"rows of tiles of '{self.name}'")
        columns = checked_range(key[1], width, f"columns of tiles of '{self.name}'")
        return Pages(self, [row * width + column for row in rows for column in columns])


@dataclass(frozen=True, eq=False)
class CircularBuffer(Buffer):
    """A queue of tiles in SRAM. `buffer[i]` is its i-th page from the start of its memory."""

    pages: int
    _cores: frozenset[Coord] = field(repr=False)

    def __getitem__(self, key: int | slice) -> Pages:
        return Pages(self, checked_range(key, self.pages, f"pages of '{self.name}'"))

    def __iter__(self) -> Iterator[Pages]:
        return iter(self[:])


@dataclass(frozen=True, eq=False)
class Semaphore:
    """A counter on every core."""

    name: str


class Pages:
    """Some pages of a buffer, like a pointer with a length. A number or a slice picks from them."""

    def __init__(self, buffer: Buffer, numbers: Sequence[int]) -> None:
        self._buffer, self._numbers = buffer, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, key: int | slice) -> Pages:
        picked = checked_range(key, len(self), f"pages that were taken of '{self._buffer.name}'")
        return Pages(self._buffer, self._numbers[picked.start : picked.stop : picked.step])

    def __iter__(self) -> Iterator[Pages]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"pages {list(self._numbers)} of '{self._buffer.name}'"
