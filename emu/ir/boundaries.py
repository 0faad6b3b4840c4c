"""What an array holds beyond its edges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from numbers import Complex, Real
from typing import Any

from precision.formats import BOOL, Format, IntegerFormat
from waferio.errors import WaferbenchError, unknown_name

BoundarySpec = str | complex | Sequence[str | complex]


class Edge(StrEnum):
    PERIODIC = "periodic"
    FIXED = "fixed"
    EVEN = "even"  # Mirrored about the outer face: point -1 is point 0.
    ODD = "odd"  # Mirrored and negated.
    OUTFLOW = "outflow"  # The last point, repeated.


@dataclass(frozen=True)
class Boundary:
    """A boundary condition. One that is `disputed` between an array's operands cannot be read."""

    edge: Edge = Edge.PERIODIC
    value: float = 0.0
    disputed: bool = False

    @property
    def mirrors(self) -> bool:
        return self.edge in (Edge.EVEN, Edge.ODD)

    @property
    def imaginary(self) -> "Boundary":
        """The boundary of the imaginary part of an array that has this real boundary."""
        return replace(self, value=0.0)

    def source(self, index: int, extent: int) -> tuple[int, bool]:
        """The point that a ghost `index` copies, and whether it is negated. Not for FIXED."""
        if self.edge is Edge.OUTFLOW:
            return min(max(index, 0), extent - 1), False
        periods, rest = divmod(index, extent)
        if self.mirrors and periods % 2:
            return extent - 1 - rest, self.edge is Edge.ODD
        return rest, False


def common_boundary(candidates: Sequence[Boundary]) -> Boundary:
    first = candidates[0] if candidates else Boundary()
    return replace(first, disputed=True) if len(set(candidates)) > 1 else first


def parse_boundaries(spec: BoundarySpec, ndim: int) -> tuple[Boundary, ...]:
    """One boundary for each of the three grid axes, from one for all axes or one for each."""
    per_axis = list(spec) if isinstance(spec, tuple | list) else [spec] * ndim
    if len(per_axis) != ndim:
        raise WaferbenchError(
            f"{len(per_axis)} boundaries were given for {ndim} axes. Give one, or one per axis."
        )
    parsed = tuple(map(_parse, per_axis))
    if len(set(parsed[:-2])) > 1:
        raise WaferbenchError(
            f"Of {ndim} axes, all but the last two share one boundary. Give those the same."
        )
    return (Boundary(),) * (3 - ndim) + parsed[-3:]


def boundary_parts(spec: BoundarySpec) -> tuple[BoundarySpec, BoundarySpec]:
    """The boundaries of a complex array's real part and of its imaginary part."""
    if isinstance(spec, tuple | list):
        parts: list[Any] = list(map(boundary_parts, spec))
        return [real for real, _ in parts], [imaginary for _, imaginary in parts]
    return (complex(spec).real, complex(spec).imag) if isinstance(spec, Complex) else (spec, spec)


def require_holdable(boundary: Boundary, format: Format, reader: str) -> None:
    """Refuse a boundary that an array of integers or conditions cannot hold."""
    if not isinstance(format, IntegerFormat):
        return
    least, most = (0, 1) if format == BOOL else (-format.largest - 1, format.largest)
    if boundary.edge is Edge.ODD and format == BOOL:
        problem = '"odd", but a condition cannot be negated'
    elif boundary.value % 1 != 0 or not least <= boundary.value <= most:
        problem = f"{boundary.value:g}, which {format.name} cannot hold"
    else:
        return
    raise WaferbenchError(
        f"{reader} reads beyond the edge of an array of {format.name} whose boundary is {problem}. "
        "Give it another with boundary= or with_boundary."
    )


def _parse(spec: object) -> Boundary:
    if isinstance(spec, Real):
        return Boundary(Edge.FIXED, float(spec))
    if isinstance(spec, Complex):
        raise WaferbenchError(f"A real array cannot have the boundary {spec}. Make it complex.")
    edges = {edge.value: edge for edge in Edge} | {"reflect": Edge.EVEN}
    if str(spec).lower() not in edges:
        raise unknown_name("boundary", str(spec), edges)
    return Boundary(edges[str(spec).lower()])
