"""The routers' configuration, and the size of the buffers on a route."""

import math
from enum import IntFlag
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.machines.schema import WaferParameters
from waferio.errors import WaferbenchError

NO_COLOUR = -1
SWITCH_POSITIONS = 4


class Port(IntFlag):
    WEST = 1
    EAST = 2
    NORTH = 4  # Towards row 0.
    SOUTH = 8
    RAMP = 16

    @property
    def number(self) -> int:
        return self.bit_length() - 1

    def __str__(self) -> str:
        return " and ".join(str(port.name).lower() for port in self)


STEPS = {Port.WEST: (0, -1), Port.EAST: (0, 1), Port.NORTH: (-1, 0), Port.SOUTH: (1, 0)}
OPPOSITE = dict(zip(STEPS, (Port.EAST, Port.WEST, Port.SOUTH, Port.NORTH), strict=True))
PORTS_ALONG = {1: (Port.NORTH, Port.SOUTH), 2: (Port.WEST, Port.EAST)}  # Downward, upward.


def free_colours(parameters: WaferParameters) -> int:
    reserved = parameters.host_colours.value if parameters.host_border.value else 0
    return max(0, parameters.colours.value - reserved)


class BufferDepths(NamedTuple):
    """How many wavelets of one colour each stage of a route holds, those in flight included."""

    output: int  # An output queue, and the ramp up.
    router: int  # A link, and the buffer at its end.
    input: int  # The ramp down, and an input queue.


def host_queues(parameters: WaferParameters) -> int:
    """How many of a core's first input queues, and of its first output queues, the host takes."""
    return parameters.host_queues.value if parameters.host_border.value else 0


def buffer_depths(
    parameters: WaferParameters, output_words: int = 0, input_words: int = 0
) -> BufferDepths:
    """The buffering with queues of these depths; by default the shallowest, as plans assume.

    Every stage holds enough to run at the full rate, although a credit takes a cycle to return.
    """
    ramp, width = parameters.ramp_cycles.value, math.ceil(1 / parameters.cycles_per_wavelet.value)
    output_words = output_words or min(parameters.output_queue_words.value)
    input_words = input_words or min(parameters.input_queue_words.value)
    return BufferDepths(
        width * (output_words + ramp),
        width * (parameters.router_buffer_words.value + parameters.hop_cycles.value - 1),
        width * (ramp + max(input_words, parameters.relay_cycles.value + 1)),
    )


class Setting(NamedTuple):
    """One switch position of a colour, by row and column: the port in, and the ports out."""

    entries: NDArray[np.uint8]
    exits: NDArray[np.uint8]


class Fabric:
    """Each colour's switch positions. Where `rings` is set, the last leads to the first."""

    def __init__(self, rows: int, columns: int) -> None:
        self.shape = (rows, columns)
        self.settings: dict[int, list[Setting]] = {}
        self.rings: dict[int, NDArray[np.bool_]] = {}

    def route(
        self, colour: int, cores: tuple[Any, Any], entry: Port, exits: Port, position: int = 0
    ) -> None:
        """Route a colour at the routers that `cores` indexes, by row and column."""
        settings = self.settings.setdefault(colour, [])
        while len(settings) <= position:
            settings.append(Setting(*np.zeros((2, *self.shape), np.uint8)))
        setting = settings[position]
        if setting.entries[cores].any():
            raise WaferbenchError(f"Colour {colour} is routed twice through one router.")
        setting.entries[cores], setting.exits[cores] = entry, exits
