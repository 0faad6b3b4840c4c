"""A quick guess at a routine's time, to rank placements by. Reported cycles never come from it."""

from typing import NamedTuple

from emu.machines.schema import WaferParameters
from emu.plan.channels import BACKWARD, FORWARD, Channel, Ring
from emu.plan.kernels import KernelRoutine
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.targets.timer.model import NONE, Kind
from emu.targets.wafer.borders import Borders
from emu.targets.wafer.lowering import CoreProgram
from emu.targets.wafer.timer_ops import cut_at_loops, timer_ops


class _BorderCost(NamedTuple):
    """What the borders add to each message of a channel, and to the routine once."""

    word_cycles: float = 0.0
    per_message: float = 0.0
    once: float = 0.0


def rough_cycles(
    program: CoreProgram,
    routine: Routine,
    placement: Placement,
    parameters: WaferParameters,
    borders: Borders,
) -> int:
    """One core's cycles, if each message takes as long as it would on the longest link."""
    hop, ramps = parameters.hop_cycles.value, 2 * parameters.ramp_cycles.value
    folded, channels = placement.wrap == "folded", program.channels
    costs = [_border_cost(channel, channels, routine, placement, borders) for channel in channels]
    is_kernel = isinstance(routine, KernelRoutine)
    relays, tiles = routine.relays(placement)
    tile_cycles = hop * (2.0 if folded else 1.0)
    total = relays * (ramps + parameters.relay_cycles.value) + tiles * tile_cycles
    total += sum(cost.once for cost in costs)
    for passes, code in cut_at_loops(program.instructions):
        clock, arrival, crossed = 0.0, 0.0, {1: 0.0, 2: 0.0}  # When each axis' borders are free.
        sent: dict[int, float] = {}  # When a neighbour like this core sends on each channel.
        for op in timer_ops(code, channels, parameters):
            flow = op.words * parameters.cycles_per_wavelet.value
            sent[op.outgoing] = clock
            is_blocking = op.kind == Kind.STREAM and op.outgoing == NONE and is_kernel
            receives = is_blocking or op.kind == Kind.RECEIVE
            start = sent.get(op.incoming, clock) if is_blocking else clock
            if receives:
                hops = _longest_link(channels[op.incoming], placement)
                hops = hops if routine.wraps(placement) else min(hops, 1 + folded)
                arrival = max(arrival, start + flow + ramps + hop * hops) if hops else arrival
            number = op.outgoing if op.incoming == NONE else op.incoming
            if number != NONE and (cost := costs[number]).word_cycles:
                slow, axis = op.words * cost.word_cycles, channels[number].axis
                flow = flow if is_kernel else max(flow, slow)
                if receives and is_kernel and axis in routine.rings(placement):
                    crossed[axis] += slow  # The sender runs ahead, so only the bandwidth counts.
                    clock += cost.per_message
                elif receives:
                    crossed[axis] = max(crossed[axis], start) + slow
                    arrival = max(arrival, crossed[axis] + cost.per_message)
            clock = max(clock, arrival) if op.kind == Kind.WAIT else clock
            clock += max(op.cycles, flow) if op.kind == Kind.STREAM else op.cycles
            clock = max(clock, arrival) if is_blocking else clock
        total += passes * max(clock, *crossed.values()) * routine.turns(placement)
    return round(total)


def _border_cost(
    channel: Channel,
    channels: list[Channel],
    routine: Routine,
    placement: Placement,
    borders: Borders,
) -> _BorderCost:
    """Neighbours that exchange both ways wait for a border each time; other data only once."""
    axis = channel.axis
    forward = (border for border in borders if border.source < border.target)
    links = {border.source: borders[border] for border in forward if border.axis == axis}
    if not links:
        return _BorderCost()
    delays = [link.cycles for link in links.values()]
    word_cycles = max(link.word_cycles for link in links.values())
    is_folded = placement.wrap == "folded"
    if axis in routine.rings(placement):
        return _BorderCost(word_cycles, 2 * sum(delays) / placement.cores[axis])
    if {Channel(axis, FORWARD), Channel(axis, BACKWARD)} <= set(channels):
        return _BorderCost(word_cycles, max(delays) if is_folded else sum(delays))
    return _BorderCost(word_cycles, once=sum(delays))


def _longest_link(channel: Channel, placement: Placement) -> int:
    """The hops that close a ring; 0 for other patterns."""
    if not isinstance(ring := channel.pattern, Ring):
        return 0
    positions = placement.positions(channel.axis)[: ring.members]
    closing = abs(positions[-1] - positions[0])
    return max(closing, min(len(positions) - 1, 2))
