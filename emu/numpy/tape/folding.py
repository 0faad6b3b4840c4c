"""Finding the passes of Python's loops among instructions, and folding those that repeat.

A pass ends where the call stack jumps back. That is only a guess at where the repetition lies:
passes are folded if they do the same, so a wrong guess costs time and never changes a value.
"""

from collections.abc import Sequence
from itertools import starmap
from typing import Any, NamedTuple
from weakref import ref

from emu.numpy.tape.loops import Loop, LoopForm
from emu.numpy.tape.nodes import Block, Instruction, Node, Value
from emu.numpy.tape.sites import Position, Site

_LONGEST_PERIOD = 6  # Of the runs of unlike passes that are looked for.
_RECENT = 64  # The instructions among which equal formulas are looked for.

Run = Sequence[Node]  # A loop alone, or the nodes of a pass that is like neither neighbour.


class Mark(NamedTuple):
    """A moment on a tape: its length, and the count of each loop that may get more passes."""

    length: int
    loops: list[tuple[ref[Loop], int]]


class Tape:
    """Instructions since the last `take`. `length` counts the nodes that are not folded away."""

    def __init__(self) -> None:
        self.length = 0
        self._levels = [_Level(())]
        self._last: Site | None = None

    def append(self, instruction: Instruction) -> None:
        site, last, levels = instruction.form.site, self._last, self._levels
        depth = len(levels) - 1
        if last is None or site.loops != last.loops:
            while depth and site.loops[depth - 1 : depth] != (levels[-1].loop,):
                self._close_level()
                depth -= 1
        if depth and last is not None and site.offsets <= last.offsets:
            self.length -= levels[-1].end_pass()
        if depth < len(site.loops):
            levels += map(_Level, site.loops[depth:])
        levels[-1].nodes.append(instruction)
        self.length, self._last = self.length + 1, site

    def are_alike(self, first: Value, second: Value) -> bool:
        """Whether two values are one, or are the same formula of the same, in the present pass."""
        if first is second:
            return True
        recent = (own for own in self._levels[-1].nodes[-_RECENT:] if isinstance(own, Instruction))
        makers = [own for own in recent if own.output is first or own.output is second]
        if len(makers) < 2:
            return False
        one, other = makers
        is_alike = one.form._replace(site=other.form.site) == other.form
        pairs = zip(one.inputs, other.inputs, strict=True)
        return is_alike and one.numbers == other.numbers and all(starmap(self.are_alike, pairs))

    def mark(self) -> Mark:
        loops = (level.runs.loop for level in self._levels)
        return Mark(self.length, [(ref(loop), loop.count) for loop in loops if loop])

    def repeat_since(self, mark: Mark, times: int) -> bool:
        """Repeat what was appended since a mark, if that was only like passes of one loop."""
        running = [level.runs.loop for level in self._levels]
        for weak, count in mark.loops if self.length == mark.length else ():
            if (loop := weak()) and loop in running and loop.is_steady and loop.count > count:
                loop.count += times * (loop.count - count)
                return True
        return False

    def take(self) -> list[Node]:
        """Close all loops, and hand over the nodes."""
        while self._levels[1:]:
            self._close_level()
        nodes = self._levels[0].nodes
        self.length, self._levels, self._last = 0, [_Level(())], None
        return nodes

    def _close_level(self) -> None:
        level = self._levels.pop()
        self.length -= level.end_pass()
        runs = level.runs.finished()
        self.length -= sum(map(len, runs))
        while len(fewer := _folded_again(runs)) < len(runs):
            runs = fewer
        self.length += sum(map(len, runs))
        self._levels[-1].nodes += [node for run in runs for node in run]


class _Runs:
    """Takes passes one by one, and makes a loop of each stretch of like ones."""

    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._single: Block | None = None
        self.loop: Loop | None = None

    def add(self, nodes: Run) -> int:
        """Return how many nodes that saves."""
        block = Block(nodes)
        if self.loop is not None:
            if self.loop.extend(block):
                return len(nodes)
            self.loop.close()
        self.loop = Loop.of(self._single, block) if self._single else None
        if self.loop is not None:
            self._runs[-1], self._single = [self.loop], None
            return 2 * len(nodes) - 1
        self._runs.append(nodes)
        self._single = block
        return 0

    def finished(self) -> list[Run]:
        if self.loop is not None:
            self.loop.close()
        return self._runs


class _Level:
    """A Python loop that is running. `nodes` are those of its present pass."""

    def __init__(self, loop: Position) -> None:
        self.loop, self.runs = loop, _Runs()
        self.nodes: list[Node] = []

    def end_pass(self) -> int:
        nodes, self.nodes = self.nodes, []
        return self.runs.add(nodes) if nodes else 0


def _folded_again(runs: list[Run]) -> list[Run]:
    """Fold runs that repeat in turn, as those of a nest of loops or round `if step % 100` do."""
    kinds: dict[tuple[Any, ...], int] = {}
    keys = [kinds.setdefault(tuple(map(_kind, run)), len(kinds)) for run in runs]
    folded: list[Run] = []
    start = 0
    while start < len(runs):
        period, count = _repetition(keys, start)
        groups, end = _Runs(), start + period * count
        for first in range(start, end, period):
            groups.add([node for run in runs[first : first + period] for node in run])
        has_loop = len(groups.finished()) < count
        folded += groups.finished() if has_loop else runs[start:end]
        start = end
    return folded


def _kind(node: Node) -> Any:
    return node.form.body if isinstance(node.form, LoopForm) else node.form


def _repetition(keys: list[int], start: int) -> tuple[int, int]:
    """The shortest period with which the keys repeat from `start`, and how often they do."""
    for period in range(1, _LONGEST_PERIOD + 1):
        end = start + period
        while end < len(keys) and keys[end] == keys[end - period]:
            end += 1
        if (count := (end - start) // period) > 1:
            return period, count
    return 1, 1
