"""Two-dimensional fields in a user's file, as (y, x) with both coordinates rising."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from waferio.array_files import ArrayFile
from waferio.errors import WaferbenchError
from waferio.labels import axis_role, metres_in
from waferio.readers.formats import identify
from waferio.readers.opening import list_variables
from waferio.readers.packing import as_text
from waferio.readers.store import view
from waferio.readers.variables import Variables, store_of

_EVEN_WITHIN = 1e-3  # Of a step, beyond the rounding of the coordinates' own type.


@dataclass(frozen=True)
class Axis:
    """`spacing` and `origin` are in metres. `doubt` says why coordinates do not give them."""

    extent: int
    descending: bool = False
    spacing: float | None = None
    origin: float = 0.0
    doubt: str | None = None


@dataclass(frozen=True)
class Field(ArrayFile):
    """The last record of a variable."""

    y: Axis
    x: Axis

    remedy = "Fill in every point."


def find_fields(path: Path, names: Sequence[str]) -> list[Field]:
    """The variables of these names, in any letter case. They must have one shape."""
    format = identify(path)
    variables = list_variables(path, format)
    fields = [_field(path, variables, _key(path, variables, name), format.name) for name in names]
    if len({field.shape for field in fields}) > 1:
        shapes = ", ".join(f"{field.name} is {field.shape}" for field in fields)
        raise WaferbenchError(f"{path}: {shapes}. Give all the same (y, x) shape.")
    return fields


def _key(path: Path, variables: Variables, name: str) -> str:
    matches = [key for key in variables if key.rpartition("/")[2].lower() == name]
    if name in matches or len(matches) == 1:
        return name if name in matches else matches[0]
    present = ", ".join(list(variables)[:50]) or "none"
    raise WaferbenchError(f"{path} has no variable {name!r}; it has {present}. Add or rename one.")


def _field(path: Path, variables: Variables, key: str, format: str) -> Field:
    store, spec = store_of(path, variables, key), Path(f"{path}:{key}")
    dimensions = variables[key].dimensions or [""] * len(store.shape)
    if store.dtype.kind not in "fiu" or 0 in store.shape:
        raise WaferbenchError(f"{spec} holds no numbers. Store the field in it.")
    unlimited = variables[key].attributes.get("unlimited", ())
    roles = [_role(variables, name) or ("t" if name in unlimited else "") for name in dimensions]
    for role in "xy":  # Dimensions whose names say nothing are taken to end in (y, x).
        unknown = [n for n, known in enumerate(roles) if not known]
        if role not in roles and unknown:
            roles[unknown[-1]] = role
    has_extra = any(not role and n > 1 for role, n in zip(roles, store.shape, strict=True))
    if roles.count("x") != 1 or roles.count("y") != 1 or has_extra:
        raise WaferbenchError(
            f"{spec} has dimensions ({', '.join(dimensions)}). It needs (y, x) or (time, y, x), "
            "and any other must be of length 1."
        )
    kept = [roles.index(role) for role in "yx"]
    axes = {n: _axis(path, variables, dimensions[n], store.shape[n]) for n in kept}
    picks = {n: range(extent)[-1:] for n, extent in enumerate(store.shape)}
    picks |= {n: range(axis.extent)[:: -1 if axis.descending else 1] for n, axis in axes.items()}
    earlier = ("Left out all but the last record.",) if store.shape[0] > 1 and 0 not in kept else ()
    store = replace(store, origin=str(spec), format=format, notes=earlier)
    return Field(spec, view(store, picks, kept), None, *axes.values())


def _coordinate(variables: Variables, dimension: str) -> str | None:
    """The variable of the dimension's name, or else one along it that is named for an axis."""
    along = [
        k for k, x in variables.items() if x.dimensions == (dimension,) and x.dtype.kind in "fiu"
    ]
    return dimension if dimension in along else next(filter(axis_role, along), None)


def _role(variables: Variables, dimension: str) -> str:
    key = _coordinate(variables, dimension) or ""
    attributes = variables[key].attributes if key else {}
    clues = [as_text(attributes.get(name, "")) for name in ("axis", "standard_name")]
    return next(filter(None, map(axis_role, [*clues, key, dimension])), "")


def _axis(path: Path, variables: Variables, dimension: str, extent: int) -> Axis:
    if (key := _coordinate(variables, dimension)) is None or extent < 2:
        return Axis(extent)
    coordinate = store_of(path, variables, key)
    stored = coordinate.read((slice(0, extent),))
    values, units = stored.astype(np.float64), coordinate.labels.units.strip()
    step = float(values[-1] - values[0]) / (extent - 1)
    rounding = np.spacing(abs(stored).max()) if variables[key].dtype.kind == "f" else 0.0
    allowed = min(_EVEN_WITHIN * abs(step) + 2 * rounding, abs(step) / 2)
    if not (abs(np.diff(values) - step) < allowed).all():
        raise WaferbenchError(f"{path}: {key} is not evenly spaced. Regrid the fields.")
    if metres := metres_in(units):
        return Axis(extent, step < 0, abs(step) * metres, float(values.min()) * metres)
    if not units and abs(step) == 1:  # They only count the points.
        return Axis(extent, step < 0)
    problem = f"is in {units!r}, which is not a length" if units else "has no units"
    return Axis(extent, step < 0, doubt=f"{path}: {key} {problem}")
