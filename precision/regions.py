"""Named regions of code, and the setting that applies to an operation."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any, NamedTuple

from precision.policy import NO_POLICY, Policy, Scope, Setting

_open: ContextVar[tuple[Region, ...]] = ContextVar("open regions", default=())


class Region:
    def __init__(
        self, name: str | None, setting: Setting, mask: Any = None, depth: int = 1
    ) -> None:
        """It belongs to the frame that is `depth` above its `__enter__`."""
        self.name, self.setting, self.mask, self._depth = name, setting, mask, depth
        self.frame: FrameType | None = None

    def __enter__(self) -> None:
        self.frame = sys._getframe(self._depth)
        _open.set((*_open.get(), self))

    def __exit__(self, *failure: object) -> None:
        self.frame = None
        _open.set(tuple(each for each in _open.get() if each is not self))


def region(
    name: str,
    format: str | None = None,
    rounding: str | None = None,
    storage: str | None = None,
    *,
    where: Any = None,
) -> Region:
    """Name the code in a `with` block, and say how it computes; a policy's rule for it wins.

    With `where`, a condition, that holds only at the points where it is true. It works in kernels,
    round calls on a device, and in profiled NumPy code. Elsewhere it does nothing.
    """
    return Region(str(name), Setting.named(format, rounding, storage), where)


class Choice(NamedTuple):
    """It applies where `mask` is true and no earlier choice's is. The last has no mask."""

    mask: Any
    setting: Setting
    regions: tuple[str, ...]


def function_name(code: CodeType) -> str:
    """A comprehension or a lambda counts with the function round it."""
    names = code.co_qualname.split(".")
    return next((each for each in reversed(names) if not each.startswith("<")), names[-1])


open_regions = _open.get


@contextmanager
def without_regions() -> Iterator[None]:
    token = _open.set(())
    try:
        yield
    finally:
        _open.reset(token)


class Surroundings(NamedTuple):
    """What holds at the call of a kernel."""

    policy: Policy = NO_POLICY
    setting: Setting = Setting()
    regions: tuple[str, ...] = ()
    is_carried: bool = False  # Its results are its next operands, so no rule's storage applies.

    def without_rules(self) -> Surroundings:
        """For the kernels that make up a larger operation, whose arithmetic is settled."""
        return Surroundings(regions=self.regions)


NO_SURROUNDINGS = Surroundings()


def choices(policy: Policy, frames: Sequence[FrameType], outer: Setting) -> list[Choice]:
    """For an operation in these frames, the innermost first."""
    regions, found = list(_open.get()), []
    for masked in [*(each for each in reversed(regions) if each.mask is not None), None]:
        setting = _setting(policy, frames, regions).within(outer)
        names = tuple(each.name for each in regions if each.name)
        found.append(Choice(None if masked is None else masked.mask, setting, names))
        regions = [each for each in regions if each is not masked]
    return found


def _setting(policy: Policy, frames: Sequence[FrameType], regions: list[Region]) -> Setting:
    """In a frame the order is: its line, its regions, its function, its file."""
    setting, waiting = Setting(), list(regions)

    def leave(region: Region) -> Setting:
        return setting.within(policy.setting(Scope("region", region.name or ""))).within(
            region.setting
        )

    for frame in frames:
        code = frame.f_code
        # One that a context manager or a library opened belongs to none of these frames.
        while waiting and waiting[-1].frame not in frames:
            setting = leave(waiting.pop())
        setting = setting.within(policy.of_line(code.co_filename, frame.f_lineno))
        while waiting and waiting[-1].frame is frame:
            setting = leave(waiting.pop())
        for name in (code.co_qualname, function_name(code)):
            setting = setting.within(policy.setting(Scope("function", name)))
        setting = setting.within(policy.of_file(code.co_filename))
    while waiting:
        setting = leave(waiting.pop())
    return setting
