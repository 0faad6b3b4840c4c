"""The halo exchange.

Axes go in turn (z, y, x); where diagonals are needed, later axes carry the ghosts of earlier ones.
A halo wider than a tile arrives in rounds, each relaying what the last one brought. All fields
of one format share a message.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from emu.ir.boundaries import Boundary, Edge
from emu.plan.channels import BACKWARD, FORWARD, Channel, Ring
from emu.plan.placement import AxisRole, CoreRole
from emu.plan.steps import AnyStep, Buffer, Immediate, Step, View, Wait, move
from precision import exact
from precision.kernel.graph import Op, Operation, Triple, triple
from precision.kernel.reach import Halo


@dataclass(frozen=True)
class Field:
    buffer: Buffer
    spans: tuple[bool, ...]
    boundaries: tuple[Boundary, ...]
    halo: Halo

    @property
    def crosses_cores(self) -> bool:
        return any((*self.halo.before[1:], *self.halo.after[1:]))

    def part_of(self, tile: Triple) -> Triple:
        """The shape of its own points there."""
        return triple(n if span else 1 for n, span in zip(tile, self.spans, strict=True))

    def strip(self, tile: Triple, axis: int, start: int, stop: int) -> View:
        low, shape = [0, 0, 0], list(self.part_of(tile))
        for earlier in range(axis if self.halo.diagonals else 0):
            low[earlier] = -self.halo.before[earlier]
            shape[earlier] += self.halo.before[earlier] + self.halo.after[earlier]
        low[axis], shape[axis] = start, stop - start
        return self.buffer.view(triple(low), triple(shape))


@dataclass(eq=False)
class Phase:
    """Messages that travel together. Other work may go between `opening` and `closing`."""

    opening: list[AnyStep] = field(default_factory=list)
    closing: list[AnyStep] = field(default_factory=list)

    @property
    def waits(self) -> bool:
        return bool(self.closing)


def exchanged_halo(halo: Halo, boundaries: Sequence[Boundary]) -> Halo:
    """A mirror may look past a thin tile into the opposite ghosts, so those are filled too."""
    widest = triple(map(max, halo.before, halo.after))
    before, after = (
        triple(widest[axis] if boundaries[axis].mirrors else side[axis] for axis in range(3))
        for side in (halo.before, halo.after)
    )
    return Halo(before, after, halo.diagonals)


def exchange_phases(
    fields: Sequence[Field], core: CoreRole, along: Collection[int] = (0, 1, 2)
) -> list[Phase]:
    """The phases that fill the ghost points. Those along z are local, and come first."""
    formats = dict.fromkeys(each.buffer.format for each in fields)
    groups = [[each for each in fields if each.buffer.format == format] for format in formats]
    diagonals = any(each.halo.diagonals for each in fields)
    return [
        _phase(group, core, axes, number, f"{group[0].buffer.format.name} {number}")
        for axes in (((0,), (1,), (2,)) if diagonals else ((0,), (1, 2)))
        if axes[0] in along
        for group in groups
        for number in range(max(_rounds(group, core, axis) for axis in axes))
    ]


def _rounds(fields: list[Field], core: CoreRole, axis: int) -> int:
    widest = max(max(each.halo.before[axis], each.halo.after[axis]) for each in fields)
    return -(-widest // core.roles[axis].shortest)


def _phase(
    fields: list[Field], core: CoreRole, axes: tuple[int, ...], number: int, tag: str
) -> Phase:
    sends: list[AnyStep] = []
    receives: list[AnyStep] = []
    fills: list[AnyStep] = []
    unpacking: list[AnyStep] = []
    for axis in axes:
        for direction in (FORWARD, BACKWARD):
            channel, name = Channel(axis, direction), f"{'zyx'[axis]} {direction.step:+} {tag}"
            flow = _Flow(core, axis, direction, number)
            outgoing, incoming = flow.sort(fields, fills)
            if outgoing:
                message, slots = _message(f"send {name}", outgoing)
                sends += [move(slot, strip) for strip, slot in slots]
                sends.append(move(channel, message, background=True))
            if incoming:
                message, slots = _message(f"receive {name}", incoming)
                receives.append(move(message, channel, background=True))
                unpacking += [move(strip, slot) for strip, slot in slots]
    return Phase(sends + receives + fills, [Wait(), *unpacking] if sends or receives else [])


def _message(name: str, strips: list[View]) -> tuple[View, list[tuple[View, View]]]:
    """What travels, and each strip's slot in it. A single strip travels as it lies."""
    if len(strips) == 1:
        return strips[0], []
    buffer = Buffer(name, strips[0].buffer.format, (1, 1, sum(strip.size for strip in strips)))
    slots, offset = [], 0
    for strip in strips:
        _, height, width = strip.shape
        slots.append((strip, View(buffer, offset, strip.shape, (height * width, width, 1))))
        offset += strip.size
    return buffer.whole(), slots


@dataclass(frozen=True)
class _Flow:
    """One round in one direction. Going forward fills the ghosts before a tile."""

    core: CoreRole
    axis: int
    direction: Ring
    number: int

    @property
    def role(self) -> AxisRole:
        return self.core.roles[self.axis]

    def sort(self, fields: list[Field], fills: list[AnyStep]) -> tuple[list[View], list[View]]:
        """The strips to send and to receive. What this core fills itself is added to `fills`."""
        role, forward = self.role, self.direction == FORWARD
        at_source_end, at_far_end = (role.first, role.last) if forward else (role.last, role.first)
        outgoing, incoming = [], []
        for each, near, far in self._depths(fields):
            ghosts = self._layers(each, -far, -near)
            passed_on = self._layers(each, role.extent - far, role.extent - near)
            periodic = each.boundaries[self.axis].edge is Edge.PERIODIC
            if periodic and role.alone:
                fills.append(move(ghosts, passed_on))
                continue
            if periodic or not at_far_end:
                outgoing.append(passed_on)
            if periodic or not at_source_end:
                incoming.append(ghosts)
            else:
                fills.append(self._boundary_fill(each, ghosts, near, far))
        return outgoing, incoming

    def _depths(self, fields: list[Field]) -> Iterator[tuple[Field, int, int]]:
        """The depths into the halo that this round fills."""
        near = self.number * self.role.shortest
        for each in fields:
            widths = each.halo.before if self.direction == FORWARD else each.halo.after
            if widths[self.axis] > near:
                yield each, near, min(widths[self.axis], near + self.role.shortest)

    def _layers(self, of: Field, start: int, stop: int) -> View:
        """Layers counted from the side on which this flow enters the tile."""
        if self.direction == BACKWARD:
            start, stop = self.role.extent - stop, self.role.extent - start
        return of.strip(self.core.tile, self.axis, start, stop)

    def _boundary_fill(self, of: Field, ghosts: View, near: int, far: int) -> Step:
        boundary, format = of.boundaries[self.axis], of.buffer.format
        if boundary.edge is Edge.FIXED:
            return move(ghosts, Immediate(format, exact.literal(boundary.value, format)))
        if boundary.edge is Edge.OUTFLOW:
            return move(ghosts, self._layers(of, 0, 1).repeated(self.axis, far - near))
        mirrored = self._layers(of, near, far).reversed(self.axis)
        negation = Operation(Op.NEGATE, format) if boundary.edge is Edge.ODD else None
        return Step(negation, ghosts, (mirrored,))
