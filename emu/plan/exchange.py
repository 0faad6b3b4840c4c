"""The halo exchange.

Axes go in turn (z, y, x); where diagonals are needed, later axes carry the ghosts of earlier ones.
A halo wider than a tile arrives in rounds, each relaying what the last one brought. All fields
of one format share a message. A core that can wait on the network itself takes its messages
straight into the ghosts, and sends the short ones straight from the tile: no task then runs.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from emu.ir.boundaries import Boundary, Edge
from emu.plan.channels import BACKWARD, FORWARD, Channel, Ring
from emu.plan.placement import AxisRole, CoreRole
from emu.plan.steps import AnyStep, Buffer, Immediate, Step, View, Wait, move, packed
from precision import exact
from precision.kernel.graph import Op, Operation, Triple, triple
from precision.kernel.reach import Halo


@dataclass(frozen=True)
class Field:
    """An array whose halo is exchanged. It is broadcast along the axes that it does not span."""

    buffer: Buffer
    spans: tuple[bool, ...]
    boundaries: tuple[Boundary, ...]
    halo: Halo

    @property
    def crosses_cores(self) -> bool:
        return any((*self.halo.before[1:], *self.halo.after[1:]))

    def shape_in(self, tile: Triple) -> Triple:
        """The shape of the field's points in a tile, without ghosts."""
        return triple(n if span else 1 for n, span in zip(tile, self.spans, strict=True))

    def strip(self, tile: Triple, axis: int, start: int, stop: int) -> View:
        low, shape = [0, 0, 0], list(self.shape_in(tile))
        for earlier in range(axis if self.halo.diagonals else 0):
            low[earlier] = -self.halo.before[earlier]
            shape[earlier] += self.halo.before[earlier] + self.halo.after[earlier]
        low[axis], shape[axis] = start, stop - start
        return self.buffer.view(triple(low), triple(shape))


@dataclass(eq=False)
class Phase:
    """Messages that travel together. Other work may go between `start` and `finish`."""

    start: list[AnyStep]
    finish: list[AnyStep]

    @property
    def waits(self) -> bool:
        return bool(self.finish)


def exchanged_halo(halo: Halo, boundaries: Sequence[Boundary]) -> Halo:
    """The halo to exchange: both sides of a mirrored axis, as a mirror may read past a tile."""
    widest = triple(map(max, halo.before, halo.after))
    before, after = (
        triple(widest[axis] if boundaries[axis].mirrors else side[axis] for axis in range(3))
        for side in (halo.before, halo.after)
    )
    return Halo(before, after, halo.diagonals)


def exchange_phases(
    fields: Sequence[Field],
    core: CoreRole,
    along: Collection[int] = (0, 1, 2),
    stream_words: int = 0,
) -> list[Phase]:
    """The phases that fill the ghost points. Phases along z are local, and come first.

    With `stream_words`, the core itself receives, and sends the messages of up to so many words.
    """
    formats = dict.fromkeys(field.buffer.format for field in fields)
    groups = [[field for field in fields if field.buffer.format == format] for format in formats]
    diagonals = any(field.halo.diagonals for field in fields)
    return [
        _phase(group, core, axes, number, stream_words)
        for axes in (((0,), (1,), (2,)) if diagonals else ((0,), (1, 2)))
        if axes[0] in along
        for group in groups
        for number in range(max(_rounds(group, core, axis) for axis in axes))
    ]


