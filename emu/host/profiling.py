"""Running a program with an f64 shadow beside each array.

Every statement runs as it always does, so values and faults are those of a plain run. Before it
come extra ones, which compute the shadows and take the measures.
"""

import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu import program
from emu.callers import Caller, is_ours
from emu.host.executor import Executor
from emu.plan.placement import Placement
from emu.program import (
    Accumulation,
    Apply,
    Fourier,
    Load,
    Product,
    Reduce,
    Repeat,
    Scan,
    Source,
    Statement,
    Store,
    Variable,
    VectorProduct,
    Work,
)
from emu.ranks.decomposition import Decomposition
from emu.ranks.world import World
from precision.arrays import real_array
from precision.formats import F64, Arithmetic, FloatFormat
from precision.kernel import shadow
from precision.kernel.compiled import CompiledKernel, compile_kernel
from precision.kernel.graph import Graph, Node, Op
from precision.profiling.findings import ErrorMap, Profile, coarse_errors
from precision.profiling.ledger import Account, Ledger, Site
from precision.simd.tallies import new_rows

_MOST_MAPS = 6
_NAMES = {Reduce: "sum", Product: "product", VectorProduct: "product", Scan: "scan"}


@dataclass(eq=False, kw_only=True)
class _Measuring(Apply):
    rows: NDArray[np.float64]


