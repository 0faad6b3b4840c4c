"""Poisson's operator, and a V-cycle for it on cell-centred grids that halve along every axis."""

import math
from collections.abc import Iterator
from itertools import product

import emu

BOUNDARY = "odd"  # It puts zero on the outer faces.
SWEEPS = 2  # Of damped Jacobi, before a coarser grid and after it.

_COARSEST, _MOST_COARSE_SWEEPS = 8, 400


def _offsets(ndim: int) -> Iterator[tuple[int, ...]]:
    return (
        tuple(side * (own == axis) for own in range(ndim))
        for axis in range(ndim)
        for side in (-1, 1)
    )


@emu.kernel
def minus_laplacian(u: emu.Value) -> emu.Value:
    first, *others = (u[offset] for offset in _offsets(u.ndim))
    return 2 * u.ndim * u - sum(others, first)


@emu.kernel
def _smooth(u: emu.Value, f: emu.Value) -> emu.Value:
    residual: emu.Value = f - minus_laplacian(u)
    return u + residual * (1 / (2 * u.ndim + 1))


@emu.kernel
def _coarse_source(r: emu.Value) -> emu.Value:
    """At a cell's first child: the mean of all, times 4 for cells of twice the side."""
    first, *others = (r[offset] for offset in product((0, 1), repeat=r.ndim))
    return sum(others, first) * math.ldexp(4, -r.ndim)


@emu.kernel
def _corrected(u: emu.Value, repeated: emu.Value) -> emu.Value:
    """This filter makes a linear interpolation of values that were repeated."""
    for axis in range(u.ndim):
        before, after = list(_offsets(u.ndim))[2 * axis : 2 * axis + 2]
        repeated = 0.5 * repeated + 0.25 * (repeated[before] + repeated[after])
    return u + repeated


def level_count(shape: tuple[int, ...], wanted: int | None) -> int:
    """By default, as many as leave the longest side 8 cells or more."""
    most = min((n & -n).bit_length() for n in shape)
    if wanted and wanted > most:
        raise emu.WaferbenchError(
            f"Sides of {', '.join(map(str, shape))} cells halve to {most} levels at most. Give "
            f"fewer --levels, or sides that are multiples of {2 ** (wanted - 1)}."
        )
    return wanted or min(most, max(1, (max(shape) // _COARSEST).bit_length()))


def coarse_sweeps(shape: tuple[int, ...]) -> int:
    """Enough to damp the smoothest mode of the coarsest grid tenfold, up to a limit."""
    damping = sum(2 - 2 * math.cos(math.pi / n) for n in shape) / (2 * len(shape) + 1)
    return min(_MOST_COARSE_SWEEPS, math.ceil(math.log(10) / damping))


def v_cycle(device: emu.Device, f: emu.Array, levels: int) -> emu.Array:
    """An approximate solution for the source `f`, from a first guess of zero."""

    def smoothed(u: emu.Array, sweeps: int) -> emu.Array:
        return device.repeat(sweeps, lambda _, old: _smooth(old, f), u)

    u = device.zeros(f.shape, boundary=BOUNDARY)
    if levels == 1:
        return smoothed(u, coarse_sweeps(f.shape))
    u = smoothed(u, SWEEPS)
    coarse = _coarse_source(f - minus_laplacian(u))[(slice(None, None, 2),) * f.ndim]
    error = v_cycle(device, coarse, levels - 1)
    for axis in range(f.ndim):
        error = error.repeat(2, axis)
    return smoothed(_corrected(u, error), SWEEPS)
