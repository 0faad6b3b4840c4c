"""The timer's memory. It is kept small, because a wafer has most of a million cores."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from emu.timer.model import NONE

Records = NDArray[Any]

SETTLED = -1  # The port's one claim stands for its last busy stretch, in an earlier round.


class Stage(IntEnum):
    """How far a core is with a STREAM."""

    NOT_BEGUN = 0
    RECEIVING = 1
    RECEIVED = 2
    SENDING = 3
    SENT = 4


class State(NamedTuple):
    clocks: NDArray[np.int64]
    cores: Records
    ready: NDArray[Any]  # [channel, core]: when its receive was posted, or NONE.
    messages: Records  # Sent, and not yet received.
    claims: Records  # [slot, port, core]: the messages that use a port in this round.
    claimed: NDArray[np.int8]  # [port, core]: how many they are, or SETTLED.
    runnable: NDArray[np.int32]
    totals: Records  # One record.
    shares: NDArray[np.float64]  # Scratch, a number for each slot.


def new_state(clocks: NDArray[np.int64], ports: int, channels: int, time: type) -> State:
    """Slots that are never used cost nothing, as their pages are never touched."""
    count, slots = len(clocks), 8 * channels + 1
    core = [
        ("row", np.int32),
        ("done", time),  # When its background work ends.
        ("head", time),  # When a stream's first word can go on,
        ("tail", time),  # and when it ends.
        ("open", np.uint16),  # Background operations.
        ("stage", np.uint8),
        ("parked", np.bool_),
    ]
    message = [("source", np.int32), ("row", np.int32), ("start", time), ("has_waited", np.bool_)]
    totals = [(name, np.int64) for name in ("messages", "runnable", "link_words")]
    return State(
        clocks,
        np.zeros(count, core),
        np.full((channels, count), NONE, time),
        np.zeros(count * channels, message),
        np.zeros((slots, ports, count), [("start", time), ("cycles", time)]),
        np.zeros((ports, count), np.int8),
        np.zeros(count, np.int32),
        np.zeros(1, totals),
        np.zeros(slots),
    )
