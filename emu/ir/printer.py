"""A program as text: a statement on each line, and then the graphs of its kernels."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path

from emu.ir.boundaries import Boundary, Edge
from emu.ir.composites import Choices
from emu.ir.operations import Repeat
from emu.ir.sparse_blocks import Blocks
from emu.ir.sparsity import SparsePattern, Sparsity
from emu.ir.statement import LABEL, Statement
from emu.ir.trees import Tree
from emu.ir.variable import Variable
from precision.kernel.graph import Graph, Node, Op, Operation

_MOST_NODES = 200  # Of a kernel's graph, so many are shown.


class Printer:
    """Numbers variables as it meets them. Use one for all stages, so that the numbers agree."""

    def __init__(self, numbers: Mapping[Statement, int] | None = None) -> None:
        """The statements that have `numbers` show them."""
        self._numbers = numbers or {}
        self._variables: dict[Variable, str] = {}
        self._kernels: dict[Graph, str] = {}
        self._namesakes = Counter[str]()
        self._used: dict[Graph, str] = {}

    def program_lines(self, statements: Sequence[Statement]) -> Iterator[str]:
        self._used = {}
        yield from self._block(statements)
        for graph, name in self._used.items():
            yield from ("", f"kernel {name}:")
            yield from indented(_graph_lines(graph))

    def _block(self, statements: Sequence[Statement]) -> Iterator[str]:
        for statement in statements:
            line = statement.line
            source = f"  # {Path(line.file).name}:{line.line}" if line else ""
            label = f"{self._numbers[statement]}: " if statement in self._numbers else ""
            if isinstance(statement, Repeat):
                yield from self._loop(statement, label, source)
                continue
            operands = [self._names(statement.reads), *self._attributes(statement)]
            results = f"{self._declared(statement.writes)} = " if statement.writes else ""
            yield f"{label}{results}{statement.name}({', '.join(filter(None, operands))}){source}"

    def _loop(self, loop: Repeat, label: str, source: str) -> Iterator[str]:
        header = f"{self._names(loop.initial)}, count={loop.count}, start={loop.start}"
        yield f"{label}{self._declared(loop.writes)} = repeat({header.removeprefix(', ')}):{source}"
        yield f"  step {self._names([loop.step])}, state {self._declared(loop.carried)}"
        yield from indented(self._block(loop.body))
        until = f" until {self._names([loop.stop])}" if loop.stop else ""
        yield f"  yield {self._names(loop.returned)}{until}"

    def _attributes(self, record: Statement | Choices) -> Iterator[str]:
        """The fields that are not at their defaults."""
        for field in fields(record):
            value = getattr(record, field.name)
            if isinstance(value, Graph) and isinstance(record, Statement):
                value = record.on_cores
            if isinstance(value, Choices):
                yield from self._attributes(value)
            elif field.name in ("reads", "writes"):
                continue
            elif field.metadata != LABEL and value != field.default:
                yield f"{field.name}={self._value_text(value)}"

    def _value_text(self, value: object) -> str:
        match value:
            case Graph(name):
                if value not in self._kernels:
                    number = f".{self._namesakes[name]}" if self._namesakes[name] else ""
                    self._kernels[value] = f"@{name}{number}"
                    self._namesakes[name] += 1
                return self._used.setdefault(value, self._kernels[value])
            case Operation():
                return operation_text(value)
            case Tree(algorithm, group):
                return f"{algorithm}/{group}" if group else algorithm
            case Sparsity(shape) | SparsePattern(shape):
                return f"{dimensions(shape)} with {value.count} entries"
            case Blocks(matrix):
                return self._value_text(matrix)
        return str(value)

    def _names(self, variables: Iterable[Variable]) -> str:
        known = self._variables
        return ", ".join(known.setdefault(variable, f"%{len(known)}") for variable in variables)

    def _declared(self, variables: Iterable[Variable]) -> str:
        return ", ".join(f"{self._names([v])}: {_type_text(v)}" for v in variables)


def _type_text(variable: Variable) -> str:
    """A type such as `f32[8x6]`, with any layout that is not standard, and any boundaries."""
    text = f"{variable.format.name}[{dimensions(variable.shape)}]"
    if not variable.is_standard:
        text += "@" + "".join("zyx"[axis] for axis in variable.axes)
    boundaries = [variable.boundaries[axis] for axis in variable.axes]
    if any(boundary.edge is not Edge.PERIODIC for boundary in boundaries):
        text += f"<{','.join(map(_boundary_text, boundaries))}>"
    return text


def _boundary_text(boundary: Boundary) -> str:
    return f"{boundary.value:g}" if boundary.edge is Edge.FIXED else boundary.edge.value


def _graph_lines(graph: Graph) -> Iterator[str]:
    names = {node: f"v{number}" for number, node in enumerate(graph.nodes)}
    for node in graph.nodes[:_MOST_NODES]:
        operands = [*map(names.__getitem__, node.operands), *_node_attributes(node)]
        yield f"{names[node]} = {operation_text(node.operation)} {', '.join(operands)}".rstrip()
    if len(graph.nodes) > _MOST_NODES:
        yield f"{len(graph.nodes) - _MOST_NODES} more operations are not shown"
    yield f"return {', '.join(map(names.__getitem__, graph.outputs))}"


def _node_attributes(node: Node) -> list[str]:
    if node.op in (Op.INPUT, Op.PARAMETER, Op.INDEX):
        return [str(node.slot)]
    if node.op is Op.SHIFT:
        return [str(node.offset)]
    return [f"{node.constant:g}"] if node.op is Op.CONSTANT else []


def operation_text(operation: Operation) -> str:
    unit = ".matrix" if operation.engine or operation.terms else ""
    return f"{operation.op.name.lower()}.{operation.format.name}{unit}"


def dimensions(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
