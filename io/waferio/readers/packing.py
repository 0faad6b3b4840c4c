"""Packed and missing values, by the CF conventions.

xarray decodes them. It trusts each attribute to have the right type, which real files do not
honour, and it leaves out the valid range and netCDF's default fill; so those are settled here.
"""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from waferio.errors import WaferbenchError

_MARKS = ("_FillValue", "missing_value")
_SCALES = ("scale_factor", "add_offset")
_RANGES = {"valid_range": (0, 1), "valid_min": (0,), "valid_max": (1,)}
_DESCRIBING = (
    "units",
    "calendar",
    "axis",
    "standard_name",
    "bounds",
    "coordinates",
    "grid_mapping",
)
ATTRIBUTES = (*_MARKS, *_SCALES, *_RANGES, "_Unsigned", *_DESCRIBING)  # All that readers pass on.


@dataclass(frozen=True)
class Packing:
    """How an array's `stored` values become numbers of `dtype`, in which NaN is missing."""

    stored: np.dtype[Any]
    dtype: np.dtype[Any]
    encoding: Mapping[str, Any]  # For xarray.
    valid: tuple[float, float]  # In stored values.
    default_fill: float | None
    markers: tuple[str, ...]

    @classmethod
    def of(
        cls, origin: str, dtype: np.dtype[Any], attributes: Mapping[str, Any], is_netcdf: bool
    ) -> Self:
        stored = signed = dtype.newbyteorder("=")
        unsigned = as_text(attributes.get("_Unsigned", "")).lower()
        if dtype.kind in "iu" and unsigned in ("true", "false"):
            stored = np.dtype(f"{'u' if unsigned == 'true' else 'i'}{dtype.itemsize}")
        keys = [key for key in (*_SCALES, *_MARKS, *_RANGES) if key in attributes]
        given = {key: _numbers(origin, key, attributes[key]) for key in keys}
        if stored != signed:
            given |= {key: x.view(stored) for key, x in given.items() if x.dtype == signed}
        scales = {key: given[key][0] for key in _SCALES if key in given}
        # CF unpacks into the attributes' type; but f32 cannot hold every int32.
        is_single = is_netcdf and np.result_type(stored, *scales.values()) == np.float32
        wide = np.dtype(np.float32 if is_single else np.float64)
        scale, offset = (float(scales.get(*x)) for x in zip(_SCALES, (1.0, 0.0), strict=True))

        def in_stored_units(numbers: NDArray[Any]) -> NDArray[Any]:
            """Floats that describe packed integers are in the unpacked units."""
            if not (scales and scale and stored.kind in "iu" and numbers.dtype.kind == "f"):
                return numbers
            return np.rint((numbers.astype(np.float64) - offset) / scale)

        marks = [x for k in _MARKS if k in given for x in (given[k], in_stored_units(given[k]))]
        held = sorted({mark for numbers in marks for mark in _held(numbers, stored)})
        valid = [-np.inf, np.inf]
        for key in given.keys() & _RANGES.keys():
            bounds = in_stored_units(given[key])
            flips = scale < 0 and bounds is not given[key]
            for side, bound in zip(_RANGES[key], bounds, strict=False):
                with np.errstate(over="ignore"):
                    valid[side ^ flips] = float(stored.type(bound) if stored.kind == "f" else bound)
        encoding: dict[str, Any] = {key: wide.type(x) for key, x in scales.items()}
        encoding |= {"missing_value": np.array(held, stored)} if held else {}
        fill = None
        if is_netcdf and "_FillValue" not in given and dtype.kind in "iuf" and dtype.itemsize > 1:
            import netCDF4

            fill = np.array(netCDF4.default_fillvals[signed.str[1:]], signed).view(stored).item()
        markers = tuple(key for key in keys if key not in _SCALES)
        may_lack = stored.kind in "iu" and (markers or fill is not None)
        result = wide if scales else np.result_type(stored, np.float32) if may_lack else stored
        return cls(stored, result, encoding, (valid[0], valid[1]), fill, markers)

    def unpack(self, raw: NDArray[Any]) -> NDArray[Any]:
        values = raw = np.asarray(raw).astype(self.stored, copy=False)
        if self.encoding:
            import xarray

            variable = xarray.Variable("point", raw.ravel(), dict(self.encoding))
            with warnings.catch_warnings(action="ignore", category=xarray.SerializationWarning):
                decoded = xarray.decode_cf(xarray.Dataset({"values": variable}))
            values = decoded["values"].to_numpy().reshape(raw.shape)
        values = values.astype(self.dtype, copy=False)
        missing = False if self.default_fill is None else raw == self.default_fill
        if np.isfinite(self.valid).any():
            missing = (
                missing | (raw < np.float64(self.valid[0])) | (raw > np.float64(self.valid[1]))
            )
        return np.where(missing, np.nan, values) if np.any(missing) else values


