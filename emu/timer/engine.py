"""Runs one routine on every core without values, a message at a time.

It goes in rounds. Cores run until they must wait, and their messages claim the links on their
way. Then each message is delivered: those that were on a link together have shared it. A message
longer than the buffers on its route holds its sender until the receiver has made room.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from emu.timer.model import NONE, Column, Kind, Network, Programs

Integers = NDArray[np.int64]

# A link's latest stretch of use, and how many messages share it.
_FROM, _UNTIL, _SHARERS = range(3)
# A core's progress: its next row, background work still open, when that ends, and so on.
_ROW, _OPEN, _DONE, _DRAINED, _PARKED = range(5)
# A core's end of a channel: the message that has come, and the receive that was posted.
# The sender is free _SLACK cycles before the receiver is done.
_HEAD, _TAIL, _SENDER, _SLACK, _READY = range(5)
# A message on its way.
_SOURCE, _CHANNEL, _START, _EARLIEST_END, _WORDS = range(5)
_MAX_FORKS = 4096
_FOR_EVER = 1 << 62


class State(NamedTuple):
    clocks: Integers
    links: Integers  # [core, port, field]; the last port is from the core into its router.
    cores: Integers
    mail: Integers
    posted: Integers
    runnable: Integers
    counts: Integers  # Of posted messages, runnable cores and words times hops.
    forks: Integers


def new_state(cores: int, ports: int, channels: int) -> State:
    return State(
        np.zeros(cores, np.int64),
        np.zeros((cores, ports + 2, 3), np.int64),
        np.zeros((cores, 5), np.int64),
        np.full((cores, channels, 5), NONE, np.int64),
        np.zeros((cores * channels, 5), np.int64),
        np.zeros(cores, np.int64),
        np.zeros(3, np.int64),
        np.zeros((_MAX_FORKS, 4), np.int64),
    )


@njit(cache=True)
def run(programs: Programs, network: Network, state: State) -> tuple[int, int]:
    """Advance the clocks. Returns the words times hops, and a core that is stuck, or NONE."""
    cores, counts = state.cores, state.counts
    for core in range(len(cores)):
        cores[core, _ROW], cores[core, _PARKED] = programs.entries[core], 0
        cores[core, _DONE] = cores[core, _DRAINED] = 0
        state.runnable[core] = core
    counts[0], counts[1], counts[2] = 0, len(cores), 0
    while counts[1]:
        _advance_cores(programs, network, state)
        _follow_messages(programs, network, state, False)
        _follow_messages(programs, network, state, True)
        counts[0] = 0
    for core in range(len(cores)):
        if programs.code[cores[core, _ROW], Column.KIND] != Kind.END:
            return counts[2], core
    return counts[2], NONE


@njit(cache=True)
def _advance_cores(programs: Programs, network: Network, state: State) -> None:
    """Run each runnable core until it must wait."""
    code, cores, mail, counts = programs.code, state.cores, state.mail, state.counts
    while counts[1]:
        counts[1] -= 1
        core = state.runnable[counts[1]]
        row, clock = cores[core, _ROW], state.clocks[core]
        while code[row, Column.KIND] != Kind.END:
            kind, cycles, words, channel, out = code[row]
            flow = int(np.ceil(words * network.cycles_per_word))
            start, end = clock, clock + flow
            if kind == Kind.WAIT:
                if cores[core, _OPEN]:
                    break
                clock = max(clock, cores[core, _DONE])
            elif kind == Kind.RECEIVE:
                # Receives share the way in, so even messages that are waiting take turns.
                cores[core, _DRAINED] = max(cores[core, _DRAINED], clock) + flow
                cores[core, _OPEN] += 1
                mail[core, channel, _READY] = cores[core, _DRAINED]
                if mail[core, channel, _HEAD] != NONE:
                    _complete(cores, mail, state.runnable, counts, core, channel)
            elif kind == Kind.STREAM:
                end = start + max(flow, cycles)
                if channel != NONE:
                    if mail[core, channel, _HEAD] == NONE:
                        break
                    start = max(clock, mail[core, channel, _HEAD] + network.relay_cycles)
                    end = start + max(flow, cycles)
                    end = max(end, mail[core, channel, _TAIL] + network.relay_cycles)
                    cores[core, _OPEN] += 1
                    mail[core, channel, _READY] = end
                    _complete(cores, mail, state.runnable, counts, core, channel)
                clock, cycles = end, 0
            if out != NONE:
                message = state.posted[counts[0]]
                message[_SOURCE], message[_CHANNEL], message[_WORDS] = core, out, words
                message[_START], message[_EARLIEST_END] = start, end
                counts[0] += 1
                cores[core, _OPEN] += 1
            clock += cycles
            row += 1
        cores[core, _ROW], state.clocks[core] = row, clock
        cores[core, _PARKED] = code[row, Column.KIND] != Kind.END


@njit(cache=True)
def _follow_messages(programs: Programs, network: Network, state: State, deliver: bool) -> None:
    """Walk the route of each new message: first to claim its links, then to deliver it."""
    links, forks, cores, mail = state.links, state.forks, state.cores, state.mail
    own = len(network.neighbours)
    for number in range(state.counts[0]):
        source, channel, start, end, words = state.posted[number]
        route, flow = programs.routes_out[channel, source], end - start
        occupancy = int(np.ceil(words * network.cycles_per_word))
        delay = _use(links, source, own + 1, start, occupancy, deliver)
        _set_fork(forks, 0, source, start + network.ramp_cycles, delay, 0)
        open_forks = 1
        while open_forks:
            open_forks -= 1
            router, time, before, hops = forks[open_forks]
            for port in range(own + 1):
                if not network.exits[route, router] >> port & 1:
                    continue
                after = max(before, _use(links, router, port, time, occupancy, deliver))
                if port < own:
                    ahead, then = router + network.neighbours[port], time + network.hop_cycles
                    _set_fork(forks, open_forks, ahead, then, after, hops + 1)
                    open_forks += 1
                    state.counts[2] += words * deliver
                elif deliver and programs.routes_in[channel, router] == route:
                    box, head = mail[router, channel], time + network.ramp_cycles
                    box[_HEAD], box[_TAIL] = head, head + max(flow, occupancy + after)
                    room = network.endpoint_words + (hops + 1) * network.router_words
                    slack = int(room * network.cycles_per_word)
                    box[_SENDER] = source
                    box[_SLACK] = max(slack, head - start) if words > room else _FOR_EVER
                    cores[source, _OPEN] += 1
                    if box[_READY] != NONE:
                        _complete(cores, mail, state.runnable, state.counts, router, channel)
                    else:
                        _wake(cores, state.runnable, state.counts, router)
        if deliver:
            finished = max(end, start + occupancy + delay)
            _finish(cores, state.runnable, state.counts, source, finished)


@njit(cache=True, inline="always")
def _use(links: Integers, router: int, port: int, time: int, cycles: int, deliver: bool) -> int:
    """Claim a link; or, on delivery, say how much longer sharing it has made the message."""
    since, until = links[router, port, _FROM], links[router, port, _UNTIL]
    overlaps = time < until and time + cycles > since
    if deliver:
        slowest = time + cycles * links[router, port, _SHARERS]
        return max(0, min(until, slowest) - time - cycles) if overlaps else 0
    if overlaps:
        links[router, port, _FROM] = min(since, time)
        links[router, port, _UNTIL] = max(until + cycles - max(0, since - time), time + cycles)
        links[router, port, _SHARERS] += 1
    else:
        links[router, port, _FROM], links[router, port, _UNTIL] = time, time + cycles
        links[router, port, _SHARERS] = 1
    return 0


@njit(cache=True, inline="always")
def _set_fork(forks: Integers, place: int, router: int, time: int, delay: int, hops: int) -> None:
    forks[place, 0], forks[place, 1], forks[place, 2], forks[place, 3] = router, time, delay, hops


@njit(cache=True)
def _complete(
    cores: Integers, mail: Integers, runnable: Integers, counts: Integers, core: int, channel: int
) -> None:
    """A message has met its receive."""
    done = max(mail[core, channel, _TAIL], mail[core, channel, _READY])
    sender = mail[core, channel, _SENDER]
    _finish(cores, runnable, counts, sender, done - mail[core, channel, _SLACK])
    mail[core, channel, _HEAD] = mail[core, channel, _READY] = NONE
    _finish(cores, runnable, counts, core, done)


@njit(cache=True, inline="always")
def _finish(cores: Integers, runnable: Integers, counts: Integers, core: int, time: int) -> None:
    cores[core, _DONE] = max(cores[core, _DONE], time)
    cores[core, _OPEN] -= 1
    if cores[core, _OPEN] == 0:
        _wake(cores, runnable, counts, core)


@njit(cache=True, inline="always")
def _wake(cores: Integers, runnable: Integers, counts: Integers, core: int) -> None:
    if cores[core, _PARKED]:
        cores[core, _PARKED] = 0
        runnable[counts[1]] = core
        counts[1] += 1
