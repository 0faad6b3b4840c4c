"""Pass: choose each variable's layout, and insert the transposes between layouts.

Every variable is recorded in the standard layout. But moving data is dear, so here a result stays
along the axes where its operation leaves it, until an operation needs it elsewhere. An operation
that has no rule below gets its operands in the standard layout, and gives its results so.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

from emu.ir.composites import EmulatedMatmul, Matmul, Permute, Reshape, Transform, product_axes
from emu.ir.lookups import CheckIndex, Lookup
from emu.ir.operations import Apply, Load, Reduce, Repeat, Slice, SparseProduct, Store, Take
from emu.ir.program import Program
from emu.ir.statement import Statement
from emu.ir.variable import Variable, axis_order
from emu.passes import transforms
from emu.passes.multiplier import Multiplier
from emu.passes.open_trees import with_chooser
from emu.passes.rewriting import Target, builder_for
from emu.passes.transposes import Transposer
from precision.kernel.graph import Graph, Op

Variables = tuple[Variable, ...]


def assign_layouts(program: Program, target: Target) -> Program:
    assigner = _Assigner(target, dict(program.layouts))
    statements = tuple(assigner.block(program.statements))
    layouts = {old: new for old, new in assigner.layouts.items() if old in program.outputs}
    outputs = program.outputs.difference(layouts).union(layouts.values())
    return replace(program, statements=statements, outputs=outputs, layouts=layouts)


class _Assigner:
    def __init__(self, target: Target, layouts: dict[Variable, Variable]) -> None:
        self._target, self.layouts = target, layouts

    def laid(self, *recorded: Variable) -> Variables:
        """The variables that stand for recorded ones."""
        return tuple(self.layouts.get(variable, variable) for variable in recorded)

    def block(self, statements: Iterable[Statement]) -> Iterator[Statement]:
        for recorded in statements:
            transposer = Transposer(builder_for(recorded), self._target)
            if isinstance(recorded, Permute):
                yield from self._permute(recorded, transposer)
                continue
            if isinstance(recorded, Transform):
                yield from self._transform(recorded)
                continue
            laid = self._statement(recorded, self.laid(*recorded.reads), transposer)
            if laid is not recorded:
                self.layouts.update(zip(recorded.writes, laid.writes, strict=True))
            yield from (*transposer.builder.statements, laid)

    def _statement(self, recorded: Statement, reads: Variables, moves: Transposer) -> Statement:
        """The statement on `reads`, after any transposes that it has `moves` emit."""
        axes = None  # Of the results.
        match recorded:
            case Repeat():
                return self._loop(recorded, moves)
            case Reduce() | Take() | Slice():
                return _along_own_axis(recorded, reads[0], self._target)
            case Load():
                restored = self.laid(*recorded.writes)
                return (
                    recorded if restored == recorded.writes else replace(recorded, writes=restored)
                )
            case Store() if len({variable.axes for variable in reads}) == 1:
                pass
            case Store() if rooted := [variable for variable in reads if any(variable.roots)]:
                reads = tuple(moves.along(variable, rooted[0].axes) for variable in reads)
            case Apply() if (model := _shared_layout(reads)) and _can_follow(recorded, model):
                axes = model.axes
                recorded = replace(recorded, graph=_laid_along(recorded.graph, axes))
            case Matmul():
                axes = product_axes(*(len(factor.axes) == 2 for factor in reads))
            case EmulatedMatmul():
                axes = product_axes(recorded.has_rows, recorded.has_columns)
            case CheckIndex() | Reshape():
                pass
            case SparseProduct():
                axes = (1, 2)[: len(reads[2].axes)]
                reads = *reads[:2], Multiplier(moves).laid_flat(reads[2], is_left=False)
            case _:
                is_lookup = isinstance(recorded, Lookup) or recorded.is_uncounted
                move = partial(_reshaped, moves) if is_lookup else moves.standard
                standard = {variable: move(variable) for variable in dict.fromkeys(reads)}
                reads = tuple(standard[variable] for variable in reads)
        if axes is None and reads == recorded.reads:
            return recorded
        writes = tuple(v if axes is None else v.laid_along(axes) for v in recorded.writes)
        return replace(recorded, reads=reads, writes=writes)

    def _permute(self, recorded: Permute, moves: Transposer) -> list[Statement]:
        result = moves.permuted(self.laid(*recorded.reads)[0], recorded.order)
        (wanted,) = recorded.writes
        is_alike = all(result.boundaries[axis] == wanted.boundaries[axis] for axis in wanted.axes)
        if is_alike and not moves.builder.statements:
            self.layouts[wanted] = result
            return []
        return moves.builder.finish([result], recorded.writes)

    def _transform(self, recorded: Transform) -> list[Statement]:
        """The result stays where the last transpose leaves it, which a trial expansion tells."""
        transform = replace(recorded, reads=self.laid(*recorded.reads))
        statements, results = transforms.expand(transform, self._target)
        if not set(results) & set(transform.reads):  # One of a single point is its own operand.
            results = tuple(result.laid_along(results[0].axes) for result in recorded.writes)
            statements = [replace(transform, writes=results)]
        self.layouts.update(zip(recorded.writes, results, strict=True))
        return statements

    def _loop(self, loop: Repeat, moves: Transposer) -> Repeat:
        """The state keeps the layouts that it starts with."""
        initial = self.laid(*loop.initial)
        carried, writes = (tuple(map(replace, initial)) for _ in range(2))
        self.layouts.update(zip(loop.carried, carried, strict=True))
        # The state goes back to those layouts as soon as it is whole: before the loop's condition.
        end = len(loop.body)
        while end and (last := loop.body[end - 1].writes) and not set(last) & set(loop.returned):
            end -= 1
        body, back = list(self.block(loop.body[:end])), replace(moves, builder=builder_for(loop))
        pairs = zip(self.laid(*loop.returned), carried, strict=True)
        returned = tuple(back.along(new, old.axes) for new, old in pairs)
        body += [*back.builder.statements, *self.block(loop.body[end:])]
        stop = loop.stop and self.laid(loop.stop)[0]
        state = {"initial": initial, "carried": carried, "returned": returned, "writes": writes}
        return replace(loop, body=tuple(body), stop=stop, **state)  # type: ignore[arg-type]


def _along_own_axis(
    recorded: Reduce | Take | Slice, operand: Variable, target: Target
) -> Statement:
    """The operand stays where it is, and the statement's axis follows it."""
    (before,), (after,) = recorded.reads, recorded.writes
    own = before.axes.index(recorded.axis)
    axis, keepdims = operand.axes[own], len(after.axes) == len(before.axes)
    result = operand.resized(axis, after.shape[own]) if keepdims else operand.collapsed(axis, False)
    laid = replace(recorded, reads=(operand,), writes=(result,), axis=axis)
    if isinstance(laid, Reduce) and any(after.roots) and axis and operand.grid[axis] > 1:
        laid = with_chooser(laid, target, everywhere=False)  # The result must name the same root.
        roots = (laid.tree if n == axis else root for n, root in enumerate(result.roots))
        return replace(laid, writes=(replace(result, roots=tuple(roots)),))
    return laid


