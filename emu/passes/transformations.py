"""The transformations that a schedule may ask for. Each checks the dependences before it applies.

A statement is named by its number: its place in the program, without the transfers, where a loop
comes before its body.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import or_
from typing import Literal, TypeVar

from emu.ir.boundaries import Edge
from emu.ir.operations import Apply, Repeat
from emu.ir.program import Program
from emu.ir.statement import Statement, walk
from emu.ir.variable import Variable
from emu.passes.fusion import obstacle
from emu.passes.kernel_edits import fused, split, with_graph
from emu.passes.time_tiling import state_slots, walls_of
from precision.kernel.editing import is_periodic, subgraph, translated
from precision.kernel.graph import Graph, Node, Op, triple
from precision.kernel.reach import reaches
from precision.kernel.simplifying import simplified
from precision.kernel.stages import cut_stages, input_radius
from precision.kernel.unroll import Unrolling, unrolled
from waferio.errors import WaferbenchError

S = TypeVar("S", bound=Statement)
Kind = Literal["fuse", "split", "interchange", "tile", "tile_time", "shift", "translate"]
Block = list[Statement]

MOST_TRANSFORMATIONS = 256  # In one schedule.
STEPS_A_PASS = (2, 4, 8)  # The tilings in time that are listed.
_MOST_UNROLLED_NODES = 4000
_NEIGHBOURS = 8  # Fusions are listed for kernels that are up to so far apart.


class IllegalScheduleError(WaferbenchError):
    """A transformation would change values, or does not suit its statements."""


@dataclass(frozen=True)
class Transformation:
    """One step of a schedule.

    fuse(a, b)              make one kernel of two
    split(a, v)             give value v of a kernel an array, and a kernel of its own
    interchange(a, b)       exchange two neighbouring statements
    tile(columns, rows)     cut the arrays into so many tiles, one for each core
    tile_time(loop, steps)  take so many steps in each pass, on a deeper halo
    shift(loop, a)          do a statement of a loop one pass earlier, at the end of the body
    translate(loop, axes)   move the grid as it steps, along its last 1 or 2 axes, and then back
    """

    kind: Kind
    first: int
    second: int

    def __str__(self) -> str:
        return f"{self.kind}({self.first}, {self.second})"


Schedule = tuple[Transformation, ...]


def numbered(statements: Sequence[Statement]) -> list[Statement]:
    return [statement for statement in walk(statements) if not statement.is_transfer]


def candidates(program: Program) -> Iterator[Transformation]:
    """What could be asked of a program, legal or not. The placement's `tile` is not among it."""
    numbers = {statement: n for n, statement in enumerate(numbered(program.statements))}
    loops = [statement for statement in numbers if isinstance(statement, Repeat)]
    for loop in loops:
        yield from (Transformation("tile_time", numbers[loop], steps) for steps in STEPS_A_PASS)
        yield from (Transformation("translate", numbers[loop], axes) for axes in (1, 2))
        inner = (numbers[s] for s in loop.body if isinstance(s, Apply))
        yield from (Transformation("shift", numbers[loop], number) for number in inner)
    for whole in (*(loop.body for loop in loops), program.statements):
        block = [statement for statement in whole if statement in numbers]
        kernels = [statement for statement in block if isinstance(statement, Apply)]
        for at, kernel in enumerate(kernels):
            for later in kernels[at + 1 :][:_NEIGHBOURS]:
                yield Transformation("fuse", numbers[kernel], numbers[later])
            nodes = kernel.on_cores.nodes
            for node in _worth_storing(kernel):
                yield Transformation("split", numbers[kernel], nodes.index(node))
        yield from (
            Transformation("interchange", numbers[a], numbers[b]) for a, b in pairwise(block)
        )


def _worth_storing(kernel: Apply) -> list[Node]:
    """The values that a kernel reads at an offset, and its results if it has several."""
    graph = kernel.on_cores
    nodes = [node.operands[0] for node in graph.nodes if node.op is Op.SHIFT]
    nodes += graph.outputs if len(graph.outputs) > 1 else ()
    return [node for node in dict.fromkeys(nodes) if _is_storable(node)]


def _is_storable(node: Node) -> bool:
    return node.varying and node.op not in (Op.INPUT, Op.SHIFT)


def transformed(program: Program, transformation: Transformation) -> Program:
    """Raise IllegalScheduleError, with the reason, unless every bit stays the same."""
    try:
        if transformation.kind == "tile":
            return program
        statements = numbered(program.statements)
        return _RULES[transformation.kind](program, statements, transformation)
    except IllegalScheduleError as error:
        raise IllegalScheduleError(f"{transformation} is illegal: {error}.") from None


def require(condition: object, reason: str) -> None:
    """For a condition without which the program would still run, but give other values."""
    if not condition:
        raise IllegalScheduleError(reason)


def _statement(statements: Sequence[Statement], number: int, kind: type[S], what: str) -> S:
    found = statements[number] if 0 <= number < len(statements) else None
    if not isinstance(found, kind):
        raise IllegalScheduleError(f"statement {number} is no {what} of this program")
    return found


