"""The fast engine's values: running a lowered program on each rank's blocks."""

import math
import operator
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any

from emu.ir.host_operations import FusedSteps, TimeTiledRepeat
from emu.ir.lookups import CheckIndex, Gather, Lookup, Overwrite, Scatter, Sort
from emu.ir.operations import (
    Accumulation,
    Apply,
    BlockSparseProduct,
    Fourier,
    KernelStatement,
    LibraryFourier,
    Load,
    Product,
    Reduce,
    Repeat,
    Scan,
    Slice,
    SparseProduct,
    Store,
    Swap,
    Take,
    Transpose,
    VectorProduct,
)
from emu.ir.program import Program
from emu.ir.statement import Statement, grids, last_uses, walk
from emu.ir.variable import Variable
from emu.mpi.decomposition import Decomposition
from emu.mpi.world import World
from emu.plan.placement import Placement
from emu.targets.common.faults import kernel_fault, out_of_range, overflow
from emu.targets.host import (
    faults,
    fourier,
    lookups,
    products,
    rearranging,
    reductions,
    scans,
    scatters,
    slabs,
    sparse_blocks,
    thin_products,
)
from emu.targets.host.compiling import compile_together
from emu.targets.host.halos import Field, plan_exchange
from emu.targets.host.keeping import LoopKeeper, LoopLog, Progress
from emu.targets.host.memory import Memory
from emu.targets.host.share import Share
from emu.targets.host.tape import Action, Tape
from precision.counter_random import launch_key
from precision.kernel.block import Block
from precision.kernel.compiled import CompiledKernel, Fault, Launch, compile_kernel
from precision.kernel.graph import triple
from precision.kernel.reach import reaches
from precision.simd.jit import Function
from waferio.errors import WaferbenchError

_LAUNCHES_BETWEEN_CHECKS = 256
_MAX_BINDINGS = 512

# Each is given the blocks that its statement reads, then those that it writes, and a random key.
# It returns True if it has seen that its results are finite.
_OPERATIONS: dict[type, Callable[[Share, Any, Sequence[Block], int], bool | None]] = {
    Reduce: reductions.reduce,
    Take: rearranging.take,
    Swap: rearranging.swap,
    Transpose: rearranging.swap,
    Slice: rearranging.slice_points,
    Gather: lookups.gather,
    Scatter: scatters.scatter,
    Overwrite: scatters.scatter,
    Sort: lookups.sort,
    BlockSparseProduct: sparse_blocks.multiply,
    Product: products.multiply,
    SparseProduct: thin_products.multiply_sparse,
    VectorProduct: products.multiply_vector,
    Fourier: fourier.transform,
    LibraryFourier: fourier.transform_by_library,
}


@dataclass(frozen=True)
class _Binding:
    exchange: list[Action]
    launch: Launch | None


