"""Copies between the host's matrices and the tiles of a DRAM buffer."""

import math

import numpy as np
from numpy.typing import ArrayLike

import precision
from emu.ir.host_values import to_format
from emu.targets.common.by_hand import mistake
from emu.targets.tensix.by_hand.handles import DramBuffer
from emu.targets.tensix.by_hand.pages import Values
from emu.targets.tensix.by_hand.state import DramPages
from emu.targets.tensix.costs import TILE_SIDE
from precision.arrays import real_array
from precision.formats import HeldBlock
from waferio.errors import WaferbenchError


def tiled(buffer: DramBuffer, values: ArrayLike, checks: bool) -> DramPages:
    """A matrix as rounded tiles, padded with zeros. `checks` refuses values that are not finite."""
    try:
        rounded = _rounded(buffer, real_array(values), checks)
    except WaferbenchError as error:
        raise mistake(f"'{buffer.name}' cannot take these values. {error}", type(error)) from None
    rows, columns = buffer.tiles
    padded = np.zeros((rows * TILE_SIDE, columns * TILE_SIDE), np.float32)
    padded[: buffer.shape[0], : buffer.shape[1]] = rounded
    tiles = padded.reshape(rows, TILE_SIDE, columns, TILE_SIDE).swapaxes(1, 2)
    return dict(enumerate(tiles.reshape(-1, TILE_SIDE, TILE_SIDE)))


def untiled(buffer: DramBuffer, stored: DramPages) -> Values:
    rows, columns = buffer.tiles
    if missing := rows * columns - len(stored):
        first = next(number for number in range(rows * columns) if number not in stored)
        more = f", nor were {missing - 1:,} more" if missing > 1 else ""
        raise mistake(
            f"Tile {divmod(first, columns)} of '{buffer.name}' was never written{more}. Have a "
            "kernel write every tile, or load the buffer first."
        )
    tiles = np.array([stored[number] for number in range(rows * columns)])
    padded = tiles.reshape(rows, columns, TILE_SIDE, TILE_SIDE).swapaxes(1, 2)
    return padded.reshape(rows * TILE_SIDE, -1)[: buffer.shape[0], : buffer.shape[1]].copy()


def size_bytes(buffer: DramBuffer) -> int:
    return math.prod(buffer.tiles) * buffer._page_bytes


def _rounded(buffer: DramBuffer, values: Values, checks: bool) -> Values:
    if values.shape != buffer.shape:
        raise WaferbenchError(f"Their shape is {values.shape}. Give {buffer.shape}.")
    if isinstance(buffer._format, HeldBlock):
        values = precision.round(values, buffer._format.name)
    return to_format(values, buffer._format, checks)
