"""The `kernel` decorator: it runs a function on stand-ins, and keeps the graph that results."""

from __future__ import annotations

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from typing import Any

import numpy as np

from precision.formats import BOOL, F32X2, Arithmetic, Format
from precision.kernel import transcendentals
from precision.kernel.builder import GraphBuilder, Parameter, active_builder, is_tracing
from precision.kernel.graph import Graph, Node, Op, Operation, Signature
from precision.kernel.value import Value, operand_of
from waferio.errors import WaferbenchError

_MOST_TRACES = 256  # That one kernel remembers.
_plain_fields = attrgetter(
    *(x.name for x in fields(Node) if x.name not in ("operands", "guard", "constant", "literal"))
)


class KernelArray(ABC):
    """The base of arrays that kernels can be called on."""

    @abstractmethod
    def _launch(self, call: Call) -> Any:
        """Run or record a call that has this array among its arguments."""


@dataclass(frozen=True)
class _Group:
    """A tuple among the arguments or results, with the class that rebuilds it."""

    kind: Any
    members: tuple[Hashable, ...]


@dataclass(frozen=True)
class _Slot:
    """The place of an array, a float or an int among the arguments or results."""

    kind: type


@dataclass
class Call:
    """A kernel with its arguments, sorted into arrays, numbers and the rest."""

    kernel: Kernel
    arrays: list[Any] = field(default_factory=list)
    numbers: list[float] = field(default_factory=list)
    pattern: Hashable = None

    def trace(self, signature: Signature) -> Traced:
        return self.kernel.trace(self.pattern, signature)

    def package(self, arrays: Iterable[Any]) -> Any:
        """The arguments as they were grouped, with these for the arrays and None for numbers."""
        remaining = iter(arrays)
        return _rebuild(self.pattern, lambda x: next(remaining) if x.kind is KernelArray else None)

    def sort(self, argument: object) -> Hashable:
        if isinstance(argument, np.generic):
            argument = argument.item()
        if isinstance(argument, KernelArray):
            self.arrays.append(argument)
            return _Slot(KernelArray)
        if isinstance(argument, int | float) and not isinstance(argument, bool):
            self.numbers.append(argument)
            return _Slot(int if isinstance(argument, int) else float)
        if isinstance(argument, tuple | list):
            return _Group(type(argument), tuple(self.sort(each) for each in argument))
        if not isinstance(argument, Hashable):
            raise WaferbenchError(
                f"Kernel {self.kernel.name} got an argument of type {type(argument).__name__}. "
                "It takes device arrays (see device.array), numbers, and tuples of them."
            )
        return argument


@dataclass(frozen=True)
class Traced:
    graph: Graph
    results: Hashable
    has_storage_rule: bool = False

    def package(self, outputs: Iterable[Any]) -> Any:
        """The outputs, grouped as the function returned them."""
        remaining = iter(outputs)
        return _rebuild(self.results, lambda slot: next(remaining))


