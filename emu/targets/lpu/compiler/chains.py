"""Finding chains: steps whose results go from ALU to ALU, and never to memory.

A step joins the one step that reads its result, if that reads exactly what it wrote. So a chain is
a tree, and runs where its last step stood.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Step, View, counted_steps, target_of
from emu.targets.lpu.chip import QUAD, Chip
from emu.targets.lpu.compiler.allocator import scratch_offsets
from emu.targets.lpu.compiler.dependences import alias_class
from emu.targets.lpu.compiler.matrix import is_product
from emu.targets.lpu.compiler.tiling import is_wasteful
from emu.targets.lpu.compiler.vector import chained_alus
from emu.targets.rounds.program import CoreProgram, buffers_read, step_views, views_among
from precision.kernel.graph import triple


class Stage(NamedTuple):
    """A step of a chain, and the stages that compute some of its operands."""

    step: Step
    feeders: tuple["Stage", ...]

    @property
    def buffer(self) -> Buffer:
        """Where the result would lie, by which the next stage's operands name it."""
        return target_of(self.step).buffer

    def walk(self) -> Iterator["Stage"]:
        """This stage and all that lead to it, each after its feeders."""
        for feeder in self.feeders:
            yield from feeder.walk()
        yield self

    def reads(self) -> list[View]:
        """The distinct operands that this stage takes from memory."""
        fed = {feeder.buffer for feeder in self.feeders}
        views = dict.fromkeys(views_among(self.step.operands))
        return [view for view in views if view.buffer not in fed]


@dataclass(frozen=True, kw_only=True)
class Chain(Step):
    """Stages as one step: `target` is the last one's, and `operands` are all the memory reads."""

    last: Stage

    @classmethod
    def ending_in(cls, last: Stage) -> "Chain":
        reads = tuple(view for stage in last.walk() for view in stage.reads())
        return cls(last.step.operation, last.step.target, reads, last=last)


def is_streamable(chip: Chip, step: Step) -> bool:
    """Whether a step works point by point, at fixed addresses, on operands in a similar order."""
    target = target_of(step)
    is_indexed = any(view.index for view in step_views(step)) or (step.place and step.place.slide)
    if target.stands_still or is_indexed or is_product(step):
        return False
    return not any(is_wasteful(target, view, chip.lanes) for view in views_among(step.operands))


