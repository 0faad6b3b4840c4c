"""What the timer is given: core programs reduced to costs and messages, and a network."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NONE = -1


class Kind(IntEnum):
    BUSY = 0  # The core works for CYCLES.
    SEND = 1  # WORDS leave on OUT, in the background.
    RECEIVE = 2  # WORDS arrive on IN, in the background.
    STREAM = 3  # The core passes WORDS from IN to OUT, either may be NONE, in at least CYCLES.
    WAIT = 4  # Until all background work is done; then CYCLES more.
    END = 5


class Column(IntEnum):
    KIND = 0
    CYCLES = 1
    WORDS = 2
    IN = 3
    OUT = 4


class Network(NamedTuple):
    """Static routes on a grid of routers, with cores numbered as the routers are.

    `exits[route, router]` has a bit for each port that a message leaves by. Port p leads to
    router + `neighbours[p]`; the port after those leads to the router's own core.
    """

    exits: NDArray[np.uint8]
    neighbours: NDArray[np.int64]
    hop_cycles: int
    ramp_cycles: int  # Between a core and its router.
    relay_cycles: int  # From a word's arrival at a streaming core to its departure.
    cycles_per_word: float
    router_words: int  # Buffered for a route in each router,
    endpoint_words: int  # and in the queues at its two ends together.


class Programs(NamedTuple):
    """One routine on every core. Core c starts at row `entries[c]` of `code`.

    IN and OUT number channels; a core's route for each is in `routes_in` and `routes_out`.
    """

    code: NDArray[np.int64]
    entries: NDArray[np.int32]
    routes_in: NDArray[np.int8]
    routes_out: NDArray[np.int8]
