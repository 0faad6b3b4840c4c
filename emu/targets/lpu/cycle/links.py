"""A section's use of the links, checked from its hops alone."""

from collections import defaultdict, deque

from emu.machines.system import System
from emu.plan.channels import Channel
from emu.targets.lpu.chip import Chip
from emu.targets.lpu.compiler.sections import Section, wire_cycles
from emu.targets.lpu.cycle.checker import check_links
from waferio.errors import ConflictError


def check_section(chip: Chip, system: System, section: Section) -> None:
    """No link carries two messages at once, and nothing leaves or is read before it is there."""
    sent, arrivals = _departures(section), defaultdict[tuple[Channel, int], deque[int]](deque)
    uses = []
    for message in section.messages:
        length = wire_cycles(chip, system, message.vectors)
        heads = {message.source: sent[message.channel, message.source].popleft()}
        for (source, target), start in message.hops:
            if target not in system.neighbours[source] or start < heads.get(source, start + 1):
                raise ConflictError(
                    f"Link conflict: chip {source} has nothing to send to chip {target} at cycle "
                    f"{start}, or no link to it."
                )
            heads[target] = start + chip.hop_cycles
            uses.append(((source, target), start, length))
        for target in message.targets:
            arrivals[message.channel, target].append(heads[target] + length)
    check_links(uses)
    for number, (rounds, starts) in enumerate(zip(section.rounds, section.starts, strict=True)):
        for code, (_, _, closing) in zip(rounds, starts, strict=True):
            due = (arrivals[message.channel, number].popleft() for message in code.round.receives)
            if any(cycle > closing for cycle in due):
                raise ConflictError(
                    f"Link conflict: chip {number} reads a message at cycle {closing}, before it "
                    "has come."
                )


def _departures(section: Section) -> dict[tuple[Channel, int], deque[int]]:
    """By channel and chip: the cycle at which each message is complete in its link's buffer."""
    ready = defaultdict[tuple[Channel, int], deque[int]](deque)
    for number, (rounds, starts) in enumerate(zip(section.rounds, section.starts, strict=True)):
        for code, (start, _, _) in zip(rounds, starts, strict=True):
            for message in code.round.sends:
                ready[message.channel, number].append(start + code.before.length)
    return ready
