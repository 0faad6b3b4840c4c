"""The links of the fabric that lead from one wafer to another, as both engines see them."""

import math
from typing import NamedTuple

from emu.machines.borders import Border, crossings
from emu.machines.schema import WaferParameters
from emu.machines.system import System
from emu.targets.wafer.instructions import WAVELET_BYTES


class BorderLink(NamedTuple):
    """A link between wafers, which adds `cycles` to a hop and carries a wavelet a `word_cycles`."""

    cycles: int
    word_cycles: float

    @property
    def words(self) -> int:
        """The buffering that the link adds for each colour: enough to run at its full rate."""
        return math.ceil(self.cycles / self.word_cycles)


Borders = dict[Border, BorderLink]


def border_links(system: System, parameters: WaferParameters, columns: int, rows: int) -> Borders:
    """The links that cross borders. None is faster than the fabric that feeds it."""
    clock, fastest = parameters.clock_hz.value, parameters.cycles_per_wavelet.value
    return {
        border: BorderLink(round(seconds * clock), max(fastest, WAVELET_BYTES * clock / rate))
        for border, (seconds, rate) in crossings(system, columns, rows).items()
    }
