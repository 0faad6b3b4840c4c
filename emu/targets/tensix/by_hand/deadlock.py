"""Explaining why kernels wait for ever."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from emu.targets.common.by_hand import counted
from emu.targets.tensix.by_hand.counters import TallyWait
from emu.targets.tensix.by_hand.instances import Instance
from emu.targets.tensix.by_hand.places import Place, name_cores

_MOST_GROUPS = 12
_MOST_CAUSES = 3
_MOST_LINKS = 6  # Of a cycle.


def explain(instances: Sequence[Instance]) -> str:
    """Kernels that wait at one line are named together, and the first of them stands for all."""
    stuck = [each for each in instances if not each.has_ended]
    groups = _grouped(((each.role, each.line, each.call), each) for each in stuck)
    lines = [
        f"{group[0].line}: {_name(group)}, in {group[0].call}, for {group[0].wait}."
        for group in groups[:_MOST_GROUPS]
    ]
    if hidden := sum(map(len, groups[_MOST_GROUPS:])):
        lines.append(f"And {hidden} more, at other lines.")
    heading = f"Deadlock, with {counted(len(stuck), 'kernel')} waiting:"
    return "\n".join([heading, *(f"  {line}" for line in lines), *_causes(instances, stuck)])


def _causes(instances: Sequence[Instance], stuck: Sequence[Instance]) -> list[str]:
    """Each chain of waits leads to a kernel that has ended, to a cycle, or to nobody."""
    by_core: defaultdict[Place, list[Instance]] = defaultdict(list)
    for each in instances:
        by_core[each.place].append(each)
    partners = {
        each: each.wait.partner([other for other in by_core[each.place] if other is not each])
        for each in stuck
        if each.wait is not None
    }
    ended = [other for other in dict.fromkeys(partners.values()) if other and other.has_ended]
    causes = [_ended(group) for group in _grouped(((x.role, x.line), x) for x in ended)]
    causes += _cycles(partners)
    alone = [each for each, other in partners.items() if other is None]
    # A buffer's other end may be a kernel that is stuck itself, so that is the last guess.
    likely = [each for each in alone if isinstance(each.wait, TallyWait)]
    alone = likely if causes or likely else alone
    causes += [
        f"No kernel has yet served {_name(group)} at {group[0].line}. Look for a push, a pop or "
        "an increment that is missing, goes elsewhere, or comes after one of these waits."
        for group in _grouped(((each.role, each.line), each) for each in alone)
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
    """One of those that go through the same lines."""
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
            found.setdefault(frozenset((x.role, x.line) for x in cycle), _cycle(cycle))
    return list(found.values())


def _cycle(cycle: list[Instance]) -> str:
    links = [f"{each} (line {each.line.line})" for each in cycle[:_MOST_LINKS]]
    if len(cycle) > _MOST_LINKS:
        links.append(f"a chain of {len(cycle) - _MOST_LINKS} more")
    others = ", which waits for ".join([*links[1:], "the first" if len(cycle) > 1 else "itself"])
    return (
        f"A cycle of waits: {links[0]} waits for {others}. See that each pair names the same "
        "buffer, change the order of the calls, or give a buffer more pages."
    )


def _grouped(keyed: Iterable[tuple[Hashable, Instance]]) -> list[list[Instance]]:
    groups: defaultdict[Hashable, list[Instance]] = defaultdict(list)
    for key, instance in keyed:
        groups[key].append(instance)
    return list(groups.values())


def _name(group: list[Instance]) -> str:
    return f"the {group[0].role} of {name_cores([each.place for each in group])}"
