"""The colours of a layout, and the queues that they take on a core."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from emu.targets.common.by_hand import mistake
from emu.targets.wafer.by_hand.regions import is_int_in
from emu.targets.wafer.instructions import FabricDsd
from waferio.errors import DoesNotFitError


@dataclass(frozen=True)
class Colour:
    """A routing colour. An operation sends on it as a target, and receives on it as an operand."""

    name: str
    number: int
    table: ColourTable = field(repr=False)
    queue: int | None = None

    def through(self, queue: int) -> Colour:
        """The same colour, through a queue of your choice. Otherwise each colour gets its own."""
        return replace(self, queue=queue)


class ColourTable:
    """Allocates a layout's colours. `names` is indexed by a colour's number."""

    def __init__(self, machine: str, free: int) -> None:
        self.names: list[str] = []
        self._machine, self._free = machine, free

    def add(self, name: str) -> Colour:
        if len(self.names) >= self._free:
            raise mistake(
                f"Colour '{name}' is one too many: every core of {self._machine} has {self._free} "
                "that host transfer leaves free. Routes that never meet in a router can share one.",
                DoesNotFitError,
            )
        self.names.append(name)
        return Colour(name, len(self.names) - 1, self)

    def require_own(self, colour: object) -> None:
        """Check a colour that a user hands in: it must be this layout's."""
        if not isinstance(colour, Colour):
            raise mistake(f"{colour!r} is not a colour. Give what layout.colour returns.")
        if colour.table is not self:
            raise mistake(f"Colour '{colour.name}' is another layout's. Make one in this layout.")


class Queues:
    """The input queues of some cores, or their output queues."""

    def __init__(
        self, kind: str, depths: Sequence[int], table: ColourTable, cores: str, hosts: int
    ) -> None:
        """Host transfer takes the first `hosts` queues, so those are given out last."""
        self._hosts = hosts
        self._kind, self._depths, self._colours, self._cores = kind, depths, table, cores
        self._taken: dict[int, int] = {}  # By colour.

    def descriptor(self, colour: Colour) -> FabricDsd:
        """The colour's fabric descriptor. A colour keeps the queue that it first takes."""
        self._colours.require_own(colour)
        if colour.queue is not None and not is_int_in(colour.queue, 0, len(self._depths) - 1):
            raise mistake(
                f"Colour '{colour.name}' cannot go through {self._kind} queue {colour.queue!r}. "
                f"Choose one from 0 to {len(self._depths) - 1}."
            )
        if colour.number not in self._taken:
            chosen = self._free_queue(colour) if colour.queue is None else int(colour.queue)
            self._taken[colour.number] = chosen
        queue = self._taken[colour.number]
        if colour.queue not in (None, queue):
            raise mistake(
                f"On {self._cores}, colour '{colour.name}' has {self._kind} queue {queue} already. "
                f"Use through({colour.queue}) from its first use on."
            )
        return FabricDsd(colour.number, queue)

    @property
    def takes_the_hosts(self) -> bool:
        return any(queue < self._hosts for queue in self._taken.values())

    def depth(self, colour: int) -> int | None:
        """The depth in words of the colour's queue, if it has one."""
        return self._depths[self._taken[colour]] if colour in self._taken else None

    def _free_queue(self, colour: Colour) -> int:
        for queue in sorted(range(len(self._depths)), key=lambda queue: queue < self._hosts):
            if queue not in self._taken.values():
                return queue
        raise mistake(
            f"On {self._cores}, all {len(self._depths)} {self._kind} queues are taken, and colour "
            f"'{colour.name}' needs one. Let colours that are not used together share one, by "
            "colour.through(queue).",
            DoesNotFitError,
        )
