"""SUMMA on one chip, where any worker can read any array.

The first core of each row fetches the left factor's panels from where they lie, and multicasts
each while the one before is used. The first core of each column does so for the right factor. The
terms are added in SUMMA's order, so the bits are the same.
"""

import math
from collections.abc import Sequence
from itertools import groupby

from emu.ir.split import Split
from emu.machines.schema import TensixParameters
from emu.plan.channels import Channel
from emu.plan.loops import Loop
from emu.plan.placement import CoreRole, Placement
from emu.plan.products import SHARED_AXES
from emu.plan.scalars import assign, bool_var, int_op, int_var, step_mod
from emu.plan.steps import AnyStep, Buffer, Immediate, Step, View, move
from emu.plan.summa import SummaRoutine
from emu.targets.rounds.program import CoreProgram, Message, Round
from emu.targets.tensix.costs import work_cost
from emu.targets.tensix.fetches import Fetch, FetchingRound, PanelMulticast
from emu.targets.tensix.product_blocking import Blocking, BlockingSearch
from emu.targets.tensix.spills import Homes
from precision.kernel.graph import HERE, Op

Owners = tuple[tuple[int, int], ...]
Panel = tuple[int, tuple[Owners, ...]]  # Its terms, and who has them of each factor.

_USED, _FILLED, _FIRST = map(int_var, ("slot in use", "slot to fill", "first term"))
_STARTS = int_var("block's row"), int_var("block's column")


