"""What the compute kernel can do: unpack tiles, work on them with two engines, and pack them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from emu.machines.schema import FIDELITIES
from emu.targets.common.by_hand import counted, mistake
from emu.targets.common.costs import Cost
from emu.targets.tensix.by_hand.core import Core
from emu.targets.tensix.by_hand.handles import Pages
from emu.targets.tensix.by_hand.instances import Instance
from emu.targets.tensix.by_hand.pages import Values
from emu.targets.tensix.by_hand.registers import NOT_OPENED, Acquisition, Register, Registers
from emu.targets.tensix.by_hand.state import LaunchState
from emu.targets.tensix.by_hand.vector import graph_cost, tile_kernel, traced
from emu.targets.tensix.costs import product_cost, tile_cost
from emu.targets.tensix.noc.commands import Delay
from precision.arrays import round_array
from precision.formats import BF16, F16, F32, INT32, TF32, FloatFormat, HeldBlock, any_format
from precision.kernel.graph import Graph, SourceLine
from precision.kernel.tile_products import add_products
from precision.kernel.trace import Kernel
from precision.matrix_engine import engine_operation
from waferio.errors import NonFiniteError, WaferbenchError, unknown_name

_FIDELITIES = FIDELITIES[1:]  # By their phases.
_UNITS = ("unpackers", "engines", "packers")  # They overlap, so the busiest counts.


class ComputeCore(Core):
    """The compute kernel's calls. Work happens within `with core.acquire_registers()`."""

    _callers = "the compute kernel"

    def __init__(self, state: LaunchState, instance: Instance) -> None:
        super().__init__(state, instance)
        self._registers: Registers | None = None
        self._unopened: dict[Acquisition, SourceLine] = {}
        self._busy = dict.fromkeys(_UNITS, 0)  # Cycles, since the registers were acquired.
        self._set_up_for: object = None
        self._costs: dict[Graph, Cost] = {}

    def acquire_registers(self, format: str | None = None) -> Acquisition:
        """Acquire tiles of zeros, 4 in f32 or 8 in bf16 or f16, until the `with` block ends."""
        return Acquisition(self._holding(format), self._unopened)

    def copy_tile(self, source: Pages, target: Register) -> None:
        """Unpack one page that this kernel has waited for."""
        self._enter("copy_tile")
        format, buffer = self._format_of(target), self._buffer(source, "source")
        self._require_one(source)
        (values,) = self._front(source)
        target._values = self._converted(values, format)
        self._set_up("unpacking")
        cycles = math.ceil(buffer._page_bytes / self._state.params.unpack_bytes_per_cycle.value)
        self._work(Cost(bytes=buffer._page_bytes), "unpackers", cycles)
        self._work(Cost(), "engines", self._state.params.tile_cycles.value)

    def matmul_tiles(
        self, left: Pages, right: Pages, target: Register, *, fidelity: str | None = None
    ) -> None:
        """`target += left[i] @ right[i]` for each i in turn, on the matrix engine."""
        self._enter("matmul_tiles")
        format = self._format_of(target)
        factors = self._buffer(left, "left factor"), self._buffer(right, "right factor")
        held = [buffer._format for buffer in factors]
        if len(left) != len(right):
            raise mistake(
                f"matmul_tiles got {counted(len(left), 'page')} on the left and {len(right)} on "
                "the right. Give as many of each."
            )
        first, second = (TF32 if factor == F32 else factor for factor in held)
        operation = engine_operation((first, second), format, self._phases(fidelity))
        sums = target._values.copy()
        add_products(operation, sums, np.hstack(self._front(left)), np.vstack(self._front(right)))
        target._values = self._finite(sums, format)
        assert operation.engine is not None
        phases, params = operation.engine.phases, self._state.params
        cost = product_cost(params, phases, (format, *held), len(left), 0)
        self._set_up(operation)
        self._work(cost, "engines", cost.arithmetic)

    def apply(
        self,
        kernel: Kernel,
        /,
        *arguments: Any,
        into: Register | Sequence[Register],
        **keywords: Any,
    ) -> None:
        """Run an `emu.kernel` of registers and numbers, element by element on the vector engine."""
        self._enter("apply")
        if not isinstance(kernel, Kernel):
            raise mistake(f"apply got {kernel!r}. Give it a function with @emu.kernel.")
        if any(isinstance(value, Pages) for value in (*arguments, *keywords.values())):
            raise mistake("The vector engine works on registers. Bring pages in with copy_tile.")
        call = kernel.bind(*arguments, **keywords)
        targets: list[Any] = list(into) if isinstance(into, list | tuple) else [into]
        formats = [self._format_of(register) for register in (*targets, *call.arrays)]
        family, context = self._state.family, self._state.context
        graph = traced(call, formats[0], replace(context.arithmetic, format=family.default_format))
        self._check(graph, call.numbers, len(targets))
        tiles = [register._values for register in call.arrays]
        results = tile_kernel(graph)(tiles, call.numbers, self._state.key())
        for target, values in zip(targets, results, strict=True):
            target._values = self._converted(values, formats[0])
        self._set_up(graph)
        self._work(self._costs[graph], "engines", self._costs[graph].arithmetic)

    def pack_tile(self, source: Register, target: Pages) -> None:
        """Round a register to the format of one page that this kernel has reserved."""
        self._enter("pack_tile")
        self._format_of(source)
        format = self._buffer(target, "target")._format
        self._require_one(target)
        if isinstance(format, HeldBlock):
            raise mistake(
                f"Packing into {format.name} is not emulated: block formats hold factors only. "
                "Pack into f32, tf32, bf16 or f16."
            )
        (page,), access = self._held(target, back=True), self._kernel.begin()
        page.write(access, self._converted(source._values, format))
        self._kernel.end(access)
        cost = tile_cost(self._state.params, None, [format])
        self._work(cost, "packers", cost.copy)

    def _finish(self) -> None:
        if self._unopened:
            self._kernel.line = next(iter(self._unopened.values()))
            raise WaferbenchError(NOT_OPENED)

    @contextmanager
    def _holding(self, format: str | None) -> Iterator[Registers]:
        self._enter("acquire_registers")
        family = self._state.family
        held = family.default_format if format is None else any_format(format)
        family.check([held])
        if not isinstance(held, FloatFormat) or held not in (F32, BF16, F16):
            raise mistake(f"Registers cannot hold {held.name}. Choose f32, bf16 or f16.")
        if self._registers is not None:
            raise mistake("The registers are acquired already. End that `with` block first.")
        self._registers, self._busy = Registers(held), dict.fromkeys(_UNITS, 0)
        self._issue(self._state.params.buffer_call_cycles.value)
        try:
            yield self._registers
        finally:
            self._registers, engines = None, self._busy["engines"]
            self._kernel.charge(Cost(arithmetic=engines, copy=max(self._busy.values()) - engines))

    def _format_of(self, register: object) -> FloatFormat:
        if self._registers is None or not any(register is held for held in self._registers):
            raise mistake(
                f"{self._kernel.call} got {register!r}, which is no register that is acquired now. "
                "Use registers[i] within `with core.acquire_registers() as registers`."
            )
        return self._registers._format

    def _front(self, pages: Pages) -> list[Values]:
        return [page.peek(self._kernel) for page in self._held(pages, front=True)]

    def _require_one(self, pages: Pages) -> None:
        if len(pages) != 1:
            raise mistake(
                f"{self._kernel.call} takes one page, and got {len(pages)}. Give pages[i]."
            )

    def _phases(self, fidelity: str | None) -> int:
        if fidelity is None:
            return FIDELITIES.index(self._state.params.fidelity.value)
        if fidelity not in _FIDELITIES:
            raise unknown_name("fidelity", str(fidelity), _FIDELITIES)
        return 1 + _FIDELITIES.index(fidelity)

    def _check(self, graph: Graph, numbers: Sequence[float], targets: int) -> None:
        if len(graph.outputs) != targets:
            raise mistake(
                f"Kernel {graph.name} returns {counted(len(graph.outputs), 'tile')}, and into= "
                f"has {targets}. Give a register for each."
            )
        for node in graph.parameters:
            if node.format == INT32 and abs(numbers[node.slot]) > INT32.largest:
                raise mistake(f"{numbers[node.slot]} is beyond int32. Pass it as a float.")
        if graph not in self._costs:
            self._state.family.check({node.format for node in graph.nodes})
            self._costs[graph] = graph_cost(self._state.params, graph)

    def _converted(self, values: Values, format: FloatFormat) -> Values:
        rule = replace(self._state.context.arithmetic, format=format)
        rounded = round_array(values, rule, self._state.key())
        return self._finite(rounded.astype(np.float32), format)

    def _finite(self, values: Values, format: FloatFormat) -> Values:
        if self._state.context.checks and not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise mistake(
                f"{self._kernel.call} gives {values[row, column]} in {format.name}, in row {row} "
                f"and column {column} of its tile. If that is meant, make the device with "
                "allow_non_finite=True.",
                NonFiniteError,
            )
        return values

    def _set_up(self, work: object) -> None:
        """Charge the set-up time whenever the kind of work changes, like Metalium's `*_init`."""
        if work != self._set_up_for:
            self._set_up_for = work
            self._issue(self._state.params.tile_start_cycles.value)

    def _work(self, cost: Cost, unit: str, cycles: int) -> None:
        """Record a unit's work. The cycles are charged at the release, which shows the overlap."""
        before = max(self._busy.values())
        self._busy[unit] += cycles
        self._record(Delay(max(self._busy.values()) - before))
        self._kernel.charge(cost._replace(issue=0, arithmetic=0, copy=0))
