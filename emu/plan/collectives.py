"""Broadcast, reduce and all-reduce along lines of cores, and the matrix-vector product."""

import math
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
from precision.formats import BOOL, Arithmetic, FloatFormat, Format
from precision.kernel.fold import WITHIN_TILE
from precision.kernel.graph import HERE, Op, Operation, Triple


class TreeNode(NamedTuple):
    receives: tuple[int, ...]  # The stages of the tree in which a core receives.
    sends: int | None  # The stage in which it sends, or None for the root.


@dataclass(frozen=True)
class LineReduction:
    """`tree` joins a value from each of the first `count` cores along an axis.

    If it is wanted `everywhere`, the root then multicasts it to the whole line. Words are
    pipelined through the cores of one stage, and stored between stages.
    """

    axis: int
    tree: Tree
    count: int
    everywhere: bool = True

    def node(self, tile: int) -> TreeNode | None:
        return _tree_nodes(self.tree, self.count)[tile] if tile < self.count else None

    @property
    def listed_stages(self) -> Sequence[Stage]:
        """The messages, but for a chain's, whose pattern needs no list."""
        is_chain = self.everywhere and self.tree.algorithm == "chain"
        return () if is_chain else self.tree.stages(self.count)

    @property
    def relays(self) -> tuple[int, int]:
        hops = self.tree.hops(self.count)
        return self.tree.depth(self.count), 2 * hops if self.everywhere else hops

    def steps(
        self, node: TreeNode | None, operation: Operation, partial: View, total: View, last: int = 0
    ) -> list[AnyStep]:
        """A core without a `node` only receives. The tile's `last` point keys random bits."""
        axis, count, steps = self.axis, self.count, list[AnyStep]()
        broadcast = Channel(axis, Chain(self.tree.root(count), broadcasts=True))
        if node is None:
            return [move(total, broadcast)]
        channels = [Channel(axis, Pairs(stage)) for stage in self.listed_stages]
        channels = channels or [Channel(axis, Chain(count - 1))]
        to_parent = None if node.sends is None else channels[node.sends]
        for number, stage in enumerate(node.receives, 1):
            forward = to_parent if stage == node.sends else None
            place = Place(WITHIN_TILE + number, along(HERE, axis, last))
            steps.append(Step(operation, forward or total, (channels[stage], partial), place))
            partial = total
        if to_parent and node.sends not in node.receives:
            steps.append(move(to_parent, partial))
        if count == 1 and partial != total:
            steps.append(move(total, partial))
        if self.everywhere and count > 1:
            steps.append(move(total, broadcast) if to_parent else move(broadcast, total))
        return steps


def disjoint_join(format: Format) -> tuple[Operation, Immediate]:
    """An operation that passes any value on unchanged, and the blank to join that with."""
    if isinstance(format, FloatFormat):
        return Operation(Op.ADD, format, Arithmetic(format)), Immediate(format, -0.0)
    return Operation(Op.OR if format == BOOL else Op.BIT_OR, format), Immediate(format)


def identity_of(operation: Operation) -> Immediate:
    """What a sum, a minimum or a maximum of no terms is."""
    format = operation.format
    if operation.op in (Op.ADD, Op.OR, Op.AND):
        return Immediate(format, operation.op is Op.AND)
    least = -math.inf if isinstance(format, FloatFormat) else -format.largest - 1
    return Immediate(format, least if operation.op is Op.MAX else -1 - least)


@dataclass(frozen=True)
class ReduceRoutine(Routine):
    """Each core reduces its tile, and `tree` combines those. `everywhere` makes an all-reduce.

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

    def variant(self, placement: Placement, axis: int, tile: int) -> TreeNode | bool:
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
        return self._line(placement).listed_stages if axis == self.axis else ()

    def relays(self, placement: Placement) -> tuple[int, int]:
        return self._line(placement).relays

    def steps(self, placement: Placement, core: CoreRole) -> list[AnyStep]:
        if not all(role.variant for role in core.roles):
            return []
        role, line = core.roles[self.axis], self._line(placement)
        total = self.buffers(placement)[-1].view(HERE, along(core.tile, self.axis, 1))
        if not all(core.tile):
            return line.steps(None, self.operation, total, total)
        steps, partial = self._reduce_tile(placement, core, total)
        assert isinstance(role.variant, TreeNode)
        return steps + line.steps(role.variant, self.operation, partial, total, role.extent - 1)

    def _line(self, placement: Placement) -> LineReduction:
        tree = self.tree.on(placement.cores)
        return LineReduction(self.axis, tree, self._count(placement), self.everywhere)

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
def _tree_nodes(tree: Tree, count: int) -> list[TreeNode]:
    nodes = [TreeNode((), None)] * count
    for number, stage in enumerate(tree.stages(count)):
        for sender, receiver in stage:
            nodes[sender] = nodes[sender]._replace(sends=number)
            nodes[receiver] = TreeNode((*nodes[receiver].receives, number), None)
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
        return axis != self.axis or self.grid[axis] == 1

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
