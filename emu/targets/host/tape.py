"""Doing a loop's passes again without their bookkeeping, once they come back to the same blocks."""

from collections.abc import Callable, Hashable

from emu.ir.operations import Repeat, Scan

Action = Callable[[], object]

_LONGEST_PERIOD = 8


class Tape:
    """What each of a loop's first passes did, by the blocks that it started with."""

    def __init__(self) -> None:
        self._passes: dict[Hashable, list[Action]] = {}

    @staticmethod
    def suits(loop: Repeat) -> bool:
        is_plain = not any(s.is_transfer or isinstance(s, Scan | Repeat) for s in loop.body)
        return is_plain and loop.stop is None

    def period(self, blocks: Hashable) -> list[list[Action]]:
        """The passes that lead from these blocks back to them, if they have been met before."""
        if blocks not in self._passes:
            return []
        return list(self._passes.values())[list(self._passes).index(blocks) :]

    def begin(self, blocks: Hashable) -> list[Action] | None:
        """The list for a pass's actions. None once there is nothing more to learn."""
        if blocks in self._passes or len(self._passes) > _LONGEST_PERIOD:
            return None
        return self._passes.setdefault(blocks, [])
