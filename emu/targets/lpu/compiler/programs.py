"""One chip's program as code. A loop is scheduled once, however often it runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Step, View, move
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Block, Region
from emu.targets.lpu.compiler.allocator import plain_scratch, spread_scratch
from emu.targets.lpu.compiler.chains import Chain, with_chains
from emu.targets.lpu.compiler.dependences import Dependences
from emu.targets.lpu.compiler.matrix import MatrixScheduler, is_product
from emu.targets.lpu.compiler.panels import Panels, panels_of, schedule_panels
from emu.targets.lpu.compiler.pipelines import schedule_chain
from emu.targets.lpu.compiler.scheduler import Scheduler
from emu.targets.lpu.compiler.vector import Layers, layers_of, schedule_layers
from emu.targets.lpu.memory import Allocation, allocation_of, argument_allocation, link_allocation
from emu.targets.rounds.program import CoreProgram, Message, Round, scratch_like, step_views

_LONG_KERNEL = 50  # A longer kernel gets its own block, which chips with other halos can share.

Allocations = Mapping[Buffer, Allocation]
Work = Layers | Panels | Step


class RoundCode(NamedTuple):
    """A round's code. `before` fills the links' buffers, and `after` empties them."""

    round: Round
    before: Region
    meanwhile: Region
    after: Region


class ProgramCompiler:
    """With `spread`, arrays lie as in an optimised program. If `optimized`, the code is so too."""

    def __init__(self, chip: Chip, cap: float, spread: bool, optimized: bool) -> None:
        self._chip, self._cap, self._spread, self._optimized = chip, cap, spread, optimized
        self._block = lru_cache(maxsize=4096)(self._scheduled)

    def sections(self, planned: CoreProgram, may_alias: bool) -> list[list[RoundCode]]:
        chip = self._chip
        program = with_chains(chip, planned, may_alias) if self._optimized else planned
        allocs = (spread_scratch if self._optimized else plain_scratch)(chip, program)

        def round_code(original: Round, round: Round) -> RoundCode:
            sending, receiving = [], []
            for number, message in enumerate(round.messages):
                staged = link_buffer(message, number)
                allocs[staged.buffer] = link_allocation(chip, staged.buffer, number)
                if number < len(round.sends):
                    sending.append(move(staged, message.view))
                else:
                    receiving.append(move(message.view, staged))
            parts = [*round.opening, *sending], round.meanwhile, receiving
            return RoundCode(original, *(self._region(steps, allocs, may_alias) for steps in parts))

        pairs = zip(planned.sections, program.sections, strict=True)
        return [list(map(round_code, originals, rounds)) for originals, rounds in pairs]

    def _region(self, steps: Sequence[AnyStep], allocs: Allocations, may_alias: bool) -> Region:
        def block(work: Sequence[Work]) -> Block:
            buffers = dict.fromkeys(view.buffer for item in work for view in _views(item))
            used = {
                buffer: allocs.get(buffer) or argument_allocation(chip, buffer, self._spread)
                for buffer in buffers
            }
            return self._block(tuple(work), tuple(used.items()), may_alias)

        chip, codes = self._chip, list[tuple[Block | Region, int]]()
        for repeats, group in groupby(self._work(steps), _repeats):
            work = list(group)
            plain = [item for item in work if not isinstance(item, Loop)]
            if not repeats:
                cut = len(list(takewhile(_is_move, plain))) if len(plain) > _LONG_KERNEL else 0
                codes += [(block(part), 1) for part in (plain[:cut], plain[cut:]) if part]
                continue
            for item in work:
                if isinstance(item, Loop):
                    codes.append((self._region(item.body, allocs, may_alias), item.count))
                elif isinstance(item, Layers | Panels):
                    codes.append((block([item]), item.iterations))
        return Region.chain(codes)

    def _work(self, steps: Sequence[AnyStep]) -> Iterator[Loop[Any] | Work]:
        """The steps as loops, panels and layers. Chains and the MXM's products stay whole."""
        for step in steps:
            if isinstance(step, Chain) or (isinstance(step, Step) and is_product(step)):
                yield step
            elif isinstance(step, Step):
                panels = panels_of(self._chip, step) if self._optimized else []
                yield from panels or layers_of(self._chip, step)
            elif isinstance(step, Loop) and step.count:
                yield step

    def _scheduled(
        self, work: tuple[Work, ...], used: tuple[tuple[Buffer, Allocation], ...], may_alias: bool
    ) -> Block:
        """Schedule a block. High effort tries single vectors too, and keeps the shorter."""
        chip, allocs, blocks = self._chip, dict(used), []
        for single_vectors in (False, True) if chip.parameters.effort.value == "high" else (False,):
            dependences = Dependences(chip, allocs, single_vectors or self._optimized, may_alias)
            scheduler = Scheduler(chip, allocs, dependences, self._cap)
            products = MatrixScheduler(scheduler)
            for item in work:
                if isinstance(item, Layers):
                    schedule_layers(scheduler, item, single_vectors)
                elif isinstance(item, Panels):
                    schedule_panels(scheduler, item)
                elif isinstance(item, Chain):
                    schedule_chain(scheduler, item, may_alias, 1 + single_vectors)
                else:
                    products.schedule(item)
            blocks.append(scheduler.block())
        return min(blocks, key=lambda block: block.length)


def link_buffer(message: Message, number: int) -> View:
    """The link buffer in which a round's message waits, at either end."""
    return scratch_like(f"link buffer {number}", message.view)


def vector_count(chip: Chip, message: Message) -> int:
    """On the wire, each byte of a row is a vector."""
    alloc = allocation_of(chip, message.view.buffer)
    return alloc.width * math.ceil(message.view.size / chip.lanes)


def _repeats(work: Loop[Any] | Work) -> bool:
    return isinstance(work, Loop) or (isinstance(work, Layers | Panels) and work.iterations > 1)


def _is_move(work: Work) -> bool:
    return isinstance(work, Layers) and work.step.operation is None


def _views(work: Work) -> Iterator[View]:
    step = work.step if isinstance(work, Layers | Panels) else work
    for view in step_views(step):
        yield from filter(None, (view, view.index))
