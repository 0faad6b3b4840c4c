"""The instruction set. An instruction handles one vector a cycle, for as long as it repeats."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

from numpy.typing import NDArray

from emu.plan.steps import Step
from emu.targets.lpu.chip import SIDES, Chip
from emu.targets.lpu.memory import Window
from precision.kernel.graph import Triple


class Kind(Enum):
    VXM = "VXM"
    SXM = "SXM"
    WEIGHTS = "LWB"  # The buffer in which the next weights wait.
    PLANE = "MXM"
    ACCUMULATOR = "Accumulator"
    LINK = "C2C"


class Unit(NamedTuple):
    kind: Kind
    side: int  # 0 in the middle.
    number: int

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind.value, SIDES.get(self.side), str(self.number))))


class Flow(NamedTuple):
    """`count` vectors on `width` streams, which pass an instruction's position after a `delay`."""

    stream: int
    width: int
    heading: int
    delay: int
    count: int  # type: ignore[assignment]

    def __str__(self) -> str:
        name = f"S_{self.stream}"
        if self.width > 1:
            name = f"SG{self.width}_{self.stream // self.width}"
        return f"{name}_{SIDES[self.heading].lower()}ward"


class Rows(NamedTuple):
    """Read or write a window's rows in order. A write leaves the other lanes as they are.

    Each quad serves the rows that it holds, as the stream passes it.
    """

    window: Window


class Word(NamedTuple):
    """Read or write one vector of a slice. Without an offset, a map gives one a superlane."""

    quad: int
    byte: int
    offset: int | None


class Rearrangement(NamedTuple):
    """From the rows of one window to those of another.

    With a `pitch`, the target's rows come again for each layer along `axis`, that far apart.
    """

    source: Window
    target: Window
    axis: int = 0
    pitch: int = 0


class Calculation(NamedTuple):
    """The part of a step from `start` on, in the lanes of the target.

    `inputs` has the flow of each operand that comes on one. With a `pitch`, it adds up along
    `axis`: the totals stay in the ALU, and the terms come as from a `Rearrangement`. In each turn
    of a loop, `start` moves on by `stride` along that axis.
    """

    step: Step
    start: Triple
    target: Window
    inputs: tuple[int | None, ...]
    axis: int
    pitch: int
    stride: int


class Lanewise(NamedTuple):
    """What a hand-written instruction makes of the codes on its streams."""

    function: Callable[..., Sequence[NDArray[Any]]]


class Matrix(Enum):
    LOAD_WEIGHTS = "lw"
    INSTALL_WEIGHTS = "iw"
    MULTIPLY = "abc"
    LOAD_SUMS = "acc in"
    GIVE_SUMS = "acc"


Detail = Rows | Word | Rearrangement | Calculation | Lanewise | Matrix


class Instruction(NamedTuple):
    """It holds its `units` for so many `cycles`. One on memory holds the slices that it takes.

    `operations` are 32-bit ones of the same energy.
    """

    name: str
    detail: Detail
    cycle: int
    cycles: int
    position: int
    units: tuple[Unit, ...] = ()
    takes: tuple[Flow, ...] = ()
    gives: tuple[Flow, ...] = ()
    flops: int = 0
    operations: float = 0.0
    bytes: int = 0

    def wave(self, flow: Flow) -> int:
        """The cycle at which its first vector would pass the VXM."""
        return self.cycle + flow.delay - flow.heading * self.position

    @property
    def is_on_memory(self) -> bool:
        return isinstance(self.detail, Rows | Word)

    @property
    def is_arithmetic(self) -> bool:
        return self.operations > 0


def on_matrix_unit(
    chip: Chip,
    what: Matrix,
    cycle: int,
    cycles: int,
    units: tuple[Unit, ...],
    takes: tuple[Flow, ...] = (),
    gives: tuple[Flow, ...] = (),
    flops: int = 0,
) -> Instruction:
    position, energy = units[0].side * chip.mxm, flops * chip.parameters.mxm_energy_share.value
    return Instruction(
        what.value, what, cycle, cycles, position, units, takes, gives, flops, energy
    )
