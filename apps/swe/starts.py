"""Initial states, in f64 and physical units, a slab at a time.

Sines and exponentials are tabulated over whole axes, so that a point's bits do not depend on
which slab it is in.
"""

import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import emu
from apps.swe.basin import REST_PRESSURE, SPACING, Basin
from apps.swe.options import Options
from apps.swe.scheme import Level
from waferio import gridded
from waferio.readers.store import Store

Box = tuple[slice, ...]
Values = NDArray[np.float64]

_STREAM_AMPLITUDE = 1e6  # m2 s-1
_VORTEX_SPEED = 20.0  # m s-1
_VORTEX_RADIUS = 1 / 20  # Of the shorter side.
# (x, y, sense), as shares of the sides: two dipoles that meet off centre.
_VORTICES = ((0.33, 0.53, 1), (0.33, 0.41, -1), (0.67, 0.59, -1), (0.67, 0.47, 1))
_LARGEST_VALUE = 1e30

_VELOCITY_UNITS = ("", "1", "m/s", "ms-1", "meter/second", "metre/second", "msec-1", "m/sec")
_PRESSURE_UNITS = ("", "1", "m2s-2", "m2/s2", "j/kg", "jkg-1")


@dataclass(frozen=True)
class Start:
    """`fields` holds, for each field, a function from (rows, columns) to values."""

    basin: Basin
    fields: Level
    digest: str | None = None  # Of a file's grid and values. The options say all about a case.
    inputs: tuple[Store, ...] = ()


def make_start(options: Options, on_root: Callable[[Callable[[], Start]], Start]) -> Start:
    if options.init is not None:
        return on_root(partial(_from_file, options.init, options))
    case = _vortices if options.case == "vortices" else _benchmark
    dx = options.dx or options.dy or SPACING
    return case(options.nx, options.ny, dx, options.dy or dx)


def _benchmark(nx: int, ny: int, dx: float, dy: float) -> Start:
    """NCAR's, to the bit: the first row and column read the stream function one period on."""
    kx, ky, side = 2 * math.pi / nx, 2 * math.pi / ny, ny * dx
    amplitude = math.pi * math.pi * _STREAM_AMPLITUDE * _STREAM_AMPLITUDE / (side * side)
    stream_x = _STREAM_AMPLITUDE * np.sin((np.arange(nx + 1) + 0.5) * kx)
    stream_y = np.sin((np.arange(ny + 1) + 0.5) * ky)
    face_x, face_y = (
        np.append(stream_x[-1], stream_x[1:-1]),
        np.append(stream_y[-1], stream_y[1:-1]),
    )
    wave_x, wave_y = np.cos(2 * np.arange(nx) * kx), np.cos(2 * np.arange(ny) * ky)

    def u(box: Box) -> Values:
        north, south = stream_y[1:][box[0]], stream_y[box[0]]
        return np.asarray(-(np.outer(north, face_x[box[1]]) - np.outer(south, face_x[box[1]])) / dy)

    def v(box: Box) -> Values:
        east, west = stream_x[1:][box[1]], stream_x[box[1]]
        return np.asarray((np.outer(face_y[box[0]], east) - np.outer(face_y[box[0]], west)) / dx)

    def p(box: Box) -> Values:
        return np.asarray(amplitude * np.add.outer(wave_y[box[0]], wave_x[box[1]]) + REST_PRESSURE)

    speed = _STREAM_AMPLITUDE * max(kx / dx, ky / dy)
    lowest, highest = REST_PRESSURE - 2 * amplitude, REST_PRESSURE + 2 * amplitude
    if lowest <= 0:
        raise emu.WaferbenchError(
            f"The benchmark's flow is too strong for a side of {side:g} m: its depth would be "
            "negative. Use a larger --dx, or --case vortices."
        )
    return Start(Basin(nx, ny, dx, dy, lowest, highest, speed), Level(u, v, p))


