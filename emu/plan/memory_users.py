"""What takes a core's memory, in the user's terms, for a refusal."""

import linecache
import re
from collections import Counter
from pathlib import Path

from emu.ir.printer import dimensions
from emu.ir.statement import walk
from emu.plan.memory import MemoryMap
from emu.plan.tasks import Call, Plan, Storage
from precision.kernel.graph import SourceLine

_MOST_NAMED = 3
_ASSIGNMENT = re.compile(r"\s*([\w.]+(?:, *[\w.]+)*)(?:\[.*?\])? *[-+*/]?=(?!=)")


def largest_users(plan: Plan, memory: MemoryMap[Storage | Call]) -> str:
    """A sentence on the largest arrays and temporaries, at the time when most is in use."""
    changes = Counter[int]()
    for life in memory.lifetimes.values():
        changes.update({life.first: life.bytes, life.last + 1: -life.bytes})
    level, levels = 0, {0: 0}
    for time in sorted(changes):
        levels[time] = level = level + changes[time]
    peak, names = max(levels, key=levels.__getitem__), _names(plan)
    sizes, counts = Counter[str](), Counter[str]()
    for holder, life in memory.lifetimes.items():
        if life.first <= peak <= life.last and life.bytes and holder in names:
            sizes[names[holder]] += life.bytes
            counts[names[holder]] += 1
    parts = [
        f"{f'{counts[name]} of ' if counts[name] > 1 else ''}{name} ({size:,})"
        for name, size in sizes.most_common(_MOST_NAMED)
    ]
    return f" Most bytes go to: {'; '.join(parts)}." if parts else ""


def _names(plan: Plan) -> dict[Storage | Call, str]:
    """A storage is named by the first array that it holds."""
    names: dict[Storage | Call, str] = {}
    for statement in walk(plan.statements):
        line = statement.line
        source = f" from {Path(line.file).name}:{line.line}" if line else ""
        for variable in statement.writes:
            shape = f"{variable.format.name}[{dimensions(variable.shape)}]"
            names.setdefault(plan.places[variable], f"{shape}{source}{_assigned_on(line)}")
    return names | {call: f"the temporaries of {call.routine.name}" for call in plan.calls}


def _assigned_on(line: SourceLine | None) -> str:
    """The user's name for what a line computes, if it assigns to one."""
    found = _ASSIGNMENT.match(linecache.getline(*line)) if line else None
    return f", for `{found[1]}`" if found else ""
