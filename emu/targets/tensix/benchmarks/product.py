"""The vendor's product of matrices with multicasts in two dimensions.

Each core sums a block of C. In each step one core of a row multicasts a panel of A along it, and
the top core of a column reads a panel of B from DRAM and multicasts it down.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from functools import partial
from itertools import product
from typing import Literal, NamedTuple

from emu.machines.schema import FIDELITIES, Fidelity
from emu.targets.tensix.benchmarks.harness import (
    Cores,
    Options,
    Shape,
    counts,
    extrapolated,
    paged_by_tiles,
    read_options,
    tensix_machine,
    tile_format,
)
from emu.targets.tensix.chip import Tile
from emu.targets.tensix.costs import TILE_SIDE, product_cost, tile_bytes
from emu.targets.tensix.noc.commands import (
    Await,
    Barrier,
    Command,
    Delay,
    Dram,
    Kernels,
    Multicast,
    Signal,
    Transfer,
)
from emu.targets.tensix.noc.timing import Segment, time_kernels
from precision.fidelity import phases_for
from waferio.errors import WaferbenchError

_BUFFERS = 2  # A core holds so many panels of each factor.
_MOST_STEPS, _MOST_BLOCKS = 32, 2  # More are extrapolated.


class Product(Options):
    """A product's options. Unless `placement` is stated, A and C are in SRAM where they fit."""

    cores: Cores
    shape: Shape
    format: str = "bf16"
    fidelity: Fidelity | None = None
    placement: Literal["a-c-sram", "c-sram", "dram", "unstated"] = "unstated"
    host_dispatch: bool = False


class Block(NamedTuple):
    """The extents of a block of the product, in tiles."""

    depth: int
    rows: int
    columns: int


class Semaphore(IntEnum):
    """A core's semaphores. B has the first four, and A four more after them."""

    FREE = 0  # Buffers.
    READY = 1  # Receivers that have a free buffer.
    ARRIVED = 2  # Bytes.
    FULL = 3  # Buffers.
    SUMMED = 8  # Rows of C's block.


_B, _A = 0, 4


