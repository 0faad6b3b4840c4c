"""Broadcast, reduce and all-reduce along lines of cores, and the matrix-vector product."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, NamedTuple

from emu.ir.trees import AnyTree, Stage, Tree
from emu.machines.schema import WorkKind
from emu.plan.channels import Chain, Channel, Multicast, Pairs
from emu.plan.placement import CoreRole, Placement
from emu.plan.routines import Routine, TileLayout
from emu.plan.steps import AnyStep, Immediate, Place, Step, View, along, move
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Operation, Triple


class _TreeNode(NamedTuple):
    receives: tuple[int, ...]  # The stages of the tree in which a core receives.
    sends: int | None  # The stage in which it sends, or None for the root.


@dataclass(frozen=True)
class ReduceRoutine(Routine):
    """Each core reduces its tile, and `tree` combines those. `everywhere` makes an all-reduce.

    Words are pipelined through the cores of one stage, and stored between stages.
    Where the source lies on `roots` only, the other cores have nothing to do.
    """

    operation: Operation
    axis: int
    arguments: tuple[TileLayout, ...]
    tree: AnyTree
    everywhere: bool
    roots: tuple[AnyTree | None, ...]

    waits_for = "collective_wait"
    involves_empty_cores = True
    kind: ClassVar[WorkKind] = "reductions"

    def variant(self, placement: Placement, axis: int, tile: int) -> _TreeNode | bool:
        cores, source_tree = placement.cores, self.roots[axis]
        if source_tree and tile != source_tree.on(cores).root(cores[axis]):
            return False
        if axis != self.axis:
            return True
        nodes = _tree_nodes(self.tree.on(cores), self._count(placement))
        return nodes[min(tile, len(nodes) - 1)]

    def full_axes(self) -> Sequence[int]:
        return () if self.everywhere else (self.axis,)

    def is_uniform_along(self, placement: Placement, axis: int) -> bool:
        # A sample may be off by a cycle. Who tunes the groups needs to see such differences.
        is_tuned = isinstance(self.tree, Tree) and self.tree.group is not None
        is_sampled = self.everywhere and not is_tuned
        return axis != self.axis or self._count(placement) == 1 or is_sampled

    def stages(self, placement: Placement, axis: int) -> Sequence[Stage]:
        tree = self.tree.on(placement.cores)
        is_tree = axis == self.axis and not self._is_chain(tree)
        return tree.stages(self._count(placement)) if is_tree else ()

    def _is_chain(self, tree: Tree) -> bool:
        return self.everywhere and tree.algorithm == "chain"

    def relays(self, placement: Placement) -> tuple[int, int]:
        tree, count = self.tree.on(placement.cores), self._count(placement)
        return tree.depth(count), tree.hops(count) * (2 if self.everywhere else 1)

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        if not all(role.variant for role in core.roles):
            return []
        axis, role, count = self.axis, core.roles[self.axis], self._count(placement)
        total = self.buffers(placement)[-1].view(HERE, along(core.tile, axis, 1))
        tree = self.tree.on(placement.cores)
        broadcast = Channel(axis, Chain(tree.root(count), broadcasts=True))
        channels = [Channel(axis, Pairs(stage)) for stage in tree.stages(count)]
        if self._is_chain(tree) and count > 1:  # The same links, as a pattern with no list.
            channels = [Channel(axis, Chain(count - 1))]
        if not all(core.tile):
            return [move(total, broadcast)]
        steps, partial = self._reduce_tile(placement, core, total)

        assert isinstance(role.variant, _TreeNode)
        to_parent = None if role.variant.sends is None else channels[role.variant.sends]
        for number, stage in enumerate(role.variant.receives, 1):
            forward = to_parent if stage == role.variant.sends else None
            place = Place(WITHIN_TILE + number, along(HERE, axis, role.extent - 1))
            steps.append(Step(self.operation, forward or total, (channels[stage], partial), place))
            partial = total
        if to_parent and role.variant.sends not in role.variant.receives:
            steps.append(move(to_parent, partial))
        if count == 1 and partial != total:
            steps.append(move(total, partial))
        if self.everywhere and count > 1:
            steps.append(move(total, broadcast) if to_parent else move(broadcast, total))
        return steps

    def _reduce_tile(
        self, placement: Placement, core: CoreRole, total: View
    ) -> tuple[list[AnyStep], View]:
        """The steps that reduce the core's own tile, and the view that then holds the result."""
        source, axis, extent = self.buffers(placement)[0], self.axis, core.tile[self.axis]
        first = source.view(HERE, total.shape)
        if extent == 1:
            return [], first
        second, running = along(HERE, axis, 1), total.repeated(axis, extent - 1)
        rest = source.view(second, running.shape)
        reduction = Step(self.operation, running, (running, rest), Place(WITHIN_TILE, second))
        return [move(total, first), reduction], total

    def _count(self, placement: Placement) -> int:
        return placement.split(self.axis, self.grid[self.axis]).occupied


