"""A quick guess at a routine's time, to rank placements by. Reported cycles never come from it."""

from typing import NamedTuple

from emu.machines.schema import WaferParameters
from emu.plan.channels import BACKWARD, FORWARD, Channel, Ring
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.targets.timer.model import NONE, Kind
from emu.targets.wafer.borders import Borders
from emu.targets.wafer.builder import CoreProgram
from emu.targets.wafer.rows import cut_at_loops, timer_rows


class _Toll(NamedTuple):
    """What the borders add to each message of a channel, and to the routine once."""

    word_cycles: float = 0.0
    each: float = 0.0
    once: float = 0.0


def rough_cycles(
    program: CoreProgram,
    routine: Routine,
    placement: Placement,
    parameters: WaferParameters,
    borders: Borders,
) -> int:
    """One core's program, if each message takes as long as it would on the longest link."""
    hop, ramps = parameters.hop_cycles.value, 2 * parameters.ramp_cycles.value
    folded, channels = placement.wrap == "folded", program.channels
    tolls = [_toll(each, channels, routine, placement, borders) for each in channels]
    relays, tiles = routine.relays(placement)
    total = relays * (ramps + parameters.relay_cycles.value) + tiles * hop * (1.0 + folded)
    total += sum(each.once for each in tolls)
    for passes, code in cut_at_loops(program.instructions):
        clock, arrival, crossed = 0.0, 0.0, {1: 0.0, 2: 0.0}  # When each axis' borders are free.
        for row in timer_rows(code, channels, parameters):
            flow = row.words * parameters.cycles_per_wavelet.value
            if row.kind == Kind.RECEIVE:
                hops = _longest_link(channels[row.incoming], placement)
                arrival = max(arrival, clock + flow + ramps + hop * hops) if hops else arrival
            number = row.outgoing if row.incoming == NONE else row.incoming
            if number != NONE and (toll := tolls[number]).word_cycles:
                slow, axis = row.words * toll.word_cycles, channels[number].axis
                flow = max(flow, slow)
                if row.kind == Kind.RECEIVE:
                    crossed[axis] = max(crossed[axis], clock) + slow
                    arrival = max(arrival, crossed[axis] + toll.each)
            clock = max(clock, arrival) if row.kind == Kind.WAIT else clock
            clock += max(row.cycles, flow) if row.kind == Kind.STREAM else row.cycles
        total += passes * clock * routine.turns(placement)
    return round(total)


def _toll(
    channel: Channel,
    channels: list[Channel],
    routine: Routine,
    placement: Placement,
    borders: Borders,
) -> _Toll:
    """Neighbours that talk both ways wait for a border each time, and other data passes it once."""
    axis = channel.axis
    links = {
        x.source: link for x, link in borders.items() if x.axis == axis and x.source < x.target
    }
    if not links:
        return _Toll()
    delays = [link.cycles for link in links.values()]
    word_cycles = max(link.word_cycles for link in links.values())
    is_folded = placement.wrap == "folded"
    if axis in routine.rings(placement):
        return _Toll(word_cycles, 2 * sum(delays) / placement.cores[axis])
    if {Channel(axis, FORWARD), Channel(axis, BACKWARD)} <= set(channels):
        return _Toll(word_cycles, max(delays) if is_folded else sum(delays))
    return _Toll(word_cycles, once=sum(delays))


def _longest_link(channel: Channel, placement: Placement) -> int:
    """The hops that close a ring; 0 for other patterns."""
    if not isinstance(ring := channel.pattern, Ring):
        return 0
    positions = placement.positions(channel.axis)[: ring.members]
    closing = abs(positions[-1] - positions[0])
    return max(closing, min(len(positions) - 1, 2))
