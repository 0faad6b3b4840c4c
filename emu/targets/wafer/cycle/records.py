"""The engine's state, as flat arrays of records.

A rank holds a run of cores in row-major order, and one row's worth on either side as ghosts.
Core n and its router are the units 2n + 1 and 2n. Addresses count 16-bit words.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

NONE = -1
NEVER = 1 << 62
FRACTION = 16  # Ports and streams keep time in 2^-16 of a cycle.
RAMP = 4  # The number of that port; the four links come before it.
CHUNK = 256  # Elements that are computed at once.
RESULT = 3  # The row of `staging` after the operands'.
WHEEL = 256  # Cycles that the agenda keeps in buckets.
NOTES = 1024

Records = NDArray[Any]
Record = Any


class Code(IntEnum):
    """`a` and `b` are fields of the instruction."""

    VECTOR = 0
    STREAM = 1  # A vector operation with a fabric operand.
    WAIT = 2
    DELAY = 3
    JUMP = 4  # To a.
    JUMP_IF = 5  # To a, if the truth of the operand is b.
    COUNT = 6  # Set counter b to a.
    AGAIN = 7  # Count b down, and jump to a unless that ends it.
    SIGNAL = 8  # Make change a to task b.
    REROUTE = 9  # Set colour a's switch to position b.
    END = 10  # Of a task.
    # The rest stand for the host's control of a planned program, and take no time.
    CALL = 11  # Frame a.
    RETURN = 12
    HALT = 13
    NOTE = 14  # Core 0 logs a, and its operand.
    KEEP = 15  # Copy `size` words from a to b, beyond the core's real memory.


class Source(IntEnum):
    MEMORY = 0
    CONSTANT = 1
    ARGUMENT = 2  # A word of the frame.
    COORDINATE = 3
    INDEX = 4
    FABRIC = 5


class Mode(IntEnum):
    IDLE = 0
    RUNNING = 1
    STREAMING = 2
    HALTED = 3


class Trigger(IntEnum):
    LOCAL = 0
    DATA = 1
    CONTROL = 2


class Wavelet(IntEnum):
    DATA = 0
    CONTROL = 1
    ADVANCE = 2  # A control wavelet that moves switches on.
    CREDIT = 3  # Between ranks only: a slot has become free.


class Remote(IntEnum):
    NEITHER = 0
    CONSUMER = 1
    PRODUCER = 2


class Fault(IntEnum):
    NONE = 0
    UNWRITTEN = 1  # a: the operand; b: the address.
    OUT_OF_BOUNDS = 2  # a: the operand; b: its index.
    NON_FINITE = 3  # a: the instruction where it arose; b: the frame.
    SHARED_INPUT = 4  # a: the other instruction.
    SHARED_OUTPUT = 5
    NO_MICROTHREAD = 6


class Span(IntEnum):
    INSTRUCTION = 0
    TASK = 1
    CALL = 2


def _record(**fields: Any) -> np.dtype[Any]:
    """Each keyword is a type, with the names of its fields, and their lengths if arrays."""
    named = [
        (each.partition(":"), kind) for kind, names in fields.items() for each in names.split()
    ]
    return np.dtype([(name, kind, (int(n),) if n else ()) for (name, _, n), kind in named], True)


INSTRUCTION = _record(
    i8="a b issue arithmetic copy flops bytes words_sent function pace relay background_arithmetic",
    f8="operations",
    i4="operands size chunk shape:3 counted:3 corner:3 slide node incoming outgoing",
    u1="code arity per_wavelet wavelet input_queue output_queue slide_axis",
    bool="background draws has_corner watched checked",
)
# The target comes first. A value is finite if its code, masked, is at most `largest`.
OPERAND = _record(
    i8="value mask largest least most",
    i4="base offset strides:3 pitch index_base index_offset",
    u1="source",
    bool="wide",
)
FRAME = _record(i8="grid:3", i4="routine first_entry", u1="cause periodic:3", bool="counted")
PLACE = _record(i4="kind origin")
TASK = _record(i4="entry channel", u1="trigger")

# A router's buffer for one colour and port (a lane), or a core's queue for one colour (an inbox).
QUEUE = _record(
    i8="turn",
    i4="start capacity head count producer consumer targets:5",
    u1="exits:4 position positions colour entry bit remote",
    bool="ring takes_control",
)
# `time` is when a full slot's wavelet arrives, and when an empty slot can be filled.
SLOT = _record(i8="time", u4="word", u1="kind")
ROUTER = _record(
    i8="active turn free_at:5 words:5 delay:5 flip_word",
    i4="first lanes",
    u2="links:5",
    u1="cut flip_port flip_bit",
)
# What a router's port leads into: a plain hop, the ramp, or one of the kinds of border.
LINK = _record(i8="cycles word_time")
STREAM = _record(i8="next_at turn started", i4="pc moved inbox outlet addresses:4")
COUNTERS = (
    "issue arithmetic background_arithmetic copy flops bytes words_sent send_stall receive_stall"
)
CORE = _record(
    i8=f"clock began launches draws streams turn take_at give_at active blocked {COUNTERS} waits:3",
    f8="operations",
    i4="pc back frame culprit first_task tasks task place:3 tile:3 trace spans",
    u1="mode",
)
SPAN = _record(i8="start end", i4="what", u1="kind thread")
LETTER = _record(i8="queue time", u4="word kind")
ENGINE = _record(
    i8="now first_core ramp word_time task_start letters notes effort "
    "fault fault_core fault_pc fault_a fault_b",
    bool="blank",
)


class State(NamedTuple):
    engine: Records  # One record.

    code: Records
    operands: Records
    frames: Records
    frame_words: NDArray[np.int64]  # The addresses of a frame's buffers, and its scalar arguments.
    places: Records  # [routine, axis, position]. A core's two kinds add up to its entry's number.
    entries: NDArray[np.int32]
    tasks: Records

    cores: Records
    memory: NDArray[np.uint16]  # Every core's, one after another, each as large as it needs.
    memory_starts: NDArray[np.int64]
    written: NDArray[np.bool_]
    counts: NDArray[np.int64]  # [core, depth]: passes left.
    streams: Records  # [core, thread]. Thread 0 is the core's own.
    inboxes: NDArray[np.int32]  # [channel, core]
    outlets: NDArray[np.int32]

    routers: Records
    links: Records
    queues: Records
    slots: Records

    wheel: NDArray[np.int64]  # [cycle % WHEEL, unit // 64]: a bit for each unit that is due.
    wheel_summary: NDArray[np.int64]  # A bit for each of those words that is not zero.
    wheel_used: NDArray[np.bool_]
    later: NDArray[np.int64]  # A tournament tree of the times beyond the wheel.

    staging: NDArray[np.uint32]
    positions: NDArray[np.int64]
    call: NDArray[np.int64]  # The words that an arithmetic function is given.
    letters: Records  # For other ranks.
    notes: NDArray[np.int64]
    spans: Records  # [traced core, number]
