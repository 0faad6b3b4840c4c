"""The blocks and panels of a product on one chip, chosen by their estimated cycles."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

from emu.machines.schema import TensixParameters
from emu.plan.placement import Placement
from emu.plan.summa import SummaRoutine
from emu.targets.rounds.program import element_bytes
from emu.targets.tensix.costs import TILE_SIDE

_GROWTH = 1.25  # Each candidate for a size is about this factor beyond the last.
_LEAST_SHARE = 1 / 4  # Blocks that are smaller than this share of the largest are not tried.


class Blocking(NamedTuple):
    """A core sums `rows` x `columns` of the result at a time, from panels of `terms`."""

    rows: int
    columns: int
    terms: int


class BlockingSearch:
    """Ranks blockings. `in_dram` says which of the two factors and the result lie there.

    `work` gives the cycles of adding one pair of panels to a block.
    """

    def __init__(
        self,
        params: TensixParameters,
        routine: SummaRoutine,
        placement: Placement,
        in_dram: tuple[bool, ...],
        work: Callable[[Blocking], int],
    ) -> None:
        self._params, self._placement, self._in_dram, self._work = params, placement, in_dram, work
        self._tile, self._depth = placement.largest_tile(routine.grid)[1:], routine.depth
        self._sizes = [element_bytes(layout.format) for layout in routine.arguments]
        self._unit = TILE_SIDE if routine.operation.engine else 1

    def fastest(self, room: int) -> Blocking:
        """The best blocking whose buffers fit `room` bytes, or else the smallest."""
        least = min(self._unit, self._depth)
        shapes = [Blocking(*self._tile, least)]
        if self._in_dram[2]:
            shapes = [
                Blocking(rows, columns, least)
                for rows, columns in product(*map(self._sides, self._tile))
            ]
        fitting = [shape for shape in shapes if self._bytes(shape) <= room]
        if not fitting:
            return shapes[-1]
        area = _LEAST_SHARE * max(shape.rows * shape.columns for shape in fitting)
        large = (shape for shape in fitting if shape.rows * shape.columns >= area)
        return min(
            (each for shape in large for each in self._deeper(shape, room)), key=self._cycles
        )

    def _sides(self, extent: int) -> list[int]:
        """A block's possible extents, from the largest down: equal parts, in whole tiles."""
        counts = _growing(math.ceil(extent / self._unit))
        return list(dict.fromkeys(self._part(extent, count) for count in counts))

    def _deeper(self, shape: Blocking, room: int) -> Iterator[Blocking]:
        for units in _growing(math.ceil(self._depth / self._unit)):
            blocking = shape._replace(terms=min(self._depth, units * self._unit))
            if self._bytes(blocking) > room:
                return
            yield blocking

    def _part(self, extent: int, count: int) -> int:
        return min(extent, self._unit * math.ceil(extent / (count * self._unit)))

    def _bytes(self, blocking: Blocking) -> float:
        """Two panels of each factor, and the sums unless the result itself is in SRAM."""
        sums = blocking.rows * blocking.columns * self._sizes[2] if self._in_dram[2] else 0
        return sums + 2 * sum(self._panel_bytes(blocking))

    def _panel_bytes(self, blocking: Blocking) -> list[float]:
        return [blocking.terms * blocking[side] * self._sizes[side] for side in range(2)]

    def _cycles(self, blocking: Blocking) -> float:
        panels = math.ceil(self._depth / blocking.terms)
        last = blocking._replace(terms=self._depth - (panels - 1) * blocking.terms)
        delivery = self._delivery(blocking)
        block = delivery + (panels - 1) * max(delivery, self._work(blocking)) + self._work(last)
        blocks = math.prod(math.ceil(self._tile[side] / blocking[side]) for side in range(2))
        return blocks * block

    def _delivery(self, blocking: Blocking) -> float:
        """The cycles in which a pair of panels is read and multicast."""
        params, sizes = self._params, self._panel_bytes(blocking)
        readers = zip(sizes, self._placement.cores[1:], self._in_dram, strict=False)
        from_dram = sum(size * lines for size, lines, is_far in readers if is_far)
        banks = len(params.bank_columns.value) * params.bank_bytes_per_second.value
        reading = max(
            max(sizes) / params.read_bytes_per_cycle.value,
            from_dram * params.clock_hz.value / banks,
        )
        return delivery_latency(params) + reading + max(sizes) / params.write_bytes_per_cycle.value


def delivery_latency(params: TensixParameters) -> int:
    """Three trips round the torus: for the credits, the read, and the multicast's path."""
    torus = params.torus_columns.value + params.torus_rows.value
    return 3 * (torus * params.hop_cycles.value + params.barrier_cycles.value)


def _growing(last: int) -> Iterator[int]:
    """The numbers from 1 to `last`, in ever longer strides."""
    number = 1
    while number < last:
        yield number
        number = max(number + 1, int(number * _GROWTH))
    yield last
