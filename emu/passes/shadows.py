"""A program, rewritten to have an f64 shadow beside each array.

Every statement stays as it is, so values and faults are those of a plain run. Round it come extra
ones, which compute the shadows and take the measures.
"""

import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.ir import operations as program
from emu.ir.callers import Caller, is_ours
from emu.ir.operations import (
    Accumulation,
    AnyProduct,
    Apply,
    Fourier,
    Load,
    Product,
    Reduce,
    Repeat,
    Scan,
    Source,
    SparseProduct,
    Statement,
    Store,
    VectorProduct,
    Work,
)
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from precision.arrays import real_array
from precision.formats import F64, Arithmetic, FloatFormat
from precision.kernel import shadow
from precision.kernel.graph import Graph, Node, Op, Operation
from precision.profiling.ledger import Ledger, Site
from precision.simd.tallies import new_rows

_PRODUCTS = dict.fromkeys((Product, SparseProduct, VectorProduct), "product")
_NAMES = {Reduce: "sum", Scan: "scan", **_PRODUCTS}


@dataclass(eq=False, kw_only=True)
class Measuring(Apply):
    rows: NDArray[np.float64]


@dataclass(frozen=True)
class _Carry:
    """The own value of a state that one line updates, as in a running sum."""

    slot: int
    output: int
    initial: Variable
    carried: Variable
    returned: Variable


class Shadowing:
    """`extras` are the statements that it has added, and `names` say what made each array."""

    def __init__(
        self, ranks: Decomposition, callers: Mapping[Statement, Caller], ledger: Ledger
    ) -> None:
        self._ranks, self._callers, self._ledger = ranks, callers, ledger
        self.shadows = weakref.WeakKeyDictionary[Variable, Variable]()
        self.names = weakref.WeakKeyDictionary[Variable, str]()
        self.extras: set[Statement] = set()

    def rewritten(self, statements: Sequence[Statement]) -> list[Statement]:
        self.extras.clear()
        return list(self._followed(statements, {}))

    def _shadow(self, *variables: Variable) -> tuple[Variable, ...]:
        for each in variables:
            if each not in self.shadows:
                self.shadows[each] = replace(each, format=shadow.shadow_format(each.format))
        return tuple(self.shadows[each] for each in variables)

    def _followed(
        self, statements: Sequence[Statement], carries: Mapping[Statement, list[_Carry]]
    ) -> Iterator[Statement]:
        for statement in statements:
            if isinstance(statement, Load):
                writes = (*statement.writes, *self._shadow(*statement.writes))
                yield replace(statement, writes=writes, source=partial(_twice, statement.source))
            elif isinstance(statement, Repeat):
                yield self._loop(statement)
            elif isinstance(statement, Store):
                yield statement
            else:
                before, after = self._beside(statement, carries.get(statement, []))
                self.extras.update(before, after)
                yield from (*before, statement, *after)

    def _beside(self, statement: Work, carries: list[_Carry]) -> tuple[list[Work], list[Work]]:
        name = statement.graph.name if isinstance(statement, Apply) else _NAMES.get(type(statement))
        for number, each in enumerate(statement.writes):
            self.names[each] = f"{name or 'result'}" + f"[{number}]" * (len(statement.writes) > 1)
        if type(statement) is Apply:
            return [self._kernel_beside(statement, carries)], []
        ends: dict[str, Any] = {
            "reads": self._shadow(*statement.reads),
            "writes": self._shadow(*statement.writes),
        }
        wide = replace(statement, **ends, **_in_f64(statement))
        rounds = not isinstance(statement, Reduce) or statement.operation.op is Op.ADD
        if not (isinstance(statement, Accumulation | Scan) and rounds):
            return [wide], []
        # Such an operation is measured as a whole: on its inputs' shadows, rounded.
        exact, owns = (tuple(map(replace, each)) for each in (statement.reads, statement.writes))
        rounding: list[Work] = [
            Apply(shadow.rounding_graph(target.format), (source,), (), (target,))
            for source, target in zip(wide.reads, exact, strict=True)
        ]
        ends = {"reads": exact, "writes": owns}
        planes = zip(statement.writes, wide.writes, owns, strict=True)
        measuring: list[Work] = [self._whole(statement, x) for x in planes if is_float(x[0])]
        return [wide, *rounding, replace(statement, **ends)], measuring

    def _kernel_beside(self, statement: Apply, carries: list[_Carry]) -> Apply:
        pairs = tuple((each.slot, each.output) for each in carries)
        result = shadow.shadowed(statement.graph, pairs, statement.writes[0].size == 1)
        owns = {each.slot: each.carried for each in carries}
        reads = [(x, *self._shadow(x), owns.get(n, x)) for n, x in enumerate(statement.reads)]
        writes = (*self._shadow(*statement.writes), *(each.returned for each in carries))
        caller = self._callers[statement]
        sites = [_site(node, caller) for node in result.sites]
        planes = tuple(plane for each in reads for plane in each)
        return self._measuring(result.graph, planes, statement.numbers, writes, sites)

    def _whole(self, statement: Work, planes: tuple[Variable, ...]) -> Apply:
        result, caller = planes[0], self._callers[statement]
        points = result.size * len(statement.writes)
        moved = sum(x.size * x.format.bits / 8 for x in (*statement.reads, *statement.writes))
        name, flops = _NAMES.get(type(statement), "transform"), program.flops([statement])
        site = Site(*caller, name, result.format.name, flops / points, moved / points)
        return self._measuring(
            shadow.measuring_graph(result.format), planes, (), (replace(result),), [site]
        )

    def _measuring(
        self,
        graph: Graph,
        reads: tuple[Variable, ...],
        numbers: tuple[float, ...],
        writes: tuple[Variable, ...],
        sites: list[Site],
    ) -> Apply:
        rows = self._ledger.rows((graph, *sites), sites)
        counts = self._ranks.holds_first_copy(writes[0].grid)
        return Measuring(
            graph, reads, numbers, writes, rows=rows if counts else new_rows(len(sites))
        )

    def _loop(self, loop: Repeat) -> Repeat:
        self.shadows[loop.step] = loop.step
        carries = _carries(loop)
        body, extra = (
            list(self._followed(loop.body, carries)),
            [x for each in carries.values() for x in each],
        )
        for returned, result in zip(loop.returned, loop.writes, strict=True):
            self.names[result] = self.names.get(returned, "state")
        return replace(
            loop,
            initial=(*loop.initial, *self._shadow(*loop.initial), *(x.initial for x in extra)),
            carried=(*loop.carried, *self._shadow(*loop.carried), *(x.carried for x in extra)),
            returned=(*loop.returned, *self._shadow(*loop.returned), *(x.returned for x in extra)),
            writes=(
                *loop.writes,
                *self._shadow(*loop.writes),
                *(replace(x.carried) for x in extra),
            ),
            body=body,
        )


