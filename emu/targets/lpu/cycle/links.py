"""A section's use of the links, checked from its hops alone."""

from collections import defaultdict, deque

from emu.machines.system import System
from emu.plan.channels import Channel
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.compiler.sections import Section, hop_cycles, wire_cycles
from emu.targets.lpu.cycle.checker import check_links
from waferio.errors import ConflictError


def check_section(chip: Chip, system: System, section: Section) -> None:
    """No link carries two messages at once, and nothing leaves or is read before it is there."""
    sent, arrivals = _departures(section), defaultdict[tuple[Channel, int], deque[int]](deque)
    uses = []
    for each in section.shipments:
        length = wire_cycles(chip, system, each.vectors)
        heads = {each.source: sent[each.channel, each.source].popleft()}
        for (source, target), start in each.hops:
            if target not in system.neighbours[source] or start < heads.get(source, start + 1):
                raise ConflictError(
                    f"Link conflict: chip {source} has nothing to send to chip {target} at cycle "
                    f"{start}, or no link to it."
                )
            heads[target] = start + hop_cycles(chip)
            uses.append(((source, target), start, length))
        for target in each.targets:
            arrivals[each.channel, target].append(heads[target] + length)
    check_links(uses)
    for number, (legs, starts) in enumerate(zip(section.legs, section.starts, strict=True)):
        for leg, (_, _, closing) in zip(legs, starts, strict=True):
            if any(arrivals[x.channel, number].popleft() > closing for x in leg.of.receives):
                raise ConflictError(
                    f"Link conflict: chip {number} reads a message at cycle {closing}, before it "
                    "has come."
                )


def _departures(section: Section) -> dict[tuple[Channel, int], deque[int]]:
    """When each message is whole in its link's buffer."""
    ready = defaultdict[tuple[Channel, int], deque[int]](deque)
    for number, (legs, starts) in enumerate(zip(section.legs, section.starts, strict=True)):
        for leg, (start, _, _) in zip(legs, starts, strict=True):
            for message in leg.of.sends:
                ready[message.channel, number].append(start + leg.before.length)
    return ready
