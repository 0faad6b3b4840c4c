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
    """`table` and `added_room` go by kind."""

    def __init__(
        self, parameters: WaferParameters, borders: Borders, shape: tuple[int, int]
    ) -> None:
        hop, ramp = parameters.hop_cycles.value, parameters.ramp_cycles.value
        plain = BorderLink(0, parameters.cycles_per_wavelet.value)
        kinds = {link: n for n, link in enumerate(dict.fromkeys(borders.values()), _RAMP + 1)}
        links = [plain, plain, *kinds]
        self.table = np.array(
            [(hop + each.cycles, round(each.word_cycles * (1 << FRACTION))) for each in links], LINK
        )
        self.table["cycles"][_RAMP] = ramp
        self.added_room = np.array([each.words for each in links])
        self._kinds = np.full((len(Port), *shape), _HOP, np.uint16)
        self._kinds[RAMP] = _RAMP
        for (axis, source, target, lines), link in borders.items():
            kinds_out = self._kinds[PORTS_ALONG[axis][target > source].number]
            (kinds_out if axis == 1 else kinds_out.T)[source, lines] = kinds[link]

    def out_of(self, port: Port) -> NDArray[Any]:
        """The kinds, by row and column."""
        return np.asarray(self._kinds[port.number])
