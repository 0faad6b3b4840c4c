"""Messages that use a port at the same time take turns, and so share it equally.

Those of earlier rounds have been timed already, and cannot be slowed. A message that meets them
waits until they are through, so that the port still does all the work. They are kept as one claim
of negative length.
"""

import numpy as np

from emu.jit import inlined
from emu.timer.state import SETTLED, State


@inlined
def claim(state: State, port: int, core: int, start: int, cycles: int) -> None:
    """The claims on a port are kept in the order of their starts."""
    claims = state.claims
    slot = np.int64(state.claimed[port, core])
    if slot == SETTLED:
        earlier = claims[0, port, core]
        slot = np.int64(earlier.start < start + cycles and start < earlier.start - earlier.cycles)
    state.claimed[port, core] = slot + 1
    while slot and claims[slot - 1, port, core].start > start:
        claims[slot, port, core] = claims[slot - 1, port, core]
        slot -= 1
    claims[slot, port, core].start, claims[slot, port, core].cycles = start, cycles


@inlined
def settle(state: State, port: int, core: int) -> None:
    """A round is over. Keep the port's last busy stretch."""
    if state.claimed[port, core] <= 0:
        return
    stretch = state.claims[0, port, core]
    start, cycles = np.int64(stretch.start), abs(stretch.cycles)
    for slot in range(1, state.claimed[port, core]):
        following = state.claims[slot, port, core]
        if following.start > start + cycles:
            start, cycles = following.start, 0
        cycles += abs(following.cycles)
    stretch.start, stretch.cycles, state.claimed[port, core] = start, -cycles, SETTLED


@inlined
def end_of_claim(state: State, port: int, core: int, start: int, cycles: int) -> int:
    """When the claim with this start and length has been served."""
    count, left = np.int64(state.claimed[port, core]), state.shares
    if count == 1:
        return start + cycles
    now, begun, mine = 0.0, 0, -1
    while mine < 0 or left[mine] > 0:
        sharers, least = 0, np.inf
        for slot in range(begun):
            if left[slot] > 0:
                sharers, least = sharers + 1, min(least, left[slot])
        until_next = np.inf
        if begun < count:
            until_next = max(0.0, state.claims[begun, port, core].start - now)
        is_joined = sharers == 0 or until_next < least * sharers
        now += until_next if is_joined else least * sharers
        for slot in range(begun):
            left[slot] -= until_next / max(sharers, 1) if is_joined else least
        if is_joined:
            newcomer = state.claims[begun, port, core]
            left[begun] = newcomer.cycles
            now += max(0, -newcomer.cycles)
            if mine < 0 and newcomer.start == start and newcomer.cycles == cycles:
                mine = begun
            begun += 1
    return int(np.ceil(now))
