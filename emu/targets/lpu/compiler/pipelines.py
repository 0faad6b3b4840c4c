"""Chains as pipelines: long boxes stream from memory through the SXM and the ALUs, and back.

One read serves all the shifts of an array. The SXM passes a vector on as soon as its lanes have
come, and holds back the operands whose quads are needed for another access.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from emu.plan.masks import Box
from emu.plan.steps import UNIT, Buffer, View, target_of
from emu.targets.lpu.chip import EAST, QUAD, SIDES, side_of
from emu.targets.lpu.compiler.bundles import Bundle, Pace, QuadUse, StreamPool, is_aligned
from emu.targets.lpu.compiler.chains import Chain, Stage
from emu.targets.lpu.compiler.dependences import alias_class
from emu.targets.lpu.compiler.scheduler import Scheduler, UnschedulableError
from emu.targets.lpu.compiler.tiling import halves, part_of
from emu.targets.lpu.compiler.vector import calculation, chained_alus
from emu.targets.lpu.instructions import (
    Calculation,
    Flow,
    Rearrangement,
    RowAccess,
    Unit,
)
from emu.targets.lpu.memory import Window, most_rows, row_lags
from precision.kernel.graph import HERE, Triple

_LEAST_ROWS = 16  # A shorter box is not cut to run its halves side by side.


class Operand(NamedTuple):
    """A view, and the cycle at which an ALU takes its first vector."""

    view: View
    cycle: int


class _Piece(NamedTuple):
    """The vectors of an access, from the `first` on, that lie on one side of the chip."""

    side: int
    first: int
    count: int  # type: ignore[assignment]
    uses: list[QuadUse]


def schedule_chain(scheduler: Scheduler, chain: Chain, may_alias: bool, fineness: int) -> None:
    """Cut a chain into as many boxes as could run side by side, times `fineness`."""
    chip, target = scheduler.chip, target_of(chain)
    alus = sum(chained_alus(chip, stage.step.operation) for stage in chain.last.walk())
    groups = 2 * chip.parameters.streams.value // QUAD
    copies = min(chip.parameters.vxm_alus.value // alus, groups // (1 + len(chain.operands)))

    too_large = set[Triple]()  # Shapes that overfill the SXM, and are not tried again.

    def schedule(box: Box, parts: int) -> None:
        is_short = most_rows(box[1], target.strides, chip.lanes) <= _LEAST_ROWS
        if (parts < 2 or is_short) and box[1] not in too_large:
            build = partial(Pipeline, scheduler, chain, box, may_alias)
            if (pipeline := build()).fits():
                scheduler.place(_variants(scheduler, pipeline, build))
                return
            if pipeline.most_held > chip.parameters.sxm_vectors.value:
                too_large.add(box[1])
            if box[1] == UNIT:
                raise UnschedulableError("A chain needs more streams than the chip has.")
        for half in halves(*box, target.strides):
            schedule(half, parts // 2)

    schedule((HERE, target.shape), fineness * max(2, copies))  # Each side gets a box.
    scheduler.end_step()


def _variants(
    scheduler: Scheduler, pipeline: "Pipeline", build: Callable[[int], "Pipeline"]
) -> Iterator["Pipeline"]:
    """A pipeline, and if only busy quads delay it, one whose reads go before those quads' work."""
    yield pipeline
    if pipeline.fixed_uses < len(pipeline.quad_uses):
        cycle = scheduler.first_cycle(pipeline, pipeline.quad_uses[: pipeline.fixed_uses])
        if scheduler.overlap(pipeline.quad_uses, cycle) and (other := build(cycle)).fits():
            yield other


