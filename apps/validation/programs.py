"""The two kinds of program that a row of measurements is compared with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import emu


@dataclass(frozen=True)
class Recorded:
    """A program on the public API. The row's figure is for one of its `steps`.

    `options` are the device's, beyond the row's own: they state a schedule.
    """

    record: Callable[[emu.Device], object]
    options: Mapping[str, Any] = field(default_factory=dict)
    steps: int = 1


@dataclass(frozen=True)
class ByHand:
    """A program on a family's own API. `cycles` writes and launches it, on a new device."""

    cycles: Callable[[emu.Device], float]


@dataclass(frozen=True)
class Programs:
    """The program that was `measured`, and the same work as a user would write it.

    Without the first, the `automatic` one stands in. The `note` says why one is missing.
    """

    measured: Recorded | ByHand | None
    automatic: Recorded | None
    note: str = ""


def counts(name: str, text: str, axes: int = 1) -> tuple[int, ...]:
    """A row's parameter, as so many positive whole numbers joined by x."""
    parts = text.lower().split("x")
    if len(parts) != axes or not all(part.isdecimal() and 0 < int(part) < 2**31 for part in parts):
        example = "x".join(["8"] * axes)
        raise emu.WaferbenchError(
            f"{name}={text} does not suit this benchmark. Give it as {example}."
        )
    return tuple(map(int, parts))
