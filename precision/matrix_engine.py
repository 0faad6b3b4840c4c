"""What the Tensix matrix engine can multiply, and its operations."""

from precision.fidelity import PRODUCT_FRACTION_BITS, MatrixEngine, phases_for
from precision.formats import BF16, F16, F32, TF32, Arithmetic, FloatFormat, Format, Rounding
from precision.kernel.graph import Op, Operation
from precision.products.units import MatrixUnit

__all__ = ["UNITS", "MatrixEngine", "engine_operation", "is_factor", "is_sum"]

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
