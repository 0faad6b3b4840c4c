"""A timing wheel of the units to visit in each cycle. Units that are not due cost no time.

A visit works out for itself what is due, and when to come back. So a needless one is harmless, and
beyond the wheel only a unit's earliest time is kept.
"""

from emu.targets.common.jit import inlined
from emu.targets.wafer.cycle.records import NEVER, WHEEL, State


@inlined
def wake(state: State, unit: int, time: int) -> None:
    if time - state.engine[0].now < WHEEL:
        _mark(state, unit, time % WHEEL)
    elif time < NEVER:
        node = len(state.far_times) // 2 + unit
        while node and state.far_times[node] > time:
            state.far_times[node] = time
            node >>= 1


@inlined
def next_time(state: State) -> int:
    now = state.engine[0].now
    for time in range(now + 1, now + WHEEL):
        if state.wheel_used[time % WHEEL]:
            return int(min(time, state.far_times[1]))
    return int(state.far_times[1])


@inlined
def begin_cycle(state: State, now: int) -> None:
    """Put the units whose time has come on the wheel."""
    far_times, leaves = state.far_times, len(state.far_times) // 2
    state.engine[0].now = now
    while far_times[1] == now:
        node = 1
        while node < leaves:
            node = 2 * node + (far_times[2 * node] != now)
        _mark(state, node - leaves, now % WHEEL)
        far_times[node] = NEVER
        while node > 1:
            node >>= 1
            far_times[node] = min(far_times[2 * node], far_times[2 * node + 1])


@inlined
def _mark(state: State, unit: int, bucket: int) -> None:
    state.wheel[bucket, unit >> 6] |= 1 << (unit & 63)
    state.wheel_summary[bucket, unit >> 12] |= 1 << (unit >> 6 & 63)
    state.wheel_used[bucket] = True
