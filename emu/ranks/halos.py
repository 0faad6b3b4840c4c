"""Filling the ghost points of each rank's blocks.

Axes are filled in turn (z, y, x), each with the ghosts of the earlier ones, which brings the
corners. Every ghost layer comes straight from its owner, so blocks may be thinner than the halo.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.boundaries import Edge
from emu.program import Variable
from emu.ranks.decomposition import Decomposition
from emu.ranks.world import World
from emu.split import Split
from precision import exact
from precision.kernel.block import Block
from precision.kernel.graph import triple
from precision.kernel.reach import Halo

Action = Callable[[], object]


@dataclass(frozen=True)
class Field:
    variable: Variable
    block: Block
    halo: Halo

    def layer(self, axis: int, index: int) -> NDArray[Any]:
        """The plane at a local `index` along `axis`."""
        start, shape = [0, 0, 0], list(self.block.shape)
        for earlier in range(axis):
            start[earlier] = -self.halo.before[earlier]
            shape[earlier] += self.halo.before[earlier] + self.halo.after[earlier]
        start[axis], shape[axis] = index, 1
        return self.block.window(triple(start), triple(shape)).squeeze((axis,))

    def ghosts(self, axis: int, split: Split, part: int) -> Iterator[int]:
        """The global indices of the ghost layers of one part of the axis."""
        if split.size(part):
            start, stop = split.start(part), split.start(part + 1)
            yield from range(start - self.halo.before[axis], start)
            yield from range(stop, stop + self.halo.after[axis])


def plan_exchange(world: World, ranks: Decomposition, fields: Sequence[Field]) -> list[Action]:
    """The calls that fill the ghosts of these very blocks, to be made in order."""
    present = [field for field in fields if field.halo and all(field.block.shape)]
    return [action for axis in range(3) for action in _along(world, ranks, present, axis)]


def _along(world: World, ranks: Decomposition, fields: list[Field], axis: int) -> list[Action]:
    local: list[Action] = []
    outgoing: dict[int, list[tuple[NDArray[Any], bool]]] = defaultdict(list)
    incoming: dict[int, list[NDArray[Any]]] = defaultdict(list)
    for field in fields:
        grid, boundary = field.variable.grid, field.variable.boundaries[axis]
        split, mine = ranks.split(grid, axis), ranks.part(grid, axis)
        start = split.start(mine)
        for part in range(split.parts):
            for ghost in field.ghosts(axis, split, part):
                if boundary.edge is Edge.FIXED and not 0 <= ghost < split.extent:
                    if part == mine:
                        value = exact.literal(boundary.value, field.variable.format)
                        local.append(partial(field.layer(axis, ghost - start).fill, value))
                    continue
                index, negated = boundary.source(ghost, split.extent)
                owner = split.owner(index)
                if owner == mine and part == mine:
                    target, source = (field.layer(axis, at - start) for at in (ghost, index))
                    local.append(_copy(source, target, negated))
                elif owner == mine:
                    layer = field.layer(axis, index - start)
                    outgoing[ranks.peer(axis, part)].append((layer, negated))
                elif part == mine:
                    incoming[ranks.peer(axis, owner)].append(field.layer(axis, ghost - start))
    return _messages(world, outgoing, incoming, local) if outgoing or incoming else local


def _messages(
    world: World,
    outgoing: dict[int, list[tuple[NDArray[Any], bool]]],
    incoming: dict[int, list[NDArray[Any]]],
    meanwhile: list[Action],
) -> list[Action]:
    """One message each way per peer, whatever the number of fields and layers."""
    packing, unpacking, sends, receives = [], [], [], []
    for peer, layers in outgoing.items():
        message, slots = _message_for([layer for layer, _ in layers])
        pairs = zip(layers, slots, strict=True)
        packing += [_copy(layer, slot, negated) for (layer, negated), slot in pairs]
        sends.append((message, peer))
    for peer, targets in incoming.items():
        message, slots = _message_for(targets)
        unpacking += [_copy(slot, target) for slot, target in zip(slots, targets, strict=True)]
        receives.append((message, peer))
    requests: list[Any] = []

    def start() -> None:
        requests[:] = [world.comm.Irecv(message, peer) for message, peer in receives]
        requests.extend(world.comm.Isend(message, peer) for message, peer in sends)

    assert world.mpi is not None
    return [*packing, start, *meanwhile, partial(world.mpi.Request.Waitall, requests), *unpacking]


def _message_for(layers: list[NDArray[Any]]) -> tuple[NDArray[np.uint8], list[NDArray[Any]]]:
    starts = np.cumsum([0] + [-(-layer.nbytes // 8) * 8 for layer in layers])
    message = np.zeros(starts[-1], np.uint8)
    places = zip(layers, starts, strict=False)
    return message, [np.ndarray(layer.shape, layer.dtype, message, at) for layer, at in places]


def _copy(source: NDArray[Any], target: NDArray[Any], negated: bool = False) -> Action:
    if negated:
        return partial(np.negative, source, target)
    return partial(target.__setitem__, Ellipsis, source)