def _in_block_of(
    program: Program, member: Statement, edit: Callable[[Block, Collection[Variable]], Block]
) -> Program:
    """Edit the block that has a statement. `edit` is also told what is needed after the block."""

    def block(statements: Sequence[Statement], kept: Collection[Variable]) -> tuple[Statement, ...]:
        if member in statements:
            return tuple(edit(list(statements), kept))
        return tuple(
            replace(s, body=block(s.body, s.kept)) if isinstance(s, Repeat) else s
            for s in statements
        )

    return replace(program, statements=block(program.statements, program.outputs))


def _fuse(program: Program, statements: Block, how: Transformation) -> Program:
    first, second = (_statement(statements, n, Apply, "kernel") for n in (how.first, how.second))
    if reason := obstacle(first, second):
        raise IllegalScheduleError(reason)
    for variable, halo in zip(second.reads, reaches(second.on_cores)[1], strict=True):
        for axis in (n for n in range(3) if halo.before[n] or halo.after[n]):
            wraps = variable.boundaries[axis].edge is Edge.PERIODIC
            require(
                variable not in first.writes or (wraps and _wraps(first, axis)),
                "the second reads the first's result beyond an edge that is not periodic, where "
                "the boundary gives its values",
            )

    def edit(block: Block, kept: Collection[Variable]) -> Block:
        if second not in block or (start := block.index(first)) >= (end := block.index(second)):
            raise IllegalScheduleError("the second does not follow the first in one block")
        before, after, dependent = list[Statement](), list[Statement](), set(first.writes)
        for between in block[start + 1 : end]:
            follows = between.is_pinned and any(statement.is_pinned for statement in after)
            follows = follows or not dependent.isdisjoint(between.reads)
            (after if follows else before).append(between)
            dependent.update(between.writes if follows else ())
        if not (dependent - set(first.writes)).isdisjoint(second.reads):
            raise IllegalScheduleError(
                "the second needs a statement between them, which needs the first"
            )
        rest = [*after, *block[end + 1 :]]
        wanted = {*kept, *(variable for statement in rest for variable in statement.reads)}
        whole = fused(first, second, wanted)
        return [*block[:start], *before, with_graph(whole, simplified(whole.graph)), *rest]

    return _in_block_of(program, first, edit)


def _wraps(kernel: Apply, axis: int) -> bool:
    wrapping = [variable.boundaries[axis].edge is Edge.PERIODIC for variable in kernel.reads]
    return is_periodic(kernel.on_cores, wrapping, axis)


def _split(program: Program, statements: Block, how: Transformation) -> Program:
    kernel = _statement(statements, how.first, Apply, "kernel")
    nodes = kernel.on_cores.nodes
    if not (0 <= how.second < len(nodes) and _is_storable(nodes[how.second])):
        raise IllegalScheduleError(f"the kernel computes no array of values v{how.second}")
    require(not kernel.draws, "random bits are keyed on the kernel that draws them")
    first, second = split(kernel, [nodes[how.second]])
    for axis, radius in enumerate(reaches(kernel.on_cores)[0][nodes[how.second]].radius):
        require(
            not radius or _wraps(first, axis),
            "the value is read beyond an edge that is not periodic, where no array would hold it",
        )
    return _replacing(program, kernel, [first, second])


def _replacing(program: Program, old: Statement, new: Block) -> Program:
    def edit(block: Block, kept: Collection[Variable]) -> Block:
        return [part for statement in block for part in (new if statement is old else [statement])]

    return _in_block_of(program, old, edit)


def _interchange(program: Program, statements: Block, how: Transformation) -> Program:
    first, second = (
        _statement(statements, n, Statement, "statement") for n in (how.first, how.second)
    )

    def edit(block: Block, kept: Collection[Variable]) -> Block:
        at = block.index(first)
        if block[at + 1 : at + 2] != [second]:
            raise IllegalScheduleError("the second does not come straight after the first")
        if not set(first.writes).isdisjoint(second.reads):
            raise IllegalScheduleError("the second reads a result of the first")
        if first.is_pinned and second.is_pinned:
            raise IllegalScheduleError("both draw random bits, transfer values or stop by them")
        return [*block[:at], second, first, *block[at + 2 :]]

    return _in_block_of(program, first, edit)


def _stepping(statements: Block, number: int) -> tuple[Repeat, Apply, tuple[int, ...]]:
    """A loop whose one kernel advances its state; that kernel; and the state's input slots."""
    loop = _statement(statements, number, Repeat, "loop")
    if len(loop.body) != 1 or not isinstance(kernel := loop.body[0], Apply):
        raise IllegalScheduleError("the loop's body is not one kernel; fuse it first")
    if loop.is_pinned:
        raise IllegalScheduleError("each step draws random bits, or may stop the loop")
    slots = state_slots(loop, kernel)
    is_whole = all(variable.grid == kernel.writes[0].grid for variable in loop.carried)
    if slots is None or not is_whole or not all(node.varying for node in kernel.on_cores.outputs):
        raise IllegalScheduleError("the kernel reads the step, or does not just advance the state")
    return loop, kernel, slots


