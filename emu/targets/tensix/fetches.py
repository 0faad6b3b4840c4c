"""Reads of a matrix's panel from wherever it lies on the chip: in DRAM, or in workers' SRAM."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from emu.ir.split import Split
from emu.plan.channels import Multicast
from emu.plan.steps import View
from emu.targets.rounds.program import Round, element_bytes


class Fetch(NamedTuple):
    """A read of consecutive terms of a factor, each into one row of `target`.

    The terms are `split` among the cores along `axis`, and the integer `first` numbers the first.
    `source` is a core's own tile, with a row for each term. `owners` lists the tiles whose SRAM
    is read, each with its number of terms. Without owners, the factor is in DRAM.
    """

    target: View
    source: View
    axis: int
    split: Split
    first: View
    owners: tuple[tuple[int, int], ...]

    def bytes_of(self, terms: int) -> int:
        return math.ceil(terms * self.target.shape[2] * element_bytes(self.target.buffer.format))


@dataclass(frozen=True)
class PanelMulticast(Multicast):
    """A multicast of what its root has just fetched, on the network of that read."""


@dataclass(frozen=True, eq=False)
class FetchingRound(Round):
    """A round whose `fetches` arrive before its messages leave. It is the first of its section."""

    fetches: Sequence[Fetch] = ()

    @property
    def views(self) -> list[View]:
        own = (view for fetch in self.fetches for view in (fetch.target, fetch.source, fetch.first))
        return [*super().views, *own]


def fetches_of(round: Round) -> Sequence[Fetch]:
    return round.fetches if isinstance(round, FetchingRound) else ()


def panel_noc(axis: int) -> int:
    """The network of the panels that travel along `axis`.

    NoC 0 turns into a column last, so DRAM's replies reach the top row by separate links. NoC 1
    does the same for the left column.
    """
    return axis - 1
