"""A core's instruction set. Plans and hand-written programs both end up as these."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from emu.plan.steps import Branch, Coordinate, Immediate, Place, View, Wait
from precision.formats import Format
from precision.kernel.graph import Operation, SourceLine, Triple

WAVELET_BYTES = 4


def element_bytes(format: Format) -> int:
    """Memory is addressed in 16-bit words, so booleans and bytes take one each."""
    return 2 if format.bits <= 16 else 4


@dataclass(frozen=True)
class FabricDsd:
    """A fabric input or output descriptor (DSD). `channel` is a plan's channel or a colour."""

    channel: Hashable
    queue: int


Operand = View | Immediate | Coordinate | FabricDsd


class TaskAction(IntEnum):
    ACTIVATE = 0
    BLOCK = 1
    UNBLOCK = 2


@dataclass(frozen=True)
class Signal:
    """An action on one of the core's tasks, by its number."""

    action: TaskAction
    task: int


@dataclass(frozen=True, eq=False)
class Instruction:
    """A vector operation on descriptors; without an `operation`, a move.

    In the `background` it runs on a microthread, and gives the signal `on_completion` at its end.
    """

    operation: Operation | None
    target: View | FabricDsd
    operands: tuple[Operand, ...]
    shape: Triple
    fabric_format: Format
    place: Place | None = None
    background: bool = False
    on_completion: Signal | None = None
    source: SourceLine | None = None
    by_rows: bool = False
    kept: int = 0  # How many of its descriptors it finds loaded in registers.
    registers: tuple[int | None, ...] = ()  # In a plan: the target's register, and each operand's.

    @cached_property
    def views(self) -> list[View]:
        return [operand for operand in (self.target, *self.operands) if isinstance(operand, View)]

    def is_described(self, operand: Operand) -> bool:
        """Whether an operand needs a descriptor. A single number needs none."""
        if isinstance(operand, View):
            return self.size > 1 and any(operand.strides)
        return isinstance(operand, FabricDsd)

    @property
    def indices(self) -> list[View]:
        return [view.index for view in self.views if view.index]

    @property
    def index_scalars(self) -> list[View]:
        """The integers in memory that offset the instruction's descriptors or its place."""
        slide = self.place.slide if self.place else None
        return [*self.indices, slide[1]] if slide else self.indices

    @cached_property
    def incoming(self) -> FabricDsd | None:
        return next((end for end in self.operands if isinstance(end, FabricDsd)), None)

    @property
    def outgoing(self) -> FabricDsd | None:
        return self.target if isinstance(self.target, FabricDsd) else None

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def wavelets(self) -> int:
        """The wavelets that pass through each fabric descriptor. 16-bit values go in pairs."""
        if not (self.incoming or self.outgoing):
            return 0
        return math.ceil(self.size * element_bytes(self.fabric_format) / WAVELET_BYTES)

    @property
    def relays(self) -> bool:
        """Whether the instruction passes arriving words on."""
        return bool(self.incoming and self.outgoing)


@dataclass(frozen=True)
class Preload:
    """Load a descriptor into a register, ahead of the instructions that use it."""

    register: int
    descriptor: View | FabricDsd


@dataclass(frozen=True)
class Control:
    """Send a control wavelet. With `advance`, each router that it leaves moves its switch on."""

    end: FabricDsd
    advance: bool
    source: SourceLine


@dataclass(frozen=True)
class Reroute:
    """Set the switch of a colour in the core's own router."""

    colour: int
    position: int
    source: SourceLine


@dataclass(frozen=True)
class RewriteRoutes:
    """Give so many colours of the core's router the routes of the routine that follows."""

    colours: int


@dataclass(frozen=True)
class CountedLoop:
    """A loop of `count` passes. With `exchanges`, some cores communicate in it."""

    count: int
    body: tuple[AnyInstruction, ...]
    exchanges: bool = False


@dataclass(frozen=True)
class Conditional:
    """Run `body` if one element in memory is not zero, or `loops` for as long as it is not."""

    condition: View
    loops: bool
    body: tuple[AnyInstruction, ...]
    otherwise: tuple[AnyInstruction, ...]
    source: SourceLine


AnyInstruction = (
    Instruction | Wait | Branch | CountedLoop | Conditional | Signal | Control | Reroute | Preload
) | RewriteRoutes


def flatten(code: Iterable[AnyInstruction], times: int = 1) -> Iterator[tuple[AnyInstruction, int]]:
    """Each instruction, with how often it runs if every condition holds once."""
    for item in code:
        if isinstance(item, CountedLoop):
            yield from flatten((*item.body, Branch()), times * item.count)
            continue
        yield item, times
        if isinstance(item, Conditional):
            yield from flatten((*item.body, *item.otherwise), times)


def vector_instructions(code: Iterable[AnyInstruction]) -> Iterator[Instruction]:
    return (item for item, _ in flatten(code) if isinstance(item, Instruction))