def with_chains(chip: Chip, program: CoreProgram, may_alias: bool) -> CoreProgram:
    """A program whose streamable steps are chains, and which needs no more scratch than before.

    A chain reads at most as many operands as one side of the chip can bring. Long chains keep
    their operands alive for longer, so shorter ones are tried if memory would grow.
    """
    parameters, room = chip.parameters, scratch_offsets(chip, program)[1]
    most_reads = min(parameters.streams.value // QUAD, parameters.sxm_units.value)
    while True:
        chained = _chained(chip, program, may_alias, most_reads)
        if not most_reads or scratch_offsets(chip, chained)[1] <= room:
            return chained
        most_reads = most_reads * 3 // 4


def _chained(chip: Chip, program: CoreProgram, may_alias: bool, most_reads: int) -> CoreProgram:
    rounds = [round for section in program.sections for round in section]
    steps = [step for round in rounds for step in (*round.opening, *round.meanwhile)]
    uses = _buffer_uses(step for step, _ in counted_steps(steps))
    uses.update(message.view.buffer for round in rounds for message in round.messages)

    def rewritten(steps: Iterable[AnyStep]) -> Iterator[AnyStep]:
        for is_plain, group in groupby(steps, lambda step: isinstance(step, Step)):
            if is_plain:
                run = [step for step in group if isinstance(step, Step)]
                readers = _sole_readers(run, uses) if most_reads else {}
                yield from _Joiner(chip, run, readers, may_alias, most_reads).steps()
                continue
            for step in group:
                if isinstance(step, Loop):
                    body: tuple[Any, ...] = tuple(rewritten(step.body))
                    step = replace(step, body=body)
                yield step

    sections = [
        [
            replace(r, opening=list(rewritten(r.opening)), meanwhile=list(rewritten(r.meanwhile)))
            for r in section
        ]
        for section in program.sections
    ]
    return CoreProgram(sections, program.order)


def same_elements(first: View, second: View) -> bool:
    """Whether two views name the same elements in the same order."""
    return first == second or _canonical(first) == _canonical(second)


def _canonical(view: View) -> View:
    strides = triple(s if n > 1 else 0 for n, s in zip(view.shape, view.strides, strict=True))
    return replace(view, strides=strides)


def _buffer_uses(steps: Iterable[Step]) -> Counter[Buffer]:
    return Counter(used for step in steps for used in (target_of(step).buffer, *buffers_read(step)))


def _covers_buffer(view: View) -> bool:
    return view.size == view.buffer.size and view.is_packed and view.index is None


def _sole_readers(steps: Sequence[Step], uses: Counter[Buffer]) -> dict[int, int]:
    """By the number of each step whose result just one other step reads: that step's number.

    `uses` counts the uses of each buffer in the whole program, which may read a result later.
    """
    readers = defaultdict[int, set[int]](set)
    visible = defaultdict[Buffer, list[int]](list)  # The writes that are not yet overwritten.
    defined, carried = set[Buffer](), set[Buffer]()
    for number, step in enumerate(steps):
        for buffer in buffers_read(step):
            if buffer not in defined:
                carried.add(buffer)  # In a loop, this may read the last iteration's result.
            for writer in visible[buffer]:
                readers[writer].add(number)
        target = target_of(step)
        writers = visible[target.buffer]
        if _covers_buffer(target):
            defined.add(target.buffer)
            writers.clear()
        elif writers and not target.index and target_of(steps[writers[-1]]) == target:
            writers.pop()
        writers.append(number)
    here = _buffer_uses(steps)
    for buffer, writers in visible.items():
        if buffer.argument is not None or buffer in carried or here[buffer] < uses[buffer]:
            for writer in writers:
                readers[writer].add(len(steps))
    return {writer: min(found) for writer, found in readers.items() if len(found) == 1}


class _Tree(NamedTuple):
    """A growing chain: its steps' numbers, its ALUs, and its reads with their steps' numbers."""

    last: Stage
    members: frozenset[int]
    alus: int
    reads: tuple[tuple[int, View], ...]


class _Joiner:
    """Joins a run of steps into chains, of at most `most_reads` operands from memory."""

    def __init__(
        self,
        chip: Chip,
        steps: Sequence[Step],
        readers: dict[int, int],
        may_alias: bool,
        most_reads: int,
    ) -> None:
        self._chip, self._steps, self._readers, self._may_alias = chip, steps, readers, may_alias
        self._most_alus, self._most_reads = chip.parameters.vxm_alus.value, most_reads
        self._trees: dict[int, _Tree] = {}
        self._writers = defaultdict[Hashable, list[int]](list)

    def steps(self) -> list[Step]:
        joined, latest = set[int](), dict[Buffer, int]()
        for number, step in enumerate(self._steps):
            if is_streamable(self._chip, step):
                tree = self._trees[number] = self._grown(number, latest)
                joined |= tree.members - {number}
            buffer = target_of(step).buffer
            latest[buffer] = number
            self._writers[alias_class(buffer, self._may_alias)].append(number)
        return [
            Chain.ending_in(self._trees[number].last) if number in self._trees else step
            for number, step in enumerate(self._steps)
            if number not in joined
        ]

    def _grown(self, number: int, latest: dict[Buffer, int]) -> _Tree:
        """A step's chain. The chains of its operands join it, the smallest first."""
        views, offers = views_among(self._steps[number].operands), dict[int, _Tree]()
        for view in views:
            writer = latest.get(view.buffer, -1)
            if writer in self._trees and self._readers.get(writer) == number:
                written = target_of(self._steps[writer])
                if all(same_elements(v, written) for v in views if v.buffer == view.buffer):
                    offers[writer] = self._trees[writer]
        tree, taken = self._tree(number, []), list[_Tree]()
        for offer in sorted(offers.values(), key=lambda offer: offer.alus):
            feeders = [*taken, offer]
            larger = self._tree(number, feeders)
            fits = larger.alus <= self._most_alus and len(larger.reads) <= self._most_reads
            if fits and self._keeps_operands(number, larger):
                tree, taken = larger, feeders
        return tree

    def _tree(self, number: int, trees: Sequence[_Tree]) -> _Tree:
        step = self._steps[number]
        last = Stage(step, tuple(tree.last for tree in trees))
        reads = [read for tree in trees for read in tree.reads]
        return _Tree(
            last,
            frozenset([number]).union(*(tree.members for tree in trees)),
            chained_alus(self._chip, step.operation) + sum(tree.alus for tree in trees),
            (*reads, *((number, view) for view in last.reads())),
        )

    def _keeps_operands(self, number: int, tree: _Tree) -> bool:
        """Whether the stages read what they would have read, when all run at step `number`."""
        target = target_of(self._steps[number])
        written = alias_class(target.buffer, self._may_alias)
        for reader, view in tree.reads:
            name = alias_class(view.buffer, self._may_alias)
            if name == written and not same_elements(view, replace(target, buffer=view.buffer)):
                return False
            for writer in reversed(self._writers[name]):
                if writer < reader:
                    break
                if writer not in tree.members:
                    return False
        return True