class Executor:
    """The `placement` gives the order of sums. With `check`, non-finite values stop it.

    A rank that meets one goes on exchanging until the next roll call, where the earliest wins.
    """

    uses_tapes = True
    keeps_loops = True  # Whether a signal may have it save a loop.

    def __init__(
        self,
        world: World,
        ranks: Decomposition,
        placement: Placement | None,
        seed: int,
        check: bool,
    ) -> None:
        self.world, self.ranks, self.memory = world, ranks, Memory(ranks)
        self.launches, self.loops = 0, LoopLog()
        self.observer: Callable[[int], None] | None = None
        self.seconds = 0.0  # Spent computing and exchanging: not compiling, loading or storing.
        self._share, self._seed, self._check = Share(world, ranks, placement), seed, check
        self._bindings: dict[tuple[object, ...], _Binding] = {}
        self._fault: tuple[WaferbenchError, tuple[int, ...]] | None = None
        self._step: int | None = None
        self._actions: list[Action] | None = None  # Those of a pass that is being taped.

    def run(self, program: Program) -> None:
        """Afterwards only the program's outputs have values."""
        statements, kept = program.statements, program.outputs
        needed = kept.union(*(statement.reads for statement in statements))
        self.memory.release([variable for variable in self.memory.blocks if variable not in needed])
        kernels = self._prepare(statements)
        self.world.agree("run")
        compile_together(self.world, kernels)
        started, compiling = time.perf_counter(), Function.seconds_compiling
        try:
            self._run(statements, last_uses(statements, kept))
            self._agree("end of run")
        finally:  # The transfers have been taken off already.
            self.seconds += time.perf_counter() - started - (Function.seconds_compiling - compiling)

    def keep_only(self, kept: Collection[Variable]) -> None:
        """Give all other memory back."""
        self.memory.release([variable for variable in self.memory.blocks if variable not in kept])
        if self.memory.forget_spare(set()):
            self._bindings.clear()

    def copy_of(self, variables: Sequence[Variable]) -> "Executor":
        """An executor with copies of these arrays, whose work does not show in this one."""
        other = Executor(self.world, self.ranks, None, 0, check=False)
        other.memory.copy_from(self.memory, variables)
        return other

    def _prepare(self, statements: Sequence[Statement]) -> list[CompiledKernel]:
        """Make room for the kernels' ghost points."""
        kernels = []
        for listed in walk(statements):
            statement = listed.fused if isinstance(listed, TimeTiledRepeat) else listed
            if isinstance(statement, KernelStatement):
                kernels.append(self._kernel(statement))
                radius = kernels[-1].radius
                arrays = statement.graph.signature.arrays
                for variable, array in zip(statement.reads, arrays, strict=True):
                    pad = triple(map(operator.mul, radius, array.spans))
                    if self.memory.require_pad(variable.grid, pad):
                        self._bindings.clear()
        if (in_use := grids(statements)) and self.memory.forget_spare(in_use):
            self._bindings.clear()
        return kernels

    def _run(self, statements: Sequence[Statement], deaths: list[list[Variable]]) -> None:
        for statement, dying in zip(statements, deaths, strict=True):
            if isinstance(statement, Scan):
                self._scan(statement)
            elif isinstance(statement, Apply):
                self._apply(statement, dying)
            elif isinstance(statement, Repeat):
                self._repeat(statement, dying)
            elif isinstance(statement, Load | Store):
                self._transfer(statement)
            elif isinstance(statement, CheckIndex):
                self._do(partial(self._check_index, statement, *self._blocks(statement)))
            else:
                self._do(partial(self._operate, statement, self._blocks(statement)))
            self.memory.release(dying)

    def _do(self, action: Action) -> None:
        if self._actions is not None:
            self._actions.append(action)
        action()

    def _kernel(self, statement: KernelStatement) -> CompiledKernel:
        if isinstance(statement, FusedSteps):
            return compile_kernel(statement.single.graph, self._check, statement.unrolling)
        return compile_kernel(statement.graph, self._check and not statement.is_shadow)

    def _tallies(self, statement: Apply) -> int:
        """The address of the counters for a kernel's probes. Only a profile has any."""
        return 0

    def _apply(self, statement: Apply, dying: list[Variable]) -> None:
        memory, kernel = self.memory, self._kernel(statement)
        inputs = [memory.blocks[variable] for variable in statement.reads]
        replaceable = [
            variable
            for slot, variable in enumerate(statement.reads)
            if slot in kernel.overwritable
            and not isinstance(statement, FusedSteps)  # Their inputs are needed to find a fault.
            and variable in dying
            and inputs.count(inputs[slot]) == 1
            and memory.is_sole_holder(variable)
        ]
        outputs = [self._place(variable, replaceable) for variable in statement.writes]
        key = (
            kernel,
            self._tallies(statement),
            *(variable.boundaries for variable in statement.reads),
            *inputs,
            *outputs,
        )
        binding = self._bindings.get(key)
        if binding is None:
            if len(self._bindings) >= _MAX_BINDINGS:
                self._bindings.clear()
            binding = self._bindings[key] = self._bind(statement, inputs, outputs)
        self._do(partial(self._launch, statement, binding, inputs, outputs))

    def _launch(
        self, statement: Apply, binding: _Binding, inputs: list[Block], outputs: list[Block]
    ) -> None:
        for action in binding.exchange:
            action()
        if binding.launch is not None and self._fault is None:
            random_key = launch_key(self._seed, self.launches) if statement.graph.draws else 0
            if fault := binding.launch(statement.numbers, random_key):
                self._note_fault(statement, fault, inputs, outputs)
        self._count_launch(statement.launches)

    def _note_fault(
        self, statement: Apply, fault: Fault, inputs: list[Block], outputs: list[Block]
    ) -> None:
        """Keep a kernel's fault. Among fused steps, find the first by running ever more of them."""
        earlier, step = 0, self._step
        if isinstance(statement, FusedSteps) and step is not None:
            region = self.ranks.region(statement.writes[0].grid)
            for earlier in range(statement.launches):
                first = replace(statement.unrolling, steps=earlier + 1)
                kernel = compile_kernel(statement.single.graph, self._check, first)
                if found := kernel.bind(region, inputs, outputs)(statement.numbers, 0):
                    statement, fault, step = statement.single, found, step + earlier
                    break
        error = kernel_fault(statement, fault, step)
        self._fault = error, (self.launches + earlier, *fault.point)

    def _place(self, variable: Variable, replaceable: list[Variable]) -> Block:
        for candidate in replaceable:
            if candidate.grid == variable.grid and candidate.format == variable.format:
                replaceable.remove(candidate)
                self.memory.bind(variable, self.memory.blocks[candidate])
                return self.memory.blocks[variable]
        return self.memory.allocate(variable)

    def _bind(self, statement: Apply, inputs: list[Block], outputs: list[Block]) -> _Binding:
        halos = reaches(statement.graph)[1]
        fields = [Field(*field) for field in zip(statement.reads, inputs, halos, strict=True)]
        region = self.ranks.region(statement.writes[0].grid)
        launch = self._kernel(statement).bind(region, inputs, outputs, self._tallies(statement))
        return _Binding(
            plan_exchange(self.world, self.ranks, fields), launch if all(region.shape) else None
        )

    def _scan(self, statement: Scan) -> None:
        key, kernel = launch_key(self._seed, self.launches), self._kernel(statement)
        fault = scans.scan(self._share, statement, kernel, self._blocks(statement), key)
        if fault and self._fault is None:
            layer = fault.point[statement.axis] * (-1 if statement.reverse else 1)
            error = kernel_fault(statement, fault, self._step)
            self._fault = error, (self.launches, layer, *fault.point)
        self._count_launch(statement.launches)

    def _operate(self, statement: Statement, blocks: list[Block]) -> None:
        key = launch_key(self._seed, self.launches)
        check = self._check and not statement.is_shadow
        is_timed = self._share.placement is not None and not statement.is_shadow
        if is_timed and isinstance(statement, Lookup) and statement.awaits_values:
            self.loops.note(statement, lookups.displacements(self._share, statement, blocks))
        twin = faults.rounded_to_nearest(statement) if check else None
        for work in filter(None, (twin, statement)):
            is_finite = _OPERATIONS[type(work)](self._share, work, blocks, key)
            if check and isinstance(work, Accumulation):
                has_overflowed = faults.has_overflowed(self._share, work, blocks, bool(is_finite))
                if has_overflowed and self._fault is None:
                    self._fault = overflow(work, self._step), (self.launches,)
        self._count_launch(statement.launches)

    def _check_index(self, check: CheckIndex, block: Block) -> None:
        is_due = self._fault is None and not check.is_shadow
        if is_due and (found := lookups.first_out_of_range(self._share, check, block)):
            # It comes before any fault of the launch that follows.
            self._fault = out_of_range(check, found[0], self._step), (self.launches, -1, *found[1])

    def _blocks(self, statement: Statement) -> list[Block]:
        sources = [self.memory.blocks[variable] for variable in statement.reads]
        return sources + [self.memory.allocate(variable) for variable in statement.writes]

    def _repeat(self, loop: Repeat, dying: list[Variable]) -> None:
        memory, outer_step = self.memory, self._step
        ending = [v for v in loop.initial if v in dying and v not in loop.captured]
        memory.hand_over(loop.initial, loop.carried, ending)
        observer = self.observer if outer_step is None else None
        keeper = LoopKeeper.current if outer_step is None and self.keeps_loops else None
        advance = partial(self._advance, loop, observer)
        if keeper is not None and keeper.suits(loop):
            checked = partial(self._checked, advance)
            progress = keeper.run(
                loop, memory, self.loops, self._share, self._seed, self.launches, checked
            )
            self.launches = progress.launches
        else:
            progress = advance(Progress(0, False, self.launches), loop.count)
        memory.hand_over(loop.carried, loop.writes, loop.carried)
        self._step = outer_step
        if loop.stop is not None:
            self.loops.trips[loop.step].append(progress.passes)
            if loop.count and not progress.has_stopped:
                self.loops.unconverged[loop.step].append(outer_step)

    def _checked(self, advance: Callable[..., Progress], *arguments: Any) -> Progress:
        """Advance, and raise any fault, so that no state is saved after one."""
        progress = advance(*arguments)
        self._agree("pause")
        return progress

    def _advance(
        self, loop: Repeat, observer: Callable[[int], None] | None, start: Progress, end: int
    ) -> Progress:
        memory, (passes, stopped, self.launches) = self.memory, start
        local = [v for v in (*loop.kept, *loop.unused) if v not in loop.captured]
        steps = loop.fused if isinstance(loop, TimeTiledRepeat) else None
        tape = Tape() if self.uses_tapes and steps is None and Tape.suits(loop) else None
        while passes < end and not stopped:
            if tape is not None:
                blocks = tuple(memory.blocks[variable] for variable in loop.carried)
                remaining = range(loop.start + passes, loop.start + end - 1)
                passes += self._play_tape(tape.period(blocks), remaining, observer)
                self._actions = tape.begin(blocks)
                tape = None if self._actions is None else tape
            self._step = loop.start + passes
            self._do(partial(self._count_step, memory.allocate(loop.step)))
            if steps is not None and passes + steps.launches <= end:
                self._run([steps], loop.deaths)
                passes += steps.launches
            else:
                self._run(loop.body, loop.deaths)
                passes += 1
            self._actions = None
            if observer is not None:
                observer(loop.start + passes - 1)
            if loop.stop is not None:
                self._agree("until")
                stopped = bool(memory.blocks[loop.stop].values.item())
            memory.hand_over(loop.returned, loop.carried, local)
        return Progress(passes, stopped, self.launches)

    def _play_tape(
        self, period: list[list[Action]], steps: range, observer: Callable[[int], None] | None
    ) -> int:
        """Play as many of these steps as make whole periods, and return their number."""
        count = len(steps) // len(period) * len(period) if period else 0
        for step, actions in zip(steps[:count], cycle(period)):
            self._step = step
            for action in actions:
                action()
            if observer is not None:
                observer(step)
        return count

    def _count_step(self, counter: Block) -> None:
        counter.values.fill(self._step)

    def _transfer(self, statement: Load | Store) -> None:
        self._agree("transfer")
        started = time.perf_counter() - Function.seconds_compiling
        if isinstance(statement, Load):
            if statement.prepare:
                statement.prepare()
            self.world.everywhere("read", lambda: self._load(statement))
        else:
            assert statement.sink is not None
            arrays = [(variable, self.memory.blocks[variable]) for variable in statement.reads]
            slabs.store(self.world, self.ranks, arrays, statement.sink, statement.margin)
        self.seconds -= time.perf_counter() - Function.seconds_compiling - started

    def _load(self, statement: Load) -> None:
        assert statement.source is not None
        arrays = [(variable, self.memory.allocate(variable)) for variable in statement.writes]
        region = self.ranks.region(statement.writes[0].grid)
        slabs.load(arrays, region, statement.source, self._check)

    def _count_launch(self, count: int) -> None:
        self.launches += count
        if self.launches % _LAUNCHES_BETWEEN_CHECKS < count:
            self._agree("check")

    def _agree(self, place: str) -> None:
        self.world.agree(place, *(self._fault or ()))


def decompose(world: World, statements: Sequence[Statement]) -> Decomposition:
    """The decomposition that suits a program's largest array.

    A sparse product needs no exchange if the ranks share out the columns, so then they do.
    """
    largest = max(sorted(grids(statements)), key=math.prod, default=(1, 1, 1))
    results = (s.writes[0] for s in walk(statements) if isinstance(s, SparseProduct))
    if any(result.grid[2] >= max(world.size, largest[2]) for result in results):
        return Decomposition((1, 1, world.size), world.rank)
    return Decomposition.best_for(largest, world.size, world.rank)
