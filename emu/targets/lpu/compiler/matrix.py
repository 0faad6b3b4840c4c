"""Products of f16 on the MXM.

Each side takes a block of the sums into an accumulator. For every 160 terms, it installs that part
of the right factor as weights, and the rows of the left factor stream past them. Meanwhile the next
weights fill their buffer, and the other accumulator is emptied and filled.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest

from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Step, View, move
from emu.targets.lpu.chip import ACCUMULATORS, EAST, PLANES, WEST, Chip
from emu.targets.lpu.compiler.bundles import Bundle
from emu.targets.lpu.compiler.scheduler import Scheduler
from emu.targets.lpu.compiler.tiling import boxes, part_of
from emu.targets.lpu.instructions import Flow, Instruction, Kind, MatrixOp, Rearrangement, Unit
from emu.targets.lpu.memory import Window
from emu.targets.rounds.program import views_among
from precision.kernel.graph import HERE, Triple

_MANY_USES = 4
_HOLDS = 8  # If a read's quads are busy, it is tried so many times, each earlier than the last.


def is_product(step: Step) -> bool:
    return step.operation is not None and step.operation.is_product


def with_packed_factors(chip: Chip, steps: Iterable[AnyStep]) -> Iterator[AnyStep]:
    """Pack a factor first if it is indexed, or if its lines straddle vectors and are read often."""
    for step in steps:
        if isinstance(step, Loop):
            yield replace(step, body=tuple(with_packed_factors(chip, step.body)))
        elif isinstance(step, Step) and is_product(step) and not step.is_empty:
            sums, left, right = _matrices(step)
            _, height, width = sums.shape
            if _is_worth_packing(left, chip.terms, width // chip.lanes):
                yield move(packed := _padded_scratch("left factor", left, chip.terms), left)
                left = packed
            if _is_worth_packing(right, chip.lanes, height // chip.lanes):
                yield move(packed := _padded_scratch("right factor", right, chip.lanes), right)
                right = packed
            factors = (
                left.swapped(2).repeated(2, sums.shape[2]),
                right.swapped(1).repeated(1, sums.shape[1]),
            )
            yield replace(step, operands=(*factors, step.operands[2]))
        else:
            yield step


def _is_worth_packing(factor: View, unit: int, uses: int) -> bool:
    straddles = bool(factor.strides[1] % unit or factor.offset % unit)
    return factor.index is not None or (straddles and uses >= _MANY_USES)


def _padded_scratch(name: str, like: View, unit: int) -> View:
    _, height, width = like.shape
    buffer = Buffer(name, like.buffer.format, (1, height, unit * math.ceil(width / unit)))
    return buffer.view(HERE, like.shape)


def _matrices(step: Step) -> tuple[View, View, View]:
    """The sums and the two factors, each along (y, x). In the step, z counts the terms."""
    left, right, sums = views_among(step.operands)
    return sums.layers(0, 0, 1), left.layers(2, 0, 1).swapped(2), right.layers(1, 0, 1).swapped(1)


class MatrixScheduler:
    """Schedules the products of one block on the MXMs of both sides."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._sides = [_Side(scheduler, side) for side in (WEST, EAST)]

    def schedule(self, step: Step) -> None:
        chip, (sums, left, right) = self._scheduler.chip, _matrices(step)
        parameters, (_, height, width) = chip.parameters, sums.shape
        columns = chip.lanes - parameters.checksum.value  # A checksum takes one lane.
        tallest = min(parameters.accumulator_vectors.value, parameters.sxm_vectors.value)
        bands = math.ceil(height / tallest)
        if bands * math.ceil(width / columns) % 2 and height > bands * chip.lanes:
            bands += 1  # So that both sides get as much.
        blocks = list(boxes(sums.shape, (1, math.ceil(height / bands), columns)))
        half = math.ceil(len(blocks) / 2)
        work = (
            side.multiply(sums, left, right, share)
            for side, share in zip(self._sides, (blocks[:half], blocks[half:]), strict=True)
        )
        for _ in zip_longest(*work):
            pass
        self._scheduler.end_step()


