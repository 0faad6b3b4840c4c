"""The engine's state, as flat arrays.

A *node* is a router of one network. It has four links: along x, along y, injection from its tile
and ejection to it. Each link ends in a queue for each virtual channel (VC), and the tile's own
packets wait in two more. Requests and responses each have a pair of VCs. A packet changes to the
upper VC of its pair where a ring wraps round (a dateline), so that no ring can deadlock.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

Record = Any
Records = NDArray[Any]

# Numba compiles a function anew for each width of its integers.
as_int64 = cast(Callable[[int], int], np.int64)

NONE = -1
INJECT, EJECT, PORTS = 2, 3, 4  # Ports 0 and 1 are x and y.
VCS, RESPONSE_VC = 4, 2
TILE_QUEUES = EJECT * VCS  # The first of the tile's own queues. Ejection needs none.
QUEUES = PORTS * VCS


class Kind(IntEnum):
    """The kind of a command, or of a chunk of a packet."""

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
    """The bits of a command's `flags`."""

    LINKED = 1
    POSTED = 2
    COUNTED = 4
    TAKES = 8
    SLOT = 16  # `peer` is a slot, and else the number of a route.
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
# Where a transfer goes: to `node`, which is `core`'s. To another chip, it goes out through the
# Ethernet tile at `exit` and a `lane`, and in at `entry`. A multicast has branches instead.
ROUTE = _record(node="i4", core="i4", exit="i4", entry="i4", lane="i4", first="i4", stop="i4")
BRANCH = _record(link="i4", depth="i4", core="i4")
# A chunk is as much of a packet as a queue holds. `size` is its own bytes, and `packet_size` its
# packet's. Between chips one chunk is the whole packet, and `target` is the chip that it is at.
CHUNK = _record(
    kind="i1",
    is_first="?",
    is_last="?",
    thread="i4",
    command="i4",
    route="i4",
    target="i4",
    link="i4",
    next="i4",
    flits="i4",
    room="i4",
    size="i8",
    packet_size="i8",
    ready="f8",
)
QUEUE = _record(head="i4", tail="i4", flits="i8", free_at="f8")
# `served` is the input of the link's last chunk. A multicast has a virtual channel of its own, and
# gets the cycles that the others leave.
LINK = _record(
    turn="i2", served="i2", holder="i4", free_at="f8", due="f8", held_until="f8", left_at="f8"
)
NODE = _record(
    x="i4", y="i4", downstream="2i4", upstream="2i4", bank="i4", thread="i4", noc="i4", chip="i4"
)
# `position` is an index into the sequence of segments, and `page` counts through the banks.
THREAD = _record(
    node="i4",
    command="i4",
    position="i8",
    page="i4",
    trace="i4",
    spans="i4",
    is_issued="?",
    is_waiting="?",
    holds_path="?",
    times_done="i8",
    bytes_done="i8",
    outstanding="i8",
    clock="f8",
    began="f8",
    answered_at="f8",
    sent_at="f8",
)
SEMAPHORE = _record(count="i8", time="f8")
SPAN = _record(command="i8", start="f8", end="f8")
EVENT = _record(time="f8", subject="i8")
TOTALS = _record(events="i8", chunks="i8", free="i8", random="i8", word_hops="i8", started="?")


class Costs(NamedTuple):
    """The machine's parameters under their own names, and a few that follow from them."""

    flit_bytes: int
    packet_bytes: int
    router_buffer_flits: int
    request_flits: int  # The least room that a request takes up in a queue.
    shared_flit: float  # Cycles, on a link whose inputs take turns.
    hop_cycles: float
    ramp_cycles: float
    write_bytes_per_cycle: float
    read_bytes_per_cycle: float
    barrier_cycles: float
    back_off_cycles: float
    bank_bytes_per_cycle: float
    bank_read_cycles: float
    bank_write_cycles: float
    bank_read_interval_cycles: float
    bank_write_interval_cycles: float  # For a write of less than a line.
    bank_line_bytes: int
    page_bytes: int
    link_packet_bytes: int
    link_packet_header_bytes: int
    link_frame_bytes: int
    link_frame_overhead_bytes: int
    link_bytes_per_cycle: float
    link_latency: float
    ethernet_packet_cycles: float
    ethernet_interval_cycles: float
    ethernet_core_bytes_per_cycle: float


class State(NamedTuple):
    """The simulator's arrays. An event's subject numbers links, then threads, then Ethernet chunks.

    Thread t is the kernel t % 3 of core t // 3.
    """

    costs: Costs
    commands: Records
    entries: NDArray[np.int32]  # [segment, thread]: the first command.
    sequence: NDArray[np.int64]
    slots: NDArray[np.int32]  # [slot, core]: a route.
    routes: Records
    branches: Records
    nodes: Records
    bank_nodes: NDArray[np.int32]  # [chip, network, bank]
    next_chips: NDArray[np.int32]  # [chip, target]
    links: Records
    queues: Records
    threads: Records
    semaphores: Records  # [core, number]
    chunks: Records
    banks: NDArray[np.float64]  # When each bank is free.
    lanes: NDArray[np.float64]  # [chip, next chip, Ethernet lane]: when it is free.
    ethernet_cores: NDArray[np.float64]  # The same for the cores at both ends, lower chip first.
    events: Records
    waits: NDArray[np.float64]  # By cause.
    spans: Records  # [traced thread, number]
    totals: Records
