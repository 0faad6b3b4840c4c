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
from emu.targets.lpu.compiler.drafts import Draft
from emu.targets.lpu.compiler.pieces import boxes, part_of
from emu.targets.lpu.compiler.scheduler import Scheduler
from emu.targets.lpu.instructions import (
    Flow,
    Kind,
    Matrix,
    Rearrangement,
    Unit,
    on_matrix_unit,
)
from emu.targets.lpu.memory import Window
from precision.kernel.graph import HERE, Triple

_MANY_USES = 4
_HOLDS = 8  # If its quads are taken, a read is tried so many times, each earlier than the last.


def is_product(step: Step) -> bool:
    return step.operation is not None and step.operation.is_product


def with_packed_factors(chip: Chip, steps: Iterable[AnyStep]) -> Iterator[AnyStep]:
    """A factor is first copied if an index moves it, or if its lines straddle vectors and are
    read many times.
    """
    for step in steps:
        if isinstance(step, Loop):
            yield replace(step, body=tuple(with_packed_factors(chip, step.body)))
        elif isinstance(step, Step) and is_product(step) and not step.is_empty:
            sums, left, right = _matrices(step)
            _, height, width = sums.shape
            if _is_worth_packing(left, chip.terms, width // chip.lanes):
                yield move(packed := _room("left factor", left, chip.terms), left)
                left = packed
            if _is_worth_packing(right, chip.lanes, height // chip.lanes):
                yield move(packed := _room("right factor", right, chip.lanes), right)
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


def _room(name: str, like: View, unit: int) -> View:
    _, height, width = like.shape
    buffer = Buffer(name, like.buffer.format, (1, height, unit * math.ceil(width / unit)))
    return buffer.view(HERE, like.shape)


def _matrices(step: Step) -> tuple[View, View, View]:
    """The sums and the two factors, each along (y, x). In the step, z counts the terms."""
    left, right, sums = (each for each in step.operands if isinstance(each, View))
    return sums.layers(0, 0, 1), left.layers(2, 0, 1).swapped(2), right.layers(1, 0, 1).swapped(1)


class MatrixUnits:
    """The two sides, for one block."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._sides = [_Side(scheduler, side) for side in (WEST, EAST)]

    def schedule(self, step: Step) -> None:
        chip, (sums, left, right) = self._scheduler.chip, _matrices(step)
        given, (_, height, width) = chip.parameters, sums.shape
        columns = chip.lanes - given.checksum.value
        bands = math.ceil(height / min(given.accumulator_vectors.value, given.sxm_vectors.value))
        if bands * math.ceil(width / columns) % 2 and height > bands * chip.lanes:
            bands += 1  # So that both sides get as much.
        blocks = list(boxes(sums.shape, (1, math.ceil(height / bands), columns)))
        half = math.ceil(len(blocks) / 2)
        work = (
            side.multiply(sums, left, right, own)
            for side, own in zip(self._sides, (blocks[:half], blocks[half:]), strict=True)
        )
        for _ in zip_longest(*work):
            pass
        self._scheduler.end_step()


class _Side:
    """It knows when its buffer of weights, its planes and its accumulators are done with."""

    def __init__(self, scheduler: Scheduler, side: int) -> None:
        self._scheduler, self._chip, self._side = scheduler, scheduler.chip, side
        self._position = side * scheduler.chip.mxm
        self._installed = self._multiplied = 0
        self._emptied = {Unit(Kind.ACCUMULATOR, side, n): 0 for n in range(ACCUMULATORS)}
        self._planes = [Unit(Kind.PLANE, side, n) for n in range(PLANES)]
        self._buffers = [Unit(Kind.WEIGHTS, side, n) for n in range(PLANES)]
        self._holds = [n * scheduler.chip.terms // 2 for n in range(_HOLDS)]

    def multiply(
        self, sums: View, left: View, right: View, blocks: list[tuple[Triple, Triple]]
    ) -> Iterator[None]:
        """It pauses after each set of weights, for the other side to have a turn."""
        chip, depth = self._chip, left.shape[2]
        for (_, top, first), (_, height, width) in blocks:
            block = part_of(sums, (0, top, first), (1, height, width))
            accumulator = min(self._emptied, key=self._emptied.__getitem__)
            ready = self._load(Matrix.LOAD_SUMS, block, [accumulator], self._emptied[accumulator])
            for term in range(0, depth, chip.terms):
                terms = min(chip.terms, depth - term)
                weights = part_of(right, (0, term, first), (1, terms, width))
                loaded = self._load(Matrix.LOAD_WEIGHTS, weights, self._buffers, self._installed)
                rows = part_of(left, (0, top, term), (1, height, terms))
                self._stream(rows, width, accumulator, loaded, ready)
                yield
            self._give_sums(block, accumulator)

    def _load(self, what: Matrix, view: View, units: list[Unit], earliest: int) -> int:
        """Returns when all of it has come."""
        lines = view.shape[1]

        def drafted(hold: int) -> Draft:
            draft = self._scheduler.draft()
            self._add(draft, what, 0, lines, units, takes=self._fetch(draft, view, hold))
            return draft

        return self._scheduler.place(map(drafted, self._holds), earliest) + lines

    def _stream(self, rows: View, width: int, accumulator: Unit, loaded: int, ready: int) -> None:
        given, (_, height, terms) = self._chip.parameters, rows.shape
        install = given.install_cycles.value
        flops = 2 * height * terms * (width + given.checksum.value)

        def drafted(hold: int) -> Draft:
            draft, units = self._scheduler.draft(), [*self._planes, accumulator]
            self._add(
                draft, Matrix.INSTALL_WEIGHTS, -install, install, self._planes + self._buffers
            )
            self._add(
                draft,
                Matrix.MULTIPLY,
                0,
                height,
                units,
                self._fetch(draft, rows, hold),
                flops=flops,
            )
            return draft

        earliest = max(ready, max(loaded, self._multiplied) + install)
        self._installed = self._scheduler.place(map(drafted, self._holds), earliest)
        self._multiplied = self._installed + height

    def _give_sums(self, block: View, accumulator: Unit) -> None:
        draft, height = self._scheduler.draft(), block.shape[1]
        how = Rearrangement(self._by_lines(block), Window(block))
        flow = draft.store(how, height, self._position, 0)
        self._add(draft, Matrix.GIVE_SUMS, 0, height, [accumulator], gives=(flow,))
        earliest = self._multiplied + self._chip.parameters.mxm_cycles.value
        self._emptied[accumulator] = self._scheduler.place([draft], earliest) + height

    def _by_lines(self, view: View) -> Window:
        """A vector for each line, from the first lane on."""
        return Window(View(view.buffer, 0, view.shape, (0, self._chip.lanes, 1)))

    def _fetch(self, draft: Draft, view: View, hold: int) -> tuple[Flow]:
        how = Rearrangement(Window(view), self._by_lines(view))
        return (draft.fetch(how, view.shape[1], self._position, 0, hold),)

    def _add(
        self,
        draft: Draft,
        what: Matrix,
        cycle: int,
        cycles: int,
        units: list[Unit],
        takes: tuple[Flow, ...] = (),
        gives: tuple[Flow, ...] = (),
        flops: int = 0,
    ) -> None:
        claimed = tuple(draft.unit(x.kind, x.side, cycle, cycles, x.number) for x in units)
        draft.instructions.append(
            on_matrix_unit(self._chip, what, cycle, cycles, claimed, takes, gives, flops)
        )
