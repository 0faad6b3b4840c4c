"""Slices, the folding of an axis into z and back, and the transpose of a square of cores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from emu.ir.operations import IndexMap
from emu.plan.channels import FORWARD, Channel
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.redistribution import Redistribution, distances
from emu.plan.routines import MovingRoutine, TileLayout
from emu.plan.scalars import assign, bool_var, int_op, int_var, tile_start
from emu.plan.steps import AnyStep, Buffer, Coordinate, Immediate, View, Wait, along, move
from precision.kernel.graph import HERE, Op, Triple, triple


class _Reshaping(MovingRoutine):
    """A routine whose result is tiled differently from its source."""

    def variant(self, placement: Placement, axis: int, tile: int) -> int:
        return placement.role(self.arguments[1].grid, axis, tile).extent

    def _views(self, placement: Placement, core: CoreRole) -> tuple[View, View]:
        source, target = self.buffers(placement)
        result = triple(role.variant for role in core.roles)  # type: ignore[misc]
        return source.view(HERE, core.tile), target.view(HERE, result)


@dataclass(frozen=True)
class SliceRoutine(_Reshaping):
    axis: int
    index_map: IndexMap
    arguments: tuple[TileLayout, ...]

    def rings(self, placement: Placement) -> Sequence[int]:
        return (self.axis,) if any(distances(self._redistribution(placement))) else ()

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        axis, index_map, steps = self.axis, self.index_map, list[AnyStep]()
        source, target = self._views(placement, core)
        if index_map.unfolds and self.grid[axis] == 1:
            source = source.swapped(axis)
        elif index_map.unfolds:
            shape = along((1, *source.shape[1:]), axis, source.shape[0] * source.shape[axis])
            line = Buffer("line", source.buffer.format, shape).whole()
            steps.append(move(_folded(line, axis, source.shape), source))
            source = line
        fetch, window = self._redistribution(placement).steps(axis, source, "window")
        if index_map.folds:
            return [*steps, *fetch, move(target, _folded(window, axis, target.shape))]
        if index_map.repeats > 1:
            return [*fetch, *self._repeat(placement, window, target)]
        window = window.reversed(axis) if index_map.step < 0 else window
        selected = window.strided(axis, abs(index_map.step), target.shape[axis])
        return [*steps, *fetch, move(target, selected)]

    def _repeat(self, placement: Placement, window: View, target: View) -> list[AnyStep]:
        """Repeat the window's layers, and leave out the copies that are on the core before."""
        axis, times, skip = self.axis, self.index_map.repeats, int_var("skipped")
        shape = along(window.shape, axis, times * window.shape[axis])
        line = Buffer("repeated", window.buffer.format, shape).whole()
        copy = line.strided(axis, times, window.shape[axis]).indexed(skip, line.strides[axis])
        one_copy = (move(copy, window), int_op(Op.ADD, skip, skip, 1))
        steps: list[AnyStep] = [assign(skip, 0), Loop(times, one_copy)]
        if len(skips := self._skips(placement)) == 1:
            return [*steps, move(target, line.layers(axis, min(skips), target.shape[axis]))]
        wanted, whole = placement.split(axis, self.arguments[1].grid[axis]), int_var("whole")
        return [
            *steps,
            *tile_start(Coordinate(axis), wanted, skip),
            int_op(Op.ADD, skip, skip, self.index_map.start),
            int_op(Op.QUOTIENT, whole, skip, times),
            int_op(Op.MULTIPLY, whole, whole, times),
            int_op(Op.SUBTRACT, skip, skip, whole),
            move(target, line.cropped(target.shape).indexed(skip, line.strides[axis])),
        ]

    def _skips(self, placement: Placement) -> set[int]:
        wanted = placement.split(self.axis, self.arguments[1].grid[self.axis])
        firsts = self.index_map.start + wanted.edges()[: wanted.occupied]
        return set((firsts % self.index_map.repeats).tolist())

    def _redistribution(self, placement: Placement) -> Redistribution:
        source, target = (layout.grid for layout in self.arguments)
        held, wanted = (placement.split(self.axis, grid[self.axis]) for grid in (source, target))
        start, step = self.index_map.start, self.index_map.step
        if self.index_map.folds:
            return Redistribution(held, wanted, target[0] * wanted.largest, pitch=target[0])
        if (times := self.index_map.repeats) > 1:
            width = (max(self._skips(placement)) + wanted.largest - 1) // times + 1
            return Redistribution(held, wanted, width, base=start, divisor=times)
        span = step * (wanted.largest - 1)
        unit = source[0] if self.index_map.unfolds else 1
        return Redistribution(held, wanted, abs(span) + 1, unit, start + min(0, span), step)


def _folded(line: View, axis: int, shape: Triple) -> View:
    """Fold a line: point i becomes level `i % shape[0]` of point `i // shape[0]`."""
    strides = along(line.strides, axis, shape[0] * line.strides[axis])
    return replace(line, shape=shape, strides=along(strides, 0, line.strides[axis]))


@dataclass(frozen=True)
class TransposeRoutine(_Reshaping):
    """Tiles circulate along rows. Diagonal cores redirect each down a column, just far enough."""

    arguments: tuple[TileLayout, ...]

    needs_square = True

    def rings(self, placement: Placement) -> Sequence[int]:
        return (1, 2)

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        source, target = self._views(placement, core)
        if placement.rows == 1:
            return [move(target, source.transposed())]
        shape = placement.largest_tile(self.grid)
        # Two pairs of blocks, each the row's and then the column's: one leaves, and one arrives.
        blocks = Buffer("blocks", source.buffer.format, along(shape, 0, 4 * shape[0]))
        block = blocks.view(HERE, shape)
        in_row, in_column = block, block.layers(0, shape[0], shape[0])
        front, back, column_slot, column_front = map(int_var, ("here", "there", "turning", "down"))
        row, column, is_diagonal = Channel(2, FORWARD), Channel(1, FORWARD), bool_var("is diagonal")
        shift = (
            int_op(Op.SUBTRACT, back, 2, front),
            int_op(Op.ADD, column_front, front, column_slot),
            move(row, block.indexed(front, block.size), background=True),
            move(column, block.indexed(column_front, block.size), background=True),
            move(in_row.indexed(back, block.size), row, background=True),
            move(in_column.indexed(back, block.size), column, background=True),
            Wait(),
            assign(front, back),
        )
        return [
            move(blocks.whole(), Immediate(blocks.format)),
            move(block.cropped(source.shape), source),
            int_op(Op.EQUAL, is_diagonal, Coordinate(1), Coordinate(2)),
            int_op(Op.WHERE, column_slot, is_diagonal, 0, 1),
            assign(front, 0),
            Loop(placement.rows, shift),
            move(target, in_column.indexed(front, block.size).transposed().cropped(target.shape)),
        ]
