"""Where a grid of cores lies on a system of chips."""

from emu.ir.split import Split
from emu.machines.system import System
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.noc.commands import Tile


def along_line(share: Split) -> list[tuple[int, int]]:
    """For each core of a line: which of the line's chips it is on, and which worker it is there."""
    return [(part, n) for part in range(share.parts) for n in range(share.size(part))]


def tiles_of(chip: Chip, system: System, columns: int, rows: int) -> list[Tile]:
    """The tile of each core, row by row. Each chip's share starts at its first worker."""
    across, down = map(along_line, system.shares(columns, rows))
    return [
        Tile(chip.worker(column, row), y * system.across + x)
        for y, row in down
        for x, column in across
    ]