def _rounds(fields: list[Field], core: CoreRole, axis: int) -> int:
    widest = max(max(field.halo.before[axis], field.halo.after[axis]) for field in fields)
    return -(-widest // core.roles[axis].shortest)


def _phase(
    fields: list[Field], core: CoreRole, axes: tuple[int, ...], number: int, stream_words: int
) -> Phase:
    sends: list[AnyStep] = []
    receives: list[AnyStep] = []
    fills: list[AnyStep] = []
    unpacking: list[AnyStep] = []
    format, waits = fields[0].buffer.format, False
    # Two narrow values share a word, so both ends must cut a message of them alike.
    is_divisible = stream_words > 0 and format.bits > 16
    for axis in axes:
        for direction in (FORWARD, BACKWARD):
            channel = Channel(axis, replace(direction, members=core.roles[axis].members))
            name = f"{'zyx'[axis]} {direction.step:+} {format.name} {number}"
            outgoing, incoming = _Round(core, axis, direction, number).strips(fields, fills)
            is_short = sum(strip.size for strip in outgoing) <= stream_words
            if is_short and is_divisible:
                sends += [move(channel, strip) for strip in outgoing]
            elif outgoing:
                message, slots = _message(f"send {name}", outgoing)
                sends += [move(slot, strip) for strip, slot in slots]
                sends.append(move(channel, message, background=not is_short))
                waits |= not is_short
            if is_divisible:
                receives += [move(strip, channel) for strip in incoming]
            elif incoming:
                message, slots = _message(f"receive {name}", incoming)
                receives.append(move(message, channel, background=not stream_words))
                unpacking += [move(strip, slot) for strip, slot in slots]
                waits |= not stream_words
    start = sends + fills + receives if stream_words else sends + receives + fills
    return Phase(start, [Wait(), *unpacking] if waits else unpacking)


def _message(name: str, strips: list[View]) -> tuple[View, list[tuple[View, View]]]:
    """The message, and each strip with its slot in it. A single strip is sent without packing."""
    if len(strips) == 1:
        return strips[0], []
    buffer = Buffer(name, strips[0].buffer.format, (1, 1, sum(strip.size for strip in strips)))
    slots, offset = [], 0
    for strip in strips:
        slots.append((strip, View(buffer, offset, strip.shape, packed(strip.shape))))
        offset += strip.size
    return buffer.whole(), slots


@dataclass(frozen=True)
class _Round:
    """One round of the exchange in one direction. Going forward fills the ghosts before a tile."""

    core: CoreRole
    axis: int
    direction: Ring
    number: int

    @property
    def role(self) -> AxisRole:
        return self.core.roles[self.axis]

    def strips(self, fields: list[Field], fills: list[AnyStep]) -> tuple[list[View], list[View]]:
        """The strips to send and to receive. Local ghost fills are appended to `fills`."""
        role, forward = self.role, self.direction == FORWARD
        is_head, is_tail = (role.first, role.last) if forward else (role.last, role.first)
        outgoing, incoming = [], []
        for field, near, far in self._depths(fields):
            ghosts = self._layers(field, -far, -near)
            forwarded = self._layers(field, role.extent - far, role.extent - near)
            periodic = field.boundaries[self.axis].edge is Edge.PERIODIC
            if periodic and role.alone:
                fills.append(move(ghosts, forwarded))
                continue
            if periodic or not is_tail:
                outgoing.append(forwarded)
            if periodic or not is_head:
                incoming.append(ghosts)
            else:
                fills.append(self._boundary_fill(field, ghosts, near, far))
        return outgoing, incoming

    def _depths(self, fields: list[Field]) -> Iterator[tuple[Field, int, int]]:
        """Each field whose halo this round fills, with the range of depths that it fills."""
        near = self.number * self.role.shortest
        for field in fields:
            widths = field.halo.before if self.direction == FORWARD else field.halo.after
            if widths[self.axis] > near:
                yield field, near, min(widths[self.axis], near + self.role.shortest)

    def _layers(self, field: Field, start: int, stop: int) -> View:
        """A field's layers, counted from the side on which this round's data enters the tile."""
        if self.direction == BACKWARD:
            start, stop = self.role.extent - stop, self.role.extent - start
        return field.strip(self.core.tile, self.axis, start, stop)

    def _boundary_fill(self, field: Field, ghosts: View, near: int, far: int) -> Step:
        boundary, format = field.boundaries[self.axis], field.buffer.format
        if boundary.edge is Edge.FIXED:
            return move(ghosts, Immediate(format, exact.literal(boundary.value, format)))
        if boundary.edge is Edge.OUTFLOW:
            return move(ghosts, self._layers(field, 0, 1).repeated(self.axis, far - near))
        mirrored = self._layers(field, near, far).reversed(self.axis)
        negation = Operation(Op.NEGATE, format) if boundary.edge is Edge.ODD else None
        return Step(negation, ghosts, (mirrored,))
