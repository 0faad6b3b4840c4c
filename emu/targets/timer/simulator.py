"""The packet simulator: builds the engine's tables, chooses packet sizes, and runs it."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from emu.targets.timer import engine
from emu.targets.timer.model import NONE, TIMER_OP, Kind, Network, TimedRoutine, TimerOp
from emu.targets.timer.state import Code, new_state
from waferio.errors import DeadlockError

# A packet takes about this share of its segment's time, and so does the error of sending words
# in packets. So a segment that mostly computes sends whole messages.
_RESOLUTION = 1 / 128
# A segment is congested if words that arrive early, and wait in queues, may take this share.
_CONGESTED = 0.03
# Up to here, 32-bit floats keep eighths of a cycle. They save a fifth of the memory.
_F32_CYCLES = 1 << 21


def _sole_message(programs: Sequence[list[TimerOp]]) -> int:
    """The words of the one message that each core sends, if it has no other to take turns with."""
    sends = [[op for op in program if op.outgoing != NONE] for program in programs]
    ops = [op for core_sends in sends for op in core_sends]
    is_plain = all(op.kind == Kind.SEND and op.incoming == NONE for op in ops)
    is_lone = max(map(len, sends)) == len({op.outgoing for op in ops}) == 1
    return max(op.words for op in ops) if is_plain and is_lone else 0


def _words_sent(program: list[TimerOp]) -> int:
    return sum(op.words for op in program if op.outgoing != NONE)


def _zero_load_cycles(programs: Sequence[list[TimerOp]], word_cycles: float) -> float:
    working = max(sum(op.cycles for op in program) for program in programs)
    return max(working, max(map(_words_sent, programs)) * word_cycles)


def _packet_size(programs: Sequence[list[TimerOp]], word_cycles: float) -> int:
    return max(1, int(_zero_load_cycles(programs, word_cycles) * _RESOLUTION / word_cycles))


def _slow_senders(network: Network) -> NDArray[np.int32]:
    has_slow_link = np.zeros(len(network.starts) + 1, np.bool_)  # The last is for NONE.
    slow_nodes = np.flatnonzero(network.nodes["slow_link"] != NONE)
    has_slow_link[np.searchsorted(network.starts, slow_nodes) - 1] = True
    is_slow = has_slow_link[network.paths].any(axis=0)
    return np.where(is_slow, np.cumsum(is_slow, dtype=np.int32) - 1, NONE)


class PacketSimulator:
    """Runs segments on all cores, without values. `clock.time_run` skips the loops."""

    def __init__(self, routines: Sequence[TimedRoutine], network: Network) -> None:
        self._network = network
        self._slowest = float(network.nodes["word_cycles"].max(initial=network.cycles_per_word))
        self._causes = list(dict.fromkeys(routine.waits_for for routine in routines))
        self.segments: list[dict[int, int]] = []  # By routine: each segment's passes, in order.
        self.congested: list[bool] = []  # By segment: whether passes may get in each other's way.
        self.packets: list[int] = []  # By segment: the most packets that a core sends.
        ops: list[TimerOp] = []
        entries: list[list[int]] = []
        assignments = []
        for routine in routines:
            numbered = enumerate(routine.segments, len(entries))
            self.segments.append({number: segment.passes for number, segment in numbered})
            for _, programs, assignment in routine.segments:
                cycles = _zero_load_cycles(programs, self._slowest)
                queued = max(map(self._queued_cycles, programs))
                self.congested.append(queued > _CONGESTED * cycles)
                packet = _sole_message(programs) or _packet_size(programs, network.cycles_per_word)
                slow_packet = _packet_size(programs, self._slowest)
                self.packets.append(max(map(_words_sent, programs)) // packet)
                cause = self._causes.index(routine.waits_for)
                entries.append(list(accumulate(map(len, programs), initial=len(ops))))
                ops += [
                    op._replace(packet=packet, slow_packet=slow_packet, cause=cause)
                    for program in programs
                    for op in program
                ]
                assignments.append(assignment)
        width = max(map(len, entries))
        pcs = np.array([starts + [0] * (width - len(starts)) for starts in entries])
        slow_senders = _slow_senders(network)
        self._code = Code(np.array(ops, TIMER_OP), pcs, np.array(assignments), slow_senders)
        self.clocks = np.zeros(len(assignments[0]), np.int64)
        self._state = new_state(network, self._code, len(self._causes), np.float32)

    def run(self, sequence: list[int]) -> dict[str, int]:
        """Advance the clocks, and return the cycles that cores waited, by cause."""
        base = self.clocks.min()
        self.clocks -= base
        if self._simulate(sequence).max() > _F32_CYCLES and self._state.free_at.dtype == np.float32:
            self._state = new_state(self._network, self._code, len(self._causes), np.float64)
            self._simulate(sequence)
        state = self._state
        self.clocks[:] = state.events["time"][: len(self.clocks)]
        self.clocks += base
        if len(stuck := np.flatnonzero(state.cores["position"] < len(sequence))):
            raise DeadlockError(f"Core {stuck[0]} waits for a message that no core sends.")
        return dict(zip(self._causes, state.waits.tolist(), strict=True))

    def _simulate(self, sequence: list[int]) -> NDArray[np.floating]:
        state, segments, fresh = self._state, np.array(sequence), True
        state.events["time"][: len(self.clocks)] = self.clocks
        state.free_at[:] = state.receivers["tail"] = state.slow_links["free_at"] = 0
        state.waits[:] = state.queue["now"] = 0
        while not engine.run(self._code, self._network, state, segments, fresh):
            events = np.concatenate([state.events, np.zeros_like(state.events)])
            state, fresh = state._replace(events=events), False
        self._state = state
        return np.asarray(state.events["time"][: len(self.clocks)])

    def _queued_cycles(self, program: list[TimerOp]) -> float:
        nodes = self._network.nodes
        capacity = nodes["capacity"][nodes["child"] == NONE].max(initial=0)
        words = sum(min(op.words, capacity) for op in program if op.incoming != NONE)
        return float(words * self._slowest)