class ProfilingExecutor(Executor):
    def __init__(
        self,
        world: World,
        ranks: Decomposition,
        placement: Placement | None,
        seed: int,
        check: bool,
        callers: Mapping[Statement, Caller],
    ) -> None:
        super().__init__(world, ranks, placement, seed, check)
        self._callers, self._ledger = callers, Ledger()
        self._shadows = weakref.WeakKeyDictionary[Variable, Variable]()
        self._names = weakref.WeakKeyDictionary[Variable, str]()
        self._extras: set[Statement] = set()
        self._maps: list[ErrorMap] = []
        self._is_extra = False

    def run(self, statements: Sequence[Statement], kept: Collection[Variable]) -> None:
        followed = list(self._followed(statements, {}))
        super().run(followed, self._with_shadows(kept))
        self._extras.clear()
        self._note_maps(kept)

    def keep_only(self, kept: Collection[Variable]) -> None:
        super().keep_only(self._with_shadows(kept))

    def profile(self) -> Profile:
        """Of all ranks, which must all ask."""
        accounts, maps = zip(
            *self.world.everyones((self._ledger.account(), self._maps)), strict=True
        )
        profile = Profile.of(reduce(Account.merged, accounts))
        for parts in zip(*maps, strict=True):
            profile.maps.append(replace(parts[0], errors=np.max([x.errors for x in parts], 0)))
        return profile

    def _with_shadows(self, kept: Collection[Variable]) -> set[Variable]:
        return {*kept, *(self._shadows[each] for each in kept if each in self._shadows)}

    def _note_maps(self, kept: Collection[Variable]) -> None:
        """Of the largest arrays that have been computed, and are still wanted."""
        found = [x for x in self._names if x in kept and x in self.memory.blocks and _is_float(x)]
        largest = max((each.size for each in found), default=1)
        if largest > 1:
            self._maps = [self._map(x) for x in found if x.size == largest][-_MOST_MAPS:]

    def _map(self, variable: Variable) -> ErrorMap:
        value, wide = (self.memory.blocks[x].values for x in (variable, self._shadows[variable]))
        errors = coarse_errors(
            value, wide, self.ranks.region(variable.grid).origin[1:], variable.grid[1:]
        )
        return ErrorMap(self._names[variable], variable.grid[variable.grid[0] == 1 :], errors)

    # The rewriting.

    def _shadow(self, *variables: Variable) -> tuple[Variable, ...]:
        for each in variables:
            if each not in self._shadows:
                self._shadows[each] = replace(each, format=shadow.shadow_format(each.format))
        return tuple(self._shadows[each] for each in variables)

    def _followed(
        self, statements: Sequence[Statement], carries: Mapping[Statement, list["_Carry"]]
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
                self._extras.update(before, after)
                yield from (*before, statement, *after)

    def _beside(self, statement: Work, carries: list["_Carry"]) -> tuple[list[Work], list[Work]]:
        name = statement.graph.name if isinstance(statement, Apply) else _NAMES.get(type(statement))
        for number, each in enumerate(statement.writes):
            self._names[each] = f"{name or 'result'}" + f"[{number}]" * (len(statement.writes) > 1)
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
        measuring: list[Work] = [self._whole(statement, x) for x in planes if _is_float(x[0])]
        return [wide, *rounding, replace(statement, **ends)], measuring

    def _kernel_beside(self, statement: Apply, carries: list["_Carry"]) -> Apply:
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
        counts = self.ranks.holds_first_copy(writes[0].grid)
        return _Measuring(
            graph, reads, numbers, writes, rows=rows if counts else new_rows(len(sites))
        )

    def _loop(self, loop: Repeat) -> Repeat:
        self._shadows[loop.step] = loop.step
        carries = _carries(loop)
        body, extra = (
            list(self._followed(loop.body, carries)),
            [x for each in carries.values() for x in each],
        )
        for returned, result in zip(loop.returned, loop.writes, strict=True):
            self._names[result] = self._names.get(returned, "state")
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

    # The running. An extra statement is not checked, and is not counted for random numbers.

    def _run(self, statements: Sequence[Statement], deaths: list[list[Variable]]) -> None:
        checks = self._check
        for statement, dying in zip(statements, deaths, strict=True):
            self._is_extra = statement in self._extras
            self._check = checks and not self._is_extra
            try:
                super()._run([statement], [dying])
            finally:
                self._check = checks
            if isinstance(statement, _Measuring) and statement.graph.has_probes:
                self._ledger.tick()

    def _kernel(self, statement: Apply) -> CompiledKernel:
        return compile_kernel(statement.graph, self._check and statement not in self._extras)

    def _tallies(self, statement: Apply) -> int:
        return statement.rows.ctypes.data if isinstance(statement, _Measuring) else 0

    def _count_launch(self, count: int = 1) -> None:
        if not self._is_extra:
            super()._count_launch(count)


@dataclass(frozen=True)
class _Carry:
    """The own value of a state that one line updates, as in a running sum."""

    slot: int
    output: int
    initial: Variable
    carried: Variable
    returned: Variable


def _carries(loop: Repeat) -> dict[Statement, list[_Carry]]:
    found: dict[Statement, list[_Carry]] = {}
    for initial, carried, returned in zip(loop.initial, loop.carried, loop.returned, strict=True):
        for each in loop.body:
            if type(each) is Apply and returned in each.writes and carried in each.reads:
                slot, output = each.reads.index(carried), each.writes.index(returned)
                if _is_float(carried) and shadow.updates(each.graph, slot, output):
                    carry = _Carry(slot, output, initial, replace(carried), replace(returned))
                    found.setdefault(each, []).append(carry)
    return found


def _in_f64(statement: Work) -> dict[str, Any]:
    """What makes it the same operation on shadows."""
    if isinstance(statement, Scan):
        return {"graph": shadow.in_f64(statement.graph)}
    if isinstance(statement, Fourier):
        return {"arithmetic": Arithmetic(F64)}
    if not isinstance(statement, Reduce | Product | VectorProduct) or not _is_float(
        statement.writes[0]
    ):
        return {}
    changes: dict[str, Any] = {
        "operation": replace(statement.operation, format=F64, arithmetic=Arithmetic(F64))
    }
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


def _is_float(variable: Variable) -> bool:
    return isinstance(variable.format, FloatFormat)


def _twice(source: Source | None, box: tuple[slice, ...]) -> NDArray[Any]:
    assert source is not None
    return np.stack([real_array(source(box))] * 2)
