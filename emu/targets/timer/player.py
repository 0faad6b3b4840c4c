"""The engine with its tables, and the size of its packets."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from emu.plan.loops import Loop, SectionOrder
from emu.targets.timer import engine
from emu.targets.timer.model import NONE, ROW, Kind, Network, Row, TimedRoutine
from emu.targets.timer.state import Code, new_state
from waferio.errors import DeadlockError

# A packet takes about this share of its segment's time, and so does the error of sending words
# in packets. So a segment that mostly computes sends whole messages.
_RESOLUTION = 1 / 128
# A segment is crowded if the words that queues hold, ahead of their turn, may take this share.
_CROWDED = 0.03
# Up to here, 32-bit floats keep eighths of a cycle. They save a fifth of the memory.
_SHORT_CYCLES = 1 << 21


def _lone_message(programs: Sequence[list[Row]]) -> int:
    """The words of the one message that each core sends, if it has no other to take turns with."""
    sends = [[row for row in each if row.outgoing != NONE] for each in programs]
    rows = [row for each in sends for row in each]
    is_plain = all(row.kind == Kind.SEND and row.incoming == NONE for row in rows)
    is_lone = max(map(len, sends)) == len({row.outgoing for row in rows}) == 1
    return max(row.words for row in rows) if is_plain and is_lone else 0


def _words_sent(program: list[Row]) -> int:
    return sum(row.words for row in program if row.outgoing != NONE)


def _unhindered(programs: Sequence[list[Row]], word_cycles: float) -> float:
    working = max(sum(row.cycles for row in each) for each in programs)
    return max(working, max(map(_words_sent, programs)) * word_cycles)


def _packet(programs: Sequence[list[Row]], word_cycles: float) -> int:
    return max(1, int(_unhindered(programs, word_cycles) * _RESOLUTION / word_cycles))


def _gated(network: Network) -> NDArray[np.int32]:
    has_gate = np.zeros(len(network.starts) + 1, np.bool_)  # The last is for NONE.
    gates = np.flatnonzero(network.stops["gate"] != NONE)
    has_gate[np.searchsorted(network.starts, gates) - 1] = True
    is_gated = has_gate[network.paths].any(axis=0)
    return np.where(is_gated, np.cumsum(is_gated, dtype=np.int32) - 1, NONE)


class PacketPlayer:
    def __init__(self, routines: Sequence[TimedRoutine], network: Network) -> None:
        self._network = network
        self._slowest = float(network.stops["word_cycles"].max(initial=network.cycles_per_word))
        self._causes = list(dict.fromkeys(each.waits_for for each in routines))
        self.segments: list[SectionOrder] = []
        self._crowded: list[bool] = []
        self.packets: list[int] = []  # By segment: the most that a core sends.
        rows: list[Row] = []
        entries: list[list[int]] = []
        assignments = []
        for routine in routines:
            self.segments.append(
                tuple(Loop(x.passes, (n,)) for n, x in enumerate(routine.segments, len(entries)))
            )
            for _, programs, assignment in routine.segments:
                cycles = _unhindered(programs, self._slowest)
                self._crowded.append(max(map(self._queued, programs)) > _CROWDED * cycles)
                packet = _lone_message(programs) or _packet(programs, network.cycles_per_word)
                slow_packet = _packet(programs, self._slowest)
                self.packets.append(max(map(_words_sent, programs)) // packet)
                cause = self._causes.index(routine.waits_for)
                entries.append(list(accumulate(map(len, programs), initial=len(rows))))
                rows += [
                    row._replace(packet=packet, slow_packet=slow_packet, cause=cause)
                    for each in programs
                    for row in each
                ]
                assignments.append(assignment)
        width = max(map(len, entries))
        table = np.array([each + [0] * (width - len(each)) for each in entries])
        self._code = Code(np.array(rows, ROW), table, np.array(assignments), _gated(network))
        self.clocks = np.zeros(len(assignments[0]), np.int64)
        self._state = new_state(network, self._code, len(self._causes), np.float32)

    def is_crowded(self, segment: int) -> bool:
        return self._crowded[segment]

    def play(self, playlist: list[int]) -> dict[str, int]:
        base = self.clocks.min()
        self.clocks -= base
        if self._play(playlist).max() > _SHORT_CYCLES and self._state.free_at.dtype == np.float32:
            self._state = new_state(self._network, self._code, len(self._causes), np.float64)
            self._play(playlist)
        state = self._state
        self.clocks[:] = state.events["time"][: len(self.clocks)]
        self.clocks += base
        if len(stuck := np.flatnonzero(state.cores["place"] < len(playlist))):
            raise DeadlockError(f"Core {stuck[0]} waits for a message that no core sends.")
        return dict(zip(self._causes, state.waits.tolist(), strict=True))

    def _play(self, playlist: list[int]) -> NDArray[np.floating]:
        state, segments, fresh = self._state, np.array(playlist), True
        state.events["time"][: len(self.clocks)] = self.clocks
        state.free_at[:] = state.inlets["tail"] = state.gates["free_at"] = state.waits[:] = 0
        state.totals["now"] = 0
        while not engine.run(self._code, self._network, state, segments, fresh):
            events = np.concatenate([state.events, np.zeros_like(state.events)])
            state, fresh = state._replace(events=events), False
        self._state = state
        return np.asarray(state.events["time"][: len(self.clocks)])

    def _queued(self, program: list[Row]) -> float:
        stops = self._network.stops
        room = stops["room"][stops["onward"] == NONE].max(initial=0)
        words = sum(min(row.words, room) for row in program if row.incoming != NONE)
        return float(words * self._slowest)
