"""A page of memory, which refuses any use whose outcome would depend on timing."""

from typing import Any

from numpy.typing import NDArray

from emu.targets.common.by_hand import mistake
from emu.targets.tensix.by_hand.instances import Access, Instance
from waferio.errors import WaferbenchError

Values = NDArray[Any]  # A tile, in f32. It is never changed in place, so pages can share it.


class Page:
    def __init__(self, name: str, advice: str, values: Values | None = None) -> None:
        """`advice` is for a use before anything was written."""
        self.name, self._advice, self.values = name, advice, values
        self._written: Access | None = None
        self._reads: list[Access] = []

    @property
    def is_unread(self) -> bool:
        """Whether the page holds values that no transfer has read."""
        return self.values is not None and not self._reads

    def peek(self, by: Instance) -> Values:
        if self.values is None:
            raise mistake(f"{by.call} uses {self.name}, which nothing has written. {self._advice}")
        if self._written is not None and not by.knows_ended(self._written):
            raise self._too_early(by, self._written)
        return self.values

    def read(self, access: Access) -> Values:
        """The values, for a transfer that goes on reading them until it has ended."""
        values = self.peek(access.by)
        self._reads.append(access)
        return values

    def write(self, access: Access, values: Values | None) -> None:
        """Store values in the page. None empties it."""
        for earlier in (self._written, *self._reads):
            if earlier is not None and not access.by.knows_ended(earlier):
                raise self._too_early(access.by, earlier)
        self.values, self._written, self._reads = values, access, []

    def _too_early(self, by: Instance, earlier: Access) -> WaferbenchError:
        use = f"{by.call} uses {self.name}"
        barrier = "read_barrier" if earlier.call == "read" else "write_barrier"
        if earlier.by is by:
            return mistake(
                f"{use} while the {earlier.call} at {earlier.line} may still be under way. Call "
                f"{barrier} first."
            )
        if earlier.by.coord == by.coord and not earlier.ends:
            way_out = f"That kernel must call {barrier} before it pushes or increments."
        elif earlier.call in ("read", "write", "multicast"):
            way_out = f"Wait for a semaphore that it increments after its {barrier}."
        else:
            way_out = "Wait for a semaphore that the receiver increments after its reserve_back."
        return mistake(
            f"{use}, but nothing makes it wait for the {earlier.call} by {earlier.by} at "
            f"{earlier.line}, so the values would depend on timing. {way_out}"
        )
