"""The order in which a reduction joins the tiles of a line. Both engines follow it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from numbers import Integral

from precision.kernel.graph import Triple
from waferio.errors import WaferbenchError, unknown_name

Stage = tuple[tuple[int, int], ...]  # Each sender with its receiver.

ALGORITHMS = ("chain", "tree", "two-phase")


@dataclass(frozen=True)
class Tree:
    """A reduction tree. A core adds what it receives, stage by stage, and sends its total on.

    `chain` runs from the first tile to the last. `tree` halves the tiles at each stage.
    `two-phase` chains groups inwards to their middles, and then those likewise. A `group` is about
    √n tiles, unless it is given.
    """

    algorithm: str = "chain"
    group: int | None = None

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise unknown_name("reduction algorithm", str(self.algorithm), ALGORITHMS)
        is_whole = isinstance(self.group, Integral) and self.group > 0
        if self.group is not None and not (is_whole and self.algorithm == "two-phase"):
            raise WaferbenchError(
                f"A group of {self.group!r} does not suit the {self.algorithm} algorithm. Only "
                "two-phase has groups, of one core or more."
            )

    def on(self, cores: Triple) -> Tree:
        """The tree to use on so many cores. Only an `OpenTree` has a choice."""
        return self

    def stages(self, count: int) -> tuple[Stage, ...]:
        return _stages(self.algorithm, self.group or round(math.sqrt(count)), count)

    def root(self, count: int) -> int:
        return self.stages(count)[-1][-1][1] if count > 1 else 0

    def depth(self, count: int) -> int:
        """The number of messages on the critical path."""
        depths = [0] * count
        for sender, receiver in (pair for stage in self.stages(count) for pair in stage):
            depths[receiver] = max(depths[receiver], depths[sender]) + 1
        return max(depths)

    def hops(self, count: int) -> int:
        """How many tiles lie between the root and the farthest one."""
        return max(self.root(count), count - 1 - self.root(count))


@dataclass(frozen=True)
class OpenTree:
    """A tree that the user left to the compiler. A pass says how to `choose` it, for a machine.

    The host takes the `usual` one, and so does a machine on which no other is clearly faster.
    """

    usual: Tree
    choose: Callable[[Triple], Tree] | None = None

    def on(self, cores: Triple) -> Tree:
        return self.choose(cores) if self.choose else self.usual

    def __str__(self) -> str:
        return "open"


AnyTree = Tree | OpenTree


def tree_for(algorithm: str | None, group: int | None, usual: str) -> AnyTree:
    """The tree that a user's keywords ask for. A group alone asks for the `usual` algorithm."""
    if algorithm is None and group is None:
        return OpenTree(Tree(usual))
    return Tree(usual if algorithm is None else algorithm, group)


@lru_cache(maxsize=256)
def _stages(algorithm: str, group_size: int, count: int) -> tuple[Stage, ...]:
    """The stages of a tree. Within one too, a message comes after any that it waits for."""
    tiles: Sequence[int] = range(count)
    stages: list[Stage] = []
    if algorithm == "chain":
        stages = [tuple(pairwise(tiles))]
    elif algorithm == "tree":
        while len(tiles) > 1:
            stages.append(tuple(zip(tiles[::2], tiles[1::2], strict=False)))
            tiles = [group[-1] for group in _groups(tiles, 2)]
    else:
        groups = _groups(tiles, group_size)
        stages = _inwards(groups) + _inwards([[group[len(group) // 2] for group in groups]])
    return tuple(filter(None, stages))


def _groups(tiles: Sequence[int], size: int) -> list[Sequence[int]]:
    return [tiles[start : start + size] for start in range(0, len(tiles), size)]


def _inwards(groups: Sequence[Sequence[int]]) -> list[Stage]:
    return [
        tuple(pair for group in groups for pair in pairwise(group[: len(group) // 2 + 1])),
        tuple(pair for group in groups for pair in pairwise(group[len(group) // 2 :][::-1])),
    ]