def _numbers(origin: str, key: str, attribute: Any) -> NDArray[Any]:
    """An attribute's numbers, which may be written as text. A marker such as "none" has none."""
    numbers = np.ravel(attribute)
    if numbers.dtype.kind in "OSU":
        words = " ".join(map(as_text, numbers)).replace(",", " ").split()
        try:
            digits = (word.rstrip("fFdDsSbBL") for word in words if re.search(r"\d", word))
            numbers = np.array([int(x) if x.lstrip("-").isdigit() else float(x) for x in digits])
        except ValueError:
            numbers = numbers.astype(object)
    if numbers.dtype.kind not in "biufc" or (key in _SCALES and len(set(numbers)) != 1):
        raise WaferbenchError(f"{origin}: {key} is {attribute!r}. Store it as a number.")
    return np.real(numbers)


def _held(marks: NDArray[Any], stored: np.dtype[Any]) -> list[Any]:
    """The stored values that these marks stand for. A mark beyond the type stands for none."""
    if stored.kind == "f":
        with np.errstate(over="ignore"):  # As f64, 1e20 in f32 is not 1e20; but it prints so.
            both = np.array([*marks, *(float(str(mark)) for mark in marks)]).astype(stored)
        return list(both[np.isfinite(both)])
    if stored.kind not in "iu":
        return []
    limits = np.iinfo(stored)
    return [int(x) for x in marks.tolist() if limits.min <= x <= limits.max and x % 1 == 0]


def unpacked_object(values: Any) -> Any:
    """A variable of netCDF4, h5py or xarray as an array whose missing values are masked.

    Any other object comes back as it is.
    """
    library = type(values).__module__.partition(".")[0]
    if library not in ("netCDF4", "h5py", "xarray") or not hasattr(values, "dtype"):
        return values
    if library == "netCDF4":
        settings, attributes = (values.mask, values.scale), vars(values)
        values.set_auto_maskandscale(False)
        try:
            raw = np.asarray(values[...])
        finally:
            values.set_auto_mask(settings[0])
            values.set_auto_scale(settings[1])
    else:
        raw, attributes = np.asarray(values), dict(values.attrs)
    encoding = getattr(values, "encoding", {}) if library == "xarray" else {}
    if raw.dtype.kind not in "iuf":
        return raw
    if any(key in encoding for key in _SCALES):  # xarray has unpacked it, but not its range.
        packed = Packing.of(
            "The array", np.dtype(encoding.get("dtype", "i4")), encoding | attributes, False
        )
        scale, offset = (packed.encoding.get(*x) for x in zip(_SCALES, (1, 0), strict=True))
        ends = np.add(packed.valid, (-0.5, 0.5) if packed.stored.kind in "iu" else 0)
        attributes = {"valid_range": np.sort(ends * scale + offset)}
    else:
        attributes |= {key: encoding[key] for key in _MARKS if encoding.get(key) is not None}
    name = f"The variable {getattr(values, 'name', '')!r}"
    unpacked = Packing.of(name, raw.dtype, attributes, library == "netCDF4").unpack(raw)
    return np.ma.masked_where(np.isnan(unpacked) & ~np.isnan(raw), unpacked, copy=False)


def as_text(attribute: Any) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)
