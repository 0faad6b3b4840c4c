"""A user's choice of method, checked."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

from precision.formats import F32, F64
from precision.products.remainders import LARGEST_RESIDUE, MODULI
from precision.products.splitting import SPLITTINGS
from precision.products.units import MatrixUnit
from waferio.errors import WaferbenchError, unknown_name

OZAKI = ("ozaki1", "ozaki2")
NAMES = ("native", *OZAKI, *SPLITTINGS)
MAX_SLICES = 1000
MAX_BITS = 100


class AccuracyWarning(UserWarning):
    """A fixed number of slices or moduli is too small for the matrices at hand."""


@dataclass(frozen=True)
class Method:
    """`count` is that of the slices or moduli, if it is fixed."""

    name: str
    unit: MatrixUnit
    count: int | None = None
    bits: int = F64.precision


def method_name(name: object) -> str:
    spelling = str(name).strip().lower()
    if spelling not in NAMES:
        raise unknown_name("method", str(name), NAMES)
    return spelling


def checked_method(
    name: str,
    unit_for: Callable[[str | None], MatrixUnit],
    slices: int | None,
    moduli: int | None,
    bits: int | None,
) -> Method:
    """`unit_for` is given the format that the method needs of its unit, if it needs one."""
    limits = {"slices": MAX_SLICES, "moduli": len(MODULI), "bits": MAX_BITS}
    owners = {"slices": OZAKI[:1], "moduli": OZAKI[1:], "bits": OZAKI}
    for option, value in {"slices": slices, "moduli": moduli, "bits": bits}.items():
        if value is not None and name not in owners[option]:
            raise WaferbenchError(
                f"The method {name} takes no {option}. Leave that out, or use "
                f"{' or '.join(owners[option])}."
            )
        is_whole = isinstance(value, Integral) and not isinstance(value, bool)
        if value is not None and not (is_whole and 1 <= value <= limits[option]):
            raise WaferbenchError(
                f"{option} cannot be {value!r}. Give a whole number from 1 to "
                f"{limits[option]}, or leave it out."
            )
    unit = unit_for(SPLITTINGS[name].format if name in SPLITTINGS else None)
    if reason := _why_not(name, unit):
        raise WaferbenchError(f"{name} cannot run on a unit with {unit}: {reason}.")
    count = slices or moduli
    return Method(name, unit, count and int(count), int(bits or F64.precision))


def _why_not(name: str, unit: MatrixUnit) -> str | None:
    if name in SPLITTINGS:
        if (unit.operands, unit.accumulator) != (SPLITTINGS[name].format, F32.name):
            return f"it needs {SPLITTINGS[name].format} operands and f32 sums. Leave out the unit"
        return None
    if name not in OZAKI:
        return None
    if not unit.largest_whole:
        return "its operands share an exponent, so slices would be rounded. Use int8, f16 or bf16"
    needed = LARGEST_RESIDUE - unit.has_integers if name == "ozaki2" else 2
    if unit.largest_held < needed:
        return (
            f"its operands hold whole numbers up to {unit.largest_held}, and {needed} must be "
            "exact. Use a wider unit" + ", or ozaki1" * (name == "ozaki2")
        )
    if unit.capacity < (needed + unit.has_integers) ** 2:
        return (
            f"its sums are exact up to {unit.capacity}, and one product may be {needed**2}. Use a "
            "wider accumulator"
        )
    return None
