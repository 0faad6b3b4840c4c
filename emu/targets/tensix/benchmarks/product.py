"""The vendor's product of matrices with multicasts in two dimensions.

Each core sums a block of C. In each step one core of a row multicasts a panel of A along it, and
the top core of a column reads a panel of B from DRAM and multicasts it down.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from itertools import product
from typing import Literal, NamedTuple

from emu.machines.schema import FIDELITIES, Fidelity
from emu.targets.tensix.benchmarks.probe import (
    Cores,
    Row,
    Segment,
    Shape,
    counts,
    extrapolated,
    paged_by_tiles,
    play,
    read_row,
    tensix_machine,
    tile_bytes,
    tile_format,
)
from emu.targets.tensix.costs import TILE_SIDE, product_cost
from emu.targets.tensix.noc.commands import (
    Await,
    Barrier,
    Command,
    Delay,
    Dram,
    Kernels,
    Multicast,
    Signal,
    Tile,
    Transfer,
)
from precision.fidelity import phases_for
from waferio.errors import WaferbenchError

_BUFFERS = 2  # Panels of each factor that a core holds.
_MOST_STEPS, _MOST_BLOCKS = 32, 2  # More are extrapolated.
_SEMAPHORE_BYTES = 4


class Product(Row):
    """`shape` is MxKxN. Unless the `placement` is stated, A and C are in SRAM where they fit."""

    cores: Cores
    shape: Shape
    format: str = "bf16"
    fidelity: Fidelity | None = None
    placement: Literal["a-c-sram", "dram", "unstated"] = "unstated"
    host_dispatch: bool = False


class Block(NamedTuple):
    """In tiles."""

    depth: int
    rows: int
    columns: int


class Semaphore(IntEnum):
    """B has the first four, and A four more after them."""

    FREE = 0  # Buffers.
    READY = 1  # Receivers that have a free buffer.
    ARRIVED = 2  # Bytes.
    FULL = 3  # Buffers.
    SUMMED = 8  # Rows of C's block.


_B, _A = 0, 4


class ProductBenchmark:
    """Parameters that are not those of `Product` override the machine's."""

    def __init__(self, machine: str, parameters: Mapping[str, str]) -> None:
        self._row, overrides = read_row(Product, parameters)
        found, row = tensix_machine(machine, overrides), self._row
        self._format = tile_format(found, row.format)
        self._chip, self._tile = paged_by_tiles(found, self._format), tile_bytes(self._format)
        self._given, self.clock_hz = found.parameters, found.parameters.clock_hz.value
        columns, rows = counts(row.cores)
        self._chip.worker(columns - 1, rows - 1)
        m, k, n = (math.ceil(each / TILE_SIDE) for each in counts(row.shape))
        self._share = share = Block(k, math.ceil(m / rows), math.ceil(n / columns))
        self._columns, self._rows = math.ceil(n / share.columns), math.ceil(m / share.rows)
        self._in_sram, self._block = self._placed()
        in_dram = self._tile * (k * n + (not self._in_sram) * m * (k + n))
        if in_dram > (dram := len(self._chip.banks) * self._given.bank_bytes.value):
            raise WaferbenchError(
                f"shape={row.shape} needs {in_dram:,} bytes of DRAM; {found.name} has {dram:,}. "
                "Give a smaller shape or format."
            )

    def cycles(self) -> float:
        steps, down, across = (
            math.ceil(whole / part) for whole, part in zip(self._share, self._block, strict=True)
        )
        device = extrapolated(
            lambda blocks: extrapolated(lambda k: self._timed(blocks, k), steps, _MOST_STEPS),
            down * across,
            _MOST_BLOCKS,
        )
        dispatch = self._row.host_dispatch * self._given.dispatch_seconds.value * self.clock_hz
        return dispatch + self._given.launch_cycles.value + device

    def _placed(self) -> tuple[bool, Block]:
        """Whether A and C are in SRAM, and the block. A panel of A is at most a core's share."""
        given, share, placement = self._given, self._share, self._row.placement
        room = (given.sram_bytes.value - given.runtime_bytes.value) // self._tile
        largest = share._replace(depth=math.ceil(share.depth / self._columns))
        held = largest.rows * (largest.depth + largest.columns)
        if placement != "dram" and (block := _shallower(largest, room - held)):
            return True, block
        if placement == "a-c-sram":
            raise WaferbenchError(
                f"A and C take {held * self._tile:,} bytes of each core's {room * self._tile:,}, "
                "which leaves no room for panels. Give placement=dram."
            )
        return False, _smaller(largest, room)

    def _timed(self, blocks: int, steps: int) -> float:
        places = list(product(range(self._columns), range(self._rows)))

        def segment(kernels: Callable[..., Kernels], *arguments: int) -> Segment:
            return [kernels(column, row, *arguments) for column, row in places]

        owners = self._columns if self._in_sram else 1
        segments = [segment(self._step, owner) for owner in range(owners)]
        segments += [segment(self._step, owners - 1, True), segment(self._start)]
        block = [*(step * owners // steps for step in range(steps - 1)), owners]
        cores = [self._worker(*place) for place in places]
        playlist = [owners + 1, *block * blocks]
        return float(play(self._chip, cores, segments, playlist, staggered=True).max())

    def _start(self, column: int, row: int) -> Kernels:
        return [[Signal(factor + Semaphore.FREE, _BUFFERS) for factor in (_A, _B)]]

    def _step(self, column: int, row: int, owner: int, is_last: bool = False) -> Kernels:
        """B moves on NoC 0, which reads DRAM best, and A and C on NoC 1, which writes it best."""
        block, own = self._block, self._worker(column, row)
        down = [self._worker(column, each) for each in range(self._rows)]
        along = [self._worker(each, row) for each in range(self._columns)]
        b = [*self._panel(_B, own, down[0], down, block.columns)]
        a = [*self._panel(_A, own, along[owner], along, block.rows)]
        if is_last and not self._in_sram:
            a += self._store()
        return b, a, [*self._compute(is_last)]

    def _panel(
        self, factor: int, own: Tile, sender: Tile, line: list[Tile], width: int
    ) -> Iterator[Command]:
        size, call = self._block.depth * width * self._tile, self._given.buffer_call_cycles.value
        ready, arrived = factor + Semaphore.READY, factor + Semaphore.ARRIVED
        yield from (Await(factor + Semaphore.FREE), Delay(call))
        if own != sender:
            yield Transfer(sender, _SEMAPHORE_BYTES, signal=ready, amount=1, posted=True)
            yield Await(arrived, size)
        else:
            if factor == _B or not self._in_sram:
                yield from (Transfer(Dram.INTERLEAVED, size, is_read=True), Barrier())
            if others := tuple(each for each in line if each != own):
                yield Await(ready, len(others))
                yield from (Multicast(others, size, linked=True, signal=arrived), Barrier())
        yield from (Delay(call), Signal(factor + Semaphore.FULL))

    def _compute(self, is_last: bool) -> Iterator[Command]:
        """The sums are packed after every step. The last hands them on row by row."""
        depth, rows, columns = self._block
        formats, results = [self._format] * 3, rows * columns
        cost = product_cost(self._given, self._phases(), formats, depth * results, results)
        yield from (Await(factor + Semaphore.FULL) for factor in (_A, _B))
        yield Delay(cost.issue)
        if is_last:
            for _ in range(rows):
                yield from (Delay(round(cost.arithmetic / rows)), Signal(Semaphore.SUMMED))
        else:
            yield Delay(cost.arithmetic)
        yield from (Signal(factor + Semaphore.FREE) for factor in (_A, _B))

    def _store(self) -> list[Command]:
        row = Transfer(Dram.INTERLEAVED, self._block.columns * self._tile)
        storing: list[Command] = [Await(Semaphore.SUMMED), row]
        return [*storing * self._block.rows, Barrier()]

    def _phases(self) -> int:
        fidelity, format = self._row.fidelity or self._given.fidelity.value, self._format
        return FIDELITIES.index(fidelity) or phases_for(format.precision, format.precision)

    def _worker(self, column: int, row: int) -> Tile:
        return Tile(self._chip.worker(column, row))


def _panel_tiles(block: Block) -> int:
    return _BUFFERS * block.depth * (block.rows + block.columns)


def _shallower(block: Block, room: int) -> Block | None:
    """Its depth is halved until the panels fit in so many tiles."""
    while _panel_tiles(block) > room:
        if block.depth == 1:
            return None
        block = block._replace(depth=math.ceil(block.depth / 2))
    return block


def _smaller(block: Block, room: int) -> Block:
    """Its longest side is halved until the panels and the sums fit in so many tiles."""
    while _panel_tiles(block) + block.rows * block.columns > room and max(block) > 1:
        longest = Block._fields[block.index(max(block))]
        block = block._replace(**{longest: math.ceil(max(block) / 2)})
    return block