def _in_phases(loop: Repeat, kernel: Apply, phases: Sequence[tuple[Graph, int]]) -> Block:
    """Loops in place of one, each with its own graph for the kernel and its own count of passes."""
    loops, state = list[Statement](), loop.initial
    phases = [(graph, count) for graph, count in phases if count]
    for number, (graph, count) in enumerate(phases, 1):
        names = {v: replace(v) for v in (loop.step, *loop.carried, *kernel.writes)}
        phase = replace(
            loop,
            count=count,
            step=names[loop.step],
            initial=state,
            carried=tuple(map(names.__getitem__, loop.carried)),
            body=(with_graph(kernel, graph).renamed(names),),
            returned=tuple(map(names.__getitem__, loop.returned)),
            writes=loop.writes if number == len(phases) else tuple(map(replace, loop.writes)),
        )
        loops.append(phase)
        state = phase.writes
    return loops


def _tile_time(program: Program, statements: Block, how: Transformation) -> Program:
    (loop, kernel, slots), steps = _stepping(statements, how.first), how.second
    graph = kernel.on_cores
    if not 2 <= steps <= (most := min(loop.count, _MOST_UNROLLED_NODES // len(graph.nodes))):
        raise IllegalScheduleError(
            f"a pass takes at least 2 steps, and this loop and kernel allow at most {most}"
        )
    walls = walls_of(kernel, graph, slots, input_radius(graph, cut_stages(graph)))
    require(walls is not None, "a boundary is neither periodic nor fixed, so each step must set it")
    several = unrolled(graph, Unrolling(slots, walls or (), steps))
    passes, rest = divmod(loop.count, steps)
    phases = [(subgraph(several, several.outputs), passes), (graph, rest)]
    return _replacing(program, loop, _in_phases(loop, kernel, phases))


def _translate(program: Program, statements: Block, how: Transformation) -> Program:
    """Each result is stored a stencil's radius away, so that halos travel in one direction only.

    No core then waits for an answer from beyond a slow link (Domain Translation, arXiv 2511.11542).
    The second half of the steps moves the grid back to where it was.
    """
    loop, kernel, slots = _stepping(statements, how.first)
    graph, halo = kernel.on_cores, reduce(or_, reaches(kernel.on_cores)[1])
    if how.second not in (1, 2):
        raise IllegalScheduleError("a grid moves along its last 1 or 2 axes")
    radius = triple(max(halo.before[n], halo.after[n]) * (n >= 3 - how.second) for n in range(3))
    if loop.count < 2 or not radius[3 - how.second]:
        raise IllegalScheduleError("the loop has one step, or reads no neighbour along that axis")
    for axis in (axis for axis in range(3) if radius[axis]):
        require(_wraps(kernel, axis), "an edge is not periodic, and cannot move with the grid")
        moving = {slot for slot, variable in enumerate(kernel.reads) if variable.grid[axis] > 1}
        require(
            moving <= set(slots) and axis not in graph.index_axes,
            "the kernel reads an index, or an array that is not its state, and those do not move",
        )
    half, rest = divmod(loop.count, 2)
    there, back = (translated(graph, triple(sign * n for n in radius)) for sign in (-1, 1))
    phases = [(there, half), (back, half), (graph, rest)]
    return _replacing(program, loop, _in_phases(loop, kernel, phases))


def _shift(program: Program, statements: Block, how: Transformation) -> Program:
    loop = _statement(statements, how.first, Repeat, "loop")
    kernel = _statement(statements, how.second, Apply, "kernel")
    if kernel not in loop.body:
        raise IllegalScheduleError("the kernel is not in the loop's body")
    if kernel.is_pinned:
        raise IllegalScheduleError("random bits are keyed on the pass that draws them")
    made = {loop.step, *(variable for inner in loop.body for variable in inner.writes)}
    if not made.isdisjoint(kernel.reads):
        raise IllegalScheduleError("the kernel reads the step, or a result of the same pass")

    def copy_on(state: Sequence[Variable]) -> Apply:
        names = dict(zip(loop.carried, state, strict=True))
        if any(names[v].boundaries != v.boundaries for v in kernel.reads if v in names):
            raise IllegalScheduleError("the state's boundaries change from pass to pass")
        return replace(kernel.renamed(names), writes=tuple(map(replace, kernel.writes)))

    early, late = copy_on(loop.initial), copy_on(loop.returned)
    shifted = replace(
        loop,
        initial=(*loop.initial, *early.writes),
        carried=(*loop.carried, *kernel.writes),
        body=(*(inner for inner in loop.body if inner is not kernel), late),
        returned=(*loop.returned, *late.writes),
        writes=(*loop.writes, *map(replace, kernel.writes)),
    )
    return _replacing(program, loop, [early, shifted])


_RULES: dict[str, Callable[[Program, Block, Transformation], Program]] = {
    "fuse": _fuse,
    "split": _split,
    "interchange": _interchange,
    "tile_time": _tile_time,
    "shift": _shift,
    "translate": _translate,
}
