"""What a user may attach to the cycle engine: faults on links, and a timeline."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from waferio.errors import WaferbenchError

SIDES = {"west": (-1, 0), "east": (1, 0), "north": (0, -1), "south": (0, 1)}
TRACE_SPANS = 1000  # For each traced core.

_LINK = rf"\s*(\d{{1,9}})\s*,\s*(\d{{1,9}})\s*,\s*({'|'.join(SIDES)})\s*"


class Link(NamedTuple):
    """The outgoing link on one side of the router at column x and row y."""

    x: int
    y: int
    side: str

    def __str__(self) -> str:
        return f"{self.side} of core ({self.x}, {self.y})"


class BitFlip(NamedTuple):
    link: Link
    word: int  # Counted from 0, over all words that cross the link.
    bit: int


class Upset(NamedTuple):
    """A single-event upset: a flipped bit in one weight of a matrix unit."""

    term: int
    column: int
    bit: int


def parse_upset(text: str) -> Upset:
    parts = re.fullmatch(r"\s*(\d{1,4})\s*,\s*(\d{1,4})\s*,\s*(1[0-5]|\d)\s*", text)
    if parts is None:
        raise ValueError("should be TERM,COLUMN,BIT with a bit below 16, as in 0,5,9")
    return Upset(*map(int, parts.groups()))


def parse_cut(text: str) -> Link:
    parts = re.fullmatch(_LINK, text.lower())
    if parts is None:
        raise ValueError("each should be X,Y,SIDE, such as 3,2,east")
    return Link(int(parts[1]), int(parts[2]), parts[3])


def parse_flip(text: str) -> BitFlip:
    parts = re.fullmatch(rf"{_LINK},\s*(\d{{1,18}})\s*,\s*([12]?\d|3[01])\s*", text.lower())
    if parts is None:
        raise ValueError(
            "each should be X,Y,SIDE,WAVELET,BIT with a bit below 32, as in 3,2,east,0,30"
        )
    return BitFlip(Link(int(parts[1]), int(parts[2]), parts[3]), int(parts[4]), int(parts[5]))


@dataclass(frozen=True)
class Probes:
    cuts: tuple[Link, ...] = ()
    flips: tuple[BitFlip, ...] = ()
    trace: bool = False
    upset: Upset | None = None
    was_upset: bool = False  # Whether the upset has happened yet.

    def check(self, columns: int, rows: int) -> None:
        for link in (*self.cuts, *(flip.link for flip in self.flips)):
            right, down = SIDES[link.side]
            ends = ((link.x, link.y), (link.x + right, link.y + down))
            if not all(0 <= x < columns and 0 <= y < rows for x, y in ends):
                raise WaferbenchError(
                    f"There is no link {link} among {columns}x{rows} cores. Count from 0, or fix "
                    "the placement with --cores."
                )
        if len({flip.link[:2] for flip in self.flips}) < len(self.flips):
            raise WaferbenchError("Two --flip options name one core. Give each a core of its own.")

    def after(self, words: dict[Link, int]) -> Probes:
        """The probes that remain once each link has carried its number of `words`."""
        later = (flip._replace(word=flip.word - words[flip.link]) for flip in self.flips)
        return replace(self, flips=tuple(flip for flip in later if flip.word >= 0))


def traced_cores(shape: tuple[int, int]) -> list[tuple[int, int]]:
    """The (x, y) of the cores in the first three, middle two and last three rows and columns."""
    rows, columns = (
        sorted({0, 1, 2, n // 2 - 1, n // 2, n - 3, n - 2, n - 1} & set(range(n))) for n in shape
    )
    return [(x, y) for y in rows for x in columns]
