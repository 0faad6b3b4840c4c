"""A routine's time from one core's program. It only ranks placements, and is never reported."""

from emu.machines.system import System
from emu.plan.placement import Placement
from emu.plan.routines import Routine
from emu.targets.rounds.program import CoreProgram, Message
from emu.targets.tensix.chip import Chip
from emu.targets.tensix.costs import exchange_cost, work_cost


def rough_cycles(
    chip: Chip, system: System, program: CoreProgram, routine: Routine, placement: Placement
) -> int:
    params, shares = chip.parameters, system.shares(placement.columns, placement.rows)
    link_latency = params.link_latency_seconds.value * params.clock_hz.value
    link_rate = system.payload_bytes_per_second / params.clock_hz.value
    # A credit, the data, and an acknowledgement that completes the ring.
    handshake = max(chip.torus) * params.hop_cycles.value + params.barrier_cycles.value
    handshake += 4 * params.write_issue_cycles.value

    def transit(message: Message) -> float:
        """A message's cycles in transit. All of a chip's lines of cores cross its edge at once."""
        along, beside = shares if message.channel.axis == 2 else shares[::-1]
        cycles = message.bytes / params.write_bytes_per_cycle.value
        if along.parts == 1:
            return cycles
        return 2 * link_latency + max(cycles, beside.largest * message.bytes / link_rate)

    cycles = slowest = 0.0
    for round_, passes in program.rounds():
        before = work_cost(params, round_.opening).cycles + exchange_cost(params, round_).cycles
        meanwhile = work_cost(params, round_.meanwhile).cycles
        exchange = max((handshake + transit(message) for message in round_.messages), default=0)
        cycles += passes * (before + max(meanwhile, exchange))
        slowest = max(slowest, exchange)
    relays = routine.relays(placement)[0]
    return round(cycles * routine.turns(placement) + relays * slowest)
