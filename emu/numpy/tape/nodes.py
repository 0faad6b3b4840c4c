"""What a tape holds: values, the instructions that make them, and blocks of instructions.

A node's `form` says what it does, apart from its `numbers`: indices, lengths and scalars. So two
passes of a loop have one form, however their indices move.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from emu.numpy.tape.sites import Line, Site

# Where a node's value is made: the node's place in its block. In a loop, the pass follows, counted
# from the end so that the last is -1, and then the path within that pass.
Path = tuple[int, ...]
Reference = int | Path  # An int is the place of one of the block's inputs.


class Value:
    """The immutable contents of an array. It is on the `host`, in a device's `field`, or both.

    One that no instruction made has the `line` where the script made it.
    """

    __slots__ = ("__weakref__", "dtype", "field", "host", "line", "shape")

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        host: NDArray[Any] | None = None,
        line: Line | None = None,
    ) -> None:
        self.shape, self.dtype, self.host, self.line = shape, dtype, host, line
        self.field: Any = None


class Contents:
    """A host array as one of an instruction's numbers. It equals another with the same bytes."""

    __slots__ = ("array",)

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Contents) and same_bytes(self.array, other.array)

    def __hash__(self) -> int:
        return hash(self.array.shape)


def same_bytes(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.shape == second.shape and first.tobytes() == second.tobytes()


class Window(NamedTuple):
    """How a view lies in a value: for each of its axes, the value's own and the step along that.

    Its numbers are a start for each of the value's `rank` axes, and then the view's lengths.
    `part` is "real" or "imag" for a view of one part of complex values.
    """

    rank: int
    axes: tuple[int | None, ...]
    steps: tuple[int, ...]
    part: str | None


class Scalar(NamedTuple):
    """An operand that is one of the instruction's numbers. -0.0 equals 0.0, so it is told apart."""

    kind: type
    is_negative_zero: bool = False


Operand = Window | Scalar | None  # None stands for the whole of a value.


class Form(NamedTuple):
    """An instruction, but for its inputs and numbers. `width` is the count of those numbers."""

    primitive: str
    site: Site
    operands: tuple[Operand, ...]
    dtype: np.dtype[Any]
    attributes: tuple[Hashable, ...]
    width: int


class Node(Protocol):
    @property
    def form(self) -> Any: ...

    @property
    def inputs(self) -> Sequence[Value]: ...

    @property
    def numbers(self) -> Sequence[Any]: ...

    def outputs(self) -> Iterable[tuple[Value, Path]]:
        """The values that it makes, with the rest of their paths."""


class Instruction(NamedTuple):
    form: Form
    inputs: Sequence[Value]
    numbers: Sequence[Any]
    output: Value

    def outputs(self) -> Iterable[tuple[Value, Path]]:
        return ((self.output, ()),)


Body = tuple[tuple[Any, tuple[Reference, ...]], ...]  # Each node's form, and what it reads.


class Block:
    """Nodes in a form that can be compared. `references` has all that they read or make."""

    __slots__ = ("body", "inputs", "numbers", "references")

    def __init__(self, nodes: Iterable[Node]) -> None:
        inputs: list[Value] = []
        numbers: list[Any] = []
        references: dict[Value, Reference] = {}
        body = []
        for place, node in enumerate(nodes):
            for value in node.inputs:
                if value not in references:
                    references[value] = len(inputs)
                    inputs.append(value)
            body.append((node.form, tuple([references[value] for value in node.inputs])))
            numbers += node.numbers
            for value, path in node.outputs():
                references[value] = (place, *path)
        self.body: Body = tuple(body)
        self.inputs, self.numbers, self.references = inputs, numbers, references

    def made(self) -> list[tuple[Value, Path]]:
        return [(value, path) for value, path in self.references.items() if type(path) is tuple]