class ProductBenchmark:
    """Parameters that are not those of `Product` override the machine's."""

    def __init__(self, machine: str, parameters: Mapping[str, str]) -> None:
        self._options, overrides = read_options(Product, parameters)
        found, options = tensix_machine(machine, overrides), self._options
        self._format = tile_format(found, options.format)
        self._chip, self._tile = paged_by_tiles(found, self._format), tile_bytes(self._format)
        self._params, self.clock_hz = found.parameters, found.parameters.clock_hz.value
        columns, rows = counts(options.cores)
        self._chip.worker(columns - 1, rows - 1)
        m, k, n = (math.ceil(extent / TILE_SIDE) for extent in counts(options.shape))
        self._share = share = Block(k, math.ceil(m / rows), math.ceil(n / columns))
        self._columns, self._rows = math.ceil(n / share.columns), math.ceil(m / share.rows)
        self._keeps_c, self._block = self._placed()
        self._keeps_a = self._keeps_c and options.placement != "c-sram"
        in_dram = self._tile * (k * n + m * k * (not self._keeps_a) + m * n * (not self._keeps_c))
        if in_dram > (dram := len(self._chip.banks) * self._params.bank_bytes.value):
            raise WaferbenchError(
                f"shape={options.shape} needs {in_dram:,} bytes of DRAM; {found.name} has "
                f"{dram:,}. Give a smaller shape or format."
            )

    def cycles(self) -> float:
        steps, down, across = (
            math.ceil(whole / part) for whole, part in zip(self._share, self._block, strict=True)
        )

        def time_blocks(blocks: int) -> float:
            return extrapolated(partial(self._timed, blocks), steps, _MOST_STEPS)

        device = extrapolated(time_blocks, down * across, _MOST_BLOCKS)
        dispatch_seconds = self._params.dispatch_seconds.value if self._options.host_dispatch else 0
        return dispatch_seconds * self.clock_hz + self._params.launch_cycles.value + device

    def _placed(self) -> tuple[bool, Block]:
        """Whether C is in SRAM, and the block. A panel of A is at most a core's share."""
        params, share, placement = self._params, self._share, self._options.placement
        room = (params.sram_bytes.value - params.runtime_bytes.value) // self._tile
        largest = share._replace(depth=math.ceil(share.depth / self._columns))
        held = largest.rows * (largest.columns + (0 if placement == "c-sram" else largest.depth))
        if placement != "dram" and (block := _shallower(largest, room - held)):
            return True, block
        if placement in ("a-c-sram", "c-sram"):
            raise WaferbenchError(
                f"{placement} takes {held * self._tile:,} of each core's {room * self._tile:,} "
                "bytes, which leaves no room for panels. Give placement=dram."
            )
        return False, _smaller(largest, room)

    def _timed(self, blocks: int, steps: int) -> float:
        coords = list(product(range(self._columns), range(self._rows)))

        def segment(kernels: Callable[..., Kernels], *arguments: int) -> Segment:
            return [kernels(column, row, *arguments) for column, row in coords]

        owners = self._columns if self._keeps_a else 1
        segments = [segment(self._step, owner) for owner in range(owners)]
        segments += [segment(self._step, owners - 1, True), segment(self._start)]
        block = [*(step * owners // steps for step in range(steps - 1)), owners]
        cores = [self._worker(*coord) for coord in coords]
        sequence = [owners + 1, *block * blocks]
        return float(time_kernels(self._chip, cores, segments, sequence).max())

    def _start(self, column: int, row: int) -> Kernels:
        return [[Signal(factor + Semaphore.FREE, _BUFFERS) for factor in (_A, _B)]]

    def _step(self, column: int, row: int, owner: int, is_last: bool = False) -> Kernels:
        """B moves on NoC 0, which reads DRAM best, and A and C on NoC 1, which writes it best."""
        block, own = self._block, self._worker(column, row)
        down = [self._worker(column, y) for y in range(self._rows)]
        along = [self._worker(x, row) for x in range(self._columns)]
        b = [*self._panel(_B, own, down[0], down, block.columns)]
        a = [*self._panel(_A, own, along[owner], along, block.rows)]
        if is_last and not self._keeps_c:
            a += self._store()
        return b, a, [*self._compute(is_last)]

    def _panel(
        self, factor: int, own: Tile, sender: Tile, line: list[Tile], width: int
    ) -> Iterator[Command]:
        size, call = self._block.depth * width * self._tile, self._params.buffer_call_cycles.value
        ready, arrived = factor + Semaphore.READY, factor + Semaphore.ARRIVED
        yield from (Await(factor + Semaphore.FREE), Delay(call))
        if own != sender:
            yield Transfer.increment(sender, ready)
            yield Await(arrived, size)
        else:
            if factor == _B or not self._keeps_a:
                yield from (Transfer(Dram.INTERLEAVED, size, is_read=True), Barrier())
            if others := tuple(peer for peer in line if peer != own):
                yield Await(ready, len(others))
                yield from (Multicast(others, size, linked=True, signal=arrived), Barrier())
        yield from (Delay(call), Signal(factor + Semaphore.FULL))

    def _compute(self, is_last: bool) -> Iterator[Command]:
        """One step's compute kernel. It packs the sums; the last step hands them on row by row."""
        depth, rows, columns = self._block
        formats, results = [self._format] * 3, rows * columns
        cost = product_cost(self._params, self._phases(), formats, depth * results, results)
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
        fidelity, format = self._options.fidelity or self._params.fidelity.value, self._format
        return FIDELITIES.index(fidelity) or phases_for(format.precision, format.precision)

    def _worker(self, column: int, row: int) -> Tile:
        return Tile(self._chip.worker(column, row))


def attention_product(machine: str, parameters: Mapping[str, str]) -> ProductBenchmark:
    """n x depth times depth x n. The factors come from DRAM, and the result stays in SRAM."""
    rest = dict(parameters)
    if not {"n", "depth"} <= rest.keys():
        raise WaferbenchError("attention-product needs an n= and a depth=. Add them.")
    size, depth = rest.pop("n"), rest.pop("depth")
    return ProductBenchmark(
        machine, rest | {"shape": f"{size}x{depth}x{size}", "placement": "c-sram"}
    )


def _panel_tiles(block: Block) -> int:
    return _BUFFERS * block.depth * (block.rows + block.columns)


def _shallower(block: Block, room: int) -> Block | None:
    """Halve a block's depth until its panels fit in `room` tiles."""
    while _panel_tiles(block) > room:
        if block.depth == 1:
            return None
        block = block._replace(depth=math.ceil(block.depth / 2))
    return block


def _smaller(block: Block, room: int) -> Block:
    """Halve a block's longest side until its panels and sums fit in `room` tiles."""
    while _panel_tiles(block) + block.rows * block.columns > room and max(block) > 1:
        longest = Block._fields[block.index(max(block))]
        block = block._replace(**{longest: math.ceil(max(block) / 2)})
    return block
