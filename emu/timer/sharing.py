"""Messages that use a port at the same time take turns, and so share it equally."""

import numpy as np

from emu.jit import inlined
from emu.timer.state import State


@inlined
def claim(state: State, port: int, core: int, start: int, cycles: int) -> None:
    """The claims on a port are kept in the order of their starts."""
    claims = state.claims
    slot = np.int64(state.claimed[port, core])
    state.claimed[port, core] += 1
    while slot and claims[slot - 1, port, core].start > start:
        claims[slot, port, core] = claims[slot - 1, port, core]
        slot -= 1
    claims[slot, port, core].start, claims[slot, port, core].cycles = start, cycles


@inlined
def end_of_claim(state: State, port: int, core: int, start: int, cycles: int) -> int:
    """When the claim with this start and length has been served."""
    count, left = np.int64(state.claimed[port, core]), state.shares
    if count == 1:
        return start + cycles
    now, begun, mine = 0.0, 0, -1
    while True:
        sharers, least = 0, np.inf
        for slot in range(begun):
            if left[slot] > 0:
                sharers, least = sharers + 1, min(least, left[slot])
        joins = state.claims[begun, port, core].start if begun < count else np.inf
        is_joined = sharers == 0 or joins < now + least * sharers
        served = (joins - now) / max(sharers, 1) if is_joined else least
        now = joins if is_joined else now + least * sharers
        for slot in range(begun):
            left[slot] -= served
        if mine >= 0 and left[mine] <= 0:
            return int(np.ceil(now))
        if is_joined:
            newcomer = state.claims[begun, port, core]
            left[begun] = newcomer.cycles
            if mine < 0 and newcomer.start == start and newcomer.cycles == cycles:
                mine = begun
            begun += 1
