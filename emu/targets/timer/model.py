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


class TimerOp(NamedTuple):
    kind: Kind
    cycles: int = 0
    words: int = 0
    incoming: int = NONE
    outgoing: int = NONE
    relay: int = 0  # From a word's arrival until a stream can use it.
    packet: int = 0  # Words in a packet. The simulator fills in this field and the next two.
    slow_packet: int = 0  # Words in a packet from a core whose paths have slow links.
    cause: int = 0  # The cause that waiting is counted under.


class PathNode(NamedTuple):
    """A port that a message passes, and shares with others.

    A path starts at its sender's injection port, follows links, and ends at ejection ports. Slow
    links cut it into stages, each with its own credit-based flow control.
    """

    core: int  # Counted from the sender.
    port: int
    latency: int  # To the next node, or into the core.
    child: int = NONE  # The next node.
    sibling: int = NONE  # Another node that the message reaches at the same time.
    capacity: int = 0  # Buffered words: a stage's at its first node, a queue's at an ejection port.
    is_link: bool = False
    is_last: bool = False  # Whether this node returns the credits of its stage.
    stage: int = NONE  # The slow link at which that stage starts, or NONE for the sender.
    slow_link: int = NONE  # A slow link's number within its path.
    word_cycles: float = 0.0  # A slow link's cycles per word.
    deferred: int = NONE  # A node that a multicast reaches only once this port has ejected it.


TIMER_OP = np.dtype([(name, np.int64) for name in TimerOp._fields])
PATH_NODE = np.dtype([(name, "f8" if name == "word_cycles" else "i8") for name in PathNode._fields])


class Network(NamedTuple):
    """A core sends on a channel by the path that starts at `nodes[starts[paths[channel, core]]]`.

    Senders with like routes share a path. The last port stands for a core reading its own queues.
    """

    nodes: NDArray[np.void]
    starts: NDArray[np.int64]
    paths: NDArray[np.int16]
    ports: int
    cycles_per_word: float


class Segment(NamedTuple):
    """Code for every core: core c runs `programs[assignment[c]]`, `passes` times.

    A routine is cut at its loops of messages, so that the timer can skip those.
    """

    passes: int
    programs: list[list[TimerOp]]
    assignment: NDArray[np.int16]


class TimedRoutine(NamedTuple):
    segments: list[Segment]
    waits_for: str
