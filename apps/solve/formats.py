"""The three formats of a solve, and the scalar arithmetic between them."""

from dataclasses import dataclass

import emu
from precision.formats import F32, float_format


@dataclass(frozen=True)
class Formats:
    """The solver works in `narrow`, and takes norms in `sums`. x and its residual are `wide`."""

    narrow: str
    sums: str
    wide: str

    @classmethod
    def of(cls, device: emu.Device, refines: bool) -> "Formats":
        narrow, has_f32 = device.format, device.has("f32")
        sums = "f32" if has_f32 and F32.contains(float_format(narrow)) else narrow
        can_pair = has_f32 and device.options.rounding == "nearest-even"
        wide = "f64" if device.has("f64") else "f32x2" if can_pair else sums
        return cls(narrow, sums, wide if refines else narrow)

    def times(self, device: emu.Device, a: emu.Array | emu.Sparse, b: emu.Array) -> emu.Array:
        """A product that is added up in `sums`, and rounded once. A column gives a column."""
        is_column = b.shape[1:] == (1,)
        product: emu.Array = device.matmul(
            a, as_row(b)[0] if is_column else b, accumulate=self.sums
        )
        product = product if self.sums == self.narrow else product.astype(self.narrow)
        return product[:, None] if is_column else product

    @property
    def epsilon(self) -> float:
        return 2.0 ** -float_format(self.narrow).precision


def as_row(column: emu.Array) -> emu.Array:
    """Unlike a transpose, a reshape needs no square of cores, and no pass round their ring."""
    return column.reshape(1, -1)


@emu.kernel
def ratio(above: emu.Value, below: emu.Value, format: str) -> emu.Value:
    """Zero over zero is what an exact solution leaves, and is taken as zero."""
    with emu.arithmetic(format):
        return emu.where(below != 0, above / below, 0.0)


@emu.kernel
def product(a: emu.Value, b: emu.Value, format: str) -> emu.Value:
    with emu.arithmetic(format):
        return a * b


@emu.kernel
def magnitude(x: emu.Value, format: str) -> emu.Value:
    with emu.arithmetic(format):
        return abs(x)


@emu.kernel
def is_at_most(a: emu.Value, b: emu.Value, format: str) -> emu.Value:
    with emu.arithmetic(format):
        return a <= b


def dot(device: emu.Device, a: emu.Array, b: emu.Array, formats: Formats) -> emu.Array:
    return device.sum(a * b, format=formats.sums)
