"""Explaining why kernels wait for ever."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import attrgetter

from emu.targets.common.by_hand import counted
from emu.targets.tensix.by_hand.indices import name_cores
from emu.targets.tensix.by_hand.instances import Instance
from emu.targets.tensix.by_hand.semaphores import SemaphoreWait

_MOST_GROUPS = 12
_MOST_CAUSES = 3
_MOST_LINKS = 6  # A cycle of waits names at most so many kernels.

_site = attrgetter("role", "line")


def explain(instances: Sequence[Instance]) -> str:
    """A deadlock's message. Kernels that wait at one line are described by the first of them."""
    stuck = [kernel for kernel in instances if not kernel.has_ended]
    groups = _grouped(stuck, attrgetter("role", "line", "call"))
    lines = [
        f"{group[0].line}: {_name(group)}, in {group[0].call}, for {group[0].wait}."
        for group in groups[:_MOST_GROUPS]
    ]
    if hidden := sum(map(len, groups[_MOST_GROUPS:])):
        lines.append(f"And {hidden} more, at other lines.")
    heading = f"Deadlock, with {counted(len(stuck), 'kernel')} waiting:"
    return "\n".join([heading, *(f"  {line}" for line in lines), *_causes(instances, stuck)])


def _causes(instances: Sequence[Instance], stuck: Sequence[Instance]) -> list[str]:
    """The likely causes: a chain of waits leads to an ended kernel, to a cycle, or to nobody."""
    cores = {group[0].coord: group for group in _grouped(instances, attrgetter("coord"))}
    partners = {
        kernel: kernel.wait.partner([other for other in cores[kernel.coord] if other is not kernel])
        for kernel in stuck
        if kernel.wait is not None
    }
    ended = [other for other in dict.fromkeys(partners.values()) if other and other.has_ended]
    causes = [_ended(group) for group in _grouped(ended, _site)]
    causes += _cycles(partners)
    alone = [kernel for kernel, other in partners.items() if other is None]
    # A buffer's other end may be a kernel that is stuck itself, so that is the last guess.
    likely = [kernel for kernel in alone if isinstance(kernel.wait, SemaphoreWait)]
    alone = likely if causes or likely else alone
    causes += [
        f"No kernel has yet served {_name(group)} at {group[0].line}. Look for a push, a pop or "
        "an increment that is missing, goes elsewhere, or comes after one of these waits."
        for group in _grouped(alone, _site)
    ]
    return causes[:_MOST_CAUSES]


def _ended(group: list[Instance]) -> str:
    first = group[0]
    when = f"after the {first.call} at {first.line}" if first.call else "without any call"
    return (
        f"Ended too early: {_name(group)}, {when}. Compare the counts of the pushes, pops and "
        "increments on both sides."
    )


def _cycles(partners: dict[Instance, Instance | None]) -> list[str]:
    """Describe the cycles of waits, only one of any that go through the same lines."""
    found: dict[Hashable, str] = {}
    seen: set[Instance] = set()
    for start in partners:
        path: list[Instance] = []
        here: Instance | None = start
        while here is not None and here not in seen:
            seen.add(here)
            path.append(here)
            here = partners.get(here)
        if here is not None and here in path:
            cycle = path[path.index(here) :]
            found.setdefault(frozenset(map(_site, cycle)), _cycle(cycle))
    return list(found.values())


def _cycle(cycle: list[Instance]) -> str:
    links = [f"{kernel} (line {kernel.line.line})" for kernel in cycle[:_MOST_LINKS]]
    if len(cycle) > _MOST_LINKS:
        links.append(f"a chain of {len(cycle) - _MOST_LINKS} more")
    others = ", which waits for ".join([*links[1:], "the first" if len(cycle) > 1 else "itself"])
    return (
        f"A cycle of waits: {links[0]} waits for {others}. See that each pair names the same "
        "buffer, change the order of the calls, or give a buffer more pages."
    )


def _grouped(
    kernels: Iterable[Instance], key: Callable[[Instance], Hashable]
) -> list[list[Instance]]:
    groups: defaultdict[Hashable, list[Instance]] = defaultdict(list)
    for kernel in kernels:
        groups[key(kernel)].append(kernel)
    return list(groups.values())


def _name(group: list[Instance]) -> str:
    return f"the {group[0].role} of {name_cores([kernel.coord for kernel in group])}"
