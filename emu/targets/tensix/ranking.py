"""A routine's time from one core's program. It only ranks placements, and is never reported."""

from emu.machines.system import System
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.targets.rounds.program import CoreProgram, Message
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.lowering import exchange_cost, work_cost


def rough_cycles(
    chip: Chip, system: System, program: CoreProgram, routine: Routine, placement: Placement
) -> int:
    given, shares = chip.parameters, system.shares(placement.columns, placement.rows)
    link_latency = given.link_latency_seconds.value * given.clock_hz.value
    link_rate = system.payload_bytes_per_second / given.clock_hz.value
    # A credit, the data, and an acknowledgement that completes the ring.
    handshake = max(chip.torus) * given.hop_cycles.value + given.barrier_cycles.value
    handshake += 4 * given.write_issue_cycles.value

    def flow(message: Message) -> float:
        """All of a chip's lines cross its edge together."""
        along, beside = shares if message.channel.axis == 2 else shares[::-1]
        cycles = message.bytes / given.write_bytes_per_cycle.value
        if along.parts == 1:
            return cycles
        return 2 * link_latency + max(cycles, beside.largest * message.bytes / link_rate)

    cycles = slowest = 0.0
    for each, passes in program.rounds():
        opening, meanwhile = (work_cost(given, x).cycles for x in (each.opening, each.meanwhile))
        exchange = max((handshake + flow(x) for x in each.messages), default=0)
        cycles += passes * (opening + exchange_cost(given, each).cycles + max(meanwhile, exchange))
        slowest = max(slowest, exchange)
    relays = routine.relays(placement)[0]
    return round(cycles * routine.turns(placement) + relays * slowest)
