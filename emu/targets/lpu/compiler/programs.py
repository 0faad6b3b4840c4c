"""One chip's program as code. A loop is scheduled once, however often it runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from emu.plan.loops import Loop
from emu.plan.steps import AnyStep, Buffer, Step, View, move
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import Block, Run
from emu.targets.lpu.compiler.matrix import MatrixUnits, is_product
from emu.targets.lpu.compiler.readiness import Readiness
from emu.targets.lpu.compiler.scheduler import Scheduler
from emu.targets.lpu.compiler.vector import Layers, layers_of, schedule_layers
from emu.targets.lpu.memory import Home, buffer_bytes, home_of, link_home
from emu.targets.rounds.lowering import scratch_map
from emu.targets.rounds.program import CoreProgram, Message, Round

_LONG_KERNEL = 50  # It gets a block of its own, which chips with other halos can share.

Homes = Mapping[Buffer, Home]


class Leg(NamedTuple):
    """A round. `before` ends in the links' buffers, and `after` starts from them."""

    of: Round
    before: Run
    meanwhile: Run
    after: Run


class ProgramCompiler:
    def __init__(self, chip: Chip, cap: float) -> None:
        self._chip, self._cap = chip, cap
        self._block = lru_cache(maxsize=4096)(self._scheduled)

    def sections(self, program: CoreProgram, may_alias: bool) -> list[list[Leg]]:
        chip = self._chip
        scratch = scratch_map(program, lambda buffer: buffer_bytes(chip, buffer)).addresses
        homes = {x: home_of(chip, x, at // chip.offset_bytes) for x, at in scratch.items()}

        def leg(of: Round) -> Leg:
            ends = [in_link(each, number) for number, each in enumerate(of.messages)]
            homes.update((x.buffer, link_home(chip, x.buffer, n)) for n, x in enumerate(ends))
            sending = [move(end, each.view) for end, each in zip(ends, of.sends, strict=False)]
            arrived = zip(ends[len(sending) :], of.receives, strict=True)
            receiving = [move(each.view, end) for end, each in arrived]
            parts = [*of.opening, *sending], of.meanwhile, receiving
            return Leg(of, *(self._run(each, homes, may_alias) for each in parts))

        return [list(map(leg, rounds)) for rounds in program.sections]

    def _run(self, steps: Sequence[AnyStep], homes: Homes, may_alias: bool) -> Run:
        def block(work: Sequence[Layers | Step]) -> Block:
            views = (view for each in work for view in _views(each))
            buffers = dict.fromkeys(each.buffer for each in views)
            own = tuple((x, homes.get(x) or home_of(self._chip, x)) for x in buffers)
            return self._block(tuple(work), own, may_alias)

        codes: list[tuple[Block | Run, int]] = []
        for repeats, group in groupby(self._work(steps), _repeats):
            work = list(group)
            plain = [each for each in work if not isinstance(each, Loop)]
            if not repeats:
                cut = len(list(takewhile(_is_move, plain))) if len(plain) > _LONG_KERNEL else 0
                codes += [(block(each), 1) for each in (plain[:cut], plain[cut:]) if each]
                continue
            for each in work:
                if isinstance(each, Loop):
                    codes.append((self._run(each.body, homes, may_alias), each.count))
                elif isinstance(each, Layers):
                    codes.append((block([each]), each.turns))
        return Run.of(codes)

    def _work(self, steps: Sequence[AnyStep]) -> Iterator[Loop[Any] | Layers | Step]:
        """Only products stay steps."""
        for step in steps:
            if isinstance(step, Step):
                yield from [step] if is_product(step) else layers_of(self._chip, step)
            elif isinstance(step, Loop) and step.count:
                yield step

    def _scheduled(
        self, work: tuple[Layers | Step, ...], own: tuple[tuple[Buffer, Home], ...], may_alias: bool
    ) -> Block:
        """High effort tries single vectors too, and keeps the shorter schedule."""
        chip, homes, blocks = self._chip, dict(own), []
        for single_vectors in (False, True) if chip.parameters.effort.value == "high" else (False,):
            readiness = Readiness(chip, homes, single_vectors, may_alias)
            scheduler = Scheduler(chip, homes, readiness, self._cap)
            matrix_units = MatrixUnits(scheduler)
            for each in work:
                if isinstance(each, Layers):
                    schedule_layers(scheduler, each, single_vectors)
                else:
                    matrix_units.schedule(each)
            blocks.append(scheduler.block())
        return min(blocks, key=lambda each: each.length)


def in_link(message: Message, number: int) -> View:
    """Where a round's message waits, at either end."""
    view = message.view
    return Buffer(f"link buffer {number}", view.buffer.format, view.shape).whole()


def vector_count(chip: Chip, message: Message) -> int:
    """On the wire, each byte of a row is a vector."""
    home = home_of(chip, message.view.buffer)
    return home.width * math.ceil(message.view.size / chip.lanes)


def _repeats(work: Loop[Any] | Layers | Step) -> bool:
    return isinstance(work, Loop) or (isinstance(work, Layers) and work.turns > 1)


def _is_move(work: Layers | Step) -> bool:
    return isinstance(work, Layers) and work.step.operation is None


def _views(work: Layers | Step) -> Iterator[View]:
    step = work.step if isinstance(work, Layers) else work
    slide = step.place and step.place.slide
    for each in (step.target, *step.operands, *(slide or ())):
        if isinstance(each, View):
            yield from filter(None, (each, each.index))
