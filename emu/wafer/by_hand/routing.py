"""A layout's routes, each with the line that made it, and the checks on them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.callers import calling_line
from emu.wafer.by_hand.descriptors import Colour
from emu.wafer.by_hand.regions import mistake, name_cores
from emu.wafer.fabric import OPPOSITE, STEPS, SWITCH_POSITIONS, Fabric, Port
from precision.kernel.graph import SourceLine
from waferio.errors import WaferbenchError, unknown_name

Cores = NDArray[Any]


class _Route(NamedTuple):
    colour: Colour
    position: int
    cores: Cores
    exits: Port
    source: SourceLine


def ports(names: str | Iterable[str]) -> Port:
    chosen = Port(0)
    for name in map(str, names if isinstance(names, list | tuple | set) else [names]):
        if name.upper() not in Port.__members__:
            raise mistake(str(unknown_name("port", name, map(str, Port))))
        chosen |= Port[name.upper()]
    return chosen


class Routing:
    def __init__(self, shape: tuple[int, int]) -> None:
        self.fabric = Fabric(*shape)
        self._routes: list[_Route] = []

    def add(self, colour: Colour, cores: Cores, entry: Port, exits: Port, position: int) -> None:
        if len(entry) != 1 or not exits or position not in range(SWITCH_POSITIONS):
            raise mistake(
                "A route receives on one port and sends on one or more, in a switch position from "
                f"0 to {SWITCH_POSITIONS - 1}."
            )
        if len(clash := cores[self._entries(colour.number, [position])[cores] != 0]):
            earlier = next(
                each.source
                for each in self._routes
                if (each.colour.number, each.position) == (colour.number, position)
                and clash.min() in each.cores
            )
            raise mistake(
                f"Colour '{colour.name}' is routed twice at {self._name(clash)}: here and at "
                f"{earlier}. Use another colour, or another switch position."
            )
        rows, columns = np.divmod(cores, self.fabric.shape[1])
        for port in exits & ~Port.RAMP:
            ahead = zip((rows, columns), STEPS[port], self.fabric.shape, strict=True)
            leaves = np.any([(at + step < 0) | (at + step >= n) for at, step, n in ahead], axis=0)
            if leaves.any():
                raise mistake(
                    f"Colour '{colour.name}' is routed off the {port} edge at "
                    f"{self._name(cores[leaves])}. The mesh does not wrap round."
                )
        self.fabric.route(colour.number, (rows, columns), entry, exits, position)
        self._routes.append(_Route(colour, position, cores, exits, calling_line()))

    def make_ring(self, colour: Colour, cores: Cores) -> None:
        rings = self.fabric.rings.setdefault(colour.number, np.zeros(self.fabric.shape, np.bool_))
        rings.reshape(-1)[cores] = True

    def check(self) -> None:
        """Every route must lead on."""
        taken = {colour: self._entries(colour) for colour in self.fabric.settings}
        for colour, position, cores, exits, source in self._routes:
            if position and len(
                gap := cores[self._entries(colour.number, [position - 1])[cores] == 0]
            ):
                raise WaferbenchError(
                    f"{source}: colour '{colour.name}' has switch position {position} at "
                    f"{self._name(gap)}, but not {position - 1}. Number them from 0."
                )
            for port in exits & ~Port.RAMP:
                ahead = cores + STEPS[port][0] * self.fabric.shape[1] + STEPS[port][1]
                if len(ends := ahead[taken[colour.number][ahead] & OPPOSITE[port] == 0]):
                    raise WaferbenchError(
                        f"{source}: colour '{colour.name}' goes {port} to {self._name(ends)}, "
                        f"where no route receives it from the {OPPOSITE[port]}. Add one."
                    )

    def unable(self, colour: int, cores: Cores, sends: bool) -> Cores:
        """Those of the cores whose ramp does not carry the colour in that direction."""
        settings = self.fabric.settings.get(colour, [])
        ramps = [
            (each.entries if sends else each.exits).reshape(-1)[cores] & Port.RAMP
            for each in settings
        ]
        return np.asarray(cores[~np.any([np.zeros(len(cores)), *ramps], axis=0)])

    def without_position(self, colour: int, cores: Cores, position: int) -> Cores:
        return np.asarray(cores[self._entries(colour, [position])[cores] == 0])

    def _entries(self, colour: int, positions: Iterable[int] = range(SWITCH_POSITIONS)) -> Cores:
        settings = dict(enumerate(self.fabric.settings.get(colour, [])))
        found = [settings[each].entries for each in positions if each in settings]
        if len(found) == 1:
            return found[0].reshape(-1)
        return np.asarray(
            np.bitwise_or.reduce([np.zeros(self.fabric.shape, np.uint8), *found])
        ).reshape(-1)

    def _name(self, cores: Cores) -> str:
        return name_cores(cores, self.fabric.shape[1])
