"""The instruction set. An instruction handles one vector a cycle, for as long as it repeats."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, NamedTuple

from numpy.typing import NDArray

from emu.plan.steps import Step, View
from emu.targets.lpu.chip import SIDES, Chip
from emu.targets.lpu.memory import Window
from precision.kernel.graph import HERE, Triple, triple


class Kind(Enum):
    VXM = "VXM"
    SXM = "SXM"
    WEIGHTS = "LWB"  # The buffer in which the next weights wait.
    PLANE = "MXM"
    ACCUMULATOR = "Accumulator"
    LINK = "C2C"


class Unit(NamedTuple):
    kind: Kind
    side: int  # EAST or WEST, or 0 for the VXM.
    number: int

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind.value, SIDES.get(self.side), str(self.number))))


class Flow(NamedTuple):
    """A stream operand: `count` vectors on `width` streams, passing `delay` cycles after issue."""

    stream: int
    width: int
    direction: int
    delay: int
    count: int  # type: ignore[assignment]

    def __str__(self) -> str:
        name = f"S_{self.stream}"
        if self.width > 1:
            name = f"SG{self.width}_{self.stream // self.width}"
        return f"{name}_{SIDES[self.direction].lower()}ward"


class RowAccess(NamedTuple):
    """Read or write a window's rows in order. A write leaves the other lanes as they are.

    Each quad serves the rows that it holds, as the stream passes it. An instruction may take
    only some of the rows, from the `first` on.
    """

    window: Window
    first: int = 0


class WordAccess(NamedTuple):
    """Read or write one vector of a slice. Without an offset, a map gives one a superlane."""

    quad: int
    byte: int
    offset: int | None


class Rearrangement(NamedTuple):
    """A shuffle on the SXM, from the rows of one window to the rows of another.

    With a `pitch`, the target's rows come again for each layer along `axis`, that far apart.
    If the source lies `within` a wider view, the rows of that one come in.
    """

    source: Window
    target: Window
    axis: int = 0
    pitch: int = 0
    within: View | None = None


class Calculation(NamedTuple):
    """The part of a step from `start` on, computed on the VXM in the lanes of the target.

    `sources` says which inputs carry each operand, one after the other; the instruction's feeders
    are numbered after its flows. With a `pitch`, the step reduces along `axis`: the totals stay in
    the ALU, and the terms come as from a `Rearrangement`. In each iteration of a loop, `start`
    advances by `stride` and `sidestep`, as a `Window` does.
    """

    step: Step
    start: Triple
    target: Window
    sources: tuple[tuple[int, ...], ...]
    axis: int = 0
    pitch: int = 0
    stride: Triple = HERE
    sidestep: Triple = HERE
    across: int = 1

    def corner(self, iteration: int) -> Triple:
        line, place = divmod(iteration, self.across)
        axes = zip(self.start, self.stride, self.sidestep, strict=True)
        return triple(at + line * down + place * along for at, down, along in axes)


class Lanewise(NamedTuple):
    """The function that a hand-written instruction applies to the bits on its streams."""

    function: Callable[..., Sequence[NDArray[Any]]]


class MatrixOp(Enum):
    LOAD_WEIGHTS = "lw"
    INSTALL_WEIGHTS = "iw"
    MULTIPLY = "abc"
    LOAD_SUMS = "acc in"
    TAKE_SUMS = "acc"

    def issue(
        self,
        chip: Chip,
        cycle: int,
        cycles: int,
        units: tuple[Unit, ...],
        inputs: tuple[Flow, ...] = (),
        outputs: tuple[Flow, ...] = (),
        flops: int = 0,
    ) -> "Instruction":
        """This operation as an instruction, on the MXM that has those units."""
        position, energy = units[0].side * chip.mxm, flops * chip.parameters.mxm_energy_share.value
        return Instruction(
            self.value, self, cycle, cycles, position, units, inputs, outputs, flops, energy
        )


Detail = RowAccess | WordAccess | Rearrangement | Calculation | Lanewise | MatrixOp


class Instruction(NamedTuple):
    """An instruction issues at `cycle`, and occupies its `units` or memory slices for `cycles`.

    `operations` is its work in 32-bit operations of the same energy. `feeders` are the ALUs whose
    results it takes. The cycle engine executes instructions whole, each at its `turn`. That is
    `lead` cycles before it issues, if it brings later vectors to one that has already started.
    """

    name: str
    detail: Detail
    cycle: int
    cycles: int
    position: int
    units: tuple[Unit, ...] = ()
    inputs: tuple[Flow, ...] = ()
    outputs: tuple[Flow, ...] = ()
    flops: int = 0
    operations: float = 0.0
    bytes: int = 0
    feeders: tuple[Unit, ...] = ()
    lead: int = 0

    @property
    def turn(self) -> int:
        return self.cycle - self.lead

    def time_at_vxm(self, flow: Flow) -> int:
        """The cycle at which a flow's first vector would pass the VXM."""
        return self.cycle + flow.delay - flow.direction * self.position
