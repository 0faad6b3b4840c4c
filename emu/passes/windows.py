"""Pass: compute on slices where their points already are, as a stencil does.

A slice has tiles of its own, so taking one moves every point. But `a[2:] - a[:-2]` is a kernel on
the whole of `a` that reads two neighbours, and the result is a window in that kernel's. It is cut
out only when something else needs it. Outside the window there are values that mean nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from emu.ir.boundaries import Boundary, Edge
from emu.ir.operations import Apply, IndexMap, Repeat, Slice, Store
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable
from emu.passes.kernel_edits import with_graph
from emu.passes.rewriting import Target
from precision.formats import FloatFormat
from precision.kernel.editing import GraphEditor
from precision.kernel.graph import HERE, Graph, Node, Op, Triple, moved, triple

_MOST_TRIMMED = 16  # Of an axis's points. A slice that leaves out more would need a wide halo.


class _Window(NamedTuple):
    base: Variable
    start: Triple


def compute_in_windows(program: Program, target: Target) -> Program:
    finder = _WindowFinder(cuts_for_host=target.computes_values)
    statements, outputs = tuple(finder.block(program.statements)), program.outputs
    if not target.computes_values:
        outputs = frozenset(finder.windows.get(v, (v,))[0] for v in outputs)
    return replace(program, statements=statements, outputs=outputs)


class _WindowFinder:
    """Leaves every slice in the program. Those that are no longer read are dead code."""

    def __init__(self, cuts_for_host: bool) -> None:
        self.windows: dict[Variable, _Window] = {}
        self._cuts_for_host = cuts_for_host

    def block(self, statements: Sequence[Statement]) -> Iterator[Statement]:
        for statement in statements:
            if isinstance(statement, Repeat):
                statement = replace(statement, body=tuple(self.block(statement.body)))
            elif isinstance(statement, Slice):
                self._note(statement)
            elif isinstance(statement, Store) and not self._cuts_for_host:
                statement = self._store(statement)
            elif isinstance(statement, Apply) and (grid := self._common_grid(statement)):
                yield from self._on_whole_grid(statement, grid)
                continue
            yield statement

    def _note(self, cut: Slice) -> None:
        (source,), (result,), axis, first = cut.reads, cut.writes, cut.axis, cut.index_map.start
        base, start = self.windows.get(source, (source, HERE))
        extent = result.grid[axis]
        is_inside = cut.index_map == IndexMap(first) and 0 <= first <= source.grid[axis] - extent
        is_most = extent > 1 and base.grid[axis] - extent <= min(_MOST_TRIMMED, extent)
        is_periodic = all(boundary.edge is Edge.PERIODIC for boundary in base.boundaries)
        has_ghosts = is_periodic or isinstance(base.format, FloatFormat)
        if is_inside and is_most and has_ghosts and not any(base.roots):
            offset = triple(first * (n == axis) for n in range(3))
            self.windows[result] = _Window(base, moved(start, offset))

    def _store(self, store: Store) -> Store:
        """The host reads a window's points from the cores that have them."""
        windows = [self.windows[variable] for variable in store.reads if variable in self.windows]
        if len(windows) < len(store.reads) or len({window.start for window in windows}) != 1:
            return store
        window = windows[0].start, store.reads[0].grid
        return replace(store, reads=tuple(base for base, _ in windows), window=window)

    def _common_grid(self, kernel: Apply) -> Triple | None:
        """The grid of a pointwise kernel's windows, if its other operands suit that too."""
        own = kernel.writes[0].grid
        grids = {
            self.windows[v].base.grid for v in kernel.reads if v in self.windows and v.grid == own
        }
        if len(grids) != 1 or kernel.draws or not _is_pointwise(kernel.on_cores):
            return None
        (grid,) = grids
        others = [v for v in kernel.reads if v not in self.windows or v.grid != own]
        return grid if all(v.grid[n] in (1, grid[n]) for v in others for n in range(3)) else None

    def _on_whole_grid(self, kernel: Apply, grid: Triple) -> Iterator[Statement]:
        own = kernel.writes[0].grid
        start = triple((whole - part) // 2 for whole, part in zip(grid, own, strict=True))
        windows = [
            self.windows[v] if v in self.windows and v.grid == own else _Window(v, start)
            for v in kernel.reads
        ]
        reads = tuple(dict.fromkeys(base for base, _ in windows))
        back = triple(-n for n in start)
        sources = tuple((reads.index(base), moved(at, back)) for base, at in windows)
        bases = tuple(replace(v, grid=grid, boundaries=(Boundary(),) * 3) for v in kernel.writes)
        yield with_graph(kernel, _reading_at(kernel.on_cores, sources), reads=reads, writes=bases)
        axes = [axis for axis in range(3) if own[axis] != grid[axis]]
        for base, result in zip(bases, kernel.writes, strict=True):
            self.windows[result], whole = _Window(base, start), base
            for axis in axes:
                part = result if axis == axes[-1] else whole.resized(axis, own[axis])
                yield Slice((whole,), (part,), axis, IndexMap(start[axis]), origin=kernel.origin)
                whole = part


def _is_pointwise(graph: Graph) -> bool:
    return not any(node.op in (Op.SHIFT, Op.INDEX) for node in graph.nodes)


@lru_cache(maxsize=1024)
def _reading_at(graph: Graph, sources: tuple[tuple[int, Triple], ...]) -> Graph:
    """A pointwise graph whose input n is another slot's at an offset, as `sources[n]` says."""
    editor, copies = GraphEditor(), dict[Node, Node]()
    for node in graph.nodes:
        if node.op is Op.INPUT:
            slot, offset = sources[node.slot]
            copies[node] = editor.shifted(editor.input(node, slot), offset)
        else:
            copies[node] = editor.copy(node, copies)
    arrays = dict(zip((slot for slot, _ in sources), graph.signature.arrays, strict=True))
    signature = replace(graph.signature, arrays=tuple(arrays.values()))
    return editor.finish(graph.name, signature, [copies[node] for node in graph.outputs])
