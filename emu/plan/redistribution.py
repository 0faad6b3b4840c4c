"""Redistribution along a line of cores: each core gets a window on any range of the line's data.

Tiles are shifted round the ring as far as any is needed. A core copies each to its place in the
window or, if that lies outside, to a margin.
"""

from dataclasses import dataclass
from functools import lru_cache

from emu.ir.split import Split
from emu.plan.channels import BACKWARD, FORWARD, Channel, Ring
from emu.plan.loops import Loop
from emu.plan.scalars import assign, int_op, int_var, last_offset, step_mod, tile_start
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, View, Wait, along, move
from precision.kernel.graph import HERE, Op


@dataclass(frozen=True)
class Redistribution:
    """Which layers each tile has and needs. Tile t holds `unit` layers for each index in `held`.

    It needs `width` layers, from `(base + pitch * wanted.start(t)) // divisor`. A split into one
    part is replicated on every tile. Layers beyond the ends are `fill`.
    """

    held: Split
    wanted: Split
    width: int
    unit: int = 1
    base: int = 0
    pitch: int = 1
    fill: float = 0.0
    divisor: int = 1

    @property
    def starts(self) -> list[int]:
        """The first layer of the window, for each tile that needs one."""
        tiles = range(self.held.parts if self.wanted.parts == 1 else self.wanted.occupied)
        firsts = (self.wanted.start(n % self.wanted.parts) for n in tiles)
        return [(self.base + self.pitch * first) // self.divisor for first in firsts]

    def steps(self, axis: int, tile: View, name: str) -> tuple[list[AnyStep], View]:
        """The steps that fill the window, and its view. `name` keeps two windows' buffers apart."""
        if (offset := _offset_within(self)) is not None:
            return [], tile.layers(axis, offset, self.width)
        start = int_var(f"start of {name}")
        if self.wanted.parts == 1:
            steps = [assign(start, self.base // self.divisor)]
        else:
            steps = tile_start(Coordinate(axis), self.wanted, start)
            steps.append(int_op(Op.MULTIPLY, start, start, self.pitch))
            steps.append(int_op(Op.ADD, start, start, self.base))
            if self.divisor > 1:
                steps.append(int_op(Op.QUOTIENT, start, start, self.divisor))
        shifts, window = _RingShifts(self, axis, tile, start, name).steps()
        return steps + shifts, window


@lru_cache(maxsize=256)
def distances(spec: Redistribution) -> tuple[int, int]:
    """How many hops tiles must be shifted forward, and how many backward."""
    held, forward, backward = spec.held, 0, 0
    for tile, start in enumerate(spec.starts if held.parts > 1 else ()):
        first = max(0, start // spec.unit)
        last = min(held.extent - 1, (start + spec.width - 1) // spec.unit)
        if first <= last:
            forward = max(forward, tile - held.owner(first))
            backward = max(backward, held.owner(last) - tile)
    return (held.parts - 1, 0) if forward + backward >= held.parts - 1 else (forward, backward)


@lru_cache(maxsize=256)
def _offset_within(spec: Redistribution) -> int | None:
    """The window's offset in each core's own tile, if it lies inside and all offsets are equal."""
    held = spec.held
    offsets = {low - spec.unit * held.start(n % held.parts) for n, low in enumerate(spec.starts)}
    offset = offsets.pop()
    return offset if not offsets and 0 <= offset <= spec.unit * held.smallest - spec.width else None


class _RingShifts:
    """One core's steps that fill its window, from blocks that have room for the largest tile.

    A smaller tile duplicates its last unit. An empty tile sends a unit of `fill`, which belongs
    just beyond the end.
    """

    def __init__(self, spec: Redistribution, axis: int, tile: View, start: View, name: str) -> None:
        self.spec, self.axis, self.tile, self.start = spec, axis, tile, start
        self.margin = spec.unit * spec.held.largest
        format, shape = tile.buffer.format, along(tile.shape, axis, self.margin)
        self.padded = Buffer(name, format, along(shape, axis, spec.width + 2 * self.margin)).whole()
        self.blocks = Buffer(f"blocks of {name}", format, along(shape, 0, 2 * shape[0]))
        self.block = self.blocks.view(HERE, shape)
        self.peer, self.front, self.back, self.at = map(int_var, ("peer", "here", "there", "at"))

    def steps(self) -> tuple[list[AnyStep], View]:
        spec, axis, tile = self.spec, self.axis, self.tile
        starts, extent = spec.starts, spec.unit * spec.held.extent
        is_inside = min(starts) >= 0 and max(starts) + spec.width <= extent
        if spec.held.parts == 1 and is_inside:
            return [], tile.layers(axis, 0, spec.width).indexed(self.start, tile.strides[axis])
        steps, window = list[AnyStep](), self.padded.layers(axis, self.margin, spec.width)
        if not is_inside:
            steps.append(move(window, Immediate(tile.buffer.format, spec.fill)))
        steps += [*self._load(), *self._store()]
        for direction, distance in zip((FORWARD, BACKWARD), distances(spec), strict=True):
            if distance:
                if direction == BACKWARD:
                    steps += self._load()
                steps.append(Loop(distance, (*self._shift(direction), *self._store())))
        return steps, window

    def _load(self) -> list[AnyStep]:
        axis, unit, own = self.axis, self.spec.unit, self.tile.shape[self.axis]
        steps = [
            assign(self.peer, Coordinate(axis) if self.spec.held.parts > 1 else 0),
            assign(self.front, 0),
            move(self.block.cropped(self.tile.shape), self.tile),
        ]
        if own == 0:
            steps.append(move(self.block, Immediate(self.tile.buffer.format, self.spec.fill)))
        elif own < self.margin:
            last = self.tile.layers(axis, own - unit, unit)
            steps.append(move(self.block.layers(axis, own, unit), last))
        return steps

    def _shift(self, direction: Ring) -> list[AnyStep]:
        channel, block = Channel(self.axis, direction), self.block
        return [
            int_op(Op.SUBTRACT, self.back, 1, self.front),
            move(channel, block.indexed(self.front, block.size), background=True),
            move(block.indexed(self.back, block.size), channel, background=True),
            *step_mod(self.peer, -direction.step, self.spec.held.parts),
            Wait(),
            assign(self.front, self.back),
        ]

    def _store(self) -> list[AnyStep]:
        spec, axis, unit, at = self.spec, self.axis, self.spec.unit, self.at
        block = self.block.indexed(self.front, self.block.size)
        least = unit * max(1, spec.held.smallest)
        target = self.padded.indexed(at, self.padded.strides[axis])
        steps = [
            *tile_start(self.peer, spec.held, at),
            int_op(Op.MULTIPLY, at, at, unit),
            int_op(Op.SUBTRACT, at, at, self.start),
            int_op(Op.ADD, at, at, self.margin),
            int_op(Op.MAX, at, at, 0),
            int_op(Op.MIN, at, at, spec.width + self.margin),
            move(target.layers(axis, 0, least), block.layers(axis, 0, least)),
        ]
        if least < self.margin:
            last = int_var("last")
            steps += last_offset(self.peer, spec.held, last)
            steps += [int_op(Op.MULTIPLY, last, last, unit), int_op(Op.ADD, at, at, last)]
            steps.append(move(target.layers(axis, 0, unit), block.layers(axis, least, unit)))
        return steps