def _reshaped(moves: Transposer, variable: Variable) -> Variable:
    """In the standard layout. A vector gets there by a gather, which needs no square of cores."""
    if variable.is_standard or len(variable.axes) > 1:
        return moves.standard(variable)
    return moves.builder.emit(Reshape((variable,), (variable.standard(),)))[0]


def _shared_layout(operands: Variables) -> Variable | None:
    """One of the operands, if all but the scalars have one grid and one layout, not standard."""
    forms = {(variable.grid, variable.axes): variable for variable in operands if variable.axes}
    model = forms.popitem()[1] if len(forms) == 1 else None
    return None if model is None or model.is_standard else model


def _can_follow(kernel: Apply, model: Variable) -> bool:
    """Whether a kernel keeps an operand's shape, and reads no neighbour, index or random number."""
    is_placed = any(node.op in (Op.SHIFT, Op.INDEX, Op.RANDOM) for node in kernel.graph.nodes)
    return not is_placed and kernel.writes[0].shape == model.shape


@lru_cache(maxsize=1024)
def _laid_along(graph: Graph, axes: tuple[int, ...]) -> Graph:
    """A pointwise kernel that was traced for the standard layout, for another."""
    old, order = graph.signature, axis_order(tuple(range(3 - len(axes), 3)), axes)
    arrays = tuple(replace(a, spans=tuple(a.spans[axis] for axis in order)) for a in old.arrays)
    signature = replace(old, arrays=arrays, periodic=tuple(old.periodic[axis] for axis in order))
    written = graph.written and (replace(graph.written[0], signature=signature), graph.written[1])
    return replace(graph, signature=signature, written=written)