class Pipeline(Bundle):
    """One box of a chain, computed in the lanes of its target. The result leaves at cycle 0.

    If it is meant for a given `cycle` of the schedule, the reads that go through the SXM are early
    enough to find their quads free. The first `fixed_uses` of its `quad_uses` cannot move so.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        chain: Chain,
        box: Box,
        may_alias: bool,
        cycle: int | None = None,
    ) -> None:
        super().__init__(scheduler.chip, scheduler.allocs)
        self._scheduler, self._box, self._may_alias, self._cycle = scheduler, box, may_alias, cycle
        self._target = Window(part_of(target_of(chain), *box))
        self._rows = self._target.count(self.chip.lanes)
        self.most_held = 0
        self._flows: dict[Operand, tuple[Flow, ...]] = {}
        results = self._stream(self._target, self._pieces(self._target), 0, 0, writes=True)
        groups = self._groups(list(dict.fromkeys(self._operands(chain.last, 0))))
        shuffled = list(filter(None, map(self._read_if_aligned, groups)))
        self.fixed_uses = len(self.quad_uses)
        # The reads that are added first wait least, so those with the most operands are.
        for group in sorted(shuffled, key=len, reverse=True):
            self._read_through_sxm(group)
        self._compute(chain.last, 0, results)

    def fits(self) -> bool:
        """Whether an idle chip has the streams and the SXM's room for this pipeline."""
        has_room = self.most_held <= self.chip.parameters.sxm_vectors.value
        return has_room and all(self._spare_groups(d, half) >= 0 for d in SIDES for half in SIDES)

    def _spare_groups(self, direction: int, half: int) -> int:
        """The stream groups of one direction and half of the chip that are not yet requested."""
        pools = (pool for pool, _, _ in self.requests if isinstance(pool, StreamPool))
        taken = (
            p.in_east if half == EAST else p.in_west for p in pools if p.direction == direction
        )
        return self.chip.parameters.streams.value // QUAD - sum(taken)

    def _latency(self, stage: Stage) -> int:
        return chained_alus(self.chip, stage.step.operation) * self.chip.vxm_cycles

    def _operands(self, stage: Stage, end: int) -> Iterator[Operand]:
        """The reads of a stage whose result is due at `end`, and those of its feeders."""
        cycle = end - self._latency(stage)
        for feeder in stage.feeders:
            yield from self._operands(feeder, cycle)
        for view in stage.reads():
            yield Operand(part_of(view, *self._box), cycle)

    def _compute(self, stage: Stage, end: int, results: Sequence[Flow]) -> Unit:
        """Add a stage and its feeders, and return the ALU that has its result at `end`."""
        step, cycle = stage.step, end - self._latency(stage)
        inputs, sources = list[Flow](), dict[View | Buffer, tuple[int, ...]]()
        for view in stage.reads():
            flows = self._flows[Operand(part_of(view, *self._box), cycle)]
            sources[view] = tuple(range(len(inputs), len(inputs) + len(flows)))
            inputs += flows
        feeders = tuple(self._compute(feeder, cycle, ()) for feeder in stage.feeders)
        for number, feeder in enumerate(stage.feeders, len(inputs)):
            sources[feeder.buffer] = (number,)
        numbers = tuple(
            (sources.get(operand) or sources[operand.buffer]) if isinstance(operand, View) else ()
            for operand in step.operands
        )
        detail = Calculation(step, self._box[0], self._target, numbers)
        flows_in, flows_out = (_from(cycle, flows) for flows in (inputs, results))
        op = calculation(self, detail, cycle, self._rows, flows_in, flows_out)
        self.instructions.append(op._replace(feeders=feeders))
        return op.units[-1]

    def _groups(self, operands: Sequence[Operand]) -> list[list[Operand]]:
        """The operands in groups that share one read, because they cover much the same rows."""
        groups: list[list[Operand]] = []
        written = alias_class(self._target.view.buffer, self._may_alias)
        for operand in sorted(operands, key=lambda operand: operand.view.offset):
            view = operand.view
            is_written = alias_class(view.buffer, self._may_alias) == written
            for group in groups:
                first = group[0].view
                if first == view or (not is_written and self._overlap_mostly(first, view)):
                    group.append(operand)
                    break
            else:
                groups.append([operand])
        return groups

    def _overlap_mostly(self, first: View, second: View) -> bool:
        if first.buffer != second.buffer:
            return False
        lanes = self.chip.lanes
        rows = Window(_span_of([first, second])).count(lanes)
        return rows <= Window(first).count(lanes) + Window(second).count(lanes) // 2 + 1

    def _read_if_aligned(self, group: list[Operand]) -> list[Operand]:
        """Read a group straight into the VXM if it needs no shift. Return the operands left."""
        remaps = (Rearrangement(Window(view), self._target) for view, _ in group)
        if not all(is_aligned(remap, self.chip.lanes) for remap in remaps):
            return group
        return [operand for operand in group if not self._read_directly(operand)]

    def _read_directly(self, operand: Operand) -> bool:
        window = Window(operand.view)
        pieces = self._pieces(window)
        if self._clash(pieces, 0, operand.cycle):
            return False
        self._flows[operand] = self._stream(window, pieces, 0, operand.cycle)
        return True

    def _read_through_sxm(self, group: Sequence[Operand]) -> None:
        chip, views = self.chip, list(dict.fromkeys(view for view, _ in group))
        within = _span_of(views) if len(views) > 1 else None
        window = Window(within or views[0])
        pieces, rows = self._pieces(window), window.count(chip.lanes)
        side = side_of(sum(piece.side * piece.count for piece in pieces))
        if self._spare_groups(side, side) < 1:
            side = -side
        sxm, passing = side * chip.sxm, chip.parameters.sxm_cycles.value + 1
        lags = [row_lags(view, self._target.view, within, chip.lanes) for view, _ in group]
        leavings = [operand.cycle - chip.sxm for operand in group]
        coming = min(at - most for at, (_, most) in zip(leavings, lags, strict=True)) - passing
        while overlap := self._clash(pieces, sxm, coming):
            coming -= overlap
        inputs = _from(coming, self._stream(window, pieces, sxm, coming))
        for operand, leaving, (least, _) in zip(group, leavings, lags, strict=True):
            self.most_held = max(self.most_held, min(rows, leaving - coming - least))
            outflow = self._flow(inputs[0].width, sxm, 0, leaving, self._rows)
            remap = Rearrangement(Window(operand.view), self._target, within=within)
            self._rearrange(remap, sxm, coming, inputs, outflow)
            self._flows[operand] = (outflow._replace(delay=operand.cycle),)

    def _pieces(self, window: Window) -> list[_Piece]:
        positions, pieces = self.chip.positions, []
        for side, group in groupby(self._uses(window), lambda use: side_of(positions[use.quad])):
            uses = list(group)
            pieces.append(_Piece(side, uses[0].start, sum(use.length for use in uses), uses))
        return pieces

    def _clash(self, pieces: Sequence[_Piece], peer: int, cycle: int) -> int:
        """How much earlier a read must reach `peer`, to clear other accesses to its quads."""
        uses = []
        for piece in pieces:
            direction = side_of(peer) if peer else -piece.side
            time = cycle - direction * peer - self.chip.read_cycles
            uses += self._timed(piece.uses, direction, time)
        if peer and self._cycle is not None:
            return self._overlap(uses) or self._scheduler.overlap(uses, self._cycle)
        return self._overlap(uses)

    def _stream(
        self, window: Window, pieces: Sequence[_Piece], peer: int, cycle: int, writes: bool = False
    ) -> tuple[Flow, ...]:
        """Add an access, as one instruction for each piece. It passes `peer` from `cycle` on."""
        flows, reaches = [], []
        for side, first, count, uses in pieces:
            direction = side if writes else side_of(peer) if peer else -side
            time = cycle - direction * peer - (0 if writes else self.chip.read_cycles)
            timed = self._timed(uses, direction, time)
            part = RowAccess(window, first)
            flows.append(self._access(part, timed, direction, peer, cycle + first, count, writes))
            places = [self.chip.positions[use.quad] for use in uses]
            reaches.append(max(places) - min(places))
        turn = min(op.cycle for op in self.instructions[-len(pieces) :])
        for back, piece in enumerate(pieces, -len(pieces)):
            op, ref = self.instructions[back], self.refs[back]
            pace = Pace(piece.first, piece.count, op.cycle - turn, reaches[back])
            self.instructions[back] = op._replace(lead=pace.lead)
            self.refs[back] = ref._replace(pace=pace)
        return tuple(flows)


def _from(cycle: int, flows: Sequence[Flow]) -> tuple[Flow, ...]:
    """Flows whose delays count from `cycle`."""
    return tuple(flow._replace(delay=flow.delay - cycle) for flow in flows)


def _span_of(views: Sequence[View]) -> View:
    """All the elements from the lowest of some views of one buffer to the highest."""
    low, high = min(view.ends[0] for view in views), max(view.ends[1] for view in views)
    return View(views[0].buffer, low, (1, 1, high - low + 1), (0, 0, 1))
