"""The floor plan of a chip: where its functional slices are.

The VXM is the vector unit, the MXM the matrix unit, the SXM the switch and C2C the links. A
position counts stream registers from the VXM, eastward. Four memory slices, a quad, share one.
Quads are numbered round the chip: the eastern ones outward, and then the western ones inward. The
two numbers after those stand for the links' buffers.
"""

import math

from emu.machines.schema import LpuParameters

EAST, WEST = 1, -1
SIDES = {EAST: "East", WEST: "West"}
QUAD = 4  # The slices in a quad, and the streams in a group.
SUPERLANE = 16
BANKS = 2
PLANES = 2  # On each side. Together they make one for f16.
ACCUMULATORS = 2  # On each side.


class Chip:
    def __init__(self, parameters: LpuParameters) -> None:
        self.parameters = parameters
        self.lanes = SUPERLANE * parameters.superlanes.value
        self.terms = self.lanes // 2  # The f16 products that are summed with one rounding.
        self.slices = 2 * parameters.slices_per_hemisphere.value
        self.quads = self.slices // QUAD
        self.offset_bytes = self.slices * self.lanes  # One offset of every slice.
        self.memory_bytes = self.offset_bytes * parameters.slice_vectors.value
        gap = parameters.unit_gap_cycles.value
        outward = range(gap, gap + self.quads // 2)
        self.c2c = outward[-1] + gap
        self.sxm = self.c2c + gap
        self.mxm = self.sxm + 2 * gap
        self.positions = [*outward, *(-east for east in outward[::-1]), self.c2c, -self.c2c]
        self.read_cycles = parameters.read_cycles.value
        self.vxm_cycles = parameters.vxm_cycles.value
        latency = parameters.link_latency_seconds.value * parameters.clock_hz.value
        self.hop_cycles = math.ceil(latency)  # From one chip to the next.

    def place_of(self, side: int, slice: int) -> tuple[int, int]:
        """A slice's quad, and its number within that quad."""
        number, byte = divmod(slice, QUAD)
        return number if side == EAST else self.quads - 1 - number, byte

    def slice_name(self, quad: int, byte: int = 0, width: int = 1) -> str:
        side = SIDES[side_of(self.positions[quad])]
        if quad >= self.quads:
            return f"C2C {side}"
        first = QUAD * min(quad, self.quads - 1 - quad) + byte
        return f"Mem {side} {first}-{first + width - 1}" if width > 1 else f"Mem {side} {first}"

    def with_skew(self, cycles: int) -> int:
        """The length of a schedule until its last superlane, which lags the first, has ended."""
        return cycles + self.parameters.superlanes.value if cycles else 0

    def joules(self, operations: float, size_bytes: float) -> float:
        arithmetic = operations * self.parameters.joules_per_operation.value
        return arithmetic + size_bytes * self.parameters.joules_per_byte.value


def side_of(position: int) -> int:
    return EAST if position > 0 else WEST
