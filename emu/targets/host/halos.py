"""Filling the ghost points of each rank's blocks.

Axes are filled in turn (z, y, x), each with the ghosts of the earlier ones, which brings the
corners. Every ghost layer comes straight from its owner, so blocks may be thinner than the halo.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ir.boundaries import Edge
from emu.ir.split import Split
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.mpi.world import World, message_chunks
from precision import exact
from precision.kernel.block import Block
from precision.kernel.graph import triple
from precision.kernel.reach import Halo

Action = Callable[[], object]


class _GhostRun(NamedTuple):
    """Consecutive ghost layers, and the first layer that they copy. Indices are global."""

    ghost: int
    length: int
    source: int
    owner: int | None = None  # None for a fixed value.
    negated: bool = False


@dataclass(frozen=True)
class Field:
    variable: Variable
    block: Block
    halo: Halo

    def layers(self, axis: int, index: int, count: int) -> NDArray[Any]:
        """A view of `count` planes from a local `index`, with the ghosts of the earlier axes."""
        start, shape = [0, 0, 0], list(self.block.shape)
        for earlier in range(axis):
            start[earlier] = -self.halo.before[earlier]
            shape[earlier] += self.halo.before[earlier] + self.halo.after[earlier]
        start[axis], shape[axis] = index, count
        return self.block.window(triple(start), triple(shape))

    def runs(self, axis: int, split: Split, part: int) -> list[_GhostRun]:
        """The ghost layers of one part of the axis."""
        start, stop = split.start(part), split.start(part + 1)
        before = range(start - self.halo.before[axis], start)
        after = range(stop, stop + self.halo.after[axis])
        boundary, runs = self.variable.boundaries[axis], list[_GhostRun]()
        for ghost in (*before, *after) if stop > start else ():
            run = _GhostRun(ghost, 1, ghost)
            if boundary.edge is not Edge.FIXED or 0 <= ghost < split.extent:
                index, negated = boundary.source(ghost, split.extent)
                run = _GhostRun(ghost, 1, index, split.owner(index), negated)
            n = runs[-1].length if runs else 0
            if runs and runs[-1] == run._replace(ghost=ghost - n, length=n, source=run.source - n):
                run = runs.pop()._replace(length=n + 1)
            runs.append(run)
        return runs


def plan_exchange(world: World, ranks: Decomposition, fields: Sequence[Field]) -> list[Action]:
    """The calls that fill the ghosts of the fields' current blocks, to be made in order."""
    present = [field for field in fields if field.halo and all(field.block.shape)]
    return [action for axis in range(3) for action in _plan_axis(world, ranks, present, axis)]


def _plan_axis(world: World, ranks: Decomposition, fields: list[Field], axis: int) -> list[Action]:
    local: list[Action] = []
    outgoing: dict[int, list[tuple[NDArray[Any], bool]]] = defaultdict(list)
    incoming: dict[int, list[NDArray[Any]]] = defaultdict(list)
    for field in fields:
        grid, boundary = field.variable.grid, field.variable.boundaries[axis]
        split, mine = ranks.split(grid, axis), ranks.part(grid, axis)
        start = split.start(mine)
        for part in range(split.parts):
            for ghost, length, index, owner, negated in field.runs(axis, split, part):
                target = field.layers(axis, ghost - start, length) if part == mine else None
                source = field.layers(axis, index - start, length) if owner == mine else None
                if target is None:
                    if source is not None:
                        outgoing[ranks.peer(axis, part)].append((source, negated))
                elif source is not None:
                    local.append(_copy(source, target, negated))
                elif owner is None:
                    value = exact.literal(boundary.value, field.variable.format)
                    local.append(partial(target.fill, value))
                else:
                    incoming[ranks.peer(axis, owner)].append(target)
    return _messages(world, outgoing, incoming, local) if outgoing or incoming else local


def _messages(
    world: World,
    outgoing: dict[int, list[tuple[NDArray[Any], bool]]],
    incoming: dict[int, list[NDArray[Any]]],
    overlapped: list[Action],
) -> list[Action]:
    """The calls that exchange layers: one message each way per peer and GiB, for all fields."""
    packing, unpacking, sends, receives = [], [], [], []
    for peer, layers in outgoing.items():
        message, slots = _pack_buffer([layer for layer, _ in layers])
        pairs = zip(layers, slots, strict=True)
        packing += [_copy(layer, slot, negated) for (layer, negated), slot in pairs]
        sends += [(part, peer) for part in message_chunks(message)]
    for peer, targets in incoming.items():
        message, slots = _pack_buffer(targets)
        unpacking += [_copy(slot, target) for slot, target in zip(slots, targets, strict=True)]
        receives += [(part, peer) for part in message_chunks(message)]
    requests: list[Any] = []

    def start() -> None:
        requests[:] = [world.comm.Irecv(message, peer) for message, peer in receives]
        requests.extend(world.comm.Isend(message, peer) for message, peer in sends)

    assert world.mpi is not None
    return [*packing, start, *overlapped, partial(world.mpi.Request.Waitall, requests), *unpacking]


def _pack_buffer(layers: list[NDArray[Any]]) -> tuple[NDArray[np.uint8], list[NDArray[Any]]]:
    starts = np.cumsum([0] + [-(-layer.nbytes // 8) * 8 for layer in layers])
    message = np.zeros(starts[-1], np.uint8)
    slots = zip(layers, starts, strict=False)
    return message, [np.ndarray(layer.shape, layer.dtype, message, at) for layer, at in slots]


def _copy(source: NDArray[Any], target: NDArray[Any], negated: bool = False) -> Action:
    if negated:
        return partial(np.negative, source, target)
    return partial(target.__setitem__, Ellipsis, source)
