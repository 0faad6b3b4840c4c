"""A hand-written schedule on a few chips: its data, its launches and its figures."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from emu.report.summary import Memory
from emu.targets.common.activity import Activity, Span
from emu.targets.common.family import COUNTERS, Family, LayoutContext
from emu.targets.common.measurement import Reading, measured
from emu.targets.common.probes import Probes
from emu.targets.lpu.by_hand.assembler import Assembler
from emu.targets.lpu.by_hand.functions import Values
from emu.targets.lpu.by_hand.launch import block_of, check_wires, execute
from emu.targets.lpu.by_hand.operands import DType, address_of, array_of, checked_int, type_named
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.code import TOTALS, Block, Part, Region
from emu.targets.lpu.cycle.processor import Processor
from emu.targets.lpu.instructions import WordAccess
from emu.targets.lpu.listing import block_listing, spans
from emu.targets.lpu.report import compiler_figures
from waferio.errors import WaferbenchError


class LpuLayout(Assembler):
    """An assembler with its chips, which every rank runs in full.

    An address is [device, hemisphere, slice, bank, offset].
    """

    def __init__(self, family: Family, chip: Chip, context: LayoutContext) -> None:
        super().__init__(chip, math.prod(context.cores))
        self._family, self._context, self.lanes = family, context, chip.lanes
        offsets = chip.parameters.slice_vectors.value
        self._processors = [
            Processor(chip, offsets, None if number else context.probes.upset, set())
            for number in range(self._devices)
        ]
        self._launches: list[tuple[int, list[Block]]] = []
        self._last: list[Block] = []
        self._transfers: list[tuple[int, bool]] = []
        self._used = [set[object]() for _ in self._processors]  # Words: (quad, byte, offset).
        self._vectors_sent, self._seconds = 0, 0.0

    def load(self, address: Sequence[Any], values: Any, type: str = "int8") -> None:
        """Copy a vector, or a sequence of vectors, from the host. Missing lanes are zeros."""
        dtype, rows = type_named(type), np.atleast_2d(array_of(values))
        if rows.dtype.kind not in "biuf" or rows.ndim > 2 or rows.shape[1] > self.lanes:
            raise WaferbenchError(
                f"Cannot load {rows.dtype} of the shape {rows.shape}. Give rows of up to "
                f"{self.lanes} numbers."
            )
        with np.errstate(all="ignore"):
            vectors = np.pad(rows, ((0, 0), (0, self.lanes - rows.shape[1]))).astype(dtype)
        if dtype.kind != "f" and (vectors[:, : rows.shape[1]] != rows).any():
            raise WaferbenchError(f"{type} does not hold these values. Round them, or widen it.")
        self._cells(address, dtype, len(rows), inward=True)[...] = vectors

    def fetch(
        self, address: Sequence[Any], type: str = "int8", vectors: int | None = None
    ) -> Values:
        """Copy one vector to the host, or a sequence of so many `vectors`."""
        count = 1 if vectors is None else checked_int(vectors, "vectors", 1 << 20, 1)
        values = self._cells(address, type_named(type), count, inward=False).copy()
        return values[0] if vectors is None else values

    def listing(self) -> str:
        """List the instructions that await a launch, or else those of the last attempt."""
        pending = [block_of(self._chip, code) for code in self._code]
        return "\n".join(self._listed(pending if any(self._code) else self._last))

    def launch(self) -> int:
        """Check and run the instructions so far, and return their cycles. Memory stays."""
        self._context.when_loaded()
        started, blocks = time.perf_counter(), [block_of(self._chip, code) for code in self._code]
        self._last = blocks
        try:
            check_wires(self._chip, self._family.system, self._sent, self._received)
            execute(self._processors, blocks)
            self._vectors_sent += sum(map(len, self._sent.values()))
        finally:
            self._clear()
        longest = max(block.length for block in blocks)
        cycles = self._chip.with_skew(longest)
        for used, block in zip(self._used, blocks, strict=True):
            used.update(op.detail for op in block.instructions if isinstance(op.detail, WordAccess))
        self._launches.append((cycles, blocks))
        self._seconds += time.perf_counter() - started
        return cycles

    def _cells(self, address: Sequence[Any], dtype: DType, vectors: int, inward: bool) -> Values:
        width = dtype.itemsize
        device, quad, byte, offset = address_of(self._chip, self._devices, address, width, vectors)
        self._transfers.append((vectors * width * self.lanes, inward))
        self._used[device].update(
            (quad, byte + b, offset + n) for b, n in np.ndindex(width, vectors)
        )
        memory = self._processors[device].memory.bytes.view(dtype)
        return memory[offset : offset + vectors, quad, :, byte // width]

    def _listed(self, blocks: list[Block]) -> list[str]:
        lines = []
        for number, block in enumerate(blocks):
            if len(blocks) > 1:
                lines.append(f".device {number}")
            lines += block_listing(block)
        return lines

    def _read(self) -> Reading:
        codes = list(map(self._code_for, range(self._devices)))
        totals = np.array([code.usage.totals for code in codes]).round().astype(np.int64)
        activity, used = self._activity(codes, totals), max(map(len, self._used)) * self.lanes
        sizes = [sum(n for n, way in self._transfers if way == inward) for inward in (True, False)]
        seconds = sum(self._family.transfer_seconds(*copy) for copy in self._transfers)
        busiest = codes[totals[:, TOTALS.index("instructions")].argmax()]
        memory, compiler = Memory(used, 0, 0), compiler_figures(self._chip, busiest, sizes, used)
        measurement = measured(self._family, activity, memory, seconds, compiler=compiler)
        probes = Probes(was_upset=self._processors[0].matrix_units.was_upset)
        return Reading(measurement, int(activity.per_core["flops"].sum()), self._seconds, probes)

    def _code_for(self, device: int) -> Region:
        """One chip's code for every launch so far. A launch lasts equally long on all chips."""
        launches = []
        for cycles, blocks in self._launches:
            parts = [Part(0, 1, blocks[device])] if blocks[device].length else []
            launches.append((Region(parts, cycles), 1))
        return Region.chain(launches)

    def _activity(self, codes: list[Region], totals: Values) -> Activity:
        """The counters, timeline and listing so far. `totals` is by chip and TOTALS."""
        (columns, rows), cycles = self._context.cores, codes[0].length
        counters = dict(zip(TOTALS, totals.T.reshape(-1, rows, columns), strict=True))
        per_core = {name: counters.get(name, 0 * counters["copy"]) for name in COUNTERS}
        idle = cycles * self._devices - int((counters["arithmetic"] + counters["copy"]).sum())
        timeline, lines = list[Span](), list[str]()
        for device, code in enumerate(codes):
            timeline += spans((device % columns, device // columns), code)
        for _, blocks in self._launches:
            lines += [".launch", *self._listed(blocks)]
        words = self._vectors_sent * self.lanes // 4
        return Activity(cycles, words, {"idle": idle}, per_core, spans=timeline, listing=lines)