def _carries(loop: Repeat) -> dict[Statement, list[_Carry]]:
    found: dict[Statement, list[_Carry]] = {}
    for initial, carried, returned in zip(loop.initial, loop.carried, loop.returned, strict=True):
        for each in loop.body:
            if type(each) is Apply and returned in each.writes and carried in each.reads:
                slot, output = each.reads.index(carried), each.writes.index(returned)
                if is_float(carried) and shadow.updates(each.graph, slot, output):
                    carry = _Carry(slot, output, initial, replace(carried), replace(returned))
                    found.setdefault(each, []).append(carry)
    return found


def _in_f64(statement: Work) -> dict[str, Any]:
    """What makes it the same operation on shadows."""
    if isinstance(statement, Scan):
        return {"graph": shadow.in_f64(statement.graph)}
    if isinstance(statement, Fourier):
        return {"arithmetic": Arithmetic(F64)}
    if not isinstance(statement, Reduce | AnyProduct) or not is_float(statement.writes[0]):
        return {}
    changes: dict[str, Any] = {"operation": Operation(statement.operation.op, F64, Arithmetic(F64))}
    by_library = {Product: {"algorithm": None}, VectorProduct: {"tree": None}}
    return changes | by_library.get(type(statement), {})


def _site(node: Node, caller: Caller) -> Site:
    """An operator on arrays is a kernel of ours, and counts at the line that calls it."""
    assert node.operation.arithmetic is not None
    where = (
        (*caller[:3], node.regions)
        if is_ours(node.source.file)
        else (*node.source, node.function, node.regions)
    )
    format, flops = node.operation.arithmetic.format, node.operation.flops
    size = (len(node.operands) + 1) * format.bits / 8 if flops else 0
    return Site(
        *where, "store" if node.op is Op.CAST else node.op.name.lower(), format.name, flops, size
    )


def is_float(variable: Variable) -> bool:
    return isinstance(variable.format, FloatFormat)


def _twice(source: Source | None, box: tuple[slice, ...]) -> NDArray[Any]:
    assert source is not None
    return np.stack([real_array(source(box))] * 2)