def _vortices(nx: int, ny: int, dx: float, dy: float) -> Start:
    """Gaussian vortices, each in cyclostrophic balance on its own."""
    radius = _VORTEX_RADIUS * min(nx * dx, ny * dy)
    stream = _VORTEX_SPEED * radius * math.sqrt(math.e)
    dip = math.e * _VORTEX_SPEED**2 / 2

    def bells(cells: int, spacing: float, axis: int, shift: float) -> Values:
        """A periodic Gaussian for each vortex, at points 0 to `cells`."""
        centres = np.array([vortex[axis] for vortex in _VORTICES])
        turns = np.subtract.outer((np.arange(cells + 1) % cells + shift) / cells, centres)
        distance = np.sin(math.pi * turns) * cells * spacing / math.pi
        return np.asarray(np.exp(-0.5 * (distance / radius) ** 2))

    def blend(rows: Values, columns: Values, box: Box) -> Values:
        terms = (np.outer(rows[box[0], n], columns[box[1], n]) for n in range(len(_VORTICES)))
        return np.asarray(sum(terms))

    corner_x = bells(nx, dx, 0, -0.5) * [stream * sense for _, _, sense in _VORTICES]
    corner_y = bells(ny, dy, 1, -0.5)
    centre_x, centre_y = dip * bells(nx, dx, 0, 0) ** 2, bells(ny, dy, 1, 0) ** 2
    fields = Level(
        partial(blend, np.diff(corner_y, axis=0) / dy, corner_x),
        partial(blend, corner_y, -np.diff(corner_x, axis=0) / dx),
        lambda box: REST_PRESSURE - blend(centre_y, centre_x, box),
    )
    lowest = REST_PRESSURE - 1.1 * dip
    return Start(Basin(nx, ny, dx, dy, lowest, REST_PRESSURE, 2 * _VORTEX_SPEED), fields)


def _from_file(path: Path, options: Options) -> Start:
    u, v, p = gridded.find_fields(path, Level._fields)
    for name, extent in zip(("ny", "nx"), p.shape, strict=True):
        if name in options.model_fields_set and getattr(options, name) != extent:
            raise emu.WaferbenchError(
                f"{path} has {name} = {extent}, not {getattr(options, name)}. Leave out --{name}."
            )
    _require_units(u, _VELOCITY_UNITS, "m s-1")
    _require_units(v, _VELOCITY_UNITS, "m s-1")
    _require_units(p, _PRESSURE_UNITS, "m2 s-2 (g times the depth)")
    lowest, highest = _extremes(p)
    if lowest <= 0:
        raise emu.WaferbenchError(
            f"{path}: {p.name} goes down to {lowest:g}. It is g times the whole depth, so it must "
            "be positive; add the mean to an anomaly."
        )
    speed = max(map(abs, (*_extremes(u), *_extremes(v))))
    for name, axis in (("dx", p.x), ("dy", p.y)):
        if axis.doubt and not (options.dx or options.dy):
            raise emu.WaferbenchError(f"{axis.doubt}. Give the spacing in metres with --{name}.")
    dx = options.dx or p.x.spacing or options.dy or p.y.spacing or SPACING
    dy, origin = options.dy or p.y.spacing or dx, (p.y.origin, p.x.origin)
    basin = Basin(p.x.extent, p.y.extent, dx, dy, lowest, highest, speed, *origin)
    digest = hashlib.sha256(np.array([*basin.shape, dy, dx, *origin], "<f8").tobytes())
    for field in (u, v, p):
        for slab in field.slabs():
            digest.update(slab.astype("<f8").tobytes())
    return Start(
        basin, Level(u.read, v.read, p.read), digest.hexdigest(), (u.store, v.store, p.store)
    )


def _extremes(field: gridded.Field) -> tuple[float, float]:
    ends = np.array([(slab.min(), slab.max()) for slab in field.slabs()])
    if abs(ends).max() > _LARGEST_VALUE:
        raise emu.WaferbenchError(
            f"{field.spec} reaches {abs(ends).max():g}, which looks like a fill "
            "value. Fill in every point."
        )
    return float(ends.min()), float(ends.max())


def _require_units(field: gridded.Field, spellings: tuple[str, ...], wanted: str) -> None:
    spelling = (
        field.labels.units.lower().replace(" per ", "/").replace("²", "2").replace("⁻¹", "-1")
    )
    spelling = re.sub(r"[\s*^.{}]|(?<=meter)s|(?<=metre)s", "", spelling.replace("⁻", "-"))
    if spelling not in spellings:
        raise emu.WaferbenchError(
            f"{field.spec} is in {field.labels.units!r}. Convert it to {wanted}."
        )
