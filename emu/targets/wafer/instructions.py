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
class FabricEnd:
    """A fabric descriptor. `channel` is a plan's channel or a colour."""

    channel: Hashable
    queue: int


Operand = View | Immediate | Coordinate | FabricEnd


class Change(IntEnum):
    ACTIVATE = 0
    BLOCK = 1
    UNBLOCK = 2


@dataclass(frozen=True)
class Signal:
    """A change to one of the core's tasks, by its number."""

    change: Change
    task: int


@dataclass(frozen=True)
class Instruction:
    """A vector operation on descriptors; without an `operation`, a move.

    `carried` is the format of what it takes from or gives to the fabric. In the `background` it
    runs on a microthread, and gives the signal `then` when it ends.
    """

    operation: Operation | None
    target: View | FabricEnd
    operands: tuple[Operand, ...]
    shape: Triple
    carried: Format
    place: Place | None = None
    background: bool = False
    then: Signal | None = None
    source: SourceLine | None = None
    by_rows: bool = False

    @cached_property
    def views(self) -> list[View]:
        return [each for each in (self.target, *self.operands) if isinstance(each, View)]

    @property
    def indices(self) -> list[View]:
        return [view.index for view in self.views if view.index]

    @property
    def cells(self) -> list[View]:
        """The integers in memory that it depends on."""
        return [*self.indices, *([self.place.slide[1]] if self.place and self.place.slide else [])]

    @property
    def incoming(self) -> FabricEnd | None:
        return next((each for each in self.operands if isinstance(each, FabricEnd)), None)

    @property
    def outgoing(self) -> FabricEnd | None:
        return self.target if isinstance(self.target, FabricEnd) else None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def wavelets(self) -> int:
        """How many pass through each of its fabric descriptors. 16-bit values go in pairs."""
        if not (self.incoming or self.outgoing):
            return 0
        return math.ceil(self.size * element_bytes(self.carried) / WAVELET_BYTES)

    @property
    def relays(self) -> bool:
        """Whether it does more with arriving words than to store them."""
        return bool(self.incoming and (self.operation or self.outgoing))


@dataclass(frozen=True)
class Control:
    """Send a control wavelet. With `advance`, each router that it leaves moves its switch on."""

    end: FabricEnd
    advance: bool
    source: SourceLine


@dataclass(frozen=True)
class Reroute:
    """Set the switch of a colour in the core's own router."""

    colour: int
    position: int
    source: SourceLine


@dataclass(frozen=True)
class Counted:
    """With `exchanges`, some cores send or receive in it, and the timer goes through its passes."""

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


AnyInstruction = Instruction | Wait | Branch | Counted | Conditional | Signal | Control | Reroute


def unnested(
    code: Iterable[AnyInstruction], times: int = 1
) -> Iterator[tuple[AnyInstruction, int]]:
    """Each instruction, with how often it runs if every condition holds once."""
    for each in code:
        if isinstance(each, Counted):
            yield from unnested((*each.body, Branch()), times * each.count)
            continue
        yield each, times
        if isinstance(each, Conditional):
            yield from unnested((*each.body, *each.otherwise), times)


def vector_instructions(code: Iterable[AnyInstruction]) -> Iterator[Instruction]:
    return (each for each, _ in unnested(code) if isinstance(each, Instruction))
