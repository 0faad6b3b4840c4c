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

_QUEUE = np.dtype([(name, "i8") for name in ("now", "used", "free")])


class Code(NamedTuple):
    """In segment s, core c starts at row `entries[s, assignments[s, c]]`."""

    ops: Records
    entries: NDArray[np.int64]
    assignments: NDArray[np.int16]
    slow_senders: NDArray[np.int32]  # Each core's number among those with slow links, or NONE.


class State(NamedTuple):
    cores: Records
    relays: Records
    senders: Records  # [channel, core]
    slow_links: Records  # [channel, the core's number in `slow_senders`, slow link]
    receivers: Records
    free_at: NDArray[Any]  # [port, core]
    events: Records
    buckets: NDArray[np.int64]  # The first event in each bucket of the radix heap.
    waits: NDArray[np.int64]  # By cause.
    queue: Records  # One record: the present cycle, the events in use, and the free list.


def new_state(network: Network, code: Code, causes: int, time: type) -> State:
    """Allocate the state. Times count from the start of a sequence, in floats of type `time`."""
    cores, slow_links = len(code.slow_senders), network.nodes["slow_link"].max(initial=NONE) + 1
    # Event n is core n's next op. The others are packets on their way to a `node`; at a path's
    # start, `words` is the rest of a message. The last word comes `tail_lag` after the first.
    event = [("time", time), ("tail_lag", np.float32)]
    event += [(name, np.int32) for name in ("next", "pc", "source", "node", "words")]
    core = [("done", time), ("position", np.int32), ("outstanding", np.uint8), ("mode", np.uint8)]
    # A relay has `words` to pass on, of which the last is there at `tail`.
    relay = [("tail", time), ("done", time), ("words", np.int32)]
    # `stalled` is an event that waits for room, or 0. `wanted` is negative for words that wait in
    # the core's queue, of which the last is there at `tail`.
    sender = [("in_flight", np.int32), ("stalled", np.int32)]
    receiver = [("tail", time), ("wanted", np.int32), ("stalled", np.int32)]
    # The event `waiting` at a slow link goes on at `free_at`, unless it `is_stalled` for room.
    link = [("free_at", time), ("in_flight", np.int32), ("waiting", np.int32), ("is_stalled", bool)]
    queue = np.zeros(1, _QUEUE)
    queue["used"], queue["free"] = cores, NONE
    return State(
        np.zeros(cores, core),
        np.zeros(cores, relay),
        np.zeros((len(network.paths), cores), sender),
        np.zeros((len(network.paths), code.slow_senders.max() + 1, slow_links), link),
        np.zeros((len(network.paths), cores), receiver),
        np.zeros((network.ports, cores), time),
        np.zeros(8 * cores + 1024, event),
        np.full(BUCKETS, NONE),
        np.zeros(causes, np.int64),
        queue,
    )
