"""A hand-written schedule on a few chips: its data, its launches and its figures."""

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from emu.report.summary import Memory
from emu.targets.common.activity import Activity, Span
from emu.targets.common.family import COUNTERS, LayoutContext
from emu.targets.common.measurement import Reading, measured
from emu.targets.common.probes import Probes
from emu.targets.lpu.by_hand.assembler import Assembler
from emu.targets.lpu.by_hand.functions import Values
from emu.targets.lpu.by_hand.launching import block_of, check_wires, execute
from emu.targets.lpu.by_hand.operands import Type, address_of, array_of, type_named, whole
from emu.targets.lpu.code import TOTALS, Block, Part, Run
from emu.targets.lpu.cycle.processor import Processor
from emu.targets.lpu.instructions import Word
from emu.targets.lpu.listing import block_listing, spans
from emu.targets.lpu.report import compiler_figures
from waferio.errors import WaferbenchError

if TYPE_CHECKING:
    from emu.targets.lpu.family import LpuFamily


class LpuLayout(Assembler):
    """An address is [device, hemisphere, slice, bank, offset]. Every rank runs all the chips."""

    def __init__(self, family: "LpuFamily", bench: LayoutContext) -> None:
        super().__init__(family.chip, math.prod(bench.cores))
        self._family, self._bench, self.lanes = family, bench, family.chip.lanes
        offsets = family.chip.parameters.slice_vectors.value
        self._processors = [
            Processor(family.chip, offsets, None if number else bench.probes.upset, set())
            for number in range(self._devices)
        ]
        self._launches: list[tuple[int, list[Block]]] = []
        self._last: list[Block] = []
        self._transfers: list[tuple[int, bool]] = []
        self._used = [set[object]() for _ in self._processors]  # Each a quad, a byte and an offset.
        self._vectors_sent, self._seconds = 0, 0.0

    def load(self, address: Sequence[Any], values: Any, type: str = "int8") -> None:
        """A vector, or a row of them, from the host. Lanes that are left out are zeros."""
        held, rows = type_named(type), np.atleast_2d(array_of(values))
        if rows.dtype.kind not in "biuf" or rows.ndim > 2 or rows.shape[1] > self.lanes:
            raise WaferbenchError(
                f"Cannot load {rows.dtype} of the shape {rows.shape}. Give rows of up to "
                f"{self.lanes} numbers."
            )
        with np.errstate(all="ignore"):
            vectors = np.pad(rows, ((0, 0), (0, self.lanes - rows.shape[1]))).astype(held)
        if held.kind != "f" and (vectors[:, : rows.shape[1]] != rows).any():
            raise WaferbenchError(f"{type} does not hold these values. Round them, or widen it.")
        self._cells(address, held, len(rows), inward=True)[...] = vectors

    def fetch(
        self, address: Sequence[Any], type: str = "int8", vectors: int | None = None
    ) -> Values:
        """One vector, or so many."""
        count = 1 if vectors is None else whole(vectors, "vectors", 1 << 20, 1)
        values = self._cells(address, type_named(type), count, inward=False).copy()
        return values[0] if vectors is None else values

    def listing(self) -> str:
        """Of the instructions that have not been launched, or else of the last try to."""
        pending = [block_of(self._chip, each) for each in self._code]
        return "\n".join(self._listed(pending if any(self._code) else self._last))

    def launch(self) -> int:
        """Check and run the instructions so far, and return their cycles. Memory stays."""
        self._bench.when_loaded()
        started, blocks = time.perf_counter(), [block_of(self._chip, each) for each in self._code]
        self._last = blocks
        try:
            check_wires(self._chip, self._family.system, self._sent, self._received)
            execute(self._processors, blocks)
            self._vectors_sent += sum(map(len, self._sent.values()))
        finally:
            self._clear()
        longest = max(each.length for each in blocks)
        cycles = longest and longest + self._chip.parameters.superlanes.value
        for used, block in zip(self._used, blocks, strict=True):
            used.update(x.detail for x in block.instructions if isinstance(x.detail, Word))
        self._launches.append((cycles, blocks))
        self._seconds += time.perf_counter() - started
        return cycles

    def _cells(self, address: Sequence[Any], held: Type, vectors: int, inward: bool) -> Values:
        width = held.itemsize
        device, quad, byte, offset = address_of(self._chip, self._devices, address, width, vectors)
        self._transfers.append((vectors * width * self.lanes, inward))
        self._used[device].update(
            (quad, byte + b, offset + n) for b, n in np.ndindex(width, vectors)
        )
        memory = self._processors[device].memory.bytes.view(held)
        return memory[offset : offset + vectors, quad, :, byte // width]

    def _listed(self, blocks: list[Block]) -> list[str]:
        return [
            line
            for number, block in enumerate(blocks)
            for line in [f".device {number}"] * (len(blocks) > 1) + list(block_listing(block))
        ]

    def _read(self) -> Reading:
        runs = list(map(self._run_of, range(self._devices)))
        totals = np.array([each.usage.totals for each in runs]).round().astype(np.int64)
        activity, used = self._activity(runs, totals), max(map(len, self._used)) * self.lanes
        sizes = [sum(n for n, way in self._transfers if way == inward) for inward in (True, False)]
        seconds = sum(self._family.transfer_seconds(*each) for each in self._transfers)
        busiest = runs[totals[:, TOTALS.index("instructions")].argmax()]
        memory, compiler = Memory(used, 0, 0), compiler_figures(self._chip, busiest, sizes, used)
        measurement = measured(self._family, activity, memory, seconds, compiler=compiler)
        probes = Probes(was_upset=self._processors[0].matrix_units.was_upset)
        return Reading(measurement, int(activity.per_core["flops"].sum()), self._seconds, probes)

    def _run_of(self, device: int) -> Run:
        """Every launch so far. Each lasts as long on all chips."""
        launches = []
        for cycles, blocks in self._launches:
            parts = [Part(0, 1, blocks[device])] if blocks[device].length else []
            launches.append((Run(parts, cycles), 1))
        return Run.of(launches)

    def _activity(self, runs: list[Run], totals: Values) -> Activity:
        """`totals` is by chip and TOTALS."""
        (columns, rows), cycles = self._bench.cores, runs[0].length
        counters = dict(zip(TOTALS, totals.T.reshape(-1, rows, columns), strict=True))
        per_core = {name: counters.get(name, 0 * counters["copy"]) for name in COUNTERS}
        idle = cycles * self._devices - int((counters["arithmetic"] + counters["copy"]).sum())
        timeline, lines = list[Span](), list[str]()
        for device, run in enumerate(runs):
            timeline += spans((device % columns, device // columns), run.passes())
        for _, blocks in self._launches:
            lines += [".launch", *self._listed(blocks)]
        words = self._vectors_sent * self.lanes // 4
        return Activity(cycles, words, {"idle": idle}, per_core, spans=timeline, listing=lines)
