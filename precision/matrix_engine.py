"""What the matrix engines of Tensix and of the LPU can multiply, and their operations."""

from dataclasses import dataclass

from precision.fidelity import PRODUCT_FRACTION_BITS, MatrixEngine, phases_for
from precision.formats import BF16, F16, F32, TF32, Arithmetic, FloatFormat, Format, Rounding
from precision.kernel.graph import Op, Operation
from precision.products.units import MatrixUnit

# A product's last place is whole, and so loses nothing, while the exponents add up to at most 10.
_LARGEST_WHOLE = (2 << PRODUCT_FRACTION_BITS // 2) - 1

UNITS = tuple(MatrixUnit(each.name, exact_up_to=_LARGEST_WHOLE) for each in (BF16, F16, TF32))


def is_factor(format: Format) -> bool:
    """Whether the engine's 19-bit registers hold it."""
    return isinstance(format, FloatFormat) and TF32.contains(format)


def is_sum(format: Format) -> bool:
    """Whether the engine can give it. For tf32 it adds up in f32, which must be converted."""
    return format in (F32, TF32, BF16, F16)


def engine_operation(
    factors: tuple[FloatFormat, FloatFormat], sums: FloatFormat, phases: int, terms: int = 0
) -> Operation:
    """That of a product, or with `terms` a DOT. For 0 `phases`, as many as the factors need."""
    format = F32 if sums == TF32 else sums
    engine = MatrixEngine(phases or phases_for(*(each.precision for each in factors)), factors)
    arithmetic = Arithmetic(format, Rounding.NEAREST_AWAY, flush=True)
    return Operation(Op.DOT if terms else Op.FMA, format, arithmetic, engine, terms)


@dataclass(frozen=True)
class PhasedEngine:
    """Tensix's. With 0 `phases`, it does as many as the factors need."""

    phases: int

    def product(self, left: Format, right: Format, sums: FloatFormat) -> Operation | None:
        """None if it cannot multiply these."""
        if not (is_factor(left) and is_factor(right) and is_sum(sums)):
            return None
        assert isinstance(left, FloatFormat) and isinstance(right, FloatFormat)
        return engine_operation((left, right), sums, self.phases)

    def exact_for(self, left_bits: int, right_bits: int) -> "Engine":
        return PhasedEngine(phases_for(left_bits, right_bits))


@dataclass(frozen=True)
class WideEngine:
    """The LPU's. It adds so many `terms` of f16 to a sum in f32, and rounds once."""

    terms: int

    def product(self, left: Format, right: Format, sums: FloatFormat) -> Operation | None:
        if not (left == right == F16 and sums in (F16, F32)):
            return None
        return Operation(Op.FMA, F32, Arithmetic(F32), terms=self.terms)

    def exact_for(self, left_bits: int, right_bits: int) -> "Engine":
        return self


Engine = PhasedEngine | WideEngine