class _Side:
    """One side's MXM, and when its weight buffer, planes and accumulators become free."""

    def __init__(self, scheduler: Scheduler, side: int) -> None:
        self._scheduler, self._chip = scheduler, scheduler.chip
        self._position = side * scheduler.chip.mxm
        self._installed = self._multiplied = 0
        self._emptied = {Unit(Kind.ACCUMULATOR, side, n): 0 for n in range(ACCUMULATORS)}
        self._planes = tuple(Unit(Kind.PLANE, side, n) for n in range(PLANES))
        self._buffers = tuple(Unit(Kind.WEIGHTS, side, n) for n in range(PLANES))
        self._holds = [n * scheduler.chip.terms // 2 for n in range(_HOLDS)]

    def multiply(
        self, sums: View, left: View, right: View, blocks: list[tuple[Triple, Triple]]
    ) -> Iterator[None]:
        """Schedule blocks of a product. Yields after each set of weights, for the other side."""
        chip, depth = self._chip, left.shape[2]
        for (_, top, first), (_, height, width) in blocks:
            block = part_of(sums, (0, top, first), (1, height, width))
            accumulator, free = min(self._emptied.items(), key=lambda item: item[1])
            ready = self._load(MatrixOp.LOAD_SUMS, block, (accumulator,), free)
            for term in range(0, depth, chip.terms):
                terms = min(chip.terms, depth - term)
                weights = part_of(right, (0, term, first), (1, terms, width))
                loaded = self._load(MatrixOp.LOAD_WEIGHTS, weights, self._buffers, self._installed)
                rows = part_of(left, (0, top, term), (1, height, terms))
                self._stream(rows, width, accumulator, loaded, ready)
                yield
            self._store_sums(block, accumulator)

    def _load(self, op: MatrixOp, view: View, units: tuple[Unit, ...], earliest: int) -> int:
        """Schedule a load of weights or sums, and return the cycle at which it is complete."""
        lines = view.shape[1]

        def build(hold: int) -> Bundle:
            bundle = self._scheduler.bundle()
            inputs = self._fetch(bundle, view, hold)
            _add(bundle, op.issue(self._chip, 0, lines, units, inputs))
            return bundle

        return self._scheduler.place(map(build, self._holds), earliest) + lines

    def _stream(self, rows: View, width: int, accumulator: Unit, loaded: int, ready: int) -> None:
        parameters, (_, height, terms) = self._chip.parameters, rows.shape
        install = parameters.install_cycles.value
        flops = 2 * height * terms * (width + parameters.checksum.value)

        def build(hold: int) -> Bundle:
            bundle, chip = self._scheduler.bundle(), self._chip
            units = self._planes + self._buffers
            _add(bundle, MatrixOp.INSTALL_WEIGHTS.issue(chip, -install, install, units))
            units, inputs = (*self._planes, accumulator), self._fetch(bundle, rows, hold)
            _add(bundle, MatrixOp.MULTIPLY.issue(chip, 0, height, units, inputs, flops=flops))
            return bundle

        earliest = max(ready, max(loaded, self._multiplied) + install)
        self._installed = self._scheduler.place(map(build, self._holds), earliest)
        self._multiplied = self._installed + height

    def _store_sums(self, block: View, accumulator: Unit) -> None:
        bundle, height = self._scheduler.bundle(), block.shape[1]
        shuffle = Rearrangement(self._by_lines(block), Window(block))
        units, outputs = (accumulator,), (bundle.store(shuffle, height, self._position, 0),)
        _add(bundle, MatrixOp.TAKE_SUMS.issue(self._chip, 0, height, units, outputs=outputs))
        earliest = self._multiplied + self._chip.parameters.mxm_cycles.value
        self._emptied[accumulator] = self._scheduler.place([bundle], earliest) + height

    def _by_lines(self, view: View) -> Window:
        """A layout of a view in which each line is one vector, from the first lane on."""
        return Window(View(view.buffer, 0, view.shape, (0, self._chip.lanes, 1)))

    def _fetch(self, bundle: Bundle, view: View, hold: int) -> tuple[Flow]:
        shuffle = Rearrangement(Window(view), self._by_lines(view))
        return (bundle.fetch(shuffle, view.shape[1], self._position, 0, hold),)


def _add(bundle: Bundle, op: Instruction) -> None:
    """Add an instruction to a bundle, and request the very units that it names."""
    units = (bundle.unit(kind, side, op.cycle, op.cycles, n) for kind, side, n in op.units)
    bundle.instructions.append(op._replace(units=tuple(units)))
