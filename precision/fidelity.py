"""The Tensix matrix engine as a record: its phases, and the operands' bits that each multiplies."""

from dataclasses import dataclass
from typing import NamedTuple

from precision.formats import TF32, FloatFormat

STEP_TERMS = 16
TILE_TERMS = 32  # Each phase goes through so many terms, in steps, before the next phase begins.
GROUP_TERMS = 8  # These are aligned to one exponent before they are added.
PRODUCT_FRACTION_BITS = 10
ALIGNED_FRACTION_BITS = (23, 10)  # Only 16-bit sums are rounded the second time.


class Port(NamedTuple):
    """An input of the multipliers. Its two pieces of an operand end at these fraction bits."""

    high: int
    low: int

    @property
    def width(self) -> int:
        """The bits of the high piece, the hidden one included."""
        return self.high + 1


PORTS = (Port(6, 10), Port(4, 9))  # Of the left factor (SrcB), and of the right (SrcA).


class Phase(NamedTuple):
    """Whether it takes the low piece of each factor."""

    left: bool
    right: bool

    @property
    def drop(self) -> int:
        """How far its products' exponents lie below the sum of the operands'."""
        return sum(port.width for port, is_low in zip(PORTS, self, strict=True) if is_low)


PHASES = (Phase(False, False), Phase(False, True), Phase(True, False), Phase(True, True))


@dataclass(frozen=True)
class MatrixEngine:
    """Each tile of 32 terms goes through the first `phases` phases.

    Values that are subnormal in the formats of the two `factors` count as zero.
    """

    phases: int
    factors: tuple[FloatFormat, FloatFormat] = (TF32, TF32)

    def __post_init__(self) -> None:
        if not 1 <= self.phases <= len(PHASES):
            raise ValueError(f"A matrix engine has 1 to {len(PHASES)} phases, not {self.phases}.")


def phases_for(left_bits: int, right_bits: int) -> int:
    """The fewest that leave out no piece of factors with so many significant bits."""
    has_low = Phase(left_bits > PORTS[0].width, right_bits > PORTS[1].width)
    return PHASES.index(has_low) + 1


def aligned_bits(sums: FloatFormat) -> tuple[int, ...]:
    """The fraction bits to which the three addends of a phase are rounded, in turn."""
    return ALIGNED_FRACTION_BITS[: 2 if sums.bits == 16 else 1]
