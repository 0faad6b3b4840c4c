"""A rate or a size that follows from a machine's parameters."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Peak:
    name: str
    value: float
    unit: str
    basis: str
    achieved: float | None = None
