"""Which kind of link each port of each router leads into."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import WaferParameters
from emu.targets.wafer.borders import BorderLink, Borders
from emu.targets.wafer.cycle.records import FRACTION, LINK, RAMP
from emu.targets.wafer.fabric import PORTS_ALONG, Port

_HOP, _RAMP = 0, 1  # The borders come after these kinds.


class Links:
    """The kinds of link. `table` and `added_depth` are indexed by kind."""

    def __init__(
        self, parameters: WaferParameters, borders: Borders, shape: tuple[int, int]
    ) -> None:
        hop, ramp = parameters.hop_cycles.value, parameters.ramp_cycles.value
        plain = BorderLink(0, parameters.cycles_per_wavelet.value)
        kinds = {link: n for n, link in enumerate(dict.fromkeys(borders.values()), _RAMP + 1)}
        links = [plain, plain, *kinds]
        self.table = np.array(
            [(hop + link.cycles, round(link.word_cycles * (1 << FRACTION))) for link in links], LINK
        )
        self.table["cycles"][_RAMP] = ramp
        self.added_depth = np.array([link.words for link in links])
        self._kinds = np.full((len(Port), *shape), _HOP, np.uint16)
        self._kinds[RAMP] = _RAMP
        for (axis, source, target, lines), link in borders.items():
            kinds_out = self._kinds[PORTS_ALONG[axis][target > source].number]
            (kinds_out if axis == 1 else kinds_out.T)[source, lines] = kinds[link]

    def out_of(self, port: Port) -> NDArray[Any]:
        """The kind of link that a port leads into, by row and column."""
        return np.asarray(self._kinds[port.number])
