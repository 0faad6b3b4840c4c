"""Cutting a line of cores' data anew: every core gets a window on any stretch of it.

Tiles go round the ring as far as any is needed. A core drops each into its window, where it belongs
or, if that is outside, in a margin.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

from emu.ir.split import Split
from emu.plan.bookkeeping import cell, integer, last_of, start_of, step_round
from emu.plan.channels import BACKWARD, FORWARD, Channel
from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, View, Wait, along, move
from precision.kernel.graph import HERE, Op


@dataclass(frozen=True)
class Cut:
    """Tile t holds `unit` layers for each index of its share of `held`.

    It wants `width` layers, from `base + pitch * wanted.start(t)`. A split of one part is that of
    every tile. Layers beyond the ends are `fill`.
    """

    held: Split
    wanted: Split
    width: int
    unit: int = 1
    base: int = 0
    pitch: int = 1
    fill: float = 0.0

    @property
    def lows(self) -> list[int]:
        """For each tile that wants anything."""
        tiles = range(self.held.parts if self.wanted.parts == 1 else self.wanted.occupied)
        return [self.base + self.pitch * self.wanted.start(t % self.wanted.parts) for t in tiles]

    def steps(self, axis: int, tile: View, name: str) -> tuple[list[AnyStep], View]:
        """The steps, and where the window is afterwards. `name` keeps two windows apart."""
        low, steps = cell(f"start of {name}"), list[AnyStep]()
        if (offset := _offset_within(self)) is not None:
            return [], tile.layers(axis, offset, self.width)
        if self.wanted.parts == 1:
            steps.append(integer(None, low, self.base))
        else:
            steps += start_of(Coordinate(axis), self.wanted, low)
            steps += [
                integer(Op.MULTIPLY, low, low, self.pitch),
                integer(Op.ADD, low, low, self.base),
            ]
        return _Window(self, axis, tile, low, name).steps(steps)


@lru_cache(maxsize=256)
def distances(cut: Cut) -> tuple[int, int]:
    """How far tiles must go forward, and backward."""
    held, forward, backward = cut.held, 0, 0
    for tile, low in enumerate(cut.lows if held.parts > 1 else ()):
        first = max(0, low // cut.unit)
        last = min(held.extent - 1, (low + cut.width - 1) // cut.unit)
        if first <= last:
            forward = max(forward, tile - held.owner(first))
            backward = max(backward, held.owner(last) - tile)
    return (held.parts - 1, 0) if forward + backward >= held.parts - 1 else (forward, backward)


@lru_cache(maxsize=256)
def _offset_within(cut: Cut) -> int | None:
    """Where the window starts in every core's own tile, if it does and is the same."""
    held = cut.held
    offsets = {low - cut.unit * held.start(t % held.parts) for t, low in enumerate(cut.lows)}
    offset = offsets.pop()
    return offset if not offsets and 0 <= offset <= cut.unit * held.smallest - cut.width else None


class _Window:
    """A travelling block has room for the largest tile. A smaller one has its last unit twice.

    An empty tile sends a unit of `fill`, which belongs just beyond the end.
    """

    def __init__(self, cut: Cut, axis: int, tile: View, low: View, name: str) -> None:
        self.cut, self.axis, self.tile, self.low = cut, axis, tile, low
        self.margin = cut.unit * cut.held.largest
        format, shape = tile.buffer.format, along(tile.shape, axis, self.margin)
        self.room = Buffer(name, format, along(shape, axis, cut.width + 2 * self.margin)).whole()
        self.blocks = Buffer(f"blocks of {name}", format, along(shape, 0, 2 * shape[0]))
        self.block = self.blocks.view(HERE, shape)
        self.peer, self.here, self.there, self.at = map(cell, ("peer", "here", "there", "at"))

    def steps(self, steps: list[AnyStep]) -> tuple[list[AnyStep], View]:
        cut, axis, tile = self.cut, self.axis, self.tile
        lows, extent = cut.lows, cut.unit * cut.held.extent
        is_inside = min(lows) >= 0 and max(lows) + cut.width <= extent
        if cut.held.parts == 1 and is_inside:
            return steps, tile.layers(axis, 0, cut.width).indexed(self.low, tile.strides[axis])
        window = self.room.layers(axis, self.margin, cut.width)
        if not is_inside:
            steps.append(move(window, Immediate(tile.buffer.format, cut.fill)))
        steps += [*self._load(), *self._drop()]
        for way, distance in zip((FORWARD, BACKWARD), distances(cut), strict=True):
            if distance:
                steps += self._load() if way == BACKWARD else []
                steps.append(
                    Loop(distance, (*self._shift(Channel(axis, way), way.step), *self._drop()))
                )
        return steps, window

    def _load(self) -> list[AnyStep]:
        axis, unit, own = self.axis, self.cut.unit, self.tile.shape[self.axis]
        steps = [
            integer(None, self.peer, Coordinate(axis) if self.cut.held.parts > 1 else 0),
            integer(None, self.here, 0),
            move(self.block.cropped(self.tile.shape), self.tile),
        ]
        if own == 0:
            steps.append(move(self.block, Immediate(self.tile.buffer.format, self.cut.fill)))
        elif own < self.margin:
            steps.append(
                move(self.block.layers(axis, own, unit), self.tile.layers(axis, own - unit, unit))
            )
        return steps

    def _shift(self, channel: Channel, step: int) -> list[AnyStep]:
        here, there = (
            self.block.indexed(each, self.block.size) for each in (self.here, self.there)
        )
        return [
            integer(Op.SUBTRACT, self.there, 1, self.here),
            move(channel, here, background=True),
            move(there, channel, background=True),
            *step_round(self.peer, -step, self.cut.held.parts),
            Wait(),
            integer(None, self.here, self.there),
        ]

    def _drop(self) -> list[AnyStep]:
        cut, axis, at = self.cut, self.axis, self.at
        block = self.block.indexed(self.here, self.block.size)
        least = cut.unit * max(1, cut.held.smallest)
        place = replace(self.room, index=at, pitch=self.room.strides[axis])
        steps = [
            *start_of(self.peer, cut.held, at),
            integer(Op.MULTIPLY, at, at, cut.unit),
            integer(Op.SUBTRACT, at, at, self.low),
            integer(Op.ADD, at, at, self.margin),
            integer(Op.MAX, at, at, 0),
            integer(Op.MIN, at, at, cut.width + self.margin),
            move(place.layers(axis, 0, least), block.layers(axis, 0, least)),
        ]
        if least < self.margin:
            last = cell("last")
            steps += last_of(self.peer, cut.held, last)
            steps += [integer(Op.MULTIPLY, last, last, cut.unit), integer(Op.ADD, at, at, last)]
            steps.append(move(place.layers(axis, 0, cut.unit), block.layers(axis, least, cut.unit)))
        return steps
