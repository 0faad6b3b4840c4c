"""The destination register, whose tiles a compute kernel acquires and works on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import numpy as np

from emu.ir.callers import calling_line
from emu.targets.common.by_hand import mistake
from emu.targets.tensix.by_hand.indices import checked_int
from emu.targets.tensix.by_hand.pages import Values
from emu.targets.tensix.costs import TILE_SIDE, register_count
from precision.formats import FloatFormat
from precision.kernel.graph import SourceLine
from precision.kernel.trace import Call, KernelArray

NOT_OPENED = (
    "acquire_registers() gives registers only to a `with` statement. Write "
    "`with core.acquire_registers() as registers:`, and indent their uses below that."
)


class Register(KernelArray):
    """One tile of the destination register."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._values: Values = np.zeros((TILE_SIDE, TILE_SIDE), np.float32)

    def __repr__(self) -> str:
        return f"register {self._number}"

    def _launch(self, call: Call) -> NoReturn:
        raise mistake(f"Registers go through core.apply({call.kernel.name}, ..., into=register).")


class Registers:
    """The tiles that a compute kernel has acquired. They start at zero."""

    def __init__(self, format: FloatFormat) -> None:
        self._format = format
        self._tiles = [Register(number) for number in range(register_count([format]))]

    def __len__(self) -> int:
        return len(self._tiles)

    def __getitem__(self, number: int) -> Register:
        what = f"There are {len(self)} registers in {self._format.name}, and the index"
        return self._tiles[checked_int(number, what, 0, len(self) - 1)]

    def __iter__(self) -> Iterator[Register]:
        return iter(self._tiles)


class Acquisition:
    """What `acquire_registers` returns. Its line is among the `unopened` until its `with`."""

    def __init__(
        self, holding: AbstractContextManager[Registers], unopened: dict[Acquisition, SourceLine]
    ) -> None:
        self._holding, self._unopened = holding, unopened
        unopened[self] = calling_line()

    def __enter__(self) -> Registers:
        if self._unopened.pop(self, None) is None:
            raise mistake("An acquisition opens only once. Call acquire_registers() again.")
        return self._holding.__enter__()

    def __exit__(self, *failure: Any) -> None:
        self._holding.__exit__(*failure)

    def _refuse(self, *others: object) -> NoReturn:
        raise mistake(NOT_OPENED)

    __getitem__ = __iter__ = __len__ = _refuse

    def __repr__(self) -> str:
        return "the result of acquire_registers()"
