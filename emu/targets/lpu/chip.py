"""Where the slices of a chip stand.

A position counts stream registers from the VXM, eastward. Four memory slices, a quad, share one.
Quads are numbered round the chip: the eastern ones outward, and then the western ones inward. The
two after those stand for the links' buffers.
"""

from emu.machines.schema import LpuParameters

EAST, WEST = 1, -1
SIDES = {EAST: "East", WEST: "West"}
QUAD = 4  # Slices, and the streams of a group.
SUPERLANE = 16
BANKS = 2
PLANES = 2  # On each side. Together they make one for f16.
ACCUMULATORS = 2  # On each side.

_FIRST_QUAD, _GAP = 2, 2


class Chip:
    def __init__(self, given: LpuParameters) -> None:
        self.parameters = given
        self.lanes = SUPERLANE * given.superlanes.value
        self.terms = self.lanes // 2  # Of an f16 product that is rounded once.
        self.slices = 2 * given.slices_per_hemisphere.value
        self.quads = self.slices // QUAD
        self.offset_bytes = self.slices * self.lanes  # One offset of every slice.
        self.memory_bytes = self.offset_bytes * given.slice_vectors.value
        outward = range(_FIRST_QUAD, _FIRST_QUAD + self.quads // 2)
        self.c2c = outward[-1] + _GAP
        self.sxm = self.c2c + _GAP
        self.mxm = self.sxm + 2 * _GAP
        self.positions = [*outward, *(-each for each in reversed(outward)), self.c2c, -self.c2c]
        self.read_cycles, self.vxm_cycles = given.read_cycles.value, given.vxm_cycles.value

    def place_of(self, side: int, slice: int) -> tuple[int, int]:
        """A slice's quad, and which of the four it is."""
        number, byte = divmod(slice, QUAD)
        return number if side == EAST else self.quads - 1 - number, byte

    def slice_name(self, quad: int, byte: int = 0, width: int = 1) -> str:
        side = SIDES[side_of(self.positions[quad])]
        if quad >= self.quads:
            return f"C2C {side}"
        first = QUAD * min(quad, self.quads - 1 - quad) + byte
        return f"Mem {side} {first}" + f"-{first + width - 1}" * (width > 1)

    def joules(self, operations: float, size_bytes: float) -> float:
        given = self.parameters
        return (
            operations * given.joules_per_operation.value + size_bytes * given.joules_per_byte.value
        )


def side_of(position: int) -> int:
    return EAST if position > 0 else WEST
