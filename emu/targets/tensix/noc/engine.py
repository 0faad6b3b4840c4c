"""Runs the links and the threads in the order of time."""

from emu.targets.common.jit import entry_point
from emu.targets.tensix.noc.arrivals import reach_chip
from emu.targets.tensix.noc.events import next_event, schedule
from emu.targets.tensix.noc.links import arbitrate
from emu.targets.tensix.noc.state import State
from emu.targets.tensix.noc.threads import advance

_EVENTS_AT_ONCE = 1 << 22  # So that Ctrl-C is heard.


@entry_point
def run(state: State, room: int) -> bool:
    """Process events. Returns False on a pause, as when under `room` chunks or events are free."""
    totals, links, threads = state.totals[0], len(state.links), len(state.threads)
    if not totals.started:
        totals.started = True
        for thread in range(threads):
            schedule(state, links + thread, state.threads[thread].clock)
    for _ in range(_EVENTS_AT_ONCE):
        if max(totals.chunks - len(state.chunks), totals.events - len(state.events)) + room > 0:
            break
        if not totals.events:
            return True
        subject, time = next_event(state)
        if subject >= links + threads:
            reach_chip(state, subject - links - threads, time)
        elif subject >= links:
            advance(state, subject - links, time)
        elif state.links[subject].due == time:
            arbitrate(state, subject, time)
    return False
