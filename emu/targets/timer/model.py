"""What the timer is given: core programs reduced to costs and messages, and their paths."""

from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from emu.plan.loops import SectionOrder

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
    packet: int = 0  # The timer fills in these three: the words that it moves at once,
    slow_packet: int = 0  # as many from a core whose paths have gates,
    cause: int = 0  # and what it counts waiting as.


class Stop(NamedTuple):
    """A port that a message passes, and shares with others.

    A path starts with the way out of its sender, goes on by links, and ends in ways into cores.
    Gates are links that are slower than the others. They cut a path into stages.
    """

    core: int  # Counted from the sender.
    port: int
    latency: int  # To the next stop, or into the core.
    onward: int = NONE  # The next stop.
    beside: int = NONE  # Another stop that the message reaches at the same time.
    room: int = 0  # Words that the buffers hold: a stage's, at its start; an end's own.
    is_link: bool = False
    is_last: bool = False  # Of its stage: the one end or gate whose pace that stage's start feels.
    stage: int = NONE  # The gate at that start, or NONE for the sender.
    gate: int = NONE  # A gate's number within its path,
    word_cycles: float = 0.0  # and its pace.
    behind: int = NONE  # A stop that a multicast reaches only when this end has had room for it.


ROW = np.dtype([(name, np.int64) for name in Row._fields])
STOP = np.dtype([(name, "f8" if name == "word_cycles" else "i8") for name in Stop._fields])


class Network(NamedTuple):
    """A core sends on a channel by the path that starts at `stops[starts[paths[channel, core]]]`.

    Senders with like routes share a path. The last port is a core's intake from its own queues.
    """

    stops: NDArray[np.void]
    starts: NDArray[np.int64]
    paths: NDArray[np.int16]
    ports: int
    cycles_per_word: float


class Segment(NamedTuple):
    """Code for every core: core c runs `programs[assignment[c]]`, `passes` times.

    A routine is cut at its loops of messages, so that the timer can skip those.
    """

    passes: int
    programs: list[list[Row]]
    assignment: NDArray[np.int16]


class TimedRoutine(NamedTuple):
    segments: list[Segment]
    waits_for: str


class Player(Protocol):
    """Plays segments on all cores, without values. `clock.time_run` skips the loops."""

    segments: list[SectionOrder]  # By routine.
    packets: list[int]  # By segment: a measure of what a core sends.
    clocks: NDArray[np.int64]

    def is_crowded(self, segment: int) -> bool:
        """Whether one pass's messages may get in the way of another's."""

    def play(self, playlist: list[int]) -> dict[str, int]:
        """Advance the clocks, and return the cycles that cores waited, by cause."""
