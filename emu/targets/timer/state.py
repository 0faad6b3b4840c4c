"""The timer's memory. It is kept small, because a wafer has most of a million cores.

Most of it starts as zeros, which cost nothing until they are touched.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.targets.timer.model import NONE, Network

Records = NDArray[Any]
Record = Any

BUCKETS = 64

_TOTALS = np.dtype([(name, "i8") for name in ("now", "used", "free")])


class Code(NamedTuple):
    """In segment s, core c starts at row `entries[s, assignments[s, c]]`."""

    rows: Records
    entries: NDArray[np.int64]
    assignments: NDArray[np.int16]
    gated: NDArray[np.int32]  # Each core's number among those whose paths have gates, or NONE.


class State(NamedTuple):
    cores: Records
    relays: Records
    outlets: Records  # [channel, core]
    gates: Records  # [channel, the sender's number in `gated`, gate]
    inlets: Records
    free_at: NDArray[Any]  # [port, core]
    events: Records
    buckets: NDArray[np.int64]  # The first event of each of the agenda's lists.
    waits: NDArray[np.int64]  # By cause.
    totals: Records  # One record.


def new_state(network: Network, code: Code, causes: int, time: type) -> State:
    """Times count from the start of a playlist, in floats of type `time`."""
    cores, gates = len(code.gated), network.stops["gate"].max(initial=NONE) + 1
    # Event n is core n's next row. The others are packets on their way to a `stop`; at a path's
    # start, `words` is all that is left of a message. The last word comes `spread` after the first.
    event = [("time", time), ("spread", np.float32)]
    event += [(name, np.int32) for name in ("next", "row", "source", "stop", "words")]
    core = [("done", time), ("place", np.int32), ("open", np.uint8), ("mode", np.uint8)]
    # A relay has `words` to pass on, of which the last is there at `tail`.
    relay = [("tail", time), ("done", time), ("words", np.int32)]
    # `held` and `parked` are events that wait for room, or 0. `wanted` is negative for words that
    # wait in the core's queue, of which the last is there at `tail`.
    outlet = [("flying", np.int32), ("held", np.int32)]
    inlet = [("tail", time), ("wanted", np.int32), ("parked", np.int32)]
    # A message's event `waiting` at a gate goes on at `free_at`, unless it `is_held` for room.
    gate = [("free_at", time), ("flying", np.int32), ("waiting", np.int32), ("is_held", np.bool_)]
    totals = np.zeros(1, _TOTALS)
    totals["used"], totals["free"] = cores, NONE
    return State(
        np.zeros(cores, core),
        np.zeros(cores, relay),
        np.zeros((len(network.paths), cores), outlet),
        np.zeros((len(network.paths), code.gated.max() + 1, gates), gate),
        np.zeros((len(network.paths), cores), inlet),
        np.zeros((network.ports, cores), time),
        np.zeros(8 * cores + 1024, event),
        np.full(BUCKETS, NONE),
        np.zeros(causes, np.int64),
        totals,
    )
