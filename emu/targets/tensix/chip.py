"""Where a chip's workers and DRAM banks are on its torus of routers, and the routes between."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from emu.ir.split import Split
from emu.machines.schema import TensixParameters
from emu.machines.system import System
from waferio.errors import WaferbenchError

X, Y = 0, 1


class Router(NamedTuple):
    x: int
    y: int


class Tile(NamedTuple):
    """A worker or a DRAM bank of a system."""

    router: Router
    chip: int = 0


class Hop(NamedTuple):
    """The link out of a router along an axis."""

    router: Router
    axis: int


@dataclass(frozen=True)
class Chip:
    parameters: TensixParameters

    @cached_property
    def torus(self) -> tuple[int, int]:
        return self.parameters.torus_columns.value, self.parameters.torus_rows.value

    @cached_property
    def workers(self) -> tuple[int, int]:
        """The number of columns and rows of workers."""
        return len(self.parameters.worker_columns.value), len(self.parameters.worker_rows.value)

    @cached_property
    def banks(self) -> list[Router]:
        """The router of each DRAM bank."""
        params = self.parameters
        return list(map(Router, params.bank_columns.value, params.bank_rows.value))

    @cached_property
    def ethernet(self) -> list[Router]:
        params = self.parameters
        return list(map(Router, params.ethernet_columns.value, params.ethernet_rows.value))

    def worker(self, column: int, row: int) -> Router:
        if not (0 <= column < self.workers[0] and 0 <= row < self.workers[1]):
            raise WaferbenchError(
                f"There is no worker ({column}, {row}) among {self.workers[0]}x{self.workers[1]}. "
                "Use fewer cores."
            )
        parameters = self.parameters
        return Router(parameters.worker_columns.value[column], parameters.worker_rows.value[row])

    def tiles(self, system: System, columns: int, rows: int) -> list[Tile]:
        """The tile of each core, row by row. Each chip's share starts at its first worker."""
        across, down = map(along_line, system.shares(columns, rows))
        return [
            Tile(self.worker(column, row), y * system.across + x)
            for y, row in down
            for x, column in across
        ]

    def worker_coord(self, router: Router) -> tuple[int, int]:
        """A worker's column and row."""
        params = self.parameters
        return params.worker_columns.value.index(router.x), params.worker_rows.value.index(router.y)

    def hops(self, noc: int, source: Router, target: Router) -> int:
        (width, height), sign = self.torus, 1 - 2 * noc
        return (target.x - source.x) * sign % width + (target.y - source.y) * sign % height

    def route(self, noc: int, source: Router, target: Router) -> Iterator[Hop]:
        """NoC 0 goes right and then down, and NoC 1 up and then left, both round the ends."""
        at = list(source)
        for axis in (Y, X) if noc else (X, Y):
            while at[axis] != target[axis]:
                yield Hop(Router(*at), axis)
                at[axis] = (at[axis] + (-1 if noc else 1)) % self.torus[axis]


def along_line(share: Split) -> list[tuple[int, int]]:
    """For each core of a line: which of the line's chips it is on, and which worker it is there."""
    return [(part, n) for part in range(share.parts) for n in range(share.size(part))]