@lru_cache(maxsize=64)
def _tree_nodes(tree: Tree, count: int) -> list[_TreeNode]:
    nodes = [_TreeNode((), None)] * count
    for number, stage in enumerate(tree.stages(count)):
        for sender, receiver in stage:
            nodes[sender] = nodes[sender]._replace(sends=number)
            nodes[receiver] = _TreeNode((*nodes[receiver].receives, number), None)
    return nodes


@dataclass(frozen=True)
class MatrixVectorRoutine(ReduceRoutine):
    """A matrix times a vector along `axis`: each core multiplies its tile, then all-reduces."""

    multiply: Operation

    kind = "vector products"

    @property
    def grid(self) -> Triple:
        """The matrix's grid, with a z that counts the multiply-adds within a tile."""
        matrix = self.arguments[0].grid
        return along(matrix, 0, matrix[self.axis])

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        return super().steps(placement, core.with_depth(1))

    def _reduce_tile(
        self, placement: Placement, core: CoreRole, total: View
    ) -> tuple[list[AnyStep], View]:
        matrix, vector, _ = self.buffers(placement)
        axis, depth = self.axis, core.tile[self.axis]
        spans = tuple(other == axis for other in range(3))
        views = [matrix.view(HERE, core.tile), vector.view(HERE, core.tile, spans)]
        views.append(total.repeated(axis, depth))
        if axis == 2:  # The core's vectors run along the result.
            views = [view.transposed() for view in views]
        place = Place(WITHIN_TILE, HERE, counted=along(total.shape, 0, depth))
        return [
            move(total, Immediate(total.buffer.format)),
            Step(self.multiply, views[2], tuple(views), place, by_rows=True),
        ], total


@dataclass(frozen=True)
class BroadcastRoutine(Routine):
    """The cores that hold the layer at `index` multicast it along `axis`."""

    axis: int
    index: int
    arguments: tuple[TileLayout, ...]

    waits_for = "collective_wait"
    involves_empty_cores = True

    def variant(self, placement: Placement, axis: int, tile: int) -> bool:
        split = placement.split(axis, self.grid[axis])
        return axis == self.axis and tile % split.parts == split.owner(self.index)

    def is_uniform_along(self, placement: Placement, axis: int) -> bool:
        return axis != self.axis

    def relays(self, placement: Placement) -> tuple[int, int]:
        return 0, placement.split(self.axis, self.grid[self.axis]).parts - 1

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        source, target = self.buffers(placement)
        split = placement.split(self.axis, self.grid[self.axis])
        owner, layer = split.owner(self.index), along(core.tile, self.axis, 1)
        channel, copy = Channel(self.axis, Multicast(owner)), target.view(HERE, layer)
        if not core.roles[self.axis].variant:
            return [move(copy, channel)]
        held = source.view(along(HERE, self.axis, self.index - split.start(owner)), layer)
        return [move(channel, held), move(copy, held)] if split.parts > 1 else [move(copy, held)]
