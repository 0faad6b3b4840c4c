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
RAMP = 4  # The ramp's port number; the four links come before it.
CHUNK = 256  # Elements that are computed at once.
RESULT = 3  # The row of `staging` after the operands'.
WHEEL = 256  # Cycles that the timing wheel keeps in buckets.
LOG_SIZE = 1024

Records = NDArray[Any]
Record = Any


class Opcode(IntEnum):
    """An instruction's operation. `a` and `b` are fields of the instruction."""

    VECTOR = 0
    STREAM = 1  # A vector operation with a fabric operand.
    WAIT = 2
    DELAY = 3
    JUMP = 4  # To a.
    JUMP_IF = 5  # To a, if the truth of the operand is b.
    LOOP_START = 6  # Set counter b to a.
    LOOP_END = 7  # Decrement counter b, and jump to a unless it is then zero.
    SIGNAL = 8  # Apply action a to task b.
    REROUTE = 9  # Set colour a's switch to position b.
    END = 10  # The task ends.
    # The rest stand for the host's control of a planned program, and take no time.
    CALL = 11  # Enter frame a.
    RETURN = 12
    HALT = 13
    LOG = 14  # Core 0 logs a, and its operand.
    SNAPSHOT = 15  # Copy `size` words from a to b, beyond the core's real memory.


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
    """A record type. Each keyword is a field type, and lists fields as `name` or `name:length`."""
    named = [(word.partition(":"), kind) for kind, text in fields.items() for word in text.split()]
    return np.dtype([(name, kind, (int(n),) if n else ()) for (name, _, n), kind in named], True)


INSTRUCTION = _record(
    i8="a b issue arithmetic copy flops bytes words_sent function interval relay "
    "background_arithmetic",
    f8="operations",
    i4="operands size chunk shape:3 counted:3 corner:3 slide node incoming outgoing",
    u1="opcode arity per_wavelet wavelet input_queue output_queue slide_axis",
    bool="background draws has_corner tracked checked",
)
# The target comes first. A value is finite if its code, masked, is at most `largest`.
OPERAND = _record(
    i8="value mask largest least most",
    i4="base offset strides:3 pitch index_base index_offset",
    u1="source",
    bool="wide",
)
FRAME = _record(i8="grid:3 counted", i4="routine first_entry", u1="cause periodic:3")
TILE_INFO = _record(i4="kind origin")
TASK = _record(i4="entry channel", u1="trigger")

# A router's buffer for one colour and port (a lane, or virtual channel), or a core's input queue
# for one colour (an inbox).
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
STREAM = _record(i8="next_at turn started", i4="pc moved inbox outbox addresses:4")
COUNTERS = (
    "issue arithmetic background_arithmetic copy flops bytes words_sent send_stall receive_stall"
)
CORE = _record(
    i8="clock began launches draws streams turn receive_at send_at active blocked "
    f"{COUNTERS} waits:3",
    f8="operations",
    i4="pc return_pc frame non_finite_pc first_task tasks task coordinates:3 tile:3 trace spans",
    u1="mode",
)
SPAN = _record(i8="start end", i4="what", u1="kind thread")
MESSAGE = _record(i8="queue time", u4="word kind")
ENGINE = _record(
    i8="now first_core ramp word_time task_start messages logged work "
    "fault fault_core fault_pc fault_a fault_b",
    bool="timing_only",
)


class State(NamedTuple):
    engine: Records  # One record.

    code: Records
    operands: Records
    frames: Records
    frame_words: NDArray[np.int64]  # The addresses of a frame's buffers, and its scalar arguments.
    tile_info: Records  # [routine, axis, position]. A core's two kinds add up to its entry.
    entries: NDArray[np.int32]
    tasks: Records

    cores: Records
    memory: NDArray[np.uint16]  # Every core's, one after another, each as large as it needs.
    memory_starts: NDArray[np.int64]
    written: NDArray[np.bool_]
    counts: NDArray[np.int64]  # [core, depth]: passes left.
    streams: Records  # [core, thread]. Thread 0 is the core's own.
    inboxes: NDArray[np.int32]  # [channel, core]
    outboxes: NDArray[np.int32]

    routers: Records
    links: Records
    queues: Records
    slots: Records

    wheel: NDArray[np.int64]  # [cycle % WHEEL, unit // 64]: a bit for each unit that is due.
    wheel_summary: NDArray[np.int64]  # A bit for each of those words that is not zero.
    wheel_used: NDArray[np.bool_]
    far_times: NDArray[np.int64]  # A tournament tree of the times beyond the wheel.

    staging: NDArray[np.uint32]
    positions: NDArray[np.int64]
    call: NDArray[np.int64]  # The words that an arithmetic function is given.
    messages: Records  # For other ranks.
    log: NDArray[np.int64]
    spans: Records  # [traced core, number]
