"""A reduction tree on a sample of its line: the tiles that it needs, and the messages between them.

Within a stage, a message that passes through tiles which were left out becomes a single one.
"""

from collections.abc import Collection, Sequence

from emu.ir.trees import Stage


def completed(tiles: Collection[int], stages: Sequence[Stage]) -> set[int]:
    """`tiles`, and both ends of each run of messages that touches one, until no more are added."""
    runs = [run for stage in stages for run in _runs(stage)]
    kept = set(tiles)
    while missing := {
        end for run in runs if not kept.isdisjoint(run) for end in (run[0], run[-1])
    }.difference(kept):
        kept |= missing
    return kept


def balanced(tiles: set[int], count: int) -> set[int]:
    """`tiles`, and more from one end of a folded line, so that the sample folds where it does."""
    outward, back = range((count + 1) // 2), range(count - 1, (count - 1) // 2, -1)
    surplus = len(tiles.intersection(outward)) - len(tiles.intersection(back))
    half, lack = (back, surplus - 1) if surplus > 0 else (outward, -surplus)
    return tiles.union([tile for tile in half if tile not in tiles][:lack])


def shortened(stage: Stage, kept: Collection[int]) -> dict[int, list[int]]:
    """For each kept tile that sends: the tiles that its message visits, up to the next kept one."""
    receivers, paths = dict(stage), {}
    for sender in filter(receivers.__contains__, kept):
        path = paths[sender] = [sender, receivers[sender]]
        while path[-1] not in kept:
            path.append(receivers[path[-1]])
    return paths


def _runs(stage: Stage) -> list[list[int]]:
    """The stage's chains of tiles, each from its first sender to its last receiver."""
    by_end: dict[int, list[int]] = {}
    for sender, receiver in stage:
        by_end[receiver] = by_end.pop(sender, [sender])
        by_end[receiver].append(receiver)
    return list(by_end.values())
