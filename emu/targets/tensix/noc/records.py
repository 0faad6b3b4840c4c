"""The engine's state, as flat arrays.

A *station* is a router of one network. It has four links: along x, along y, in from its tile and
out to it. Each link ends in a queue for each lane, and the tile's own packets wait in two more.
Requests and responses have lanes of their own, and a packet changes to the upper one of its pair at
a ring's end, so that no ring can lock up.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

Record = Any
Records = NDArray[Any]

# Numba compiles a function anew for each width of its integers.
wide = cast(Callable[[int], int], np.int64)

NONE = -1
INWARD, OUTWARD, PORTS = 2, 3, 4  # After x and y.
LANES, RESPONSE_LANE = 4, 2
TILE_QUEUES = OUTWARD * LANES  # The first of them. No queue follows the link out to the tile.
QUEUES = PORTS * LANES


class Kind(IntEnum):
    """Of a command, and of a piece of a packet."""

    WRITE = 0
    READ = 1
    MULTICAST = 2
    BARRIER = 3
    DELAY = 4
    SIGNAL = 5
    AWAIT = 6
    END = 7
    DATA = 8  # The answer to a read.
    ACKNOWLEDGEMENT = 9


class Flag(IntEnum):
    """Bits of a command."""

    LINKED = 1
    POSTED = 2
    COUNTED = 4
    TAKES = 8
    SLOT = 16  # `peer` is a slot, and else the number of a way.
    INTERLEAVED = 32


def _record(**fields: str) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


COMMAND = _record(
    kind="i1",
    flags="i1",
    cause="i1",
    peer="i4",
    semaphore="i4",
    grain="i4",
    amount="i8",
    size="i8",
    times="i8",
    cycles="f8",
)
# Where a transfer goes: to `station`, which is `core`'s. To another chip, it goes out through the
# Ethernet tile at `exit` and a `lane`, and in at `entry`. A multicast has branches instead.
WAY = _record(station="i4", core="i4", exit="i4", entry="i4", lane="i4", first="i4", stop="i4")
BRANCH = _record(link="i4", depth="i4", core="i4")
# A piece is as much of a packet as a queue holds. `size` is its own bytes, and `whole` its
# packet's. Between chips one piece is the whole packet, and `target` is the chip that it is at.
PIECE = _record(
    kind="i1",
    is_first="?",
    is_last="?",
    thread="i4",
    command="i4",
    way="i4",
    target="i4",
    link="i4",
    next="i4",
    flits="i4",
    room="i4",
    size="i8",
    whole="i8",
    ready="f8",
)
QUEUE = _record(head="i4", tail="i4", flits="i8", free_at="f8")
# `served` is the input of its last piece. A multicast has a channel of its own, and the cycles that
# the others leave.
LINK = _record(
    turn="i2", served="i2", holder="i4", free_at="f8", due="f8", held_until="f8", left_at="f8"
)
STATION = _record(
    x="i4", y="i4", onward="2i4", behind="2i4", bank="i4", thread="i4", noc="i4", chip="i4"
)
# `place` counts through the playlist, and `page` through the banks.
THREAD = _record(
    station="i4",
    command="i4",
    place="i8",
    page="i4",
    trace="i4",
    spans="i4",
    is_issued="?",
    is_waiting="?",
    holds_path="?",
    times_done="i8",
    bytes_done="i8",
    open="i8",
    clock="f8",
    began="f8",
    answered_at="f8",
    sent_at="f8",
)
SEMAPHORE = _record(count="i8", time="f8")
SPAN = _record(command="i8", start="f8", end="f8")
EVENT = _record(time="f8", subject="i8")
TOTALS = _record(events="i8", pieces="i8", free="i8", random="i8", word_hops="i8", started="?")


class Costs(NamedTuple):
    flit_bytes: int
    packet_bytes: int
    queue_flits: int
    request_flits: int  # The least room that a request takes up in a queue.
    shared_flit: float  # Cycles, on a link whose inputs take turns.
    hop: float
    ramp: float
    write_bytes_per_cycle: float
    read_bytes_per_cycle: float
    barrier: float
    back_off: float
    bank_bytes_per_cycle: float
    bank_read_latency: float
    bank_write_latency: float
    bank_read_least: float
    bank_write_least: float  # For less than a line.
    bank_line_bytes: int
    page_bytes: int
    link_packet_bytes: int
    link_header_bytes: int
    frame_bytes: int
    frame_overhead_bytes: int
    link_bytes_per_cycle: float
    link_latency: float
    ethernet_packet: float


class State(NamedTuple):
    """An event's subject is a link, or after all those a thread, or then a piece between chips.

    Thread t is the kernel t % 3 of core t // 3.
    """

    costs: Costs
    commands: Records
    entries: NDArray[np.int32]  # [segment, thread]: the first command.
    playlist: NDArray[np.int64]
    slots: NDArray[np.int32]  # [slot, core]: a way.
    ways: Records
    branches: Records
    stations: Records
    bank_stations: NDArray[np.int32]  # [chip, network, bank]
    next_chips: NDArray[np.int32]  # [chip, target]
    links: Records
    queues: Records
    threads: Records
    semaphores: Records  # [core, number]
    pieces: Records
    banks: NDArray[np.float64]  # When each is free.
    lanes: NDArray[np.float64]  # [chip, next chip, lane]: when each is free.
    events: Records
    waits: NDArray[np.float64]  # By cause.
    spans: Records  # [traced thread, number]
    totals: Records
