"""The buffers and semaphores of a layout, and whether they fit."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from emu.targets.common.by_hand import mistake
from emu.targets.common.family import Family
from emu.targets.tensix.by_hand.handles import CircularBuffer, DramBuffer, Semaphore
from emu.targets.tensix.by_hand.indices import Coord, checked_int
from emu.targets.tensix.by_hand.instances import Instance
from emu.targets.tensix.by_hand.state import DramPages
from emu.targets.tensix.chip import Chip
from precision.formats import F32, BlockFormat, FloatFormat, HeldBlock, any_format
from waferio.errors import DoesNotFitError, WaferbenchError

BUFFER_IDS = 32  # For the circular buffers of a core.

_SEMAPHORE_BYTES = 16  # A word, aligned for the network.
_MOST = 2**40


class Allocator:
    def __init__(
        self, family: Family, chip: Chip, coords: Sequence[Coord], format: FloatFormat
    ) -> None:
        self._family, self._chip, self._coords, self._default = family, chip, coords, format
        self.dram: dict[DramBuffer, DramPages] = {}
        self.circular_buffers: list[CircularBuffer] = []
        self.semaphores: list[Semaphore] = []
        self._data, self._code = Counter[Coord](), Counter[Coord]()  # In bytes.
        self._bank_bytes = 0  # Taken in each bank.

    def add_dram(self, name: str, shape: Any, format: str | None) -> DramBuffer:
        if not (isinstance(shape, tuple | list) and len(shape) == 2):
            raise mistake(f"The shape of '{name}' is {shape!r}. Give (rows, columns).")
        rows, columns = (checked_int(side, f"A side of '{name}'", 1, _MOST) for side in shape)
        buffer, banks = DramBuffer(name, self._format(format), (rows, columns)), self._chip.banks
        size = math.ceil(math.prod(buffer.tiles) / len(banks)) * buffer._page_bytes
        if size > (free := self._chip.parameters.bank_bytes.value - self._bank_bytes):
            raise mistake(
                f"'{name}' needs {size * len(banks):,} bytes of DRAM; {self._family.name} has "
                f"{free * len(banks):,} free. Use a smaller shape or a narrower format.",
                DoesNotFitError,
            )
        self._bank_bytes += size
        self.dram[buffer] = {}
        return buffer

    def add_circular_buffer(
        self, name: str, pages: int, format: str | None, coords: Sequence[Coord]
    ) -> CircularBuffer:
        pages = checked_int(pages, f"The number of pages of '{name}'", 1, _MOST)
        buffer = CircularBuffer(name, self._format(format), pages, frozenset(coords))
        for coord in coords:
            if sum(coord in other._cores for other in self.circular_buffers) == BUFFER_IDS:
                raise mistake(
                    f"Core {coord} has ids for {BUFFER_IDS} circular buffers, and '{name}' is one "
                    "more. Use one buffer for several things.",
                    DoesNotFitError,
                )
        self._take(f"'{name}'", dict.fromkeys(coords, pages * buffer._page_bytes))
        self.circular_buffers.append(buffer)
        return buffer

    def add_semaphore(self, name: str) -> Semaphore:
        self._take(f"'{name}'", dict.fromkeys(self._coords, _SEMAPHORE_BYTES))
        self.semaphores.append(Semaphore(name))
        return self.semaphores[-1]

    def add_code(self, instances: Sequence[Instance]) -> None:
        """Make room for the kernels' code: an instruction for each call site that was reached."""
        sizes, call_bytes = Counter[Coord](), self._chip.parameters.instruction_bytes.value
        for instance in instances:
            sizes[instance.coord] += len(set(instance.origins)) * call_bytes
        self._require_room("The kernels' code", sizes)
        self._code |= sizes

    def stored(self, buffer: object) -> DramPages:
        if not (isinstance(buffer, DramBuffer) and buffer in self.dram):
            raise mistake(f"{buffer!r} is not in this layout's DRAM. Give what layout.dram made.")
        return self.dram[buffer]

    def fullest(self) -> tuple[int, int]:
        """The bytes of data and of code on the fullest core."""
        return max(((self._data[coord], self._code[coord]) for coord in self._coords), key=sum)

    def _take(self, what: str, sizes: dict[Coord, int]) -> None:
        self._require_room(what, sizes)
        self._data.update(sizes)

    def _require_room(self, what: str, sizes: dict[Coord, int]) -> None:
        room = self._family.capacity_bytes - self._family.reserved_bytes
        for coord, size in sizes.items():
            if size > (free := room - self._data[coord]):
                raise mistake(
                    f"{what} needs {size:,} bytes of SRAM; core {coord} has {free:,} of {room:,} "
                    "free. Give the circular buffers fewer pages, or a narrower format.",
                    DoesNotFitError,
                )

    def _format(self, name: str | None) -> FloatFormat:
        try:
            format = self._default if name is None else any_format(name)
            self._family.check([format])
        except WaferbenchError as error:
            raise mistake(str(error)) from None
        if isinstance(format, BlockFormat):
            return HeldBlock.of(format)
        if not (isinstance(format, FloatFormat) and F32.contains(format)):
            raise mistake(f"A tile cannot hold {format.name}. Use a float, such as f32 or bf16.")
        return format