class Kernel:
    """A function of one grid point and its neighbours. Call it on device arrays."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name: str = getattr(function, "__name__", "kernel")
        self._parameters = inspect.signature(function)
        self._traces: dict[Hashable, Traced] = {}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if is_tracing():
            return self._inline(arguments, keywords)
        call = self.bind(*arguments, **keywords)
        if not call.arrays:
            raise WaferbenchError(
                f"Kernel {self.name} got no device array, so it has no grid to run on. Pass one, "
                "or use device.generate(kernel, shape, ...)."
            )
        return call.arrays[0]._launch(call)

    def bind(self, *arguments: Any, **keywords: Any) -> Call:
        try:
            bound = self._parameters.bind(*arguments, **keywords)
        except TypeError as error:
            raise WaferbenchError(f"Kernel {self.name}{self._parameters}: {error}.") from None
        call = Call(self)
        call.pattern = call.sort((bound.args, tuple(bound.kwargs.items())))
        return call

    def trace(self, pattern: Hashable, signature: Signature) -> Traced:
        """The function runs at every call, so that it sees the present value of all that it reads.

        Calls that come to the same operations share one graph, and so its compiled code.
        """
        builder = GraphBuilder(self.name, signature)
        outputs: list[Node] = []
        with builder.active():
            arguments, keywords = _rebuild(pattern, _StandIns(builder).make)
            results = _collect(self.function(*arguments, **dict(keywords)), outputs)
        if not outputs:
            raise WaferbenchError(
                f"In kernel {self.name}, nothing is returned. Return the new values."
            )
        graph = builder.finish(outputs)
        facts = results, builder.has_storage_rule
        key = facts, _structure(graph)
        traced = self._traces.pop(key, None) or Traced(transcendentals.expand(graph), *facts)
        self._traces[key] = traced
        if len(self._traces) > _MOST_TRACES:
            del self._traces[next(iter(self._traces))]
        return traced

    def _inline(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        builder = active_builder()
        outer = builder.scope
        builder.scope = (*outer, self.name)
        try:
            return self.function(*arguments, **keywords)
        finally:
            builder.scope = outer


class LibraryKernel(Kernel):
    """A kernel that depends on its arguments alone, and so is traced once for each signature."""

    def __init__(self, function: Callable[..., Any], *, minds_its_range: bool = False) -> None:
        super().__init__(function)
        self._minds_its_range = minds_its_range
        self._known: dict[tuple[Hashable, Signature], Traced] = {}

    def trace(self, pattern: Hashable, signature: Signature) -> Traced:
        if (traced := self._known.get((pattern, signature))) is None:
            own = replace(signature, minds_its_range=self._minds_its_range)
            traced = self._known[pattern, signature] = super().trace(pattern, own)
        return traced


class OperatorKernel(LibraryKernel):
    """An operator on arrays. It keeps both words of f32x2 operands, on any device."""

    def trace(self, pattern: Hashable, signature: Signature) -> Traced:
        own = operator_arithmetic(signature.arithmetic, [x.format for x in signature.arrays])
        if own is not signature.arithmetic:
            signature = replace(signature, arithmetic=own)
        return super().trace(pattern, signature)


def operator_arithmetic(device: Arithmetic, operands: Sequence[Format]) -> Arithmetic:
    """The device's arithmetic, unless that would drop the low word of an operand in f32x2."""
    is_lost = F32X2 in operands and not device.format.contains(F32X2)
    return Arithmetic(F32X2, flush=device.flush) if is_lost else device


def kernel(function: Callable[..., Any]) -> Kernel:
    """Make a kernel of a function of one grid point, in which indices are offsets.

    Numbers that are passed in change without recompiling. Globals, attributes and the variables of
    a closure are read at each call, and are compiled in as constants.
    """
    return Kernel(function)


class _StandIns:
    def __init__(self, builder: GraphBuilder) -> None:
        self._builder = builder
        self._arrays: Iterator[Any] = enumerate(builder.signature.arrays)
        self._numbers = 0

    def make(self, slot: _Slot) -> Value:
        if slot.kind is KernelArray:
            number, array = next(self._arrays)
            node = self._builder.add(Operation(Op.INPUT, array.format), slot=number)
            return Value(self._builder, node, array.ndim)
        self._numbers += 1
        return Value(self._builder, Parameter(self._numbers - 1, slot.kind is int), 0)


def _structure(graph: Graph) -> Hashable:
    """A key that is equal for two graphs only if either can stand for the other."""
    nodes = tuple(
        (
            _plain_fields(node),
            repr((node.constant, node.literal)),  # As numbers, the two zeros would be equal.
            tuple(operand.number for operand in node.operands),
            tuple((mask.number, holds) for mask, holds in node.guard),
        )
        for node in graph.nodes
    )
    return graph.signature, nodes, tuple(node.number for node in graph.outputs)


def _rebuild(pattern: Hashable, fill: Callable[[_Slot], Any]) -> Any:
    if isinstance(pattern, _Group):
        members = [_rebuild(each, fill) for each in pattern.members]
        return getattr(pattern.kind, "_make", pattern.kind)(members)
    return fill(pattern) if isinstance(pattern, _Slot) else pattern


def _collect(result: object, outputs: list[Node]) -> Hashable:
    if result is None:
        return None
    if isinstance(result, tuple | list):
        return _Group(type(result), tuple(_collect(each, outputs) for each in result))
    builder, operand = active_builder(), operand_of(result)
    if not isinstance(operand, Node):
        format = BOOL if isinstance(operand, bool) else builder.arithmetic.format
        operand = builder.convert(operand, format)
    outputs.append(builder.stored(operand))
    return _Slot(KernelArray)
