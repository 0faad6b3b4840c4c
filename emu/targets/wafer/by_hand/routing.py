"""A layout's routes, each with the line that made it, and the checks on them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.ir.callers import calling_line
from emu.targets.common.by_hand import mistake
from emu.targets.wafer.by_hand.colours import Colour
from emu.targets.wafer.by_hand.regions import Cores, is_int_in, name_cores
from emu.targets.wafer.fabric import OPPOSITE, STEPS, SWITCH_POSITIONS, Fabric, Port
from precision.kernel.graph import SourceLine
from waferio.errors import WaferbenchError, unknown_name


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


def checked_position(position: int) -> int:
    if not is_int_in(position, 0, SWITCH_POSITIONS - 1):
        raise mistake(
            f"{position!r} is no switch position. Give an integer from 0 to {SWITCH_POSITIONS - 1}."
        )
    return int(position)


class Routing:
    def __init__(self, shape: tuple[int, int], colour_names: Sequence[str]) -> None:
        self.fabric, self.colour_names = Fabric(*shape), colour_names
        self._routes: list[_Route] = []

    def add(self, colour: Colour, cores: Cores, entry: Port, exits: Port, position: int) -> None:
        if len(entry) != 1 or not exits:
            raise mistake(
                "A route receives on one port, and sends on one or more. To receive on several, "
                "use a colour or a switch position for each."
            )
        clash = cores[self._entries(colour.number, position, cores) != 0]
        if clash.size:
            earlier = next(
                route.source
                for route in self._routes
                if (route.colour.number, route.position) == (colour.number, position)
                and clash.min() in route.cores
            )
            raise mistake(
                f"Colour '{colour.name}' is routed twice at {self.name(clash)}: here and at "
                f"{earlier}. Use another colour, or another switch position."
            )
        for sides, way in ((exits, "off"), (entry, "from beyond")):
            for side in sides & ~Port.RAMP:
                outermost = self._at_edge(cores, side)
                if outermost.size:
                    raise mistake(
                        f"Colour '{colour.name}' is routed {way} the {side} edge at "
                        f"{self.name(outermost)}. The mesh does not wrap round, so leave such "
                        "cores out of at=."
                    )
        rows, columns = np.divmod(cores, self.fabric.shape[1])
        self.fabric.route(colour.number, (rows, columns), entry, exits, position)
        self._routes.append(_Route(colour, position, cores, exits, calling_line()))

    def make_ring(self, colour: Colour, cores: Cores) -> None:
        rings = self.fabric.rings.setdefault(colour.number, np.zeros(self.fabric.shape, np.bool_))
        rings.reshape(-1)[cores] = True

    def check(self) -> None:
        """Check that switch positions have no gaps, and that every route is received."""
        for colour, position, cores, exits, source in self._routes:
            gap = self.without_position(colour.number, cores, max(position - 1, 0))
            if gap.size:
                raise WaferbenchError(
                    f"{source}: colour '{colour.name}' has switch position {position} at "
                    f"{self.name(gap)}, but not {position - 1}. Number them from 0."
                )
            for port in exits & ~Port.RAMP:
                down, right = STEPS[port]
                ahead = cores + down * self.fabric.shape[1] + right
                ends = self.without_port(colour.number, ahead, OPPOSITE[port], as_entry=True)
                if ends.size:
                    raise WaferbenchError(
                        f"{source}: colour '{colour.name}' goes {port} to {self.name(ends)}, "
                        f"where no route receives it from the {OPPOSITE[port]}. Add one."
                    )

    def without_position(self, colour: int, cores: Cores, position: int) -> Cores:
        return np.asarray(cores[self._entries(colour, position, cores) == 0])

    def without_port(self, colour: int, cores: Cores, port: Port, as_entry: bool) -> Cores:
        """The cores where no switch position has the port as its entry, or else as an exit."""
        used = np.zeros(len(cores), np.uint8)
        for setting in self.fabric.settings.get(colour, []):
            used |= (setting.entries if as_entry else setting.exits).flat[cores]
        return np.asarray(cores[used & port == 0])

    def _entries(self, colour: int, position: int, cores: Cores) -> NDArray[np.uint8]:
        settings = self.fabric.settings.get(colour, [])
        if position >= len(settings):
            return np.zeros(len(cores), np.uint8)
        return settings[position].entries.flat[cores]

    def _at_edge(self, cores: Cores, side: Port) -> Cores:
        """The cores that have no neighbour on that side."""
        (height, width), (down, right) = self.fabric.shape, STEPS[side]
        row, column = cores // width + down, cores % width + right
        return np.asarray(cores[(row < 0) | (row >= height) | (column < 0) | (column >= width)])

    def name(self, cores: Cores) -> str:
        return name_cores(cores, self.fabric.shape[1])