class PanelProduct:
    """The core programs of one product. `room` is the SRAM that their buffers may take."""

    def __init__(
        self,
        params: TensixParameters,
        routine: SummaRoutine,
        placement: Placement,
        homes: Homes,
        room: int,
    ) -> None:
        self._routine, self._placement = routine, placement
        self._buffers = routine.buffers(placement)
        self._in_dram = tuple(map(homes.is_in_dram, self._buffers))
        self._splits = [Split(routine.depth, placement.cores[axis]) for axis in SHARED_AXES]

        def work(blocking: Blocking) -> int:
            return work_cost(params, self._update(blocking, blocking.terms)).cycles

        search = BlockingSearch(params, routine, placement, self._in_dram, work)
        self._blocking = search.fastest(room)
        firsts = range(0, routine.depth, self._blocking.terms)
        self._first_panel, *later = map(self._panel_from, firsts)
        self._runs = [(panel, len(list(equal))) for panel, equal in groupby(later)]

    def program(self, core: CoreRole) -> CoreProgram:
        tile, largest = core.tile[1:], self._placement.largest_tile(self._routine.grid)[1:]
        block = Blocking(*map(min, self._blocking, (*tile, self._blocking.terms)))
        counts = [math.ceil(largest[side] / self._blocking[side]) for side in range(2)]
        walk = _BlockWalk(tile, block, counts)
        sums, update = self._sums(block), self._update(block, block.terms)
        clearing = _without_empty([move(sums, Immediate(sums.buffer.format))])
        last_terms = (self._runs[-1][0] if self._runs else self._first_panel)[0]
        sections = [
            [Round([*walk.start(), assign(int_var("done"), 0)])],
            [Round([*walk.locate(), assign(_FIRST, 0), assign(_FILLED, 0)])],
            self._delivery(core, block, self._first_panel, clearing),
            *(self._delivery(core, block, panel, update) for panel, _ in self._runs),
            [Round(self._update(block, last_terms)), Round([*self._store(sums), *walk.advance()])],
        ]
        loops = (Loop(count, (3 + number,)) for number, (_, count) in enumerate(self._runs))
        return CoreProgram(
            sections, (0, Loop(math.prod(counts), (1, 2, *loops, len(sections) - 1)))
        )

    def _panel_from(self, first: int) -> Panel:
        terms = min(self._blocking.terms, self._routine.depth - first)
        factors = zip(self._splits, self._in_dram, strict=False)
        return terms, tuple(() if far else _owners(split, first, terms) for split, far in factors)

    def _delivery(
        self, core: CoreRole, block: Blocking, panel: Panel, meanwhile: Sequence[AnyStep]
    ) -> list[Round]:
        """The rounds that bring the next panel of each factor, and then swap the slots."""
        (terms, owners), fetches, sends, receives = panel, [], [], []
        for side, axis in enumerate(SHARED_AXES):
            if not block[side]:
                continue
            role, slot = core.roles[axis], self._slot(block, side, terms, _FILLED)
            message = Message(Channel(axis, PanelMulticast(0)), slot)
            if role.first:
                source = self._factor(block, side)
                fetches.append(Fetch(slot, source, axis, self._splits[side], _FIRST, owners[side]))
                if not role.alone:
                    sends.append(message)
            else:
                receives.append(message)
        swap = [
            assign(_USED, _FILLED),
            int_op(Op.SUBTRACT, _FILLED, 1, _USED),
            int_op(Op.ADD, _FIRST, _FIRST, terms),
        ]
        return [FetchingRound((), sends, receives, meanwhile, fetches), Round(swap)]

    def _factor(self, block: Blocking, side: int) -> View:
        """What the current block needs of a core's tile of a factor, with a row for each term."""
        shape = (1, self._splits[side].largest, block[side])
        if side == 0:
            view = self._buffers[0].view(HERE, (1, shape[2], shape[1])).transposed()
        else:
            view = self._buffers[1].view(HERE, shape)
        return view.indexed(_STARTS[side], view.strides[2])

    def _slot(self, block: Blocking, side: int, terms: int, number: View) -> View:
        format, shape = self._buffers[side].format, (2, block.terms, block[side])
        slots = Buffer(f"slots {side}", format, shape, is_near=True)
        return slots.view(HERE, (1, terms, block[side])).indexed(number, slots.size // 2)

    def _sums(self, block: Blocking) -> View:
        result, shape = self._buffers[2], (1, block.rows, block.columns)
        if self._in_dram[2]:
            return Buffer("sums", result.format, shape, is_near=True).whole()
        return result.view(HERE, shape)

    def _update(self, block: Blocking, terms: int) -> list[AnyStep]:
        left, right = (self._slot(block, side, terms, _USED) for side in range(2))
        return _without_empty(self._routine.multiply([self._sums(block)], left.transposed(), right))

    def _store(self, sums: View) -> list[AnyStep]:
        if not (self._in_dram[2] and sums.size):
            return []
        result, corner = self._buffers[2], int_var("corner")
        return [
            int_op(Op.MULTIPLY, corner, _STARTS[0], result.shape[2]),
            int_op(Op.ADD, corner, corner, _STARTS[1]),
            move(result.view(HERE, sums.shape).indexed(corner, 1), sums),
        ]


class _BlockWalk:
    """Takes a tile's blocks row by row. The last of a line overlaps its neighbour, to be whole."""

    def __init__(self, tile: Sequence[int], block: Blocking, counts: Sequence[int]) -> None:
        self._tile, self._block, self._counts = tile, block, counts
        self._numbers = int_var("block down"), int_var("block across")
        self._is_alone = math.prod(counts) == 1

    def start(self) -> list[AnyStep]:
        return [assign(zeroed, 0) for zeroed in (_STARTS if self._is_alone else self._numbers)]

    def locate(self) -> list[AnyStep]:
        steps: list[AnyStep] = []
        for side, start in enumerate(() if self._is_alone else _STARTS):
            steps.append(int_op(Op.MULTIPLY, start, self._numbers[side], self._block[side]))
            steps.append(int_op(Op.MIN, start, start, self._tile[side] - self._block[side]))
        return steps

    def advance(self) -> list[AnyStep]:
        if self._is_alone:
            return []
        (down, across), below, is_new = self._numbers, int_var("below"), bool_var("is a new row")
        return [
            *step_mod(across, 1, self._counts[1]),
            int_op(Op.ADD, below, down, 1),
            int_op(Op.EQUAL, is_new, across, 0),
            int_op(Op.WHERE, down, is_new, below, down),
        ]


def _owners(split: Split, first: int, terms: int) -> Owners:
    """The tiles that hold so many terms from the `first`, and how many each has."""
    tiles = range(split.owner(first), split.owner(first + terms - 1) + 1)
    return tuple(
        (tile, min(split.start(tile + 1), first + terms) - max(split.start(tile), first))
        for tile in tiles
    )


def _without_empty(steps: Sequence[AnyStep]) -> list[AnyStep]:
    return [step for step in steps if not (isinstance(step, Step) and step.is_empty)]
