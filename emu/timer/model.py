"""What the timer is given: core programs reduced to costs and messages, and their paths."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

NONE = -1


class Kind(IntEnum):
    BUSY = 0  # The core works for `cycles`.
    SEND = 1  # `words` leave on `outgoing`, in the background.
    RECEIVE = 2  # `words` arrive on `incoming`, in the background.
    STREAM = 3  # The core passes `words` on, in at least `cycles`. Either channel may be NONE.
    WAIT = 4  # Until all background work is done; then `cycles` more.
    END = 5


class Row(NamedTuple):
    kind: Kind
    cycles: int = 0
    words: int = 0
    incoming: int = NONE
    outgoing: int = NONE
    relay: int = 0  # From a word's arrival until a stream can use it.


class Stop(NamedTuple):
    """A port that a message passes, and shares with others: a link, or a way out of or into a core.

    A path's first stop is the way out of its sender.
    """

    core: int  # Counted from the sender.
    port: int
    latency: int  # Cycles from the sender, in an empty network.
    room: int  # Words that the buffers between the sender and here hold.
    stages: int  # How many buffers those are. Room is passed back one a cycle.
    is_link: bool = False
    arrives: bool = False


ROW = np.dtype([(name, np.int64) for name in Row._fields])
STOP = np.dtype([(name, np.int64) for name in Stop._fields])


class Network(NamedTuple):
    """Path p is `stops[starts[p]:starts[p + 1]]`. Senders with like routes share a path."""

    stops: NDArray[np.void]
    starts: NDArray[np.int64]
    ports: int
    cycles_per_word: float


class Programs(NamedTuple):
    """Code for every core: core c starts at row `entries[assignment[c]]`.

    It sends on a channel by the path `paths[channel, c]`.
    """

    code: NDArray[np.void]
    entries: NDArray[np.int64]
    assignment: NDArray[np.int16]
    paths: NDArray[np.int16]


class Segment(NamedTuple):
    """A routine is cut at its loops of messages, so that the timer can skip those."""

    passes: int
    programs: Programs
    busy_cycles: int  # In one pass, summed over the cores.
