"""Copies between the host and the arrays of hand-written programs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from emu.ir.host_values import to_format
from emu.plan.steps import Buffer
from emu.targets.common.by_hand import mistake
from emu.targets.wafer.by_hand.definition import Allocation, ProgramDef
from emu.targets.wafer.by_hand.descriptors import Descriptor
from emu.targets.wafer.by_hand.regions import Cores, name_cores
from emu.targets.wafer.instructions import element_bytes
from precision.arrays import real_array
from precision.encoding import decode, encode
from precision.environment import keeping_subnormals
from waferio.errors import WaferbenchError, unknown_name

if TYPE_CHECKING:
    from emu.targets.wafer.cycle.simulation import Simulation

NO_PROGRAM = -1

_BATCH = 1 << 20  # Elements that are written at once, each with an address of its own.


@keeping_subnormals()
def encoded(
    values: ArrayLike, buffer: Buffer, shape: tuple[int, ...], checks: bool
) -> NDArray[np.uint32]:
    """A user's values in the buffer's format, broadcast to `shape`. `checks` wants them finite."""
    try:
        given = real_array(values)
        rounded = to_format(given.reshape(-1), buffer.format, checks)
    except WaferbenchError as error:
        raise mistake(f"'{buffer.name}' cannot take these values. {error}", type(error)) from None
    codes = encode(rounded, buffer.format).astype(np.uint32).reshape(given.shape)
    try:
        return np.broadcast_to(codes, shape)
    except ValueError:
        raise mistake(
            f"Values of shape {given.shape} do not fit '{buffer.name}'. Give a shape that "
            f"broadcasts to {shape}."
        ) from None


@dataclass(frozen=True)
class HostArray:
    """An array of one shape and format on several cores, and its address on each, in bytes."""

    array: Allocation
    cores: Cores
    starts: NDArray[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.cores.shape, *self.array.shape)

    @property
    def bytes(self) -> int:
        return self.cores.size * self.array.buffer.size * self._element_bytes

    def write(self, simulation: Simulation, codes: NDArray[np.uint32]) -> None:
        cores, size = self.cores.reshape(-1), self.array.buffer.size
        by_core = np.broadcast_to(codes, self.shape).reshape(len(cores), size)
        is_mine = simulation.partition.owners(cores) == simulation.world.rank
        batch = max(1, _BATCH // size)
        for first in range(0, len(cores), batch):
            rows = first + np.flatnonzero(is_mine[first : first + batch])
            simulation.write(cores[rows], self._addresses(rows), by_core[rows], self._element_bytes)

    def read(self, simulation: Simulation) -> NDArray[Any]:
        """The values, on every rank. Rank 0 collects them, and broadcasts them."""
        cores, buffer, world = self.cores.reshape(-1), self.array.buffer, simulation.world
        rows = np.arange(len(cores) if world.rank == 0 else 0)
        answer = simulation.read(cores[rows], self._addresses(rows), self._element_bytes)
        codes, written = world.broadcast(answer)
        if not written.all():
            row, element = np.argwhere(~written)[0]
            core = name_cores(cores[row], simulation.partition.shape[1])
            raise mistake(
                f"Element {element} of '{buffer.name}' was never written on {core}. Choose the "
                "cores with at=, or give fill=."
            )
        return decode(codes, buffer.format).reshape(self.shape)

    @property
    def _element_bytes(self) -> int:
        return element_bytes(self.array.buffer.format)

    def _addresses(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The addresses in bytes, by core and element."""
        offsets = np.arange(self.array.buffer.size) * self._element_bytes
        starts = np.broadcast_to(self.starts, self.cores.shape).flat[rows]
        return np.asarray(np.add.outer(starts, offsets))


def find_array(
    name: object, cores: Cores, programs: Sequence[ProgramDef], program_of: NDArray[Any]
) -> HostArray:
    """The named array on these cores. `program_of` has each core's program, by row and column."""
    if isinstance(name, Descriptor):
        raise mistake(f"The host copies whole arrays, by name. Give '{name.name}', in quotes.")
    known = sorted({array_name for program in programs for array_name in program.arrays})
    if not known:
        raise mistake(f"There is no array {name!r}, nor any other. Make it with program.array.")
    if not isinstance(name, str) or name not in known:
        raise mistake(str(unknown_name("array", str(name), known)))
    numbers = np.asarray(program_of.reshape(-1)[cores])
    starts, first = np.zeros(len(programs), np.int64), None
    for number in np.unique(numbers):
        array = None if number == NO_PROGRAM else programs[number].arrays.get(name)
        first = first or array
        if array is None or first is None or _array_type(array) != _array_type(first):
            others = name_cores(cores[numbers == number], program_of.shape[1])
            problem = "is not" if array is None else "differs in shape or format"
            raise mistake(f"Array '{name}' {problem} on {others}. Choose the cores with at=.")
        starts[number] = array.address
    assert first is not None
    return HostArray(first, cores, starts[numbers])


def _array_type(array: Allocation) -> tuple[object, ...]:
    return array.shape, array.buffer.format
